//! Aligned columns and histograms, for people.

use std::io::{self, Write};

use model::{Column, Histogram, Output, Style, Table, Value, text, units};

use crate::plain::{bucket_list, int, is_simple, join};
use crate::{Lines, short};

const BAR_WIDTH: usize = 40;

pub struct Text {
    lines: Lines,
    is_terminal: bool,
}

impl Text {
    pub fn new(lines: Lines, is_terminal: bool) -> Self {
        Self { lines, is_terminal }
    }

    /// Appends a cell, padded to `width`, and a space.
    #[inline]
    fn cell(&mut self, column: &Column, width: usize, write: impl FnOnce(&mut Vec<u8>) -> usize) {
        let line = &mut self.lines.line;
        let start = line.len();
        let padding = width.saturating_sub(write(line));
        let end = line.len();
        line.resize(end + padding + 1, b' ');
        if padding > 0 && !short::is_left(column) {
            line.copy_within(start..end, start + padding);
            line[start..start + padding].fill(b' ');
        }
    }

    fn end_line(&mut self) -> io::Result<()> {
        let line = &mut self.lines.line;
        line.truncate(line.trim_ascii_end().len());
        self.lines.end_line()
    }

    fn end_row(&mut self) -> io::Result<()> {
        if self.lines.line.is_empty() {
            return Ok(());
        }
        self.end_line()
    }
}

fn shown(table: &Table) -> impl Iterator<Item = (usize, &Column)> {
    (table.columns.iter().enumerate()).filter(|(_, column)| !column.header.is_empty())
}

impl Output for Text {
    fn is_text(&self) -> bool {
        true
    }

    fn row(&mut self, table: &Table, values: &[Value<'_>]) -> io::Result<()> {
        debug_assert_eq!(table.columns.len(), values.len(), "{}", table.name);
        for (index, column) in shown(table) {
            if !short::cell(&mut self.lines.line, column, &values[index]) {
                self.cell(column, column.width.into(), |line| {
                    write_value(line, column, &values[index])
                });
            }
        }
        self.end_row()
    }

    fn header(&mut self, table: &Table) -> io::Result<()> {
        for (_, column) in shown(table) {
            self.cell(column, column.width.into(), |line| {
                name(line, column.header, usize::MAX)
            });
        }
        self.end_row()
    }

    fn rows(&mut self, table: &Table, rows: &[Vec<Value<'_>>]) -> io::Result<()> {
        let mut scratch = Vec::new();
        let mut columns = Vec::new();
        for (index, column) in shown(table) {
            let widths = rows.iter().map(|row| {
                scratch.clear();
                write_value(&mut scratch, column, &row[index])
            });
            columns.push((
                index,
                column,
                widths.fold(column.header.chars().count(), usize::max),
            ));
        }
        for row in std::iter::once(None).chain(rows.iter().map(Some)) {
            for &(index, column, width) in &columns {
                self.cell(column, width, |line| match row {
                    Some(row) => write_value(line, column, &row[index]),
                    None => name(line, column.header, usize::MAX),
                });
                self.lines.line.push(b' ');
            }
            self.end_row()?;
        }
        Ok(())
    }

    fn line(&mut self, text: &str) -> io::Result<()> {
        name(&mut self.lines.line, text, usize::MAX);
        self.end_line()
    }

    fn histogram(&mut self, label: &str, histogram: &Histogram) -> io::Result<()> {
        let octaves = histogram.octaves();
        let Some(most) = octaves.iter().map(|octave| octave.count).max() else {
            return Ok(());
        };
        let (indent, width) = if octaves.len() <= 33 {
            (5, 10)
        } else {
            (15, 20)
        };
        let label_width = 2 * width + 4 - indent;
        self.line(&format!(
            "{:indent$}{label:label_width$} : count    distribution",
            ""
        ))?;
        for model::Octave { low, high, count } in octaves {
            let bar =
                "*".repeat((u128::from(count) * BAR_WIDTH as u128 / u128::from(most)) as usize);
            self.line(&format!(
                "{low:width$} -> {high:<width$} : {count:<8} |{bar:BAR_WIDTH$}|"
            ))?;
        }
        Ok(())
    }

    fn clear_screen(&mut self) -> io::Result<()> {
        if self.is_terminal {
            self.lines.writer.write_all(b"\x1b[H\x1b[2J")?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.lines.writer.flush()
    }
}

/// Returns the number of characters written, as does [`name`].
#[inline]
fn write_value(line: &mut Vec<u8>, column: &Column, value: &Value<'_>) -> usize {
    let start = line.len();
    let limit = match column.style {
        Style::Cut => column.width.into(),
        _ => usize::MAX,
    };
    match (value, column.style) {
        (Value::Unknown, _) => return name(line, column.unknown, usize::MAX),
        (Value::Text(text), _) => return name(line, text, limit),
        (Value::Texts(texts), _) => return name(line, &texts.join(","), limit),
        (Value::Int(n), Style::Scaled { unit, decimals }) => scaled(line, *n, unit, decimals),
        (Value::Int(n), Style::Bytes) => line.extend(units::bytes(*n).bytes()),
        (Value::Int(n), Style::Time) => line.extend(units::time(*n).bytes()),
        (Value::Int(n), _) => int(line, *n),
        (Value::Signed(n), _) => line.extend(itoa::Buffer::new().format(*n).bytes()),
        (Value::Real(real), _) if !real.is_finite() => {
            return name(line, column.unknown, usize::MAX);
        }
        (Value::Real(real), Style::Scaled { unit, decimals }) => {
            line.extend(format!("{:.*}", decimals.into(), real / unit as f64).bytes());
        }
        (Value::Real(real), _) => line.extend(format!("{real:.2}").bytes()),
        (Value::Bool(yes), _) => line.extend_from_slice(if *yes { b"yes" } else { b"no" }),
        (Value::Ints(ints), _) => join(line, *ints, b',', |line, n| int(line, *n)),
        (Value::Buckets(histogram), _) => bucket_list(line, histogram),
    }
    line.len() - start
}

#[inline]
fn name(line: &mut Vec<u8>, text: &str, limit: usize) -> usize {
    if is_simple(text, [0; 2]) {
        let length = text.len().min(limit);
        line.extend_from_slice(&text.as_bytes()[..length]);
        return length;
    }
    let kept: String = text::inert(text).chars().take(limit).collect();
    line.extend_from_slice(kept.as_bytes());
    kept.chars().count()
}

/// Rounds to the nearest, in integers: formatting a float costs more than the rest of a row.
fn scaled(line: &mut Vec<u8>, n: u64, unit: u64, decimals: u8) {
    let one = 10u64.pow(decimals.into());
    let steps = (u128::from(n) * u128::from(one) + u128::from(unit / 2)) / u128::from(unit);
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(steps) {
        Ok(steps) => buffer.format(steps),
        Err(_) => buffer.format(steps),
    };
    let (whole, fraction) = digits
        .as_bytes()
        .split_at(digits.len().saturating_sub(decimals.into()));
    line.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if decimals > 0 {
        line.push(b'.');
        line.resize(line.len() + usize::from(decimals) - fraction.len(), b'0');
        line.extend_from_slice(fraction);
    }
}
