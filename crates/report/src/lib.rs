//! A trace of any length, boiled down to one HTML file or one picture.
//!
//! Totals, histograms and the plots of rates and latency count every record. Only the plots that
//! show single I/Os are thinned.

use std::ops::Range;

use model::link::Linker;
use model::{FileKind, Info, Loss, Needs, Output, Period, Record, Result, Table, View};

mod digest;
mod flame;
mod grid;
mod html;
mod names;
mod plots;
mod sample;
mod svg;
#[cfg(test)]
mod tests;
mod trail;

pub use svg::Picture;

/// A view that writes no rows. Once it has ended, ask it for [`html`](Self::html) or pictures.
pub struct Report {
    /// The source of the summary, tables and findings, so that they agree with the terminal's.
    explain: Box<dyn View>,
    title: String,
    info: Info,
    /// The time that the trace covers. It is never empty.
    period: Range<u64>,
    loss: Loss,
    linker: Linker,
    digest: digest::Digest,
    plots: plots::Plots,
    sample: sample::Sample,
    flame: flame::Flame,
}

impl Report {
    pub fn new(title: String, explain: Box<dyn View>) -> Self {
        Self {
            explain,
            title,
            info: Info::default(),
            period: 0..1,
            loss: Loss::default(),
            linker: Linker::default(),
            digest: Default::default(),
            plots: Default::default(),
            sample: Default::default(),
            flame: Default::default(),
        }
    }
}

impl View for Report {
    fn needs(&self) -> Needs {
        self.explain.needs()
    }

    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        self.explain.begin(info, &mut self.digest)
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        self.explain.record(record.clone(), &mut self.digest)?;
        match record {
            Record::Call(call) => {
                let account = self.linker.call(&call);
                let is_pipe = (call.file.as_ref()).is_some_and(|file| file.kind == FileKind::Pipe);
                if !is_pipe || self.info.filter.all_files {
                    self.plots.add_call(&call);
                    self.sample.add_call(call, account);
                }
            }
            Record::Bio(bio) => self.sample.add_bio(&self.linker.bio(bio)),
            Record::Request(request) => {
                let served = self.linker.request(request, |_| {});
                self.plots.add_request(&served.request);
                self.flame.add(&served);
                self.sample.add_request(served);
            }
            _ => {}
        }
        Ok(())
    }

    fn report(&mut self, period: Period, _: &mut dyn Output) -> Result<()> {
        let start_ns = period.start_ns.min(u64::MAX - 1);
        self.period = start_ns..period.end_ns.max(start_ns + 1);
        self.explain.report(period, &mut self.digest)
    }

    fn end(&mut self, loss: &mut Loss, _: &mut dyn Output) -> Result<()> {
        self.explain.end(loss, &mut self.digest)?;
        self.loss = *loss;
        Ok(())
    }
}
