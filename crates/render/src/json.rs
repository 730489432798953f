//! One JSON object a line.

use std::io::{self, Write};

use model::{Table, Value, text};

use crate::Encoding;
use crate::plain::{buckets, int, is_simple, join};

pub struct Json;

impl Encoding for Json {
    fn encode(&self, table: &Table, values: &[Value<'_>], line: &mut Vec<u8>) -> io::Result<()> {
        line.extend_from_slice(b"{\"type\":\"");
        line.extend_from_slice(table.name.as_bytes());
        line.push(b'"');
        for (column, value) in table.columns.iter().zip(values) {
            if !column.key.is_empty() {
                line.extend_from_slice(b",\"");
                line.extend_from_slice(column.key.as_bytes());
                line.extend_from_slice(b"\":");
                write_value(line, value)?;
            }
        }
        line.push(b'}');
        Ok(())
    }
}

#[inline]
fn write_value(line: &mut Vec<u8>, value: &Value<'_>) -> io::Result<()> {
    match value {
        Value::Unknown => line.extend_from_slice(b"null"),
        Value::Int(n) => int(line, *n),
        Value::Signed(n) => write!(line, "{n}")?,
        Value::Real(real) => serde_json::to_writer(line, real)?,
        Value::Bool(true) => line.extend_from_slice(b"true"),
        Value::Bool(false) => line.extend_from_slice(b"false"),
        Value::Text(text) => string(line, text),
        Value::Ints(ints) => array(line, *ints, |line, n| int(line, *n)),
        Value::Texts(texts) => array(line, *texts, |line, text| string(line, text)),
        Value::Buckets(histogram) => array(line, buckets(histogram), |line, bucket| {
            line.extend_from_slice(b"{\"low\":");
            int(line, bucket.low);
            line.extend_from_slice(b",\"high\":");
            int(line, bucket.high);
            line.extend_from_slice(b",\"count\":");
            int(line, bucket.count);
            line.push(b'}');
        }),
    }
    Ok(())
}

fn array<T>(line: &mut Vec<u8>, items: impl IntoIterator<Item = T>, write: fn(&mut Vec<u8>, T)) {
    line.push(b'[');
    join(line, items, b',', write);
    line.push(b']');
}

/// Escapes more than JSON requires, since JSON is often printed on a terminal too.
fn string(line: &mut Vec<u8>, text: &str) {
    line.push(b'"');
    if is_simple(text, *b"\"\\") {
        line.extend_from_slice(text.as_bytes());
    } else {
        for c in text.chars() {
            // Writing to a vector cannot fail.
            let _ = match c {
                '"' | '\\' => write!(line, "\\{c}"),
                _ if text::is_active(c) => write!(line, "\\u{:04x}", c as u32),
                _ => write!(line, "{c}"),
            };
        }
    }
    line.push(b'"');
}
