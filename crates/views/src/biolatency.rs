//! Histograms of request latency.

use model::{BlockFlags, BlockOp, By, Column, Disk, Filter, Info, Known, Measure, Needs, Output};
use model::{Period, Record, Result, Schedule, Table, View, row};

use crate::bounded::{Bounded, OVERFLOW};
use crate::distribution::{Distribution, Scale};
use crate::flags::{CgroupFlag, Periodic};

/// Show block request latency as a histogram
#[derive(clap::Args)]
pub struct Args {
    /// Count in milliseconds
    #[arg(short, long)]
    milliseconds: bool,
    /// Include the time spent queued in the kernel
    #[arg(short = 'Q', long)]
    queued: bool,
    /// One histogram for each disk
    #[arg(short = 'D', long = "disks")]
    per_disk: bool,
    /// One histogram for each operation and set of flags
    #[arg(short = 'F', long = "flags", alias = "flag")]
    per_flags: bool,
    /// Add the average and the total
    #[arg(short, long)]
    extension: bool,
    /// The same as --format json
    #[arg(short, long)]
    json: bool,
    #[command(flatten)]
    cgroup: CgroupFlag,
    #[command(flatten)]
    common: Periodic,
}

type Section = (Known<Disk>, Option<(BlockOp, BlockFlags)>);

struct Biolatency {
    args: Args,
    scale: Scale,
    table: Table,
    info: Info,
    sections: Bounded<Section, Distribution>,
}

pub fn build(args: Args) -> Result<Box<dyn View>> {
    let scale = Scale::latency(args.milliseconds);
    Ok(Box::new(Biolatency {
        args,
        scale,
        table: scale.table([
            Column::new("disk", "With -D, the disk"),
            Column::new(
                "flags",
                "With -F, the flags and the operation, such as Sync-Write",
            ),
        ]),
        info: Info::default(),
        sections: Bounded::default(),
    }))
}

impl View for Biolatency {
    fn needs(&self) -> Needs {
        let mut by = By::empty();
        by.set(By::DISK, self.args.per_disk);
        by.set(By::FLAGS, self.args.per_flags);
        let measure = if self.args.queued {
            Measure::Total
        } else {
            Measure::Device
        };
        Needs {
            tallies: vec![self.scale.tally(by, measure)],
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        vec![self.table.clone()]
    }

    fn narrow(&self, filter: &mut Filter) {
        self.args.common.disk.narrow(filter);
        self.args.cgroup.narrow(filter);
    }

    fn schedule(&self) -> Schedule {
        self.args.common.interval.schedule()
    }

    fn wants_json(&self) -> bool {
        self.args.json
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        if let Record::Sum(sum) = record {
            let section = (
                sum.key.disk.clone(),
                sum.key.op.map(|op| (op, sum.key.flags)),
            );
            self.sections
                .entry(section, || self.scale.distribution())
                .add(&sum);
        }
        Ok(())
    }

    fn report(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        self.args.common.stamp(&self.info, period, out)?;
        let mut sections = self.sections.take();
        if sections.is_empty() {
            sections.push((Some((None, None)), self.scale.distribution()));
        }
        for (section, distribution) in sections {
            let (disk, flags) = match &section {
                Some((disk, flags)) => (
                    disk.as_ref().map(|disk| disk.name.as_str()),
                    flags.map(|(op, flags)| crate::labels::request(op, flags)),
                ),
                None => (Some(OVERFLOW), None),
            };
            let titles = [
                disk.map(|disk| format!("disk = {disk}")),
                flags.as_ref().map(|flags| format!("flags = {flags}")),
            ];
            let titles: Vec<String> = titles.into_iter().flatten().collect();
            out.line("")?;
            if !titles.is_empty() {
                out.line(&titles.join("  "))?;
            }
            distribution.write(&self.table, &row![disk, flags], period, out)?;
            let histogram = &distribution.histogram;
            if let Some(mean) = histogram.mean().filter(|_| self.args.extension) {
                let [mean, total] = [mean, histogram.total()].map(|ns| ns / histogram.unit());
                let (label, count) = (self.scale.label, histogram.count());
                out.line(&format!(
                    "avg = {mean} {label}, total: {total} {label}, count: {count}"
                ))?;
            }
        }
        Ok(())
    }
}
