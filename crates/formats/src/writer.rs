//! Writing a recording. Each frame goes out in one write, and nothing is ever rewritten.

use std::io::{self, Write};

use model::{Info, Record};

use crate::frame::{self, Frame};
use crate::packer::{Counts, LEVEL, Mark, Packed, Packer};

/// One file, which may hold any unbroken run of a trace's frames.
pub struct Appender<W> {
    out: W,
    bytes_written: u64,
    frames: u32,
    start: Mark,
    end: Mark,
    counts: Counts,
}

impl<W: Write> Appender<W> {
    /// An upper bound on the size of the frame that [`Self::finish`] adds.
    pub const END_BYTES: u64 = 512;

    /// `start` is that of the first frame to come.
    pub fn new(mut out: W, info: &Info, start: Mark) -> io::Result<Self> {
        let magic = [&frame::MAGIC[..], &frame::VERSION.to_le_bytes()].concat();
        out.write_all(&magic)?;
        let mut appender = Self {
            out,
            bytes_written: magic.len() as u64,
            frames: 0,
            start,
            end: start,
            counts: Counts::default(),
        };
        let json = serde_json::to_vec(&Info {
            start_ns: start.time_ns,
            lost_before: start.loss,
            ..info.clone()
        })?;
        appender.write_frame(frame::INFO, zstd::bulk::compress(&json, LEVEL)?)?;
        Ok(appender)
    }

    pub fn bytes_written(&self) -> u64 {
        self.bytes_written
    }

    pub fn is_empty(&self) -> bool {
        self.frames == 1
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn span_ns(&self) -> u64 {
        self.end.time_ns - self.start.time_ns
    }

    pub fn append(&mut self, packed: &Packed) -> io::Result<()> {
        self.end = packed.end;
        self.counts.calls += packed.counts.calls;
        self.counts.bios += packed.counts.bios;
        self.counts.requests += packed.counts.requests;
        self.counts.events += packed.counts.events;
        self.write_frame(frame::RECORDS, packed.payload.clone())
    }

    /// Marks the recording as whole.
    pub fn finish(&mut self) -> io::Result<()> {
        let mut packer = Packer::default();
        packer.push(&mut Record::Loss(self.end.loss));
        self.write_frame(frame::END, packer.pack(self.end.time_ns)?.payload)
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

/// A whole trace into one file.
pub struct Writer<W> {
    packer: Packer,
    file: Appender<W>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, info: &Info) -> io::Result<Self> {
        Ok(Self {
            packer: Packer::default(),
            file: Appender::new(out, info, Mark::default())?,
        })
    }

    pub fn bytes_written(&self) -> u64 {
        self.file.bytes_written()
    }

    #[inline]
    pub fn push(&mut self, mut record: Record) -> io::Result<()> {
        if self.packer.push(&mut record) {
            self.flush(0)?;
        }
        Ok(())
    }

    /// Writes what is held. Every record before `time_ns` has been pushed.
    pub fn flush(&mut self, time_ns: u64) -> io::Result<()> {
        self.file.append(&self.packer.pack(time_ns)?)
    }

    /// Writes what is held, and marks the recording as whole.
    pub fn finish(&mut self, time_ns: u64) -> io::Result<()> {
        self.flush(time_ns)?;
        self.file.finish()
    }
}
