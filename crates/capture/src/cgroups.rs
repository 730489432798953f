//! Which cgroups there still are.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::mounts::{Mount, mounts};

/// The cgroup v2 hierarchy, as far as it is mounted here.
pub struct Cgroups(Vec<Mount>);

/// Undoes [`model::text::decode`]. systemd's own `\x2d` is ASCII, so it stays as it is.
fn encode(name: &str) -> PathBuf {
    let mut parts = name.split("\\x");
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let byte = part.get(..2).and_then(|it| u8::from_str_radix(it, 16).ok());
        match byte.filter(|byte| !byte.is_ascii()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend("\\x".bytes().chain(part.bytes())),
        }
    }
    OsString::from_vec(bytes).into()
}

impl Cgroups {
    pub fn mounted() -> Self {
        let all = mounts().into_iter();
        Self(all.filter(|mount| mount.fs_type == "cgroup2").collect())
    }

    /// `name` is as in [`model::Task::cgroup`]. One that no mount shows is not known to exist.
    pub fn exists(&self, name: &str) -> bool {
        let path = encode(name);
        let shows = |mount: &Mount| {
            let inside = path.strip_prefix(&mount.root);
            inside.is_ok_and(|inside| mount.point.join(inside).is_dir())
        };
        name == "/" || self.0.iter().any(shows)
    }
}

#[test]
fn a_name_is_spelled_as_the_kernel_had_it() {
    let name = b"/a\\x2db/\xff\xc3\xa9\\x";
    let spelled = encode(&model::text::decode(name));
    assert_eq!(spelled.as_os_str().as_encoded_bytes(), name);
}
