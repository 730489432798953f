//! Random and sequential shares.

use model::{BlockOp, By, Column, Filter, Info, Measure, Needs, Output, Period, Record, Result};
use model::{Schedule, Style, Table, View, row};

use crate::bounded::{Bounded, OVERFLOW};
use crate::distribution::{PERIOD, Scale};
use crate::flags::{Periodic, clock};

/// Show how much of each disk's reading and writing is random, and how much sequential
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Periodic,
}

#[derive(Default)]
struct Counts {
    random: u64,
    sequential: u64,
    count: u64,
    bytes: u64,
}

struct Biopattern {
    common: Periodic,
    table: Table,
    info: Info,
    disks: Bounded<String, Counts>,
}

pub fn build(Args { common }: Args) -> Result<Box<dyn View>> {
    let whole = |unit| Style::Scaled { unit, decimals: 0 };
    let columns = [
        Column::new("", "The time of day")
            .shown("TIME", 9, Style::Text)
            .only_if(common.timestamp),
        Column::new("disk", "The whole disk").shown("DISK", 7, Style::Text),
        Column::new("random_percent", "The random share").shown("%RND", 5, whole(1)),
        Column::new("sequential_percent", "The sequential share").shown("%SEQ", 5, whole(1)),
        Column::new(
            "count",
            "Reads and writes; a disk's first is of neither kind",
        )
        .shown("COUNT", 8, Style::Number),
        Column::new("bytes", "Their length").shown("KBYTES", 10, whole(1024)),
        Column::new(
            "random",
            "Those that did not start where the one issued before ended",
        ),
        Column::new("sequential", "Those that did"),
    ];
    Ok(Box::new(Biopattern {
        common,
        table: Table::new("pattern", columns.into_iter().chain(PERIOD)),
        info: Info::default(),
        disks: Bounded::default(),
    }))
}

impl View for Biopattern {
    fn needs(&self) -> Needs {
        Needs {
            tallies: vec![Scale::SECTORS.tally(By::DISK | By::OP, Measure::Seek)],
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        vec![self.table.clone()]
    }

    fn narrow(&self, filter: &mut Filter) {
        self.common.disk.narrow(filter);
    }

    fn schedule(&self) -> Schedule {
        self.common.interval.schedule()
    }

    fn begin(&mut self, info: &Info, out: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        Ok(out.header(&self.table)?)
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        if let Record::Sum(sum) = record
            && let (Some(disk), Some(BlockOp::Read | BlockOp::Write)) = (&sum.key.disk, sum.key.op)
        {
            let counts = self.disks.entry(disk.name.clone(), Counts::default);
            counts.count += sum.count;
            counts.bytes += sum.bytes;
            match sum.total {
                Some(0) => counts.sequential += sum.count,
                Some(_) => counts.random += sum.count,
                None => {}
            }
        }
        Ok(())
    }

    fn report(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        for (
            disk,
            Counts {
                random,
                sequential,
                count,
                bytes,
            },
        ) in self.disks.take()
        {
            let known = random + sequential;
            let share = |part: u64| (known > 0).then(|| part as f64 * 100.0 / known as f64);
            let values = row![
                clock(&self.info, period.end_ns),
                disk.as_deref().unwrap_or(OVERFLOW),
                share(random),
                share(sequential),
                count,
                bytes,
                random,
                sequential,
                period.start_ns,
                period.end_ns
            ];
            out.row(&self.table, &values)?;
        }
        Ok(())
    }
}
