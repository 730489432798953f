//! What a trace says of itself, and what a view asks of it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::{By, CallOp, Device, Disk, Filter, Loss, Record, Result, Tally};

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
    /// Calls from [`CallOp::Stat`] on: stat, unlink, mkdir, rmdir, rename, mmap and mount.
    pub names: bool,
    /// Pages that enter the page cache or become dirty, and the cache's size.
    pub cache: bool,
    /// Every page fault on a mapped file.
    pub faults: bool,
    /// The flushers' passes.
    pub writeback: bool,
    /// Lookups in the dentry cache. This layer and the next two need function probes.
    pub dentries: bool,
    /// Lookups in the inode cache.
    pub inodes: bool,
    /// Calls of the kernel's `vfs_` functions.
    pub functions: bool,
    /// [`Info::mounts`] with their sizes. Asking for those can hang on a network file system.
    pub mounts: bool,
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
        names: false,
        cache: false,
        faults: false,
        writeback: false,
        dentries: false,
        inodes: false,
        functions: false,
        mounts: false,
    };

    /// The layers that a recording holds only on request, by the names that `--layers` takes.
    pub fn extras(&mut self) -> [(&'static str, &mut bool); 8] {
        [
            ("names", &mut self.names),
            ("cache", &mut self.cache),
            ("faults", &mut self.faults),
            ("writeback", &mut self.writeback),
            ("mounts", &mut self.mounts),
            ("dentries", &mut self.dentries),
            ("inodes", &mut self.inodes),
            ("functions", &mut self.functions),
        ]
    }
}

/// What a view needs. A live source loads only the probes that this takes.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    pub layers: Layers,
    /// Sums over requests. They reach the view as [`Record::Sum`], live or not.
    pub tallies: Vec<Tally>,
    /// Replaces every disk's own preferred write size and alignment.
    pub granularity: Option<u32>,
    /// Of the calls in `layers`, only these reach the view. Empty is all of them.
    pub only_ops: Vec<CallOp>,
    /// Live only: the sums of [`crate::TRAFFIC`]. Each task then stands for its whole cgroup.
    pub traffic: bool,
    /// With `traffic`: those of [`crate::HITS`], [`crate::MISSES`] and [`crate::FORGOTTEN`].
    pub hits: bool,
    pub omits: Omits,
}

/// What a view's text leaves out of its requests, so that a live source need not find it out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Omits {
    pub files: bool,
    pub queue_times: bool,
}

impl Needs {
    /// Whether some tally has one of these dimensions.
    pub fn groups_by(&self, dimensions: By) -> bool {
        self.tallies
            .iter()
            .any(|tally| tally.by.intersects(dimensions))
    }

    pub fn wants_op(&self, op: CallOp) -> bool {
        op.is_in(self.layers) && (self.only_ops.is_empty() || self.only_ops.contains(&op))
    }
}

/// A mounted file system, as the tracer saw it at the start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mount {
    pub point: String,
    pub source: String,
    pub fs_type: String,
    /// The mount's own, then the file system's, with commas between.
    pub options: String,
    /// As in [`crate::Inode::filesystem`].
    pub filesystem: Device,
    /// As in [`crate::File::device`].
    pub device: Option<Device>,
    pub size_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    /// What a user other than root may still write.
    pub available_bytes: Option<u64>,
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
    /// Where a file that holds only part of a trace begins, and what had been lost by then.
    pub start_ns: u64,
    pub lost_before: Loss,
    pub command: Vec<String>,
    pub filter: Filter,
    pub layers: Layers,
    /// What this kernel could not show, a sentence each.
    pub missing: Vec<String>,
    /// The `vfs_` functions whose calls [`Layers::functions`] lacks.
    pub unprobed: Vec<String>,
    pub probed: crate::Probed,
    /// The disks that there were at the start.
    pub disks: Vec<Rc<Disk>>,
    /// Empty without [`Layers::mounts`].
    pub mounts: Vec<Mount>,
    /// The size of a page; zero in a recording that does not say, which then has no events.
    pub page_bytes: u64,
}

impl Info {
    /// What to say beside figures of the cache, if the file is a later part of a trace.
    pub fn cache_caveat(&self) -> Option<&'static str> {
        let caveat =
            "this file begins mid-trace, so pages that were fetched before it count as cached";
        (self.start_ns > 0).then_some(caveat)
    }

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
