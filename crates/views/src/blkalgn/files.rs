//! The JSON file and the database, laid out as BCC's two `blkalgn` tools lay out theirs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use model::{BlockOp, Error, Request, Result};
use rusqlite::{Connection, OpenFlags, params};
use serde_json::{Map, json};

use crate::bounded::{Bounded, OVERFLOW};

const COMMIT_EVERY_NS: u64 = 1_000_000_000;

fn failed(path: &Path, error: impl Display) -> Error {
    Error::Failed(format!("cannot write {}: {error}", path.display()))
}

/// Even with `force`, only a plain file is removed: never a device or a link to one.
pub fn ensure_free(path: &Path, force: bool) -> Result<()> {
    match fs::symlink_metadata(path) {
        Err(_) => Ok(()),
        Ok(old) if !old.is_file() => Err(failed(path, "it exists and is not a plain file")),
        Ok(_) if force => fs::remove_file(path).map_err(|error| failed(path, error)),
        Ok(_) => Err(failed(path, "it exists; give --force to replace it")),
    }
}

/// Private, since it tells of other users' processes, and owned by the user who ran sudo.
fn create(path: &Path) -> Result<File> {
    let file = (File::options().write(true).create_new(true).mode(0o600))
        .open(path)
        .map_err(|error| failed(path, error))?;
    let id = |name| std::env::var(name).ok()?.parse().ok();
    // This fails without root, and on file systems without owners; the file serves all the same.
    let _ = fchown(&file, id("SUDO_UID"), id("SUDO_GID"));
    Ok(file)
}

/// Follows the links in all but the last part of `path`.
fn resolve_folder(path: &Path) -> std::io::Result<PathBuf> {
    let mut folder = std::path::absolute(path)?;
    folder.pop();
    Ok(folder
        .canonicalize()?
        .join(path.file_name().unwrap_or_default()))
}

pub struct Summary {
    path: PathBuf,
    file: File,
    /// By size, and by alignment. A disk takes only so many sizes.
    disks: Bounded<String, [BTreeMap<u64, u64>; 2]>,
}

impl Summary {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.into(),
            file: create(path)?,
            disks: Bounded::default(),
        })
    }

    pub fn add(&mut self, disk: &str, size: u64, alignment: u64, count: u64) {
        let [sizes, alignments] = self.disks.entry(disk.into(), Default::default);
        *sizes.entry(size).or_default() += count;
        *alignments.entry(alignment).or_default() += count;
    }

    pub fn finish(mut self) -> Result<()> {
        let mut disks = Map::new();
        for (disk, [sizes, alignments]) in self.disks.take() {
            let counts = json!({"granularity": sizes, "alignment": alignments});
            disks.insert(disk.unwrap_or(OVERFLOW.into()), counts);
        }
        let text = format!("{:#}\n", json!({"disks": disks}));
        (self.file.write_all(text.as_bytes())).map_err(|error| failed(&self.path, error))
    }
}

pub struct Database {
    path: PathBuf,
    connection: Connection,
    committed_ns: u64,
}

impl Database {
    pub fn create(path: &Path) -> Result<Self> {
        create(path)?;
        // SQLite opens it anew, and must not follow a link that was put in its place since.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let connection = resolve_folder(path)
            .map_err(|error| failed(path, error))
            .and_then(|real| {
                Connection::open_with_flags(real, flags).map_err(|error| failed(path, error))
            })?;
        let database = Self {
            path: path.into(),
            connection,
            committed_ns: 0,
        };
        // Waiting for a reader or a disk would stall the tracer.
        database.run(
            "PRAGMA synchronous = OFF;
             PRAGMA busy_timeout = 0;
             CREATE TABLE events (id INTEGER PRIMARY KEY, disk TEXT, req INTEGER, len INTEGER,
                 lba INTEGER, pid INTEGER, comm TEXT, algn INTEGER);
             BEGIN",
        )?;
        Ok(database)
    }

    fn run(&self, sql: &str) -> Result<()> {
        self.connection
            .execute_batch(sql)
            .map_err(|error| failed(&self.path, error))
    }

    pub fn insert(
        &mut self,
        request: &Request,
        lba: Option<u64>,
        alignment: Option<u64>,
    ) -> Result<()> {
        const INSERT: &str = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)";
        let (extent, owner) = (&request.extent, request.blame.owner.as_deref());
        let [bytes, lba, alignment] =
            [Some(extent.bytes), lba, alignment].map(|n| i64::try_from(n?).ok());
        let (pid, comm) = (
            owner.and_then(|task| task.pid),
            owner.map(|task| &task.comm),
        );
        let values = params![
            extent.disk.name,
            op_number(extent.op),
            bytes,
            lba,
            pid,
            comm,
            alignment
        ];
        (self.connection.prepare_cached(INSERT))
            .and_then(|mut statement| statement.execute(values))
            .map_err(|error| failed(&self.path, error))?;
        Ok(())
    }

    /// Commits now and then, so that a tracer that is killed leaves nearly everything.
    pub fn advance(&mut self, time_ns: u64) -> Result<()> {
        if time_ns.saturating_sub(self.committed_ns) < COMMIT_EVERY_NS {
            return Ok(());
        }
        self.committed_ns = time_ns;
        match self.connection.execute_batch("COMMIT; BEGIN") {
            // Someone is querying it. The transaction stays open until the next time.
            Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {
                Ok(())
            }
            result => result.map_err(|error| failed(&self.path, error)),
        }
    }

    pub fn finish(self) -> Result<()> {
        self.run("PRAGMA busy_timeout = 10000; COMMIT")
    }
}

/// The `REQ_OP_` numbers of Linux 6.1, whatever the kernel, so that queries keep their meaning.
fn op_number(op: BlockOp) -> Option<u8> {
    Some(match op {
        BlockOp::Read => 0,
        BlockOp::Write => 1,
        BlockOp::Flush => 2,
        BlockOp::Discard => 3,
        BlockOp::SecureErase => 5,
        BlockOp::WriteZeroes => 9,
        BlockOp::ZoneOpen => 10,
        BlockOp::ZoneClose => 11,
        BlockOp::ZoneFinish => 12,
        BlockOp::ZoneAppend => 13,
        BlockOp::ZoneReset => 15,
        BlockOp::ZoneResetAll => 17,
        BlockOp::Other => return None,
    })
}
