//! What a trace says of itself, and what a view asks of it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::{Disk, Filter, Record, Result, Tally};

/// Which kinds of record, and which facts within them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layers {
    pub calls: bool,
    pub bios: bool,
    pub requests: bool,
    pub stacks: bool,
    /// Totals of the I/O that the filters left out, on the disks that they did not.
    pub others: bool,
    /// What is still dirty when the command ends.
    pub dirty: bool,
}

impl Layers {
    /// Calls, bios and requests, linked.
    pub const LINKED: Self = Self {
        calls: true,
        bios: true,
        requests: true,
        stacks: false,
        others: false,
        dirty: false,
    };
}

/// What a view needs. A live source loads only the probes that this takes.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub layers: Layers,
    /// Sums over requests. They reach the view as [`Record::Sum`], live or not.
    pub tallies: Vec<Tally>,
    /// Replaces every disk's own preferred write size and alignment.
    pub granularity: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    pub iotrail: String,
    pub host: String,
    pub kernel: String,
    /// The wall clock at time zero, since the Unix epoch.
    pub wall_clock_ns: u64,
    pub utc_offset_s: i32,
    pub command: Vec<String>,
    pub filter: Filter,
    pub layers: Layers,
    /// What this kernel could not show, a sentence each.
    pub missing: Vec<String>,
    /// The disks that there were at the start.
    pub disks: Vec<Rc<Disk>>,
}

impl Info {
    /// The traced machine's local time of day, as `HH:MM:SS.mmm`.
    pub fn time_of_day(&self, time_ns: u64) -> String {
        let ms = (i128::from(self.wall_clock_ns) + i128::from(time_ns)) / 1_000_000
            + i128::from(self.utc_offset_s) * 1000;
        let ms = ms.rem_euclid(86_400_000);
        format!(
            "{:02}:{:02}:{:02}.{:03}",
            ms / 3_600_000,
            ms / 60_000 % 60,
            ms / 1000 % 60,
            ms % 1000
        )
    }
}

/// How far a source has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Every record before this time has been handed over.
    pub time_ns: u64,
    pub ended: bool,
}

/// The kernel, or a recording.
pub trait Source {
    fn info(&self) -> &Info;

    /// Appends the next records, in order. A live source waits briefly, but not past `until_ns`.
    fn read(&mut self, until_ns: u64, records: &mut Vec<Record>) -> Result<Progress>;

    /// Appends what has been summed in the kernel since the last time.
    fn read_sums(&mut self, _records: &mut Vec<Record>) -> Result<()> {
        Ok(())
    }
}
