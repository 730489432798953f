//! The main job: a summary for each process, file and disk, where the time went, and findings.

use model::link::Linker;
use model::{
    FileKind, Info, Layers, Loss, Needs, OTHERS, Output, Period, Record, Result, Table, View, units,
};

mod data;
mod findings;
mod fold;
mod story;
mod totals;

use findings::Detective;
use totals::Totals;

/// Summarise I/O by process, file and disk, and show where the time went and what to try
#[derive(clap::Args)]
pub struct Args {
    /// Rows in each table of the text; the rest are summed. JSON and CSV have all
    #[arg(long, value_name = "N", default_value_t = 6)]
    top: usize,
    /// How many of the slowest calls to show
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(..=1000))]
    slowest: u16,
    /// How many findings to show in text. JSON and CSV have all
    #[arg(long, value_name = "N", default_value_t = 3)]
    findings: usize,
}

struct Explain {
    args: Args,
    info: Info,
    linker: Linker,
    totals: Totals,
    detective: Detective,
    elapsed_ns: u64,
}

pub fn build(args: Args) -> Result<Box<dyn View>> {
    let totals = Totals::new(args.slowest.into());
    Ok(Box::new(Explain {
        args,
        info: Info::default(),
        linker: Linker::default(),
        totals,
        detective: Detective::default(),
        elapsed_ns: 0,
    }))
}

impl View for Explain {
    fn needs(&self) -> Needs {
        Needs {
            layers: Layers {
                others: true,
                dirty: true,
                ..Layers::LINKED
            },
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        [&data::tables()[..], &[findings::table()]].concat()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        self.totals.lacks_bios = !info.layers.bios;
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        match record {
            Record::Call(call) => {
                let account = self.linker.call(&call);
                self.detective.call(&call);
                // Time in a pipe is time spent waiting for another program, not for storage.
                if self.info.filter.all_files
                    || call
                        .file
                        .as_ref()
                        .is_none_or(|file| file.kind != FileKind::Pipe)
                {
                    self.totals.add_call(call, account);
                }
            }
            Record::Bio(bio) => {
                let bio = self.linker.bio(bio);
                self.totals.add_bio(&bio);
                self.detective.bio(&bio, &mut self.totals);
            }
            Record::Request(request) => {
                let served = self.linker.request(request, |_| {});
                self.totals.add_request(&served);
                self.detective.request(&served);
            }
            Record::Dirty(dirty) => self.totals.add_dirty(&dirty),
            Record::Sum(sum) if sum.tally == OTHERS => {
                self.totals.add_other(&sum);
                self.detective.other_user(&sum);
            }
            Record::Sum(_) | Record::Loss(_) | Record::Event(_) | Record::Hit(_) => {}
        }
        Ok(())
    }

    fn report(&mut self, period: Period, _: &mut dyn Output) -> Result<()> {
        self.elapsed_ns = period.end_ns - period.start_ns;
        Ok(())
    }

    fn end(&mut self, loss: &mut Loss, out: &mut dyn Output) -> Result<()> {
        loss.unlinked += self.linker.unlinked();
        let Self {
            totals,
            info,
            elapsed_ns,
            args,
            ..
        } = self;
        let found = self
            .detective
            .conclude(totals, info.start_ns + *elapsed_ns, loss);
        if !out.is_text() {
            data::write(totals, info, *elapsed_ns, out)?;
            return Ok(findings::write(&found, out)?);
        }
        if totals.rows.is_empty() {
            return Ok(out.line(&format!("No file I/O in {}.", units::time(*elapsed_ns)))?);
        }
        story::tell(totals, info, *elapsed_ns, loss, args.top, out)?;
        Ok(findings::tell(&found, args.findings, info, out)?)
    }
}
