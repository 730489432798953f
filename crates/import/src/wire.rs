//! Numbers in a binary file, in the byte order of the machine that wrote it.

/// Each method gives `None` for what would run past the end.
#[derive(Clone, Copy)]
pub struct Wire<'a> {
    pub rest: &'a [u8],
    pub big_endian: bool,
}

macro_rules! numbers {
    ($($type:ident),+) => {$(
        #[inline]
        pub fn $type(&mut self) -> Option<$type> {
            let (bytes, rest) = self.rest.split_first_chunk()?;
            self.rest = rest;
            Some(if self.big_endian { $type::from_be_bytes(*bytes) } else { $type::from_le_bytes(*bytes) })
        }
    )+};
}

impl<'a> Wire<'a> {
    pub fn new(rest: &'a [u8], big_endian: bool) -> Self {
        Self { rest, big_endian }
    }

    numbers!(u16, u32, u64);

    #[inline]
    pub fn take(&mut self, bytes: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(bytes).ok()?)
    }

    /// Up to a zero byte, which it passes over.
    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let text = self.take(until_nul(self.rest).len() as u64)?;
        self.take(1).map(|_| text)
    }
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
