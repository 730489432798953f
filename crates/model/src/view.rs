//! What a tool is: a consumer of records that writes rows.

use crate::{Filter, Info, Loss, Needs, Output, Record, Result, Table};

/// A report every `every_ns`, `count` times or until the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub every_ns: Option<u64>,
    pub count: Option<u64>,
    pub duration_ns: Option<u64>,
}

/// The time that a report covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub start_ns: u64,
    pub end_ns: u64,
}

/// A view takes times and names from records and [`Info`], never from the machine that it runs
/// on, so that it shows a recording as it would have shown the same I/O live.
pub trait View {
    fn needs(&self) -> Needs;

    /// The tables that it writes, with their columns as its options make them.
    fn tables(&self) -> Vec<Table>;

    /// Adds its own filtering flags, such as `-d DISK`, to the shared ones.
    fn narrow(&self, _filter: &mut Filter) {}

    fn schedule(&self) -> Schedule {
        Schedule::default()
    }

    /// A flag of its own, such as `biolatency -j`, stands for `--format json`.
    fn wants_json(&self) -> bool {
        false
    }

    fn begin(&mut self, _info: &Info, _out: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, record: Record, out: &mut dyn Output) -> Result<()>;

    /// As [`Self::record`], and it may use the record up. Records are large, so a view that keeps
    /// none saves copies by taking them here.
    fn record_in_place(&mut self, record: &mut Record, out: &mut dyn Output) -> Result<()> {
        let spent = Record::Loss(Loss::default());
        self.record(std::mem::replace(record, spent), out)
    }

    /// Every record before `time_ns` has arrived.
    fn advance(&mut self, _time_ns: u64, _out: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// At the end of each interval, and of the trace.
    fn report(&mut self, _period: Period, _out: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// After the last report. It may add loss of its own, and fail a check.
    fn end(&mut self, _loss: &mut Loss, _out: &mut dyn Output) -> Result<()> {
        Ok(())
    }
}
