//! perf.data, as a file or as `perf record -o -` streams it.
//!
//! The `linux-perf-data` crate is not used: it allocates whatever a length field says, holds any
//! number of records to sort them, and cannot read the tracepoints' formats from a stream.

mod formats;
mod samples;

use std::cell::Cell;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::rc::Rc;

use zstd::stream::raw::{self, Operation};

use crate::event::{Decoder, Event, Facts};
use crate::input::{Input, Seekable, check_ratio};
use crate::invalid;
use crate::wire::Wire;
use samples::Samples;

const STREAM_HEADER_BYTES: u64 = 16;
const FILE_HEADER_BYTES: u64 = 104;
const MAX_SECTION_BYTES: u64 = 64 << 20;
const BATCH_RECORDS: usize = 1 << 10;
const BUFFER_BYTES: usize = 1 << 16;
/// perf empties one CPU's buffer after another's. This covers 64 full ones of the default size.
const DISORDER: usize = 1 << 18;

const LOST: u32 = 2;
const SAMPLE: u32 = 9;
const ATTRIBUTE: u32 = 64;
const TRACING_DATA: u32 = 66;
const AUXTRACE: u32 = 71;
const FEATURE: u32 = 80;
const COMPRESSED: u32 = 81;
const COMPRESSED_WITH_SIZE: u32 = 83;

pub fn is_perf(head: &[u8]) -> bool {
    head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP")
}

fn damaged() -> io::Error {
    invalid("is a perf.data that is cut short or damaged; copy it again, once perf has ended")
}

/// Memory grows only with the bytes that are really there, whatever `length` claims.
fn read_exactly(reader: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if length > MAX_SECTION_BYTES || (reader.take(length).read_to_end(&mut bytes)? as u64) < length
    {
        return Err(damaged());
    }
    Ok(bytes)
}

fn section(file: &mut dyn Seekable, place: &mut Wire) -> io::Result<Vec<u8>> {
    let (offset, length) = place.u64().zip(place.u64()).ok_or_else(damaged)?;
    file.seek(SeekFrom::Start(offset)).map_err(|_| damaged())?;
    read_exactly(&mut &mut *file, length)
}

/// A record's kind, and the length of what follows its header.
fn record_header(bytes: &[u8], big_endian: bool) -> Option<(u32, usize)> {
    let mut wire = Wire::new(bytes, big_endian);
    let (kind, _misc, size) = (wire.u32()?, wire.u16()?, wire.u16()?);
    Some((kind, usize::from(size).checked_sub(8)?))
}

/// What `perf record -z` packs is one zstd stream, and a record may span two of its pieces.
struct Unpacker {
    decoder: raw::Decoder<'static>,
    packed: Vec<u8>,
    unpacked: Vec<u8>,
    /// Whether the decoder may have more to give.
    is_busy: bool,
    totals: (u64, u64),
}

pub struct Perf {
    reader: BufReader<Box<dyn Read>>,
    big_endian: bool,
    cut: Rc<Cell<bool>>,
    samples: Samples,
    /// From a file's header, until the first read.
    facts: Option<Facts>,
    unpacker: Option<Unpacker>,
}

