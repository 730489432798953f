//! The probes' sums (`sums.h`), made from records.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{By, Measure, Sum, SumKey, Tally, alignment, straddles, violates};
use crate::link::{OpenBios, Shares};
use crate::{Bio, BlockOp, Device, Needs, Request, SECTOR_BYTES};

/// Requests arrive as they complete. So many are held to put them back in the order of issue.
const MAX_HELD: usize = 1 << 16;
const EAGAIN: u32 = 11;

#[derive(Default)]
struct DiskState {
    next_sector: Option<u64>,
    busy_until_ns: u64,
    completions: BinaryHeap<Reverse<u64>>,
}

/// What depends on the requests before it.
#[derive(Default)]
struct Context {
    seek: Option<u64>,
    busy_ns: Option<u64>,
    depth: Option<u64>,
}

pub struct Tallier {
    tallies: Vec<Tally>,
    granularity: Option<u32>,
    needs_issue_order: bool,
    shares_bytes: bool,
    bios: OpenBios,
    held: BTreeMap<(u64, u64), (Request, Shares)>,
    disks: FxHashMap<Device, DiskState>,
}

impl Tallier {
    pub fn new(needs: &Needs) -> Self {
        let any = |test: fn(&Tally) -> bool| needs.tallies.iter().any(test);
        Self {
            tallies: needs.tallies.clone(),
            granularity: needs.granularity,
            needs_issue_order: any(|tally| {
                matches!(
                    tally.measure,
                    Measure::Seek | Measure::Busy | Measure::Depth
                )
            }),
            shares_bytes: any(|tally| tally.by.contains(By::OWNER)),
            bios: OpenBios::default(),
            held: BTreeMap::new(),
            disks: FxHashMap::default(),
        }
    }

    pub fn bio(&mut self, bio: &Bio) {
        if self.shares_bytes {
            self.bios.open(Rc::new(bio.clone()));
        }
    }

    pub fn request(&mut self, request: &Request, sums: &mut Vec<Sum>) {
        let shares = if self.shares_bytes {
            self.bios.settle(request, |_| {})
        } else {
            Shares::new()
        };
        if !self.needs_issue_order {
            return self.sum(request, &shares, &Context::default(), sums);
        }
        self.held
            .insert((request.start_ns(), request.id), (request.clone(), shares));
        self.release(MAX_HELD, sums);
    }

    /// Sums the requests that are still held.
    pub fn flush(&mut self, sums: &mut Vec<Sum>) {
        self.release(0, sums);
    }

    fn release(&mut self, keep: usize, sums: &mut Vec<Sum>) {
        while self.held.len() > keep {
            if let Some((_, (request, shares))) = self.held.pop_first() {
                let context = self
                    .disks
                    .entry(request.extent.disk.device)
                    .or_default()
                    .issue(&request);
                self.sum(&request, &shares, &context, sums);
            }
        }
    }

    fn sum(&self, request: &Request, shares: &Shares, context: &Context, sums: &mut Vec<Sum>) {
        for (index, tally) in (0..).zip(&self.tallies) {
            let key = self.key(tally.by, request);
            let mut bytes = request.extent.bytes;
            if tally.by.contains(By::OWNER) && !tally.by.contains(By::SIZE) && !shares.is_empty() {
                bytes = 0;
                for share in shares {
                    if share.bio.blame.owner == key.owner {
                        bytes += share.bytes;
                    } else if share.bytes > 0 && !tally.by.contains(By::BUCKET) {
                        let key = SumKey {
                            owner: share.bio.blame.owner.clone(),
                            stack: None,
                            ..key.clone()
                        };
                        sums.push(Sum {
                            tally: index,
                            key,
                            bytes: share.bytes,
                            total: Some(0),
                            ..Sum::default()
                        });
                    }
                }
            }
            sums.push(Sum {
                tally: index,
                key,
                count: 1,
                bytes,
                total: measure(tally.measure, request, context),
                merges: request.merges.into(),
                splits: request.splits.into(),
                requeues: request.requeues.into(),
            });
        }
    }

    fn key(&self, by: By, request: &Request) -> SumKey {
        let Request { extent, blame, .. } = request;
        let offset = extent.sector.unwrap_or(0).wrapping_mul(SECTOR_BYTES);
        let mut key = SumKey {
            disk: by.contains(By::DISK).then(|| extent.disk.clone()),
            op: by.intersects(By::OP | By::FLAGS).then_some(extent.op),
            violates: by.contains(By::VIOLATOR)
                && extent.op == BlockOp::Write
                && violates(&extent.disk, self.granularity, offset, extent.bytes),
            failed: by.contains(By::FAILURE) && !matches!(request.error, 0 | EAGAIN),
            ..SumKey::default()
        };
        if by.contains(By::FLAGS) {
            key.flags = extent.flags;
        }
        if by.contains(By::OWNER) || key.violates {
            key.owner = blame.owner.clone();
        }
        if key.violates {
            key.file = blame.file.clone();
        }
        if by.contains(By::STACK) {
            key.stack = blame.stack.clone();
        }
        if by.contains(By::SIZE) {
            key.size = extent.bytes;
        }
        if by.contains(By::ALIGNMENT) {
            key.alignment = alignment(offset, extent.bytes);
            key.straddles = straddles(offset, extent.bytes);
        }
        if by.contains(By::OCTAVE) && extent.bytes > 0 {
            key.straddles = 0;
            if key.size > 0 {
                key.size = key
                    .size
                    .min(1 << 32)
                    .next_power_of_two()
                    .min(u32::MAX.into());
            }
        }
        key
    }
}

impl DiskState {
    fn issue(&mut self, request: &Request) -> Context {
        let Some(issued_ns) = request.issued_ns else {
            return Context::default();
        };
        let extent = &request.extent;
        let mut seek = None;
        if let (BlockOp::Read | BlockOp::Write, Some(sector)) = (extent.op, extent.sector) {
            seek = self
                .next_sector
                .replace(sector.saturating_add(extent.bytes / SECTOR_BYTES))
                .map(|last| last.abs_diff(sector));
        }
        while self
            .completions
            .peek()
            .is_some_and(|end| end.0 <= issued_ns)
        {
            self.completions.pop();
        }
        self.completions.push(Reverse(request.completed_ns));
        let busy_ns = request
            .completed_ns
            .saturating_sub(issued_ns.max(self.busy_until_ns));
        self.busy_until_ns = self.busy_until_ns.max(request.completed_ns);
        Context {
            seek,
            busy_ns: Some(busy_ns),
            depth: Some(self.completions.len() as u64),
        }
    }
}

fn measure(what: Measure, request: &Request, context: &Context) -> Option<u64> {
    match what {
        Measure::Nothing => Some(0),
        Measure::Device => request.device_ns(),
        Measure::Total => request
            .completed_ns
            .checked_sub(request.queued_ns.or(request.issued_ns)?),
        Measure::ToAllocate => request.allocated_ns?.checked_sub(request.queued_ns?),
        Measure::ToInsert => request.inserted_ns?.checked_sub(request.allocated_ns?),
        Measure::Scheduler => request.issued_ns?.checked_sub(request.inserted_ns?),
        Measure::Seek => context.seek,
        Measure::Busy => context.busy_ns.or(Some(0)),
        Measure::Depth => context.depth,
    }
}
