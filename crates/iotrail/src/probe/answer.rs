//! What stands between a probe's hits and their view.

use ::probe::Rerun;
use model::{Info, Loss, Needs, Output, Period, Record, Result, Schedule, Table, View, row, units};

use crate::status;

/// Puts the question to recorded hits, and owns up to those that it could not decide on.
pub struct Answer {
    view: Box<dyn View>,
    rerun: Option<Rerun>,
    undecided: u64,
    /// In a row of the output, as well as in a warning.
    pub says_undecided: bool,
}

impl Answer {
    pub fn new(view: Box<dyn View>, rerun: Option<Rerun>) -> Self {
        Self {
            view,
            rerun,
            undecided: 0,
            says_undecided: false,
        }
    }
}

impl View for Answer {
    fn needs(&self) -> Needs {
        self.view.needs()
    }

    fn tables(&self) -> Vec<Table> {
        self.view.tables()
    }

    fn schedule(&self) -> Schedule {
        self.view.schedule()
    }

    fn begin(&mut self, info: &Info, out: &mut dyn Output) -> Result<()> {
        self.view.begin(info, out)
    }

    fn record(&mut self, record: Record, out: &mut dyn Output) -> Result<()> {
        let record = match (record, &self.rerun) {
            (Record::Hit(hit), Some(rerun)) => rerun.apply(hit).map(Record::Hit),
            (record, _) => Some(record),
        };
        if let Some(Record::Hit(hit)) = &record
            && hit.target.is_none()
        {
            self.undecided = self.undecided.saturating_add(hit.count);
        }
        record.map_or(Ok(()), |record| self.view.record(record, out))
    }

    fn advance(&mut self, time_ns: u64, out: &mut dyn Output) -> Result<()> {
        self.view.advance(time_ns, out)
    }

    fn report(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        self.view.report(period, out)
    }

    fn end(&mut self, loss: &mut Loss, out: &mut dyn Output) -> Result<()> {
        if self.undecided > 0 {
            if self.says_undecided {
                out.row(&views::hits::undecided_table(), &row![self.undecided])?;
            }
            out.flush()?;
            let events = units::counted(self.undecided, "event");
            status::warn(&format!(
                "left out {events} for which --where was unknown, as behind a null pointer"
            ));
        }
        self.view.end(loss, out)
    }
}
