//! The pieces that lines of text traces are made of.

use model::Device;

/// What is left of a line.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let text = self.0.trim_ascii_start();
        let length = text.iter().position(u8::is_ascii_whitespace);
        let (word, rest) = text.split_at(length.unwrap_or(text.len()));
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}

impl DoubleEndedIterator for Words<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let text = self.0.trim_ascii_end();
        let start = text.iter().rposition(u8::is_ascii_whitespace);
        let (rest, word) = text.split_at(start.map_or(0, |space| space + 1));
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}

impl<'a> Words<'a> {
    /// Takes the next word only if `read` makes something of it.
    #[inline]
    pub fn next_if<T>(&mut self, read: impl FnOnce(&'a [u8]) -> Option<T>) -> Option<T> {
        let mut after = *self;
        let value = read(after.next()?)?;
        *self = after;
        Some(value)
    }

    pub fn number(&mut self) -> Option<u64> {
        self.next_if(number)
    }

    pub fn literal(&mut self, text: &str) -> Option<()> {
        self.next_if(|word| (word == text.as_bytes()).then_some(()))
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0.trim_ascii()
    }

    /// Passes over `(...)`, if that is next.
    pub fn skip_parentheses(&mut self) -> Option<()> {
        if let Some(inside) = self.rest().strip_prefix(b"(") {
            self.0 = split_once(inside, b')')?.1;
        }
        Some(())
    }

    /// `<- (8,1) 2048`.
    pub fn source(&mut self) -> Option<(Device, u64)> {
        self.literal("<-")?;
        let from = self.next()?.strip_prefix(b"(")?.strip_suffix(b")")?;
        Some((device(from)?, self.number()?))
    }

    /// What is in the `[...]` that ends an event. A line that lacks its end has been cut.
    pub fn bracketed(&self) -> Option<&'a [u8]> {
        let inside = self.rest().strip_prefix(b"[")?;
        // `perf script` may add an address and a symbol. A name may hold a bracket itself.
        let is_last = |&end: &usize| {
            let after = Words(&inside[end + 1..]).next();
            after.is_none_or(|word| word.len() >= 4 && word.iter().all(u8::is_ascii_hexdigit))
        };
        let mut ends = memchr::memchr_iter(b']', inside).take(16);
        Some(&inside[..ends.find(is_last)?])
    }
}

pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|byte| *byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

pub fn rsplit_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().rposition(|byte| *byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

#[inline]
pub fn number(word: &[u8]) -> Option<u64> {
    let add = |sum: u64, byte: &u8| {
        let digit = Some(byte.wrapping_sub(b'0')).filter(|digit| *digit < 10)?;
        sum.checked_mul(10)?.checked_add(digit.into())
    };
    word.iter().try_fold(0, add).filter(|_| !word.is_empty())
}

pub fn small(word: &[u8]) -> Option<u32> {
    number(word)?.try_into().ok()
}

pub fn signed(word: &[u8]) -> Option<i64> {
    match word.strip_prefix(b"-") {
        Some(digits) => small(digits).map(|it| -i64::from(it)),
        None => small(word).map(i64::from),
    }
}

/// `12.5`, as a whole number of units with so many decimal places.
pub fn decimal(word: &[u8], places: u32) -> Option<u64> {
    let (whole, fraction) = split_once(word, b'.')?;
    let missing = places.checked_sub(fraction.len().try_into().ok()?)?;
    let fraction = number(fraction)? * 10u64.pow(missing);
    number(whole)?
        .checked_mul(10u64.pow(places))?
        .checked_add(fraction)
}

pub fn seconds(word: &[u8]) -> Option<u64> {
    decimal(word, 9)
}

/// `8,0`.
pub fn device(word: &[u8]) -> Option<Device> {
    let (major, minor) = split_once(word, b',')?;
    let (major, minor) = (small(major)?, small(minor)?);
    (major < 1 << 12 && minor < 1 << 20).then(|| Device::new(major, minor))
}

pub fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}