impl Perf {
    pub fn open(input: Input) -> io::Result<Self> {
        let (big_endian, cut) = (input.head().starts_with(b"2"), input.cut.clone());
        let (mut samples, mut facts) = (Samples::default(), Facts::default());
        facts.format = "a perf.data";
        let head = input.head().to_vec();
        let mut header = Wire::new(&head[8..], big_endian);
        let reader: Box<dyn Read> = match header.u64() {
            Some(STREAM_HEADER_BYTES) => {
                let mut stream = input.into_reader();
                read_exactly(&mut stream, STREAM_HEADER_BYTES)?;
                stream
            }
            Some(FILE_HEADER_BYTES) => {
                let mut file = input.into_seekable()?;
                let (offset, length) = read_header(&mut *file, header, &mut samples, &mut facts)?;
                file.seek(SeekFrom::Start(offset))?;
                Box::new(file.take(length))
            }
            _ => return Err(damaged()),
        };
        Ok(Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            big_endian,
            cut,
            samples,
            facts: Some(facts),
            unpacker: None,
        })
    }

    /// Reads the next record into `body`, and gives its kind.
    fn next(&mut self, body: &mut Vec<u8>) -> io::Result<Option<u32>> {
        let mut header = [0; 8];
        if self.reader.read(&mut header[..1])? == 0 {
            return Ok(None);
        }
        self.reader.read_exact(&mut header[1..])?;
        let (kind, length) = record_header(&header, self.big_endian).ok_or_else(damaged)?;
        body.resize(length, 0);
        self.reader.read_exact(body).map(|()| Some(kind))
    }

    fn record(
        &mut self,
        kind: u32,
        mut wire: Wire,
        events: &mut Vec<Event>,
        facts: &mut Facts,
    ) -> io::Result<()> {
        let understood = match kind {
            SAMPLE => self.samples.sample(wire, events),
            LOST => self.samples.lost(wire),
            FEATURE => wire
                .u64()
                .and_then(|it| self.samples.add_feature(it, wire, facts)),
            ATTRIBUTE => {
                let size = Wire::new(wire.rest.get(4..).unwrap_or_default(), self.big_endian).u32();
                let attribute = size
                    .and_then(|size| wire.take(size.into()))
                    .ok_or_else(damaged)?;
                let attribute = Wire::new(attribute, self.big_endian);
                Some(
                    self.samples
                        .add_attribute(attribute, wire)
                        .ok_or_else(damaged)?,
                )
            }
            // These two are followed by data that their size leaves out.
            TRACING_DATA => {
                let data = read_exactly(&mut self.reader, wire.u32().ok_or_else(damaged)?.into())?;
                let data = Wire::new(&data, self.big_endian);
                Some(
                    self.samples
                        .add_feature(samples::TRACING_DATA, data, facts)
                        .ok_or_else(damaged)?,
                )
            }
            AUXTRACE => {
                let mut data = (&mut self.reader).take(wire.u64().ok_or_else(damaged)?);
                io::copy(&mut data, &mut io::sink())?;
                (data.limit() == 0).then_some(())
            }
            COMPRESSED | COMPRESSED_WITH_SIZE => {
                let packed = match kind {
                    COMPRESSED => wire.rest,
                    _ => wire
                        .u64()
                        .and_then(|size| wire.take(size))
                        .ok_or_else(damaged)?,
                };
                let unpacker = match &mut self.unpacker {
                    Some(unpacker) => unpacker,
                    none => none.insert(Unpacker::new()?),
                };
                (unpacker.packed, unpacker.is_busy) = (packed.to_vec(), true);
                Some(())
            }
            _ => Some(()),
        };
        facts.loss.damaged_frames += u64::from(understood.is_none());
        Ok(())
    }
}

impl Unpacker {
    fn new() -> io::Result<Self> {
        Ok(Self {
            decoder: raw::Decoder::new()?,
            packed: Vec::new(),
            unpacked: Vec::new(),
            is_busy: false,
            totals: (0, 0),
        })
    }

