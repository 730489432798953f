//! What changed between two recordings, and whether that breaks a rule.

use std::collections::BTreeSet;

use model::{Error, Loss, Output, Result, Table};

mod report;
mod rule;
mod summary;
#[cfg(test)]
mod tests;

use rule::{Figure, Rule};
pub use summary::Summary;
use summary::{Figures, Layer, Op, Ops};

#[derive(clap::Args)]
pub struct Args {
    /// Exit 4 if this holds, such as 'p99>+20%', 'fsync.count>+0' or 'disk.write.bytes>10M'
    ///
    /// A rule is [file.][disk.][OP.]FIGURE, then >, >=, < or <=, then a limit. FIGURE is count,
    /// bytes, errors, time, mean, max, or p1 to p99. It is of all calls; `disk.` makes it one of
    /// requests, OP of one operation, and `file.` of each file in turn. A limit with a sign or a
    /// percent is on the change from A to B, and any other on B itself. Repeatable.
    #[arg(long, value_name = "RULE", value_parser = Rule::parse)]
    fail_on: Vec<Rule>,
    /// Count the files that match as one, such as '/tmp/*/wal-*'; * matches anything. Repeatable
    #[arg(long, value_name = "PATTERN")]
    group: Vec<String>,
    /// Rows in each table of the text. JSON and CSV have all, changed or not
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

impl Args {
    pub fn summary(&self, name: String) -> Summary {
        Summary::new(name, self.group.clone())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Operation,
    File,
    Disk,
}

/// One operation, overall or of one file or disk, in A and in B.
struct Change<'a> {
    name: Option<&'a str>,
    op: Op,
    sides: [Figures; 2],
    /// The largest difference in count, bytes or time, as a share of the layer's total.
    weight: f64,
}

pub struct Comparison {
    sides: [Summary; 2],
    /// Those that both have.
    layers: Vec<Layer>,
}

pub fn tables() -> Vec<Table> {
    report::tables()
}

impl Comparison {
    pub fn new(mut sides: [Summary; 2]) -> Self {
        summary::align(&mut sides);
        let has_calls = sides.iter().all(|side| side.info.layers.calls);
        let layers = [Layer::Calls, Layer::Requests][usize::from(!has_calls)..].to_vec();
        Self { sides, layers }
    }

    pub fn loss(&self) -> [Loss; 2] {
        self.sides.each_ref().map(|side| side.loss)
    }

    /// Each name that either side has in this scope, with what each side has of it.
    fn named(&self, scope: Scope) -> Vec<(Option<&str>, [Option<&Ops>; 2])> {
        let tables = match scope {
            Scope::Operation => return vec![(None, self.sides.each_ref().map(|it| Some(&it.all)))],
            Scope::File => self.sides.each_ref().map(|side| &side.files),
            Scope::Disk => self.sides.each_ref().map(|side| &side.disks),
        };
        let names: BTreeSet<&String> = tables.iter().flat_map(|table| table.keys()).collect();
        let pair = |name: &&String| tables.map(|table| table.get(*name));
        let pairs = names.iter().map(|name| (Some(name.as_str()), pair(name)));
        pairs.collect()
    }

    fn overall(&self, layer: Layer) -> [Figures; 2] {
        (self.sides.each_ref()).map(|side| Figures::of(Some(&side.all), layer, None))
    }

    /// The largest first.
    fn changes(&self, scope: Scope) -> Vec<Change<'_>> {
        let totals = [Layer::Calls, Layer::Requests].map(|layer| self.overall(layer));
        let mut changes = Vec::new();
        for (name, both) in self.named(scope) {
            let ops = both.iter().flatten().flat_map(|ops| ops.keys().copied());
            let ops: BTreeSet<Op> = ops.filter(|op| self.layers.contains(&op.layer())).collect();
            for op in ops {
                let sides = both.map(|ops| Figures::of(ops, op.layer(), Some(op.word())));
                let share = |figure: Figure| {
                    let figure = |figures| figure.of(figures);
                    let whole = totals[op.layer() as usize].iter().filter_map(figure).max();
                    let change = figure(&sides[0])?.abs_diff(figure(&sides[1])?);
                    Some(change as f64 / whole?.max(change).max(1) as f64)
                };
                let shares = [Figure::Count, Figure::Bytes, Figure::Time];
                let weight = shares.into_iter().filter_map(share).fold(0.0, f64::max);
                changes.push(Change {
                    name,
                    op,
                    sides,
                    weight,
                });
            }
        }
        changes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        changes
    }

    /// Writes it all, and then fails if a rule is broken or cannot be judged.
    pub fn write(&self, args: &Args, out: &mut dyn Output) -> Result<()> {
        let written = match out.is_text() {
            true => report::tell(self, args.top, out),
            false => report::data(self, out),
        };
        let verdicts: Vec<_> = args.fail_on.iter().map(|rule| rule.judge(self)).collect();
        let written = written.and_then(|()| report::verdicts(&verdicts, out));
        let failures = verdicts.iter().filter(|verdict| !verdict.passed);
        let failures: Vec<String> = failures.map(|it| format!("check failed: {it}")).collect();
        match failures.is_empty() {
            true => Ok(written?),
            false => Err(Error::CheckFailed(failures.join("\n"))),
        }
    }
}
