//! A view that saves a probe's events.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

use formats::Writer;
use model::{Error, Info, Loss, Needs, Output, Record, Result, Table, View, units};

use crate::files::{self, Target};
use crate::options::Scope;
use crate::status;

/// The most that a crash can lose.
const FRAME_EVERY_NS: u64 = 400_000_000;

pub struct Saver {
    path: PathBuf,
    target: Target,
    writer: Option<Writer<File>>,
    events: u64,
    time_ns: u64,
    framed_ns: u64,
}

impl Saver {
    /// Changes nothing yet, so that a mistake in the probe costs no file.
    pub fn new(path: &Path, force: bool, scope: &Scope) -> Result<Self> {
        let is_shared = io::stdout().is_terminal() || !scope.command.is_empty();
        if files::is_standard(path) && is_shared {
            let message =
                "a recording cannot share standard output with a terminal or CMD; name a file";
            return Err(Error::Usage(message.into()));
        }
        Ok(Self {
            target: files::inspect_recording(path, force)?,
            path: path.into(),
            writer: None,
            events: 0,
            time_ns: 0,
            framed_ns: 0,
        })
    }

    fn failure(&self, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::BrokenPipe => Error::Output(error),
            _ => Error::Failed(format!("cannot write {}: {error}", self.path.display())),
        }
    }

    fn write(&mut self, act: impl FnOnce(&mut Writer<File>) -> io::Result<()>) -> Result<()> {
        let outcome = self.writer.as_mut().map_or(Ok(()), act);
        outcome.map_err(|error| self.failure(error))
    }
}

impl View for Saver {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        let writer = Writer::new(files::create_recording(&self.path, self.target)?, info);
        self.writer = Some(writer.map_err(|error| self.failure(error))?);
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        self.events += u64::from(matches!(&record, Record::Hit(hit) if hit.target.is_some()));
        self.write(|writer| writer.push(record))
    }

    fn advance(&mut self, time_ns: u64, _: &mut dyn Output) -> Result<()> {
        self.time_ns = time_ns;
        if time_ns < self.framed_ns + FRAME_EVERY_NS {
            return Ok(());
        }
        self.framed_ns = time_ns;
        self.write(|writer| writer.flush(time_ns))
    }

    fn end(&mut self, _: &mut Loss, _: &mut dyn Output) -> Result<()> {
        let time_ns = self.time_ns;
        self.write(|writer| writer.finish(time_ns))?;
        let (path, events) = (self.path.display(), units::counted(self.events, "event"));
        status::say(&format!(
            "Wrote {path}: {events} over {}.",
            units::time(time_ns)
        ));
        Ok(())
    }
}
