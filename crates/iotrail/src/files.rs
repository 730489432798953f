//! Creating files as root, in directories that others may be able to write to.

mod links;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown};
use std::path::Path;

use model::{Error, Result};
use rustix::fs::{Access, AtFlags, OFlags, accessat};
use rustix::process::geteuid;

use self::links::Place;

/// Whether `path` stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// A standard stream, without the standard library's buffer.
pub fn unbuffered(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

fn cannot_write(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot write {}: {cause}", path.display()))
}

fn sudo_id(name: &str) -> Option<u32> {
    let id = std::env::var(name).ok()?.parse().ok();
    id.filter(|_| geteuid().is_root())
}

/// A new file that belongs to the user who ran sudo.
fn create_new(place: &Place, mode: u32) -> io::Result<File> {
    let file = place.open_to_write(OFlags::CREATE | OFlags::EXCL, mode)?;
    // Some file systems have no owners, and the file is of use all the same.
    let _ = fchown(&file, sudo_id("SUDO_UID"), sudo_id("SUDO_GID"));
    Ok(file)
}

/// Opens what `--output` names.
pub fn create_output(path: Option<&Path>) -> Result<File> {
    let Some(path) = path.filter(|path| !is_standard(path)) else {
        return Ok(unbuffered(io::stdout())?);
    };
    let create = |(place, flags): (Place, OFlags)| match create_new(&place, 0o666) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let file = place.open_to_write(flags | OFlags::TRUNC, 0)?;
            match file.metadata()?.file_type().is_block_device() {
                true => Err(io::Error::other("it is a disk; to trace it, use --disk")),
                false => Ok(file),
            }
        }
        created => created,
    };
    let file = Place::of(path).and_then(Place::followed).and_then(create);
    file.map_err(|error| cannot_write(path, error))
}

pub fn remove(path: &Path) -> io::Result<()> {
    Place::of(path)?.remove()
}

pub fn check_distinct(input: &Path, output: Option<&Path>) -> Result<()> {
    let input = if is_standard(input) {
        unbuffered(io::stdin()).and_then(|file| file.metadata())
    } else {
        fs::metadata(input)
    };
    match (input, output.map(fs::metadata)) {
        (Ok(a), Some(Ok(b))) if a.is_file() && (a.dev(), a.ino()) == (b.dev(), b.ino()) => Err(
            Error::Usage("--output would overwrite the --input file; name another".into()),
        ),
        _ => Ok(()),
    }
}

/// What stands where a recording is to go.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Nothing,
    OldFile,
    /// A pipe or a character device, which has nothing to lose.
    Stream,
}

/// Changes nothing, so that it can refuse before the probes are loaded.
pub fn inspect_recording(path: &Path, force: bool) -> Result<Target> {
    if is_standard(path) {
        return Ok(Target::Stream);
    }
    let place = Place::of(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => cannot_write(path, "its directory does not exist"),
        _ => cannot_write(path, error),
    })?;
    let kind = match fs::symlink_metadata(path) {
        Ok(found) => found.file_type(),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return match accessat(&place.directory, ".", Access::WRITE_OK, AtFlags::EACCESS) {
                Ok(()) => Ok(Target::Nothing),
                Err(error) => Err(cannot_write(path, error)),
            };
        }
        Err(error) => return Err(cannot_write(path, error)),
    };
    let refusal = match () {
        () if kind.is_fifo() || kind.is_char_device() => return Ok(Target::Stream),
        () if kind.is_file() && force => return Ok(Target::OldFile),
        () if kind.is_file() => "it exists; add --force to replace it",
        () if kind.is_symlink() => "it is a symbolic link; name the file itself",
        () if kind.is_dir() => "it is a directory; name a file in it",
        () => "it is not a regular file",
    };
    Err(cannot_write(path, refusal))
}

/// An old file is unlinked, not truncated, so that its mode and its other links do not carry over.
pub fn create_recording(path: &Path, target: Target) -> Result<File> {
    let create = |place: Place| match target {
        Target::Stream if is_standard(path) => unbuffered(io::stdout()),
        Target::Stream => place.open_to_write(OFlags::NOFOLLOW, 0),
        Target::OldFile => place.remove().and_then(|()| create_new(&place, 0o600)),
        Target::Nothing => create_new(&place, 0o600),
    };
    let file = Place::of(path).and_then(create);
    file.map_err(|error| cannot_write(path, error))
}
