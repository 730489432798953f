//! A histogram with its percentiles, as every tool that has one shows it.

use model::{By, Column, Histogram, Measure, Output, Period, Result, Sum, Table, Tally, Value};
use model::{row, units};

/// The time that a row of a report covers.
pub const PERIOD: [Column; 2] = [
    Column::new("start_ns", "When the interval began, since tracing did"),
    Column::new("end_ns", "When it ended"),
];

const REQUESTS: &str = "Requests in the histogram";

/// What a histogram counts in.
#[derive(Clone, Copy)]
pub struct Scale {
    pub label: &'static str,
    pub unit: u64,
    /// Those of the total and the three percentiles.
    pub keys: [&'static str; 4],
    pub show: fn(u64) -> String,
    /// What is counted, and the help of that count.
    pub noun: &'static str,
    pub counted: &'static str,
    /// Describes the requests that have no value.
    pub unmeasured: &'static str,
}

impl Scale {
    pub const SECTORS: Self = Self {
        label: "sectors",
        unit: 1,
        keys: ["total_sectors", "p50_sectors", "p90_sectors", "p99_sectors"],
        show: |sectors| units::counted(sectors, "sector"),
        noun: "request",
        counted: REQUESTS,
        unmeasured: "that came first on a disk",
    };

    pub const KBYTES: Self = Self {
        label: "Kbytes",
        unit: 1024,
        keys: ["total_bytes", "p50_bytes", "p90_bytes", "p99_bytes"],
        show: units::bytes,
        unmeasured: "without data",
        ..Self::SECTORS
    };

    pub const BYTES: Self = Self {
        label: "bytes",
        unit: 1,
        ..Self::KBYTES
    };

    pub const fn latency(milliseconds: bool) -> Self {
        Self {
            label: if milliseconds { "msecs" } else { "usecs" },
            unit: if milliseconds { 1_000_000 } else { 1000 },
            keys: ["total_ns", "p50_ns", "p90_ns", "p99_ns"],
            show: units::time,
            unmeasured: "of unknown latency",
            ..Self::SECTORS
        }
    }

    pub const fn of_calls(self) -> Self {
        Self {
            noun: "call",
            counted: "Calls in the histogram",
            ..self
        }
    }

    pub fn tally(self, by: By, measure: Measure) -> Tally {
        Tally {
            by: by | By::BUCKET,
            measure,
            unit: self.unit,
        }
    }

    /// The table whose rows are named by `section`.
    pub fn table(self, section: impl IntoIterator<Item = Column>) -> Table {
        let [total, p50, p90, p99] = self.keys;
        let figures = [
            Column::new("count", self.counted),
            Column::new(
                "unmeasured",
                "Those left out of it, for which the figure is unknown",
            ),
            Column::new(total, "The sum of the figures"),
            Column::new(p50, "The median, to within a sixteenth"),
            Column::new(p90, "The 90th percentile"),
            Column::new(p99, "The 99th percentile"),
            Column::new(
                "buckets",
                "Counts by powers of two: low, high (included) and count",
            ),
        ];
        Table::new(
            "histogram",
            section.into_iter().chain(figures).chain(PERIOD),
        )
    }

    pub fn distribution(self) -> Distribution {
        Distribution {
            scale: self,
            histogram: Histogram::new(self.unit),
            unmeasured: 0,
        }
    }
}

pub struct Distribution {
    scale: Scale,
    pub histogram: Histogram,
    pub unmeasured: u64,
}

impl Distribution {
    pub fn add(&mut self, sum: &Sum) {
        match sum.total {
            Some(total) => self.histogram.add_sum(sum.count, total),
            None => self.unmeasured += sum.count,
        }
    }

    /// Adds `count` requests that each have this value, or none.
    pub fn add_each(&mut self, count: u64, value: Option<u64>) {
        match value {
            Some(value) => self.histogram.add_sum(count, count.saturating_mul(value)),
            None => self.unmeasured += count,
        }
    }

    /// Text gets the bars and percentiles; the other formats a row of [`Scale::table`].
    pub fn write(
        &self,
        table: &Table,
        section: &[Value<'_>],
        period: Period,
        out: &mut dyn Output,
    ) -> Result<()> {
        let Self {
            scale,
            histogram,
            unmeasured,
        } = self;
        let percentiles = [50.0, 90.0, 99.0].map(|percent| histogram.percentile(percent));
        let [p50, p90, p99] = percentiles;
        let mut summary = units::counted(histogram.count(), scale.noun);
        if let [Some(p50), Some(p90), Some(p99)] = percentiles.map(|value| value.map(scale.show)) {
            summary += &format!(": p50 {p50}, p90 {p90}, p99 {p99}");
        }
        if *unmeasured > 0 {
            summary += &format!("; {unmeasured} more {}", scale.unmeasured);
        }
        out.histogram(scale.label, histogram)?;
        out.line(&summary)?;
        let figures = row![
            histogram.count(),
            *unmeasured,
            histogram.total(),
            p50,
            p90,
            p99,
            Value::Buckets(histogram),
            period.start_ns,
            period.end_ns
        ];
        Ok(out.row(table, &[section, &figures].concat())?)
    }
}
