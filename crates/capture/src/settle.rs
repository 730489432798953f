//! Flushing the file systems that a command left dirty.

use model::{Device, Dirty, FileKind};
use rustc_hash::FxHashSet;

use crate::mounts::mounts;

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
