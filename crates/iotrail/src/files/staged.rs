//! Outputs that appear whole or not at all.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use model::Result;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags};
use rustix::fs::{fchmod, linkat, openat, renameat, renameat_with, statat};
use rustix::io::Errno;

use super::links::Place;
use super::{
    Target, cannot_write, create_new, create_output, create_recording, give_to_sudo_user,
    is_standard,
};

/// Where the file is to go once it is whole.
struct Pending {
    /// Its name until then, beside that place. Most file systems let it do without one, and then
    /// even SIGKILL leaves nothing behind.
    draft: Place,
    is_named: bool,
    name: OsString,
    replaces: bool,
}

pub struct Staged {
    file: File,
    path: PathBuf,
    /// `None` for a pipe or a device, which is written directly.
    pending: Option<Pending>,
}

fn own_link(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

impl Staged {
    fn direct(file: File) -> Self {
        Self {
            file,
            path: PathBuf::new(),
            pending: None,
        }
    }

    fn draft(path: &Path, place: Place, mode: u32, replaces: bool) -> io::Result<Self> {
        static DRAFTS: AtomicU32 = AtomicU32::new(0);
        let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let draft = Place {
            directory: place.directory,
            name: format!(".iotrail-{}-{number}.part", std::process::id()).into(),
        };
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let nameless =
            openat(&draft.directory, ".", flags, Mode::from_raw_mode(mode)).map(File::from);
        let nameless = nameless
            .ok()
            .filter(|file| Path::new(&own_link(file)).exists());
        let is_named = nameless.is_none();
        let file = nameless
            .inspect(give_to_sudo_user)
            .map_or_else(|| create_new(&draft, mode), Ok)?;
        Ok(Self {
            file,
            path: path.into(),
            pending: Some(Pending {
                draft,
                is_named,
                name: place.name,
                replaces,
            }),
        })
    }

    /// As private as a recording, and by the same rules.
    pub fn private(path: &Path, target: Target) -> Result<Self> {
        if target == Target::Stream {
            return create_recording(path, target).map(Self::direct);
        }
        let draft = |place| Self::draft(path, place, 0o600, target == Target::OldFile);
        Place::of(path)
            .and_then(draft)
            .map_err(|error| cannot_write(path, error))
    }

    /// What `--output` names. An old file gives the new one its mode.
    pub fn output(path: Option<&Path>) -> Result<Self> {
        let staged = path.filter(|path| !is_standard(path)).and_then(|path| {
            let (place, _) = Place::of(path).and_then(Place::followed).ok()?;
            let old_mode = match statat(&place.directory, &place.name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => None,
                Ok(old) if FileType::from_raw_mode(old.st_mode) == FileType::RegularFile => {
                    place.open_to_write(OFlags::NOFOLLOW, 0).ok()?;
                    Some(old.st_mode & 0o777)
                }
                _ => return None,
            };
            let staged = Self::draft(path, place, old_mode.unwrap_or(0o666), true).ok()?;
            // Some file systems have no modes.
            let _ = old_mode.map(|mode| fchmod(&staged.file, Mode::from_raw_mode(mode)));
            Some(staged)
        });
        // What cannot be staged is written directly, or refused there with its cause.
        staged.map_or_else(|| create_output(path).map(Self::direct), Ok)
    }

    /// For writing to.
    pub fn file(&self) -> Result<File> {
        Ok(self.file.try_clone()?)
    }

    /// Puts the file in its place. Dropping it instead leaves that place as it was.
    pub fn commit(mut self) -> Result<()> {
        let Some(pending) = &mut self.pending else {
            return Ok(());
        };
        let placed = self
            .file
            .sync_data()
            .and_then(|()| Ok(pending.place(&self.file)?));
        placed.map_err(|error| cannot_write(&self.path, error))
    }
}

impl Pending {
    fn place(&mut self, file: &File) -> rustix::io::Result<()> {
        let Place {
            directory,
            name: draft,
        } = &self.draft;
        if !self.is_named {
            linkat(
                CWD,
                own_link(file),
                directory,
                draft,
                AtFlags::SYMLINK_FOLLOW,
            )?;
            self.is_named = true;
        }
        let flags = if self.replaces {
            RenameFlags::empty()
        } else {
            RenameFlags::NOREPLACE
        };
        match renameat_with(directory, draft, directory, &self.name, flags) {
            // NFS has no such flags.
            Err(Errno::INVAL) => renameat(directory, draft, directory, &self.name),
            renamed => renamed,
        }?;
        self.is_named = false;
        Ok(())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.is_named {
            let _ = self.draft.remove();
        }
    }
}
