//! The mounts that the tracer sees, and flushing their file systems.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use model::{Device, Dirty, FileKind};
use rustc_hash::FxHashSet;

pub struct Mount {
    pub filesystem: Device,
    /// What part of the file system is mounted.
    pub root: PathBuf,
    pub point: PathBuf,
    pub fs_type: String,
}

/// mountinfo writes a space, tab, newline or backslash as a backslash and three octal digits.
fn unescape(field: &str) -> PathBuf {
    let mut parts = field.split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(3).unwrap_or(("", part));
        bytes.extend(u8::from_str_radix(digits, 8));
        bytes.extend(rest.as_bytes());
    }
    OsString::from_vec(bytes).into()
}

pub fn mounts() -> Vec<Mount> {
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let parse = |line: &str| {
        let (own, shared) = line.split_once(" - ")?;
        let mut fields = own.split(' ').skip(2);
        Some(Mount {
            filesystem: Device::parse(fields.next()?)?,
            root: unescape(fields.next()?),
            point: unescape(fields.next()?),
            fs_type: shared.split(' ').next()?.to_owned(),
        })
    };
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(parse)
        .collect()
}

/// The file systems that hold these pages; `None` stands for any that are in no mounted one.
pub fn filesystems(dirty: &[Dirty]) -> FxHashSet<Option<Device>> {
    let filesystem = |dirty: &Dirty| {
        dirty
            .file
            .as_ref()
            .filter(|file| file.kind != FileKind::Block)?
            .inode
            .map(|inode| inode.filesystem)
    };
    dirty.iter().map(filesystem).collect()
}

/// Flushes these file systems, or all if one of them cannot be reached.
pub fn flush(filesystems: FxHashSet<Option<Device>>) {
    let mounts = mounts();
    let flush_one = |filesystem: Option<Device>| {
        let mut points = mounts
            .iter()
            .filter(|mount| Some(mount.filesystem) == filesystem && mount.point.is_dir());
        points.any(|mount| {
            std::fs::File::open(&mount.point).is_ok_and(|root| rustix::fs::syncfs(root).is_ok())
        })
    };
    if !filesystems.into_iter().all(flush_one) {
        rustix::fs::sync();
    }
}
