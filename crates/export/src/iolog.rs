//! fio's iolog, version 3: one disk's requests, in the order and at the pace of their issue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::rc::Rc;

use model::{BlockOp, Disk, Error, Layers, Loss, Needs, Output, Record, Request, Result};
use model::{SECTOR_BYTES, Table, View};

/// Replaying writes destroys data, so a log aims at a file that cannot exist until one is named.
pub const NO_DEVICE: &str = "/dev/null/give-fio-a-replay_redirect";
/// Requests arrive as they complete. So many are held to put them back in the order of issue.
const MAX_HELD: usize = 1 << 16;
const MAX_NAME_BYTES: usize = 255;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    start_ns: u64,
    arrival: u64,
    action: &'static str,
    offset: u64,
    bytes: u64,
}

pub struct Iolog {
    out: BufWriter<File>,
    device: String,
    disk: Option<Rc<Disk>>,
    held: BinaryHeap<Reverse<Entry>>,
    /// The start of the first entry, and the time on the last line.
    origin_ns: Option<u64>,
    last_us: u64,
    pub entries: u64,
    /// Requests of kinds that an iolog has no word for.
    pub left_out: u64,
    /// The size that a device needs for the replay.
    pub extent_bytes: u64,
}

impl Iolog {
    pub fn check_device(name: &str) -> std::result::Result<String, String> {
        let is_plain = !name.contains(|c: char| c.is_whitespace() || c.is_control());
        match is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
            true => Ok(name.into()),
            false => Err("fio takes a name of up to 255 bytes, with no spaces".into()),
        }
    }

    pub fn new(file: File, device: &str) -> io::Result<Self> {
        let mut out = BufWriter::new(file);
        writeln!(out, "fio version 3 iolog\n0 {device} add\n0 {device} open")?;
        Ok(Self {
            out,
            device: device.into(),
            disk: None,
            held: BinaryHeap::new(),
            origin_ns: None,
            last_us: 0,
            entries: 0,
            left_out: 0,
            extent_bytes: 0,
        })
    }

    fn request(&mut self, request: &Request) -> Result<()> {
        let extent = &request.extent;
        let disk = self.disk.get_or_insert_with(|| extent.disk.clone());
        if disk.device != extent.disk.device {
            return Err(Error::Usage(format!(
                "an iolog replays one disk, and this trace has {} and {} at least; choose with --disk",
                disk.name, extent.disk.name
            )));
        }
        let offset = extent
            .sector
            .map(|sector| sector.saturating_mul(SECTOR_BYTES));
        let (action, offset) = match (extent.op, offset.filter(|_| extent.bytes > 0)) {
            (BlockOp::Flush, _) => ("sync", 0),
            (BlockOp::Read, Some(offset)) => ("read", offset),
            (BlockOp::Write, Some(offset)) => ("write", offset),
            (BlockOp::Discard, Some(offset)) => ("trim", offset),
            _ => {
                self.left_out += 1;
                return Ok(());
            }
        };
        self.entries += 1;
        self.extent_bytes = self.extent_bytes.max(offset.saturating_add(extent.bytes));
        self.held.push(Reverse(Entry {
            start_ns: request.start_ns(),
            arrival: self.entries,
            action,
            offset,
            bytes: extent.bytes,
        }));
        Ok(self.release(MAX_HELD)?)
    }

    fn release(&mut self, keep: usize) -> io::Result<()> {
        while self.held.len() > keep
            && let Some(Reverse(entry)) = self.held.pop()
        {
            let Entry {
                start_ns,
                action,
                offset,
                bytes,
                ..
            } = entry;
            // fio does not wait after a line whose time is zero.
            let time_us =
                1 + start_ns.saturating_sub(*self.origin_ns.get_or_insert(start_ns)) / 1000;
            self.last_us = self.last_us.max(time_us);
            writeln!(
                self.out,
                "{} {} {action} {offset} {bytes}",
                self.last_us, self.device
            )?;
        }
        Ok(())
    }
}

impl View for Iolog {
    fn needs(&self) -> Needs {
        Needs {
            layers: Layers {
                requests: true,
                ..Layers::default()
            },
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        match record {
            Record::Request(request) => self.request(&request),
            _ => Ok(()),
        }
    }

    fn end(&mut self, _: &mut Loss, _: &mut dyn Output) -> Result<()> {
        if self.entries == 0 {
            return Err(Error::Failed(
                "there are no requests to replay; check the filters".into(),
            ));
        }
        self.release(0)?;
        writeln!(self.out, "{} {} close", self.last_us, self.device)?;
        Ok(self.out.flush()?)
    }
}
