//! The common cells of streamed text, short numbers and plain words, written in place. The
//! general path's many small copies would cost more than tracing the I/O does.

use model::{Column, Style, Value};

const ROOM: usize = 32;

/// Appends spaces for a cell of `length` characters and its separator, and returns their place.
#[inline(always)]
fn blank<'a>(line: &'a mut Vec<u8>, column: &Column, length: usize) -> &'a mut [u8] {
    let start = line.len();
    let width = length.max(column.width.into());
    line.extend_from_slice(&[b' '; ROOM]);
    line.truncate(start + width + 1);
    let skip = if is_left(column) { 0 } else { width - length };
    &mut line[start + skip..][..length]
}

pub fn is_left(column: &Column) -> bool {
    column.left || matches!(column.style, Style::Text | Style::Cut)
}

/// Fills `cell` with the last digits of `n`, two at a time.
#[inline(always)]
fn digits(cell: &mut [u8], mut n: u64) {
    const PAIRS: [[u8; 2]; 100] = {
        let (mut pairs, mut n) = ([[0; 2]; 100], 0);
        while n < 100 {
            pairs[n as usize] = [b'0' + n / 10, b'0' + n % 10];
            n += 1;
        }
        pairs
    };
    let (odd, pairs) = cell.as_rchunks_mut::<2>();
    for pair in pairs.iter_mut().rev() {
        *pair = PAIRS[(n % 100) as usize];
        n /= 100;
    }
    if let [first] = odd {
        *first = b'0' + (n % 10) as u8;
    }
}

#[inline(always)]
fn length(n: u64) -> usize {
    (n | 1).ilog10() as usize + 1
}

/// Nanoseconds to the nearest microsecond, with a point before the last `DECIMALS` digits.
#[inline(always)]
fn time<const DECIMALS: usize>(line: &mut Vec<u8>, column: &Column, ns: u64) {
    let us = ns.saturating_add(500) / 1000;
    let whole = us / const { 10u64.pow(DECIMALS as u32) };
    let point = length(whole);
    let cell = blank(line, column, point + 1 + DECIMALS);
    digits(&mut cell[..point], whole);
    cell[point] = b'.';
    digits(&mut cell[point + 1..][..DECIMALS], us);
}

/// False, with nothing written, if the cell is not of these kinds.
#[inline(always)]
pub fn cell(line: &mut Vec<u8>, column: &Column, value: &Value<'_>) -> bool {
    if usize::from(column.width) >= ROOM {
        return false;
    }
    match (value, column.style) {
        (Value::Int(n), Style::Text | Style::Number) => digits(blank(line, column, length(*n)), *n),
        (Value::Int(ns), Style::SECONDS) => time::<6>(line, column, *ns),
        (Value::Int(ns), Style::MILLISECONDS) => time::<3>(line, column, *ns),
        (Value::Text(text), _)
            if text.len() <= column.width.into()
                && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) =>
        {
            for (byte, from) in blank(line, column, text.len()).iter_mut().zip(text.bytes()) {
                // Opaque, or the loop would become a call to memcpy.
                *byte = std::hint::black_box(from);
            }
        }
        _ => return false,
    }
    true
}
