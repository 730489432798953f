//! What the file-system and cache tools are made of. A tool states a [`Plan`], and then takes one
//! of the ready shapes or brings a [`Body`] of its own.

use model::{Call, CallOp, Column, FileKind, Filter, Info, Layers, Loss, Needs, Output, Period};
use model::{Record, Result, Schedule, Style, Table, View};

use crate::flags::{DurationFlag, Interval, PidFlag};

pub mod census;
pub mod fields;
pub mod rates;
pub mod snoop;
pub mod spread;

pub const SECOND_NS: u64 = 1_000_000_000;
pub const TRANSFERS: &[CallOp] = &[CallOp::Read, CallOp::Write];
pub const SYNCS: &[CallOp] = &[
    CallOp::Fsync,
    CallOp::Fdatasync,
    CallOp::SyncRange,
    CallOp::Msync,
    CallOp::Syncfs,
    CallOp::Sync,
];

pub const CLOCK: Column = Column::new("", "The time of day").shown("TIME", 8, Style::Text);

pub const fn scaled(unit: u64, decimals: u8) -> Style {
    Style::Scaled { unit, decimals }
}

/// Whether a tool that shows only regular files, unless told otherwise, shows this call's.
pub fn is_shown(info: &Info, call: &Call) -> bool {
    info.filter.all_files
        || call
            .file
            .as_ref()
            .is_none_or(|file| file.kind == FileKind::Regular)
}

/// `None` for an interval of no length.
pub fn per_second(count: u64, period: Period) -> Option<f64> {
    let ns = period.end_ns - period.start_ns;
    (ns > 0).then(|| count as f64 * SECOND_NS as f64 / ns as f64)
}

pub fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 * 100.0 / whole as f64)
}

/// What a tool asks of the source and of the run loop.
#[derive(Default)]
pub struct Plan {
    pub needs: Needs,
    /// From the tool's own flags.
    pub filter: Filter,
    pub schedule: Schedule,
}

impl Plan {
    pub fn calls(ops: &[CallOp]) -> Self {
        let mut plan = Self::default();
        plan.needs.layers.calls = ops.iter().any(|op| *op < CallOp::Stat);
        plan.needs.layers.names = ops.iter().any(|op| *op >= CallOp::Stat);
        plan.needs.only_ops = ops.to_vec();
        plan
    }

    pub fn layers(mut self, add: impl FnOnce(&mut Layers)) -> Self {
        add(&mut self.needs.layers);
        self
    }

    pub fn pids(mut self, flag: &PidFlag) -> Self {
        self.filter.pids.clone_from(&flag.only_pid);
        self
    }

    pub fn all_files(mut self, all: bool) -> Self {
        self.filter.all_files = all;
        self
    }

    pub fn lasting(mut self, flag: &DurationFlag) -> Self {
        self.schedule.duration_ns = flag.lifetime_ns;
        self
    }

    /// One report at the end, unless an interval is given.
    pub fn once_or(mut self, interval: &Interval) -> Self {
        self.schedule = interval.schedule();
        self
    }

    pub fn each_second_or(mut self, interval: &Interval) -> Self {
        self.schedule = interval.schedule();
        self.schedule.every_ns.get_or_insert(SECOND_NS);
        self
    }

    pub fn view(self, body: impl Body + 'static) -> Result<Box<dyn View>> {
        Ok(Box::new(Planned {
            plan: self,
            body,
            info: Info::default(),
        }))
    }
}

/// The part of a [`View`] that differs between tools.
pub trait Body {
    fn tables(&self) -> Vec<Table>;

    fn begin(&mut self, _info: &Info, _out: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, info: &Info, record: &Record, out: &mut dyn Output) -> Result<()>;

    fn report(&mut self, _info: &Info, _period: Period, _out: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// What it had to forget to stay within its bounds.
    fn forgotten(&self) -> u64 {
        0
    }
}

struct Planned<B> {
    plan: Plan,
    body: B,
    info: Info,
}

impl<B: Body> View for Planned<B> {
    fn needs(&self) -> Needs {
        self.plan.needs.clone()
    }

    fn tables(&self) -> Vec<Table> {
        self.body.tables()
    }

    fn narrow(&self, filter: &mut Filter) {
        let own = &self.plan.filter;
        filter.pids.extend_from_slice(&own.pids);
        filter.paths.extend_from_slice(&own.paths);
        filter.all_files |= own.all_files;
    }

    fn schedule(&self) -> Schedule {
        self.plan.schedule
    }

    fn begin(&mut self, info: &Info, out: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        self.body.begin(info, out)
    }

    fn record(&mut self, record: Record, out: &mut dyn Output) -> Result<()> {
        self.body.record(&self.info, &record, out)
    }

    fn report(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        self.body.report(&self.info, period, out)
    }

    fn end(&mut self, loss: &mut Loss, _: &mut dyn Output) -> Result<()> {
        loss.untracked += self.body.forgotten();
        Ok(())
    }
}
