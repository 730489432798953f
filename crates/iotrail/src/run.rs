//! The one loop, which takes records from the kernel or a recording to a view.

use model::{Loss, Needs, OTHERS, Output, Period, Record, Result, Source, Table, View};

use crate::status;

/// A source that can be started and stopped.
pub trait Feed: Source {
    /// The view is ready.
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Asks it to end soon. It is still to be read until it has.
    fn stop(&mut self);

    fn exit_status(&self) -> u8 {
        0
    }
}

struct Run<'a> {
    view: &'a mut dyn View,
    feed: &'a mut dyn Feed,
    out: &'a mut dyn Output,
    needs: Needs,
    every_ns: u64,
    reports_left: u64,
    limit_ns: u64,
    /// The start of the period that the next report covers.
    reported_ns: u64,
    loss: Loss,
}

/// Returns the exit status. With a `loss_table`, the output ends with a row of it.
pub fn run(
    view: &mut dyn View,
    feed: &mut dyn Feed,
    duration_ns: Option<u64>,
    out: &mut dyn Output,
    loss_table: Option<&Table>,
) -> Result<u8> {
    feed.info().missing.iter().for_each(|gap| status::warn(gap));
    let unprobed = &feed.info().unprobed;
    if view.needs().layers.functions && !unprobed.is_empty() {
        let names = unprobed.join(", ");
        status::warn(&format!("these functions could not be probed: {names}"));
    }
    let layers = view.needs().layers;
    if layers.cache || (layers.calls && layers.bios) {
        feed.info().cache_caveat().inspect(|it| status::warn(it));
    }
    view.begin(feed.info(), out)?;
    out.flush()?;
    feed.start()?;

    let schedule = view.schedule();
    let start_ns = feed.info().start_ns;
    let limits = duration_ns.into_iter().chain(schedule.duration_ns);
    let mut run = Run {
        needs: view.needs(),
        view,
        feed,
        out,
        every_ns: schedule.every_ns.unwrap_or(u64::MAX).max(1),
        reports_left: schedule.count.unwrap_or(u64::MAX),
        limit_ns: limits.min().unwrap_or(u64::MAX).saturating_add(start_ns),
        reported_ns: start_ns,
        loss: Loss::default(),
    };
    let outcome = run.pump();
    let outcome = outcome.and_then(|()| run.view.end(&mut run.loss, run.out));
    if matches!(outcome, Err(model::Error::Output(_))) {
        return outcome.map(|()| 0);
    }
    if let Some(table) = loss_table {
        run.out.row(table, &status::loss_row(&run.loss))?;
    }
    run.out.flush()?;
    status::warn_of_loss(&run.loss);
    match (outcome, run.feed.exit_status()) {
        // A check on a command that failed proves little: the command's status says more.
        (Err(error @ model::Error::CheckFailed(_)), status @ 1..) => {
            status::error(&error);
            Ok(status)
        }
        (outcome, status) => outcome.map(|()| status),
    }
}

/// As [`run`], for a view that writes no rows.
pub fn quietly(view: &mut dyn View, feed: &mut dyn Feed, duration_ns: Option<u64>) -> Result<u8> {
    let mut out = render::open(render::Format::Text, Box::new(std::io::sink()), false, &[]);
    run(view, feed, duration_ns, &mut *out, None)
}

impl Run<'_> {
    fn pump(&mut self) -> Result<()> {
        let mut records = Vec::new();
        let mut stopped = false;
        loop {
            let until_ns = if stopped {
                u64::MAX
            } else {
                self.next_report_ns().min(self.limit_ns)
            };
            let progress = self.feed.read(until_ns, &mut records)?;
            for record in &mut records {
                if let Some(time_ns) = record.time_ns() {
                    self.report_until(time_ns)?;
                }
                self.deliver(record)?;
            }
            records.clear();
            if progress.ended {
                // An interval that ends with the trace is left to the last report.
                self.report_until(progress.time_ns.saturating_sub(1))?;
                if self.reports_left > 0 {
                    self.report(progress.time_ns.min(self.limit_ns).max(self.reported_ns))?;
                }
                return Ok(());
            }
            self.report_until(progress.time_ns)?;
            self.view.advance(progress.time_ns, self.out)?;
            self.out.flush()?;
            if !stopped && (self.reports_left == 0 || progress.time_ns >= self.limit_ns) {
                stopped = true;
                self.feed.stop();
            }
        }
    }

    fn next_report_ns(&self) -> u64 {
        self.reported_ns.saturating_add(self.every_ns)
    }

    /// Reports each interval that has ended by `time_ns`.
    fn report_until(&mut self, time_ns: u64) -> Result<()> {
        while self.next_report_ns() <= time_ns
            && self.next_report_ns() < self.limit_ns
            && self.reports_left > 0
        {
            self.report(self.next_report_ns())?;
        }
        Ok(())
    }

    fn report(&mut self, end_ns: u64) -> Result<()> {
        let mut sums = Vec::new();
        self.feed.read_sums(&mut sums)?;
        sums.iter_mut().try_for_each(|sum| self.deliver(sum))?;
        let start_ns = std::mem::replace(&mut self.reported_ns, end_ns);
        self.reports_left -= 1;
        self.view.advance(end_ns, self.out)?;
        self.view.report(Period { start_ns, end_ns }, self.out)
    }

    #[inline(always)]
    fn deliver(&mut self, record: &mut Record) -> Result<()> {
        let wanted = match &*record {
            Record::Call(call) => self.needs.wants_op(call.op),
            Record::Event(event) => event.kind.is_in(self.needs.layers),
            Record::Hit(_) => true,
            Record::Bio(_) => self.needs.layers.bios,
            Record::Request(_) => self.needs.layers.requests,
            Record::Sum(sum) => sum.tally != OTHERS || self.needs.layers.others,
            Record::Dirty(_) => self.needs.layers.dirty,
            Record::Loss(loss) => {
                self.loss = *loss;
                true
            }
        };
        if wanted && self.reports_left > 0 {
            self.view.record_in_place(record, self.out)?;
        }
        Ok(())
    }
}
