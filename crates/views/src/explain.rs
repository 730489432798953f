//! The main job: a summary for each process, file and disk, and where the time went.

use model::link::Linker;
use model::{
    FileKind, Info, Layers, Loss, Needs, OTHERS, Output, Period, Record, Result, Table, View,
};

mod data;
mod fold;
mod story;
mod totals;

use totals::Totals;

/// Summarise I/O by process, file and disk, and show where the time went
#[derive(clap::Args)]
pub struct Args {
    /// Rows in each table of the text; the rest are summed. JSON and CSV have all
    #[arg(long, value_name = "N", default_value_t = 6)]
    top: usize,
    /// How many of the slowest calls to show
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(..=1000))]
    slowest: u16,
}

struct Explain {
    args: Args,
    info: Info,
    linker: Linker,
    totals: Totals,
    elapsed_ns: u64,
}

pub fn build(args: Args) -> Result<Box<dyn View>> {
    let totals = Totals::new(args.slowest.into());
    Ok(Box::new(Explain {
        args,
        info: Info::default(),
        linker: Linker::default(),
        totals,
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
        data::tables().to_vec()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        match record {
            Record::Call(call) => {
                let account = self.linker.call(&call);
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
            Record::Bio(bio) => self.totals.add_bio(&self.linker.bio(bio)),
            Record::Request(request) => self
                .totals
                .add_request(&self.linker.request(request, |_| {})),
            Record::Dirty(dirty) => self.totals.add_dirty(&dirty),
            Record::Sum(sum) if sum.tally == OTHERS => self.totals.add_other(&sum),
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
        if out.is_text() {
            Ok(story::tell(
                &self.totals,
                &self.info,
                self.elapsed_ns,
                loss,
                self.args.top,
                out,
            )?)
        } else {
            Ok(data::write(&self.totals, &self.info, self.elapsed_ns, out)?)
        }
    }
}
