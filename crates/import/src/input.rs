//! A file's bytes: counted, decompressed, and with their start on view.

use std::cell::Cell;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::rc::Rc;

use crate::invalid;

const HEAD_BYTES: u64 = 512;
const GZIP: &[u8] = b"\x1f\x8b";
/// Real traces shrink some 5 to 50 times. The allowance spares small files the test.
const MAX_RATIO: u64 = 500;
const ALLOWANCE_BYTES: u64 = 8 << 20;

/// How many bytes of the input have been read, before any decompression.
#[derive(Clone, Default)]
pub struct Meter(Rc<Cell<u64>>);

impl Meter {
    pub fn bytes(&self) -> u64 {
        self.0.get()
    }

    pub(crate) fn add(&self, bytes: usize) {
        self.0.set(self.0.get() + bytes as u64);
    }

    pub(crate) fn reset(&self) {
        self.0.set(0);
    }
}

pub trait Seekable: Read + Seek {}
impl<T: Read + Seek> Seekable for T {}

struct Metered<R>(R, Meter);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| self.1.add(bytes))
    }
}

impl<R: Seek> Seek for Metered<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

pub fn check_ratio(packed: u64, unpacked: u64) -> io::Result<()> {
    if unpacked <= ALLOWANCE_BYTES.saturating_add(packed.saturating_mul(MAX_RATIO)) {
        return Ok(());
    }
    Err(invalid(format!(
        "unpacks to over {MAX_RATIO} times its size, as a compression bomb does; \
         if you trust it, unpack it first"
    )))
}

/// A decompressor's output. A stream that is cut short ends early, and says so in `cut`.
struct Unpacked {
    decoder: Box<dyn Read>,
    packed: Meter,
    bytes: u64,
    cut: Rc<Cell<bool>>,
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = match self.decoder.read(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.cut.set(true);
                0
            }
            Err(error) if error.raw_os_error().is_none() => {
                return Err(invalid(format!(
                    "cannot be decompressed ({error}); copy it again"
                )));
            }
            result => result?,
        };
        self.bytes += bytes as u64;
        check_ratio(self.packed.bytes(), self.bytes).map(|()| bytes)
    }
}

/// A zstd file may begin with a frame that readers skip, as pzstd's do.
pub fn is_compressed(head: &[u8]) -> bool {
    head.starts_with(GZIP)
        || matches!(
            head,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]
        )
}

enum Rest {
    Plain(Box<dyn Seekable>),
    Unpacked(Unpacked),
}

pub struct Input {
    head: Vec<u8>,
    rest: Rest,
    /// Set once a compressed stream has turned out to lack its end.
    pub cut: Rc<Cell<bool>>,
}

fn read_head(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

impl Input {
    pub fn new(raw: impl Seekable + 'static, meter: &Meter) -> io::Result<Self> {
        let mut raw = Metered(raw, meter.clone());
        let (head, cut) = (read_head(&mut raw)?, Rc::default());
        if !is_compressed(&head) {
            let rest = Rest::Plain(Box::new(raw));
            return Ok(Self { head, rest, cut });
        }
        let (is_gzip, packed) = (head.starts_with(GZIP), Meter::default());
        let whole = Metered(Cursor::new(head).chain(raw), packed.clone());
        let mut unpacked = Unpacked {
            decoder: match is_gzip {
                true => Box::new(flate2::read::MultiGzDecoder::new(whole)),
                false => Box::new(zstd::Decoder::new(whole)?),
            },
            packed,
            bytes: 0,
            cut: Rc::clone(&cut),
        };
        let head = read_head(&mut unpacked)?;
        if head.is_empty() && cut.get() {
            return Err(invalid(
                "was cut short before its first record; copy it again",
            ));
        }
        let rest = Rest::Unpacked(unpacked);
        Ok(Self { head, rest, cut })
    }

    /// The first bytes, after decompression.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn into_reader(self) -> Box<dyn Read> {
        let head = Cursor::new(self.head);
        match self.rest {
            Rest::Plain(rest) => Box::new(head.chain(rest)),
            Rest::Unpacked(rest) => Box::new(head.chain(rest)),
        }
    }

    /// A pipe, or what is compressed, is first copied to a temporary file with no name.
    pub fn into_seekable(mut self) -> io::Result<Box<dyn Seekable>> {
        if let Rest::Plain(mut raw) = self.rest {
            if raw
                .stream_position()
                .is_ok_and(|at| at == self.head.len() as u64)
            {
                return Ok(raw);
            }
            self.rest = Rest::Plain(raw);
        }
        let copy = tempfile::tempfile().and_then(|mut copy| {
            io::copy(&mut self.into_reader(), &mut copy)?;
            Ok(copy)
        });
        copy.map(|copy| Box::new(copy) as _)
            .map_err(|error| match error.kind() {
                ErrorKind::InvalidData => error,
                _ => io::Error::other(format!(
                    "it needs a temporary copy: {error}; set TMPDIR, or name the plain file"
                )),
            })
    }
}
