//! What a call on a name, a mapping or a mount has to say beyond its file.

use serde::{Deserialize, Serialize};

use crate::File;

/// An argument of a mount call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Descriptor(i32),
    Flags(u64),
    Number(u64),
    Text(String),
    Null,
    /// A pointer to something that is not text, or that could not be read.
    Unknown,
}

/// Opens have one, and so does every call of [`crate::Layers::names`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// What a call that succeeded returned, such as an open's descriptor. `None` on failure, for
    /// mmap, and for an open into one of io_uring's fixed slots.
    pub result: Option<u64>,
    /// The call's own: `O_`, `AT_`, `RENAME_`, `MAP_`, `MS_` and so on.
    pub flags: Option<u64>,
    /// The permissions given to mkdir or to an open that may create; mmap's `PROT_` bits.
    pub mode: Option<u32>,
    /// This open made the file.
    pub created: bool,
    /// The name as the program spelled it, if the call's file is known only by name.
    pub name: Option<String>,
    /// The new name of a rename, or where move_mount puts a mount.
    pub target: Option<File>,
    /// Every argument of a mount call, in order.
    pub arguments: Vec<Argument>,
    /// The inode number of a mount call's namespace.
    pub mount_namespace: Option<u32>,
}
