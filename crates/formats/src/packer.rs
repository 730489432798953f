//! From records to compressed frames, each of which stands alone.

use std::io::{self, Write};

use model::{Loss, OTHERS, Record};

use crate::codec::{Codec, MAX_LINKS};
use crate::columns::{Column, Columns, put_varint};
use crate::frame::{self, Summary};

pub(crate) const LEVEL: i32 = 1;
/// Few enough for a frame's bios and columns to stay in the CPU's cache.
const FRAME_RECORDS: usize = frame::MAX_RECORDS / 4;
/// A column this long gets a zstd block, and so an entropy table, of its own.
const OWN_BLOCK_BYTES: usize = 512;

/// A point in a trace, with all that had been lost by then.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark {
    pub time_ns: u64,
    pub loss: Loss,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    pub bios: u64,
    pub requests: u64,
    pub events: u64,
}

/// A frame of records that has yet to be given its place in a file.
pub struct Packed {
    pub start: Mark,
    pub end: Mark,
    pub counts: Counts,
    pub(crate) payload: Vec<u8>,
}

impl Packed {
    /// Its size in a file.
    pub fn bytes(&self) -> u64 {
        (frame::HEADER_BYTES + self.payload.len()) as u64
    }
}

pub struct Packer {
    most_records: usize,
    start: Mark,
    counts: Counts,
    codec: Codec<'static, true>,
    summary: Summary,
    compressor: zstd::zstd_safe::CCtx<'static>,
}

impl Default for Packer {
    fn default() -> Self {
        Self::with_most_records(FRAME_RECORDS)
    }
}

impl Packer {
    /// Small files need small frames.
    pub fn with_most_records(most_records: usize) -> Self {
        Self {
            most_records: most_records.clamp(1, FRAME_RECORDS),
            start: Mark::default(),
            counts: Counts::default(),
            codec: Codec::new(Columns::default()),
            summary: Summary::default(),
            compressor: zstd::zstd_safe::CCtx::create(),
        }
    }

    /// Uses the record up, and says whether the frame is now full.
    /// Of sums, only those of [`OTHERS`] are kept: the rest can be made again from the requests.
    #[inline]
    pub fn push(&mut self, record: &mut Record) -> bool {
        match record {
            Record::Loss(loss) => {
                self.summary.loss = *loss;
                return false;
            }
            Record::Sum(sum) if sum.tally != OTHERS => return false,
            Record::Call(_) => self.counts.calls += 1,
            Record::Bio(_) => self.counts.bios += 1,
            Record::Request(_) => self.counts.requests += 1,
            Record::Event(_) => self.counts.events += 1,
            _ => {}
        }
        let time_ns = record.time_ns().unwrap_or(0);
        self.summary.end_ns = self.summary.end_ns.max(time_ns);
        self.summary.records += 1;
        self.codec.put(record);
        let fields = &self.codec.fields;
        self.summary.records == self.most_records
            || fields.links >= MAX_LINKS / 4
            || fields.columns.written[Column::Names as usize].len() >= frame::MAX_BYTES / 4
    }

    /// Ends the frame. Every record before `time_ns` has been pushed.
    pub fn pack(&mut self, time_ns: u64) -> io::Result<Packed> {
        self.summary.end_ns = self.summary.end_ns.max(time_ns);
        let columns = &mut self.codec.fields.columns;
        columns.put_json(Column::Summary, &self.summary);
        let mut encoder = zstd::Encoder::with_context(Vec::new(), &mut self.compressor);
        encoder.set_parameter(zstd::zstd_safe::CParameter::CompressionLevel(LEVEL))?;
        let mut lengths = Vec::new();
        put_varint(&mut lengths, columns.written.len() as u128);
        for column in &columns.written {
            put_varint(&mut lengths, column.len() as u128);
            encoder.write_all(&lengths)?;
            lengths.clear();
            encoder.write_all(column)?;
            if column.len() >= OWN_BLOCK_BYTES {
                encoder.flush()?;
            }
        }
        let mut payload = encoder.finish()?;
        payload.shrink_to_fit();
        self.codec.clear();
        self.summary.records = 0;
        let end = Mark {
            time_ns: self.summary.end_ns,
            loss: self.summary.loss,
        };
        Ok(Packed {
            start: std::mem::replace(&mut self.start, end),
            end,
            counts: std::mem::take(&mut self.counts),
            payload,
        })
    }
}
