//! The pieces of values that the formats share.

use model::{Histogram, Octave};

#[inline]
pub fn int(line: &mut Vec<u8>, n: u64) {
    if n < 10 {
        line.push(b'0' + n as u8);
    } else {
        line.extend_from_slice(itoa::Buffer::new().format(n).as_bytes());
    }
}

pub fn join<T>(
    line: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    separator: u8,
    write: impl Fn(&mut Vec<u8>, T),
) {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            line.push(separator);
        }
        write(line, item);
    }
}

/// Whether it is printable ASCII with neither of two special bytes. It never stops early, which
/// lets it be vectorised.
#[inline]
pub fn is_simple(text: &str, [first, second]: [u8; 2]) -> bool {
    text.bytes().fold(true, |simple, byte| {
        simple & (b' '..=b'~').contains(&byte) & (byte != first) & (byte != second)
    })
}

/// The powers of two, in the values' own unit.
pub fn buckets(histogram: &Histogram) -> impl Iterator<Item = Octave> {
    let unit = histogram.unit();
    histogram.octaves().into_iter().map(move |octave| Octave {
        low: octave.low.saturating_mul(unit),
        high: octave.high.saturating_mul(unit).saturating_add(unit - 1),
        count: octave.count,
    })
}

/// `low-high:count ...`
pub fn bucket_list(line: &mut Vec<u8>, histogram: &Histogram) {
    join(line, buckets(histogram), b' ', |line, bucket| {
        int(line, bucket.low);
        line.push(b'-');
        int(line, bucket.high);
        line.push(b':');
        int(line, bucket.count);
    });
}
