//! Latency by the stack that submitted the I/O.

use std::collections::BTreeMap;

use model::{By, Column, Disk, Filter, Known, Layers, Measure, Needs, Output, Period, Record};
use model::{Result, Schedule, Stack, Table, View, row};

use crate::bounded::Bounded;
use crate::distribution::{Distribution, Scale};
use crate::flags::{DiskFlag, Lifetime};
use crate::process::Process;
use crate::stacks;

/// Show block I/O latency for each kernel and user stack that submits it
#[derive(clap::Args)]
pub struct Args {
    /// Count in milliseconds
    #[arg(short, long)]
    milliseconds: bool,
    /// Print folded stacks for a flame graph, weighted by microseconds or by requests
    #[arg(long, value_name = "WEIGHT", num_args = 0..=1, require_equals = true, default_missing_value = "time")]
    folded: Option<Weight>,
    #[command(flatten)]
    disk: DiskFlag,
    #[command(flatten)]
    lifetime: Lifetime,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Weight {
    Time,
    Count,
}

type Key = (Process, Known<Disk>, Known<Stack>);

struct Biostacks {
    args: Args,
    scale: Scale,
    table: Table,
    stacks: Bounded<Key, Distribution>,
}

pub fn build(args: Args) -> Result<Box<dyn View>> {
    let scale = Scale::latency(args.milliseconds);
    let owner = [
        Column::new("pid", "The owner"),
        Column::new("comm", "The owner's name"),
        Column::new("disk", "The whole disk"),
    ];
    Ok(Box::new(Biostacks {
        args,
        scale,
        table: scale.table(owner.into_iter().chain(stacks::COLUMNS)),
        stacks: Bounded::default(),
    }))
}

fn write_folded(
    entries: &[(Key, Distribution)],
    weight: Weight,
    out: &mut dyn Output,
) -> Result<()> {
    let mut lines = BTreeMap::<String, u64>::new();
    for (
        (process, _, stack),
        Distribution {
            histogram,
            unmeasured,
            ..
        },
    ) in entries
    {
        let root = process.comm.as_deref().unwrap_or("?");
        *lines.entry(stacks::fold(root, stack)).or_default() += match weight {
            Weight::Time => histogram.total().div_ceil(1000),
            Weight::Count => histogram.count() + unmeasured,
        };
    }
    for (frames, weight) in lines {
        out.line(&format!("{frames} {weight}"))?;
    }
    Ok(())
}

impl View for Biostacks {
    fn needs(&self) -> Needs {
        Needs {
            layers: Layers {
                stacks: true,
                ..Layers::default()
            },
            tallies: vec![
                self.scale
                    .tally(By::OWNER | By::DISK | By::STACK, Measure::Total),
            ],
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        vec![self.table.clone()]
    }

    fn narrow(&self, filter: &mut Filter) {
        self.args.disk.narrow(filter);
    }

    fn schedule(&self) -> Schedule {
        self.args.lifetime.schedule()
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        if let Record::Sum(sum) = record {
            let key = (
                Process::of(&sum.key.owner),
                sum.key.disk.clone(),
                sum.key.stack.clone(),
            );
            self.stacks
                .entry(key, || self.scale.distribution())
                .add(&sum);
        }
        Ok(())
    }

    fn report(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        let mut entries: Vec<_> = (self.stacks.take().into_iter())
            .map(|(key, latency)| (key.unwrap_or((Process::others(), None, None)), latency))
            .collect();
        if let Some(weight) = self.args.folded.filter(|_| out.is_text()) {
            return write_folded(&entries, weight, out);
        }
        if entries.is_empty() {
            out.line("0 requests")?;
        }
        // The costliest comes last, where a terminal leaves it in sight.
        entries.sort_by_cached_key(|(_, latency)| latency.histogram.total());
        for ((Process { pid, comm, .. }, disk, stack), latency) in &entries {
            let (comm, disk) = (
                comm.as_deref(),
                disk.as_ref().map(|disk| disk.name.as_str()),
            );
            let number = pid.map_or("?".into(), |pid| pid.to_string());
            out.line("")?;
            out.line(&format!(
                "{:<14} {number:<6} {}",
                comm.unwrap_or("?"),
                disk.unwrap_or("?")
            ))?;
            stacks::write(stack, out)?;
            let [kernel, user] = stacks::values(stack);
            latency.write(
                &self.table,
                &row![*pid, comm, disk, kernel, user],
                period,
                out,
            )?;
        }
        Ok(())
    }
}
