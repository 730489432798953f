//! A recording as a feed. It does what the probes do when live: filter, and sum.

mod scope;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, IsTerminal};
use std::path::Path;
use std::rc::Rc;

use formats::Reader;
use model::{
    Disk, Error, FileKind, Filter, Info, Needs, Progress, Record, Result, Sieve, Source, Sum,
    Tallier,
};

use crate::files;
use crate::run::Feed;
use crate::signals::Interrupt;

type Recording = Reader<BufReader<File>>;

pub struct Replay {
    reader: Recording,
    /// The recording's own, narrowed by the filter that was asked for.
    info: Info,
    sieve: Sieve,
    tallier: Option<Tallier>,
    sums: Vec<Sum>,
    /// Records that have been read but are not yet due, and how far they reach.
    pending: VecDeque<Record>,
    ahead: Progress,
    time_ns: u64,
    interrupt: Interrupt,
    stopped: bool,
}

fn open_recording(path: &Path) -> Result<Recording> {
    let (name, file) = if files::is_standard(path) {
        ("standard input".into(), files::unbuffered(io::stdin()))
    } else {
        (path.display().to_string(), File::open(path))
    };
    let file = file.map_err(|error| Error::Failed(format!("cannot read {name}: {error}")))?;
    if file.is_terminal() {
        return Err(Error::Usage(format!(
            "{name} is a terminal; give --input a recording"
        )));
    }
    Reader::open(BufReader::new(file), &name)
}

/// Adds the disks that appeared after the recording began.
fn add_later_disks(path: &Path, disks: &mut Vec<Rc<Disk>>) -> Result<()> {
    let mut reader = open_recording(path)?;
    let mut records = Vec::new();
    loop {
        let progress = reader.read(u64::MAX, &mut records)?;
        for record in records.drain(..) {
            let disk = match record {
                Record::Bio(bio) => bio.extent.disk,
                Record::Request(request) => request.extent.disk,
                _ => continue,
            };
            if !disks.contains(&disk) {
                disks.push(disk);
            }
        }
        if progress.ended {
            return Ok(());
        }
    }
}

impl Replay {
    pub fn open(path: &Path, mut filter: Filter, needs: Needs) -> Result<Self> {
        let reader = open_recording(path)?;
        let is_file = !files::is_standard(path) && path.is_file();
        let mut info = reader.info().clone();
        scope::respell(&mut filter);
        if is_file && filter.resolve_disks(&info.disks).is_err() {
            add_later_disks(path, &mut info.disks)?;
        }
        let sieve = Sieve::new(filter.clone(), &info.disks, needs.layers.others)?;
        scope::check_recorded(&info, &filter, &needs)?;
        scope::narrow(&mut info.filter, filter);
        Ok(Self {
            reader,
            info,
            sieve,
            tallier: (!needs.tallies.is_empty()).then(|| Tallier::new(&needs)),
            sums: Vec::new(),
            pending: VecDeque::new(),
            ahead: Progress {
                time_ns: 0,
                ended: false,
            },
            time_ns: 0,
            // A read from a pipe may block for ever, and then a signal must still end us.
            interrupt: if is_file {
                Interrupt::catch()?
            } else {
                Interrupt::default()
            },
            stopped: false,
        })
    }

    fn pass(&mut self, mut record: Record, records: &mut Vec<Record>) {
        if self.info.filter.submitter {
            model::charge_submitter(&mut record);
        }
        if hides(&self.info.filter, &record) {
            return;
        }
        let Some(record) = self.sieve.sift(record) else {
            return;
        };
        match (&mut self.tallier, &record) {
            (Some(tallier), Record::Bio(bio)) => tallier.bio(bio),
            (Some(tallier), Record::Request(request)) => tallier.request(request, &mut self.sums),
            _ => {}
        }
        records.push(record);
        records.extend(self.sums.drain(..).map(Record::Sum));
    }
}

/// A recording may hold calls on more kinds of file than the probes would show for this filter.
fn hides(filter: &Filter, record: &Record) -> bool {
    let Record::Call(call) = record else {
        return false;
    };
    let found = call.file.as_ref().filter(|file| file.inode.is_some());
    found.is_some_and(|file| match file.kind {
        _ if filter.all_files || call.detail.is_some() => false,
        FileKind::Regular | FileKind::Directory | FileKind::Block => false,
        FileKind::Pipe => {
            !filter.follow_command && filter.pids.is_empty() && filter.paths.is_empty()
        }
        _ => true,
    })
}

impl Source for Replay {
    fn info(&self) -> &Info {
        &self.info
    }

    /// Holds back the records from `until_ns` on, so that no sum spans two intervals.
    fn read(&mut self, until_ns: u64, records: &mut Vec<Record>) -> Result<Progress> {
        if self.stopped || self.interrupt.came() {
            let rest = self.pending.drain(..);
            records.extend(rest.filter(|record| matches!(record, Record::Loss(_))));
            return Ok(Progress {
                time_ns: self.time_ns,
                ended: true,
            });
        }
        if self.pending.is_empty() && !self.ahead.ended {
            let mut batch = Vec::from(std::mem::take(&mut self.pending));
            self.ahead = self.reader.read(until_ns, &mut batch)?;
            self.pending = batch.into();
        }
        let is_due = |record: &Record| record.time_ns().is_none_or(|time| time < until_ns);
        let due = self.pending.iter().take_while(|it| is_due(it)).count();
        for _ in 0..due {
            if let Some(record) = self.pending.pop_front() {
                self.pass(record, records);
            }
        }
        let caught_up = self.pending.is_empty() && self.ahead.time_ns <= until_ns;
        self.time_ns = if caught_up {
            self.ahead.time_ns
        } else {
            until_ns
        };
        Ok(Progress {
            time_ns: self.time_ns,
            ended: caught_up && self.ahead.ended,
        })
    }

    fn read_sums(&mut self, records: &mut Vec<Record>) -> Result<()> {
        if let Some(tallier) = &mut self.tallier {
            tallier.flush(&mut self.sums);
        }
        records.extend(self.sums.drain(..).map(Record::Sum));
        Ok(())
    }
}

impl Feed for Replay {
    fn stop(&mut self) {
        self.stopped = true;
    }
}
