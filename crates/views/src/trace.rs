//! Every call, bio and request, in time order.

use std::collections::BTreeMap;
use std::rc::Rc;

use model::link::{Account, Linker, Served};
use model::{
    Bio, Call, Column, Info, Layers, Loss, Needs, Output, Record, Result, Table, Value, View,
};

use crate::{calls, requests};

mod trees;
use trees::Trees;

/// A call is known only when it ends, so lines are held this long to put them in order of start.
/// One that took longer is printed when it ends.
const HOLD_NS: u64 = 2_000_000_000;
const MAX_HELD: usize = 1 << 17;

/// Print every call, with the bios and requests that it caused
#[derive(clap::Args)]
pub struct Args {}

enum Line {
    Call(Box<(Call, Account)>),
    Bio(Rc<Bio>),
    Request(Rc<Served>),
}

struct Trace {
    linker: Linker,
    /// For JSON and CSV: by start, then by arrival.
    lines: BTreeMap<(u64, u64), Line>,
    arrivals: u64,
    /// For text.
    trees: Trees,
    tables: [Table; 3],
}

pub fn build(_: Args) -> Result<Box<dyn View>> {
    let bios = Column::new(
        "bios",
        "The ids of the bios that it carries; for a flush, that wait for it",
    );
    let tables = [
        Table::new("call", calls::call_columns()),
        Table::new("bio", calls::BIO_COLUMNS),
        Table::new("request", requests::COLUMNS.into_iter().chain([bios])),
    ];
    Ok(Box::new(Trace {
        linker: Linker::default(),
        lines: BTreeMap::new(),
        arrivals: 0,
        trees: Trees::default(),
        tables,
    }))
}

impl Trace {
    fn print(&self, line: &Line, out: &mut dyn Output) -> std::io::Result<()> {
        let [call_table, bio_table, request_table] = &self.tables;
        match line {
            Line::Call(ended) => {
                let (call, account) = &**ended;
                out.row(
                    call_table,
                    &calls::call_values(call, account, &account.bios_waited_for()),
                )
            }
            Line::Bio(bio) => out.row(bio_table, &calls::bio_values(bio)),
            Line::Request(served) => {
                let bios: Vec<u64> = served.shares.iter().map(|share| share.bio.id).collect();
                let values: Vec<_> = requests::values(&served.request)
                    .into_iter()
                    .chain([Value::Ints(&bios)])
                    .collect();
                out.row(request_table, &values)
            }
        }
    }
}

impl View for Trace {
    fn needs(&self) -> Needs {
        Needs {
            layers: Layers::LINKED,
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        self.tables.to_vec()
    }

    fn begin(&mut self, _: &Info, out: &mut dyn Output) -> Result<()> {
        Ok(out.line(trees::HEADER)?)
    }

    fn record(&mut self, record: Record, out: &mut dyn Output) -> Result<()> {
        // What is printed when then depends on the records alone, live or not.
        self.advance(record.time_ns().unwrap_or(0), out)?;
        let (start_ns, line) = match record {
            Record::Call(call) => {
                let account = self.linker.call(&call);
                (call.start_ns, Line::Call(Box::new((call, account))))
            }
            Record::Bio(bio) => (bio.queued_ns, Line::Bio(self.linker.bio(bio))),
            Record::Request(request) => (
                request.start_ns(),
                Line::Request(self.linker.request(request, |bio| self.trees.close(bio))),
            ),
            _ => return Ok(()),
        };
        if out.is_text() {
            self.trees.add(line);
        } else {
            self.arrivals += 1;
            self.lines.insert((start_ns, self.arrivals), line);
        }
        Ok(())
    }

    fn advance(&mut self, time_ns: u64, out: &mut dyn Output) -> Result<()> {
        while self.lines.first_key_value().is_some_and(|(key, _)| {
            key.0 < time_ns.saturating_sub(HOLD_NS) || self.lines.len() > MAX_HELD
        }) {
            if let Some((_, line)) = self.lines.pop_first() {
                self.print(&line, out)?;
            }
        }
        Ok(self.trees.release(time_ns, out)?)
    }

    fn end(&mut self, loss: &mut Loss, out: &mut dyn Output) -> Result<()> {
        loss.unlinked += self.linker.unlinked();
        self.advance(u64::MAX, out)
    }
}
