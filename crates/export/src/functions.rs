//! The SQL functions that iotrail adds.

use std::collections::BTreeMap;

use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::Value;
use rusqlite::{Connection, Error, Result};

/// Each function's form, and what it gives.
pub const FUNCTIONS: [(&str, &str); 5] = [
    (
        "percentile(x, p)",
        "The value at the nearest rank to p percent, from 0 to 100",
    ),
    ("median(x)", "percentile(x, 50)"),
    (
        "alignment(offset, length)",
        "The largest power of two that divides both; in bytes, so give sector * 512",
    ),
    (
        "touched_bytes(offset, length, unit)",
        "The size of all the units that the range touches",
    ),
    (
        "power_of_two(x)",
        "The largest power of two that is at most x, for histograms",
    ),
];

/// A group keeps so many values as they are. Beyond that it counts them in narrow buckets.
const MAX_EXACT: usize = 1 << 22;
/// What is left of a mantissa then tells apart values that differ by one part in 16,384.
const DROPPED_BITS: u32 = 38;

#[derive(Default)]
struct Sample {
    values: Vec<f64>,
    /// The count, and the least value, of each bucket.
    buckets: BTreeMap<i64, (u64, f64)>,
    percent: f64,
}

impl Sample {
    fn add(&mut self, value: f64) {
        self.values.push(value);
        if self.values.len() > MAX_EXACT {
            self.fold();
        }
    }

    fn fold(&mut self) {
        for value in self.values.drain(..) {
            let size = (value.abs().to_bits() >> DROPPED_BITS) as i64;
            let bucket = self.buckets.entry(if value < 0.0 { -size } else { size });
            let (count, least) = bucket.or_insert((0, value));
            (*count, *least) = (*count + 1, least.min(value));
        }
    }

    fn percentile(mut self) -> Option<f64> {
        let percent = self.percent;
        // Less a hair, since 99.9% of 1000 comes out a little above 999.
        let rank = |count: u64| {
            (count as f64 * percent / 100.0 * (1.0 - 1e-14))
                .ceil()
                .max(1.0) as u64
        };
        if self.buckets.is_empty() {
            let index = rank(self.values.len() as u64) as usize - 1;
            return (index < self.values.len())
                .then(|| *self.values.select_nth_unstable_by(index, f64::total_cmp).1);
        }
        self.fold();
        let (rank, mut seen) = (rank(self.buckets.values().map(|it| it.0).sum()), 0);
        self.buckets.values().find_map(|&(count, least)| {
            seen += count;
            (seen >= rank).then_some(least)
        })
    }
}

fn misuse(message: &str) -> Error {
    Error::UserFunctionError(message.into())
}

struct Percentile;

impl Aggregate<Sample, Value> for Percentile {
    fn init(&self, call: &mut Context<'_>) -> Result<Sample> {
        let percent = if call.len() == 1 {
            Ok(50.0)
        } else {
            call.get(1)
        };
        let percent = percent.ok().filter(|it| (0.0..=100.0).contains(it));
        Ok(Sample {
            percent: percent
                .ok_or_else(|| misuse("percentile takes a percentage from 0 to 100"))?,
            ..Sample::default()
        })
    }

    fn step(&self, call: &mut Context<'_>, sample: &mut Sample) -> Result<()> {
        let value: Option<f64> = call
            .get(0)
            .map_err(|_| misuse("percentile and median take numbers"))?;
        value.into_iter().for_each(|value| sample.add(value));
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, sample: Option<Sample>) -> Result<Value> {
        Ok(match sample.and_then(Sample::percentile) {
            Some(value) if (value as i64) as f64 == value => Value::Integer(value as i64),
            value => value.into(),
        })
    }
}

/// Adds a function of whole numbers, which gives NULL if any of them is.
fn add<const N: usize>(
    connection: &Connection,
    name: &'static str,
    function: fn([u64; N]) -> Option<u64>,
) -> Result<()> {
    connection.create_scalar_function(
        name,
        N as i32,
        FunctionFlags::SQLITE_DETERMINISTIC,
        move |call| {
            let mut numbers = [0; N];
            for (index, number) in numbers.iter_mut().enumerate() {
                *number = match call.get::<Option<i64>>(index) {
                    Ok(None) => return Ok(None),
                    Ok(Some(number @ 0..)) => number as u64,
                    _ => return Err(misuse(&format!("{name} takes whole numbers from zero up"))),
                };
            }
            Ok(function(numbers).and_then(|result| i64::try_from(result).ok()))
        },
    )
}

fn touched_bytes([offset, length, unit]: [u64; 3]) -> Option<u64> {
    let into_first = offset.checked_rem(unit)?;
    if length == 0 {
        Some(0)
    } else {
        (into_first + length).checked_next_multiple_of(unit)
    }
}

pub fn register(connection: &Connection) -> Result<()> {
    for (name, arguments) in [("percentile", 2), ("median", 1)] {
        connection.create_aggregate_function(
            name,
            arguments,
            FunctionFlags::SQLITE_DETERMINISTIC,
            Percentile,
        )?;
    }
    add(connection, "alignment", |[offset, length]| {
        (length > 0).then(|| model::alignment(offset, length))
    })?;
    add(connection, "touched_bytes", touched_bytes)?;
    add(connection, "power_of_two", |[value]| {
        Some(value.checked_ilog2().map_or(0, |bits| 1 << bits))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl Iterator<Item = f64>, percent: f64) -> Option<f64> {
        let mut sample = Sample {
            percent,
            ..Sample::default()
        };
        values.for_each(|value| sample.add(value));
        sample.percentile()
    }

    #[test]
    fn a_percentile_is_the_value_at_the_nearest_rank() {
        let ranks = [0.0, 0.1, 50.0, 99.9, 100.0].map(|it| of((1..=1000).rev().map(f64::from), it));
        assert_eq!(ranks, [1.0, 1.0, 500.0, 999.0, 1000.0].map(Some));
        assert_eq!(of(std::iter::empty(), 50.0), None);
    }

    #[test]
    fn a_huge_group_is_close() {
        let values = (-1_000_000..4_000_000).map(f64::from);
        let found = of(values, 90.0).unwrap();
        assert!(
            (3_499_999.0 - found) / found < 1.0 / 16_384.0 && found <= 3_499_999.0,
            "{found}"
        );
    }
}
