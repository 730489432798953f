//! What is said of each disk: shapes, write amplification and violators.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use model::{BlockOp, Column, Disk, Granularity, Output, Period, Result, Style, Sum, Table, UNITS};
use model::{Value, row, units};

use crate::bounded::{Bounded, OVERFLOW};
use crate::distribution::{Distribution, PERIOD, Scale};
use crate::process::Process;

const TEXT_VIOLATORS: usize = 20;

#[derive(Clone, Copy, Default)]
struct Amount {
    count: u64,
    bytes: u64,
}

impl Amount {
    fn add(&mut self, count: u64, bytes: u64) {
        self.count += count;
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

struct Figures {
    sizes: Distribution,
    alignments: Distribution,
    /// Counts by the power of two at or below the size, and by alignment.
    shapes: BTreeMap<(u64, u64), u64>,
    writes: Amount,
    /// The bytes of all the indirection units that writes touched, for each of [`UNITS`].
    touched: [u64; UNITS.len()],
    violations: Amount,
    violators: Bounded<(Process, Option<String>), Amount>,
}

impl Figures {
    fn new() -> Self {
        Self {
            sizes: Scale::BYTES.distribution(),
            alignments: Scale::BYTES.distribution(),
            shapes: BTreeMap::new(),
            writes: Amount::default(),
            touched: [0; UNITS.len()],
            violations: Amount::default(),
            violators: Bounded::default(),
        }
    }
}

pub struct Report {
    replacement: Option<Granularity>,
    disks: Bounded<Rc<Disk>, Figures>,
    histogram: Table,
    shape: Table,
    amplification: Table,
    granularity: Table,
    violator: Table,
}

impl Report {
    pub fn new(granularity: Option<u32>) -> Self {
        let disk = Column::new("disk", "The whole disk");
        let table =
            |name, columns: &[Column]| Table::new(name, [&[disk], columns, &PERIOD].concat());
        Self {
            replacement: granularity.map(|size| Granularity {
                size,
                alignment: size,
                source: "--granularity".into(),
            }),
            disks: Bounded::default(),
            histogram: Scale::BYTES.table([disk, Column::new("of", "size or alignment")]),
            shape: table(
                "shape",
                &[
                    Column::new("low", "The least size in the row, a power of two"),
                    Column::new("high", "The greatest"),
                    Column::new(
                        "alignment",
                        "The largest power of two that divides offset and length",
                    ),
                    Column::new("count", "Requests of such a size and alignment"),
                ],
            ),
            amplification: table(
                "amplification",
                &[
                    Column::new("unit_bytes", "The indirection unit").shown("IU", 0, Style::Bytes),
                    Column::new("bytes", "What was written"),
                    Column::new("touched_bytes", "The whole units that the writes touched").shown(
                        "TOUCHED",
                        0,
                        Style::Bytes,
                    ),
                    Column::new(
                        "waf",
                        "Worst-case write amplification: touched over written",
                    )
                    .shown("WAF", 0, Style::Number),
                ],
            ),
            granularity: table(
                "granularity",
                &[
                    Column::new("size", "The preferred write size, in bytes"),
                    Column::new("alignment", "The preferred write alignment"),
                    Column::new("source", "Where the two came from"),
                    Column::new("writes", "Writes with data"),
                    Column::new(
                        "violations",
                        "Those whose length or offset is not a multiple",
                    ),
                ],
            ),
            violator: table(
                "violator",
                &[
                    Column::new("count", "Its writes that broke the granularity").shown(
                        "WRITES",
                        0,
                        Style::Number,
                    ),
                    Column::new("bytes", "Their length").shown("BYTES", 0, Style::Bytes),
                    Column::new("pid", "The owner").shown("PID", 0, Style::Number),
                    Column::new("comm", "The owner's name").shown("COMM", 0, Style::Text),
                    Column::new("path", "The file; metadata has none")
                        .shown("FILE", 0, Style::Text)
                        .or("-"),
                ],
            ),
        }
    }

    pub fn tables(&self) -> Vec<Table> {
        [
            &self.histogram,
            &self.shape,
            &self.amplification,
            &self.granularity,
            &self.violator,
        ]
        .map(Table::clone)
        .into()
    }

    /// Requests without data have no `alignment`.
    pub fn add(&mut self, disk: &Rc<Disk>, sum: &Sum, alignment: Option<u64>) {
        let (key, count) = (&sum.key, sum.count);
        let figures = self.disks.entry(disk.clone(), Figures::new);
        figures.sizes.add_each(count, alignment.map(|_| key.size));
        figures.alignments.add_each(count, alignment);
        let Some(alignment) = alignment else { return };
        *figures
            .shapes
            .entry((1 << key.size.ilog2(), alignment))
            .or_default() += count;
        if key.op != Some(BlockOp::Write) {
            return;
        }
        figures.writes.add(count, sum.bytes);
        for (bit, (touched, unit)) in figures.touched.iter_mut().zip(UNITS).enumerate() {
            let each = key.size.div_ceil(unit) + u64::from(key.straddles >> bit & 1);
            *touched = touched.saturating_add(each.saturating_mul(unit).saturating_mul(count));
        }
        if key.violates {
            figures.violations.add(count, sum.bytes);
            let path = key.file.as_ref().and_then(|file| file.path.clone());
            let violator = (Process::of(&key.owner), path);
            figures
                .violators
                .entry(violator, Amount::default)
                .add(count, sum.bytes);
        }
    }

    pub fn write(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        let disks = self.disks.take();
        if disks.is_empty() {
            out.line("0 requests")?;
        }
        for (disk, mut figures) in disks {
            let name = disk.as_ref().map_or(OVERFLOW, |disk| &disk.name);
            let mut page = Page { name, period, out };
            for (of, values) in [("size", &figures.sizes), ("alignment", &figures.alignments)] {
                page.title(&format!("request {of}"))?;
                values.write(&self.histogram, &row![name, of], period, page.out)?;
            }
            self.write_shapes(&figures.shapes, &mut page)?;
            if figures.writes.count > 0 {
                self.write_amplification(&figures, &mut page)?;
                let own = disk.as_ref().and_then(|disk| disk.granularity.as_ref());
                self.write_violations(self.replacement.as_ref().or(own), &mut figures, &mut page)?;
            }
        }
        Ok(())
    }

    fn write_shapes(&self, shapes: &BTreeMap<(u64, u64), u64>, page: &mut Page<'_>) -> Result<()> {
        if shapes.is_empty() {
            return Ok(());
        }
        let (sizes, alignments): (BTreeSet<u64>, BTreeSet<u64>) = shapes.keys().copied().unzip();
        let line = |first: &str, cell: &dyn Fn(u64) -> String| {
            let cells = alignments
                .iter()
                .map(|&alignment| format!(" {:>9}", cell(alignment)));
            format!("{first:>9}{}", cells.collect::<String>())
        };
        page.title("requests by size (down) and alignment (across)")?;
        page.out.line(&line("SIZE >=", &units::bytes))?;
        for size in sizes {
            let count = |alignment| {
                shapes
                    .get(&(size, alignment))
                    .map_or("-".into(), u64::to_string)
            };
            page.out.line(&line(&units::bytes(size), &count))?;
        }
        for (&(size, alignment), &count) in shapes {
            page.out.row(
                &self.shape,
                &page.row(row![size, size - 1 + size, alignment, count]),
            )?;
        }
        Ok(())
    }

    fn write_amplification(&self, figures: &Figures, page: &mut Page<'_>) -> Result<()> {
        let written = figures.writes.bytes;
        let rows: Vec<_> = (UNITS.into_iter().zip(figures.touched))
            .map(|(unit, touched)| {
                page.row(row![
                    unit,
                    written,
                    touched,
                    touched as f64 / written as f64
                ])
            })
            .collect();
        page.title(&format!(
            "worst-case amplification of the {} written, by indirection unit",
            units::bytes(written)
        ))?;
        Ok(page.out.rows(&self.amplification, &rows)?)
    }

    fn write_violations(
        &self,
        wanted: Option<&Granularity>,
        figures: &mut Figures,
        page: &mut Page<'_>,
    ) -> Result<()> {
        let (writes, violations) = (figures.writes.count, figures.violations.count);
        let values = page.row(row![
            wanted.map(|wanted| wanted.size),
            wanted.map(|wanted| wanted.alignment),
            wanted.map(|wanted| &wanted.source),
            writes,
            wanted.map(|_| violations)
        ]);
        page.out.row(&self.granularity, &values)?;
        let Some(Granularity {
            size,
            alignment,
            source,
        }) = wanted
        else {
            return page.title("preferred write granularity unknown; give --granularity");
        };
        let [size, alignment] = [*size, *alignment].map(|bytes| units::bytes(bytes.into()));
        page.title(&format!(
            "writes should be multiples of {size}, aligned to {alignment} (from {source})"
        ))?;
        page.out.line(&format!(
            "{violations} of {} broke that",
            units::counted(writes, "write")
        ))?;

        let mut violators = figures.violators.take();
        violators.sort_by_key(|(key, amount)| (key.is_none(), Reverse(amount.count)));
        if page.out.is_text() && violators.len() > TEXT_VIOLATORS {
            let mut rest = Amount::default();
            (violators.drain(TEXT_VIOLATORS..))
                .for_each(|(_, more)| rest.add(more.count, more.bytes));
            violators.push((None, rest));
        }
        let rows: Vec<_> = (violators.into_iter())
            .map(|(key, Amount { count, bytes })| {
                let (process, path) = key.unwrap_or((Process::others(), None));
                page.row(row![count, bytes, process.pid, process.comm, path])
            })
            .collect();
        if !rows.is_empty() {
            page.out.rows(&self.violator, &rows)?;
        }
        Ok(())
    }
}

/// One disk's part of a report.
struct Page<'a> {
    name: &'a str,
    period: Period,
    out: &'a mut dyn Output,
}

impl<'a> Page<'a> {
    fn title(&mut self, title: &str) -> Result<()> {
        self.out.line("")?;
        Ok(self.out.line(&format!("{}: {title}", self.name))?)
    }

    fn row<'v>(&self, values: impl IntoIterator<Item = Value<'v>>) -> Vec<Value<'v>>
    where
        'a: 'v,
    {
        let period = row![self.period.start_ns, self.period.end_ns];
        row![self.name]
            .into_iter()
            .chain(values)
            .chain(period)
            .collect()
    }
}
