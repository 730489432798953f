//! btt's analysis: where requests spend their time, and how busy each disk is.

use model::{By, Column, Filter, Histogram, Info, Measure, Needs, Output, Period, Record, Result};
use model::{Schedule, Style, Sum, Table, Tally, View, row};

use crate::bounded::{Bounded, OVERFLOW};
use crate::distribution::PERIOD;
use crate::flags::Periodic;

/// Show each disk's load, and its latency phase by phase, as btt does
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Periodic,
}

/// These are the first tallies; [`DEPTH`] and then the disk's totals follow them.
const PHASES: [(&str, Measure, &str); 5] = [
    ("Q2G", Measure::ToAllocate, "getting a request"),
    ("G2I", Measure::ToInsert, "plugged, until inserted"),
    ("I2D", Measure::Scheduler, "in the scheduler's queue"),
    ("D2C", Measure::Device, "in the driver and device"),
    ("Q2C", Measure::Total, "from queueing to completion"),
];
const D2C: usize = 3;
const DEPTH: usize = PHASES.len();

#[derive(Default)]
struct Load {
    histograms: [Histogram; DEPTH + 1],
    count: u64,
    bytes: u64,
    merges: u64,
    splits: u64,
    requeues: u64,
    busy_ns: u64,
}

impl Load {
    fn add(&mut self, sum: &Sum) {
        match (self.histograms.get_mut(usize::from(sum.tally)), sum.total) {
            (Some(histogram), Some(total)) => histogram.add_sum(sum.count, total),
            (Some(_), None) => {}
            (None, busy_ns) => {
                self.count += sum.count;
                self.bytes += sum.bytes;
                self.merges += sum.merges;
                self.splits += sum.splits;
                self.requeues += sum.requeues;
                self.busy_ns += busy_ns.unwrap_or(0);
            }
        }
    }
}

struct Biostat {
    common: Periodic,
    disk_table: Table,
    phase_table: Table,
    info: Info,
    disks: Bounded<String, Load>,
}

pub fn build(Args { common }: Args) -> Result<Box<dyn View>> {
    let number = |key, header, help| Column::new(key, help).shown(header, 0, Style::Number);
    let time = |key, header, help| Column::new(key, help).shown(header, 0, Style::Time).or("-");
    let disk = Column::new("disk", "The whole disk").shown("DISK", 0, Style::Text);
    let load = [
        disk,
        number("count", "REQUESTS", "Completed requests"),
        Column::new("bytes", "Their length, discards included").shown("BYTES", 0, Style::Bytes),
        number("merges", "MERGES", "Bios merged into them"),
        number(
            "splits",
            "SPLITS",
            "Times that a bio was split to make them",
        ),
        number(
            "requeues",
            "REQUEUES",
            "Times that the driver handed one back",
        ),
        number(
            "mean_depth",
            "AVG_DEPTH",
            "Requests in the device, averaged over time",
        ),
        number(
            "max_depth",
            "MAX_DEPTH",
            "The most at once; above 32, to within a sixteenth",
        ),
        number(
            "utilisation_percent",
            "%UTIL",
            "The share of the time with a request in the device",
        ),
        Column::new("busy_ns", "That time"),
    ];
    let phase = [
        disk,
        Column::new("phase", "Q2G, G2I, I2D, D2C or Q2C").shown("PHASE", 0, Style::Text),
        number("count", "COUNT", "Requests that went through it"),
        time("mean_ns", "AVG", "The mean"),
        time("p50_ns", "P50", "The median, to within a sixteenth"),
        time("p90_ns", "P90", "The 90th percentile"),
        time("p99_ns", "P99", "The 99th percentile"),
        time("max_ns", "MAX", "The longest, to within a sixteenth"),
        Column::new("", "The phase in words").shown("SPENT", 0, Style::Text),
        Column::new("total_ns", "The sum"),
    ];
    Ok(Box::new(Biostat {
        common,
        disk_table: Table::new("disk", load.into_iter().chain(PERIOD)),
        phase_table: Table::new("phase", phase.into_iter().chain(PERIOD)),
        info: Info::default(),
        disks: Bounded::default(),
    }))
}

impl View for Biostat {
    fn needs(&self) -> Needs {
        let tally = |by, measure| Tally {
            by: By::DISK | by,
            measure,
            unit: 1,
        };
        let mut tallies = PHASES
            .map(|(_, measure, _)| tally(By::BUCKET, measure))
            .to_vec();
        tallies.extend([
            tally(By::BUCKET, Measure::Depth),
            tally(By::empty(), Measure::Busy),
        ]);
        Needs {
            tallies,
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        vec![self.disk_table.clone(), self.phase_table.clone()]
    }

    fn narrow(&self, filter: &mut Filter) {
        self.common.disk.narrow(filter);
    }

    fn schedule(&self) -> Schedule {
        self.common.interval.schedule()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        if let Record::Sum(sum) = record
            && let Some(disk) = &sum.key.disk
        {
            self.disks.entry(disk.name.clone(), Load::default).add(&sum);
        }
        Ok(())
    }

    fn report(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        let Period { start_ns, end_ns } = period;
        let over_time =
            |ns: u64| (end_ns > start_ns).then(|| ns as f64 / (end_ns - start_ns) as f64);
        let disks = self.disks.take();
        let (mut loads, mut phases) = (Vec::new(), Vec::new());
        for (disk, load) in &disks {
            let disk = disk.as_deref().unwrap_or(OVERFLOW);
            // With no issue seen, how long the device had its requests is unknown.
            let over_time = |ns| over_time(ns).filter(|_| load.histograms[D2C].count() > 0);
            // A request counts when it completes, so it may bring time from the interval before.
            let utilisation = over_time(load.busy_ns).map(|share| share.min(1.0) * 100.0);
            loads.push(Vec::from(row![
                disk,
                load.count,
                load.bytes,
                load.merges,
                load.splits,
                load.requeues,
                over_time(load.histograms[D2C].total()),
                load.histograms[DEPTH].percentile(100.0),
                utilisation,
                (load.histograms[D2C].count() > 0).then_some(load.busy_ns),
                start_ns,
                end_ns
            ]));
            for ((phase, _, words), times) in PHASES.into_iter().zip(&load.histograms) {
                let [p50, p90, p99, max] =
                    [50.0, 90.0, 99.0, 100.0].map(|rank| times.percentile(rank));
                phases.push(Vec::from(row![
                    disk,
                    phase,
                    times.count(),
                    times.mean(),
                    p50,
                    p90,
                    p99,
                    max,
                    words,
                    times.total(),
                    start_ns,
                    end_ns
                ]));
            }
        }
        self.common.stamp(&self.info, period, out)?;
        out.line("")?;
        out.rows(&self.disk_table, &loads)?;
        if !phases.is_empty() {
            out.line("")?;
            out.rows(&self.phase_table, &phases)?;
        }
        Ok(())
    }
}
