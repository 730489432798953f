//! Writing a recording. Each frame goes out in one write, and nothing is ever rewritten.

use std::io::{self, Write};

use model::{Info, OTHERS, Record};

use crate::codec::{Codec, MAX_LINKS};
use crate::columns::{Column, Columns, put_varint};
use crate::frame::{self, Frame, Summary};

const LEVEL: i32 = 1;
/// Few enough for a frame's bios and columns to stay in the CPU's cache.
const FRAME_RECORDS: usize = frame::MAX_RECORDS / 4;
/// A column this long gets a zstd block, and so an entropy table, of its own.
const OWN_BLOCK_BYTES: usize = 512;

pub struct Writer<W> {
    out: W,
    bytes_written: u64,
    frames: u32,
    codec: Codec<'static, true>,
    summary: Summary,
    compressor: zstd::zstd_safe::CCtx<'static>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, info: &Info) -> io::Result<Self> {
        let start = [&frame::MAGIC[..], &frame::VERSION.to_le_bytes()].concat();
        out.write_all(&start)?;
        let mut writer = Self {
            out,
            bytes_written: start.len() as u64,
            frames: 0,
            codec: Codec::new(Columns::default()),
            summary: Summary::default(),
            compressor: zstd::zstd_safe::CCtx::create(),
        };
        let json = serde_json::to_vec(info)?;
        writer.write_frame(frame::INFO, zstd::bulk::compress(&json, LEVEL)?)?;
        Ok(writer)
    }

    pub fn bytes_written(&self) -> u64 {
        self.bytes_written
    }

    /// Of sums, only those of [`OTHERS`] are kept: the rest can be made again from the requests.
    #[inline]
    pub fn push(&mut self, mut record: Record) -> io::Result<()> {
        match &record {
            Record::Loss(loss) => {
                self.summary.loss = *loss;
                return Ok(());
            }
            Record::Sum(sum) if sum.tally != OTHERS => return Ok(()),
            _ => {}
        }
        let time_ns = record.time_ns().unwrap_or(0);
        self.summary.end_ns = self.summary.end_ns.max(time_ns);
        self.summary.records += 1;
        self.codec.put(&mut record);
        let fields = &self.codec.fields;
        if self.summary.records == FRAME_RECORDS
            || fields.links >= MAX_LINKS / 4
            || fields.columns.written[Column::Names as usize].len() >= frame::MAX_BYTES / 4
        {
            self.write_records(frame::RECORDS, 0)?;
        }
        Ok(())
    }

    /// Writes what is held. Every record before `time_ns` has been pushed.
    pub fn flush(&mut self, time_ns: u64) -> io::Result<()> {
        self.write_records(frame::RECORDS, time_ns)
    }

    /// Writes what is held, and marks the recording as whole.
    pub fn finish(&mut self, time_ns: u64) -> io::Result<()> {
        self.flush(time_ns)?;
        self.write_records(frame::END, time_ns)
    }

    fn write_records(&mut self, kind: u8, time_ns: u64) -> io::Result<()> {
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
        let payload = encoder.finish()?;
        self.codec.clear();
        self.summary.records = 0;
        self.write_frame(kind, payload)
    }

    fn write_frame(&mut self, kind: u8, payload: Vec<u8>) -> io::Result<()> {
        let number = self.frames;
        let bytes = Frame {
            kind,
            number,
            payload,
        }
        .to_bytes();
        self.out.write_all(&bytes)?;
        self.frames += 1;
        self.bytes_written += bytes.len() as u64;
        self.out.flush()
    }
}
