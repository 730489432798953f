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

/// `n`, with a point before its last `decimals` digits.
#[inline(always)]
fn number(line: &mut Vec<u8>, column: &Column, mut n: u64, decimals: usize) {
    let digits = (n.checked_ilog10().unwrap_or(0) as usize).max(decimals) + 1;
    let cell = blank(line, column, digits + usize::from(decimals > 0));
    for (place, byte) in cell.iter_mut().rev().enumerate() {
        if decimals > 0 && place == decimals {
            *byte = b'.';
        } else {
            *byte = b'0' + (n % 10) as u8;
            n /= 10;
        }
    }
}

/// False, with nothing written, if the cell is not of these kinds.
#[inline(always)]
pub fn cell(line: &mut Vec<u8>, column: &Column, value: &Value<'_>) -> bool {
    if usize::from(column.width) >= ROOM {
        return false;
    }
    match (value, column.style) {
        (Value::Int(n), Style::Text | Style::Number) => number(line, column, *n, 0),
        (Value::Int(ns), Style::SECONDS) => number(line, column, ns.saturating_add(500) / 1000, 6),
        (Value::Int(ns), Style::MILLISECONDS) => {
            number(line, column, ns.saturating_add(500) / 1000, 3)
        }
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
