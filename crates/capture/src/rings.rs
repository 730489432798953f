//! A ring for each CPU, drained in batches and merged by time.

use std::cell::RefCell;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;

use libbpf_rs::libbpf_sys::bpf_map_create_opts;
use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType, RingBuffer, RingBufferBuilder};
use model::{Error, Result};
use rustix::event::{Timespec, epoll};

use crate::loader::failed;
use crate::wire::{self, Plain};

pub fn create_map(
    kind: MapType,
    key_size: usize,
    value_size: usize,
    entries: u32,
) -> libbpf_rs::Result<MapHandle> {
    let options = bpf_map_create_opts {
        sz: size_of::<bpf_map_create_opts>() as _,
        ..Default::default()
    };
    MapHandle::create(
        kind,
        Some("iotrail"),
        key_size as u32,
        value_size as u32,
        entries,
        &options,
    )
}

/// Puts `maps` in a map of maps, with one wait for running programs in place of one for each.
pub fn install(outer: &impl MapCore, maps: &[MapHandle]) -> libbpf_rs::Result<()> {
    let keys: Vec<u8> = (0..maps.len() as u32).flat_map(u32::to_ne_bytes).collect();
    let fds: Vec<u8> = maps
        .iter()
        .flat_map(|map| map.as_fd().as_raw_fd().to_ne_bytes())
        .collect();
    outer.update_batch(&keys, &fds, maps.len() as u32, MapFlags::ANY, MapFlags::ANY)
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Each record's time, place and length.
    index: Vec<(u64, u32, u32)>,
}

impl Batch {
    fn push(&mut self, time: u64, record: &[u8]) {
        self.index
            .push((time, self.bytes.len() as u32, record.len() as u32));
        self.bytes.extend_from_slice(record);
    }
}

pub struct Rings {
    reader: RingBuffer<'static>,
    /// Edge-triggered: libbpf's own poll would return at once whenever a ring held anything.
    wakeups: OwnedFd,
    batch: Rc<RefCell<Batch>>,
    spare: Batch,
    _maps: Vec<MapHandle>,
}

impl Rings {
    pub fn new(outer: &impl MapCore, cpus: u32, bytes_each: u32) -> Result<Self> {
        let maps = (0..cpus)
            .map(|_| create_map(MapType::RingBuf, 0, 0, bytes_each))
            .collect::<libbpf_rs::Result<Vec<_>>>();
        let maps = maps.map_err(failed("allocate the buffers (lower --buffer-size)"))?;
        install(outer, &maps).map_err(failed("install the buffers"))?;
        let cannot_wait = |error| Error::Failed(format!("cannot wait for the buffers: {error}"));
        let wakeups = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(cannot_wait)?;
        let batch = Rc::new(RefCell::new(Batch::default()));
        let mut builder = RingBufferBuilder::new();
        for map in &maps {
            epoll::add(
                &wakeups,
                map,
                epoll::EventData::new_u64(0),
                epoll::EventFlags::IN | epoll::EventFlags::ET,
            )
            .map_err(cannot_wait)?;
            let batch = batch.clone();
            let keep = move |record: &[u8]| {
                batch
                    .borrow_mut()
                    .push(wire::head::read(record).map_or(0, |head| head.ts), record);
                0
            };
            builder.add(map, keep).map_err(failed("read the buffers"))?;
        }
        let reader = builder.build().map_err(failed("map the buffers"))?;
        Ok(Self {
            reader,
            wakeups,
            batch,
            spare: Batch::default(),
            _maps: maps,
        })
    }

    /// Returns early when a ring is filling, or on a signal.
    pub fn wait(&self, timeout_ns: u64) {
        let timeout = Timespec {
            tv_sec: 0,
            tv_nsec: timeout_ns as _,
        };
        let _ = epoll::wait(
            &self.wakeups,
            &mut [std::mem::MaybeUninit::uninit(); 64],
            Some(&timeout),
        );
    }

    /// Hands over, in order, the records from before `until`. Names have no time, so come first.
    pub fn drain(&mut self, until: u64, mut take: impl FnMut(&[u8])) -> Result<()> {
        self.reader.consume().map_err(failed("read the buffers"))?;
        let mut batch = self.batch.borrow_mut();
        // Each ring is nearly in order already, which the stable sort makes use of.
        batch.index.sort_by_key(|entry| entry.0);
        for &(time, start, length) in &batch.index {
            let record = &batch.bytes[start as usize..][..length as usize];
            if time < until {
                take(record)
            } else {
                self.spare.push(time, record)
            }
        }
        std::mem::swap(&mut *batch, &mut self.spare);
        self.spare.bytes.clear();
        self.spare.index.clear();
        Ok(())
    }
}