    /// Unpacks one buffer's worth, and hands over the whole records in it.
    fn step(&mut self, big_endian: bool, mut record: impl FnMut(u32, Wire)) -> io::Result<()> {
        let kept = self.unpacked.len();
        self.unpacked.resize(kept + BUFFER_BYTES, 0);
        let status = self
            .decoder
            .run_on_buffers(&self.packed, &mut self.unpacked[kept..]);
        let status = status.map_err(|_| damaged())?;
        self.packed.drain(..status.bytes_read);
        self.unpacked.truncate(kept + status.bytes_written);
        self.is_busy = !self.packed.is_empty() || status.bytes_written == BUFFER_BYTES;
        self.totals.0 += status.bytes_read as u64;
        self.totals.1 += status.bytes_written as u64;
        check_ratio(self.totals.0, self.totals.1)?;
        let mut rest = &self.unpacked[..];
        while rest.len() >= 8 {
            let (kind, length) = record_header(rest, big_endian).ok_or_else(damaged)?;
            let Some((body, later)) = rest[8..].split_at_checked(length) else {
                break;
            };
            record(kind, Wire::new(body, big_endian));
            rest = later;
        }
        self.unpacked.drain(..self.unpacked.len() - rest.len());
        Ok(())
    }
}

/// Reads the attributes and the features, and gives the offset and the length of the records.
fn read_header(
    file: &mut dyn Seekable,
    mut header: Wire,
    samples: &mut Samples,
    facts: &mut Facts,
) -> io::Result<(u64, u64)> {
    let big_endian = header.big_endian;
    let each = header
        .u64()
        .filter(|bytes| (56..4096).contains(bytes))
        .ok_or_else(damaged)?;
    let mut id_bytes = 0;
    for entry in section(file, &mut header)?.chunks_exact(each as usize) {
        let (attribute, place) = entry.split_at(entry.len() - 16);
        let ids = section(file, &mut Wire::new(place, big_endian))?;
        id_bytes += ids.len() as u64;
        let added = samples.add_attribute(
            Wire::new(attribute, big_endian),
            Wire::new(&ids, big_endian),
        );
        added
            .filter(|()| id_bytes <= MAX_SECTION_BYTES)
            .ok_or_else(damaged)?;
    }
    let (offset, length) = header.u64().zip(header.u64()).ok_or_else(damaged)?;
    let present = header
        .take(16)
        .and_then(|_| header.u64())
        .ok_or_else(damaged)?;
    // The features lie after the records. perf fills in the length only when it ends.
    let end = offset
        .checked_add(length)
        .filter(|_| length > 0)
        .ok_or_else(damaged)?;
    file.seek(SeekFrom::Start(end)).map_err(|_| damaged())?;
    let places = read_exactly(&mut &mut *file, 16 * u64::from(present.count_ones()))?;
    for feature in samples::FEATURES
        .into_iter()
        .filter(|bit| present >> bit & 1 != 0)
    {
        let index = (present & ((1 << feature) - 1)).count_ones() as usize;
        let data = section(file, &mut Wire::new(&places[16 * index..], big_endian))?;
        samples
            .add_feature(feature, Wire::new(&data, big_endian), facts)
            .ok_or_else(damaged)?;
    }
    // With no block events to look for, there is no call to read it all.
    Ok((
        offset,
        if samples.formats.is_empty() {
            0
        } else {
            length
        },
    ))
}

impl Decoder for Perf {
    fn read(&mut self, events: &mut Vec<Event>, facts: &mut Facts) -> io::Result<bool> {
        if let Some(known) = self.facts.take() {
            *facts = known;
        }
        let mut body = Vec::new();
        for _ in 0..BATCH_RECORDS {
            if let Some(unpacker) = self.unpacker.as_mut().filter(|it| it.is_busy) {
                unpacker.step(self.big_endian, |kind, wire| {
                    let understood = match kind {
                        SAMPLE => self.samples.sample(wire, events),
                        LOST => self.samples.lost(wire),
                        _ => Some(()),
                    };
                    facts.loss.damaged_frames += u64::from(understood.is_none());
                })?;
                break;
            }
            match self.next(&mut body) {
                Ok(Some(kind)) => {
                    self.record(kind, Wire::new(&body, self.big_endian), events, facts)?
                }
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                end => {
                    self.samples.tell_of_loss(events);
                    facts.loss.cut = end.is_err() || self.cut.get();
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn disorder(&self) -> usize {
        DISORDER
    }
}
