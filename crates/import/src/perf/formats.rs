//! The layouts of the block tracepoints, which perf.data carries as tracefs spelled them.

use rustc_hash::FxHashMap;

use crate::event::{Action, FIELD_NAMES, Field, Fields, action_of};
use crate::wire::{Wire, until_nul};

pub struct Format {
    pub action: Action,
    /// The offset and size of each [`Field`].
    places: [Option<(usize, usize)>; FIELD_NAMES.len()],
}

/// By the tracepoint's id.
pub type Formats = FxHashMap<u16, Format>;

/// Reads a `format` file, whose fields are such as `field:char rwbs[8]; offset:32; size:8;`.
fn parse(text: &str) -> Option<(u16, Format)> {
    let value = |key| {
        text.lines()
            .find_map(|line| Some(line.strip_prefix(key)?.trim()))
    };
    let mut format = Format {
        action: action_of(value("name:")?.strip_prefix("block_")?.as_bytes())?,
        places: Default::default(),
    };
    for line in text.lines() {
        let part = |key| {
            line.split(';')
                .find_map(|part| part.trim().strip_prefix(key))
        };
        let name = part("field:").and_then(|it| it.rsplit(' ').next()?.split('[').next());
        if let Some(index) = FIELD_NAMES.iter().position(|known| Some(*known) == name) {
            format.places[index] =
                Some((part("offset:")?.parse().ok()?, part("size:")?.parse().ok()?));
        }
    }
    Some((value("ID:")?.parse().ok()?, format))
}

/// Reads the "tracing data", which is laid out like the start of trace-cmd's own file.
pub fn read(data: &[u8]) -> Option<Formats> {
    let mut wire = Wire::new(data.strip_prefix(b"\x17\x08\x44tracing")?, false);
    let _version = wire.c_string()?;
    // Then come the size of a long and of a page.
    wire.big_endian = wire.take(6)?[0] != 0;
    fn file<'a>(wire: &mut Wire<'a>) -> Option<&'a [u8]> {
        let bytes = wire.u64()?;
        wire.take(bytes)
    }
    for _header in ["page", "event"] {
        wire.c_string()?;
        file(&mut wire)?;
    }
    for _ftrace_event in 0..wire.u32()? {
        file(&mut wire)?;
    }
    let mut formats = Formats::default();
    for _ in 0..wire.u32()? {
        let system = wire.c_string()?;
        for _ in 0..wire.u32()? {
            let text = file(&mut wire)?;
            if system == b"block" {
                formats.extend(parse(&String::from_utf8_lossy(text)));
            }
        }
    }
    Some(formats)
}

/// A tracepoint's record.
pub struct Raw<'a> {
    pub format: &'a Format,
    pub wire: Wire<'a>,
}

impl Raw<'_> {
    fn bytes(&self, field: Field) -> Option<&[u8]> {
        let (offset, size) = self.format.places[field as usize]?;
        self.wire.rest.get(offset..)?.get(..size)
    }
}

impl Fields for Raw<'_> {
    fn number(&self, field: Field) -> Option<u64> {
        let mut wire = Wire::new(self.bytes(field)?, self.wire.big_endian);
        match wire.rest.len() {
            2 => wire.u16().map(u64::from),
            4 => wire.u32().map(u64::from),
            _ => wire.u64(),
        }
    }

    fn text(&self, field: Field) -> Option<&[u8]> {
        self.bytes(field).map(until_nul)
    }
}
