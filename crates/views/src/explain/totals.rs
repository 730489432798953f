//! What `explain` adds up.

use std::collections::BTreeMap;
use std::rc::Rc;

use model::link::{Account, Served};
use model::{
    Bio, Blame, BlameFlags, BlockOp, Call, CallOp, Dirty, Extent, File, Histogram, Known, Origin,
    Sum, Task,
};
use rustc_hash::FxHashMap;

use super::findings::Signs;

/// Further pairs of a process and a file share one row, so that the totals stay exact.
const MAX_ROWS: usize = 1 << 16;
const MAX_OTHERS: usize = 1 << 12;

/// The calls of one kind.
#[derive(Clone, Default)]
pub struct Calls {
    pub count: u64,
    pub errors: u64,
    pub bytes: u64,
    pub latency: Histogram,
    pub max_ns: u64,
    /// As `Split::parts`.
    pub split: [u64; 6],
}

impl Calls {
    pub fn total_ns(&self) -> u64 {
        self.latency.total()
    }

    /// Whether the parts cover all the time, as they do unless the scheduler could not be watched.
    pub fn known_split(&self) -> Option<[u64; 6]> {
        (self.split.iter().sum::<u64>() == self.total_ns()).then_some(self.split)
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.errors += other.errors;
        self.bytes += other.bytes;
        self.latency.merge(&other.latency);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.split
            .iter_mut()
            .zip(other.split)
            .for_each(|(part, more)| *part += more);
    }
}

macro_rules! traffic {
    ($($(#[$doc:meta])* $field:ident,)+) => {
        /// Bytes as the program saw them and as the disks did. A stack of devices counts once.
        #[derive(Clone, Copy, Default)]
        pub struct Traffic { $($(#[$doc])* pub $field: u64,)+ }

        impl Traffic {
            pub fn merge(&mut self, other: &Self) {
                $(self.$field += other.$field;)+
            }
        }
    };
}

traffic! {
    calls,
    read,
    written,
    from_cache,
    from_disk,
    /// Data only, as is the next.
    disk_read,
    disk_written,
    /// Of those two, the bytes with a known owner and file.
    attributed,
    journal,
    metadata_read,
    metadata_written,
    swap,
    bios,
    requests,
    dirty,
}

impl Traffic {
    fn add_extent(&mut self, extent: &Extent, blame: &Blame) {
        if !extent.op.carries_data() {
            return;
        }
        let reads = extent.op == BlockOp::Read;
        *match blame.origin {
            Some(Origin::Journal) => &mut self.journal,
            Some(Origin::Metadata) if reads => &mut self.metadata_read,
            Some(Origin::Metadata) => &mut self.metadata_written,
            Some(Origin::Swap) => &mut self.swap,
            _ if reads => &mut self.disk_read,
            _ => &mut self.disk_written,
        } += extent.bytes;
        if blame.owner.is_some() && blame.file.is_some() {
            self.attributed += extent.bytes;
        }
    }

    /// The bytes read from cache and from disk, unless that is unknown for all that was read.
    pub fn sources(&self) -> Option<(u64, u64)> {
        (self.read == 0 || self.from_cache + self.from_disk > 0)
            .then_some((self.from_cache, self.from_disk))
    }

    pub fn written_parts(&self) -> [(u64, &'static str); 3] {
        [
            (self.disk_written, "data"),
            (self.journal, "journal"),
            (self.metadata_written, "metadata"),
        ]
    }

    pub fn data(&self) -> u64 {
        self.disk_read + self.disk_written
    }

    pub fn metadata(&self) -> u64 {
        self.metadata_read + self.metadata_written
    }

    pub fn physical(&self) -> u64 {
        self.data() + self.journal + self.metadata() + self.swap
    }
}

/// One process and one file.
#[derive(Default)]
pub struct Row {
    pub task: Known<Task>,
    pub file: Known<File>,
    pub overflow: bool,
    pub traffic: Traffic,
    pub calls: Vec<(CallOp, Calls)>,
    pub signs: Signs,
    last_request: u64,
}

#[derive(Default)]
pub struct DiskTotals {
    pub requests: u64,
    pub read: u64,
    pub written: u64,
    pub flushes: u64,
    pub merges: u64,
    pub errors: u64,
    pub queue: Histogram,
    pub device: Histogram,
}

#[derive(Default)]
pub struct OtherUser {
    pub task: Known<Task>,
    pub bios: u64,
    pub read: u64,
    pub written: u64,
}

type Names = (Known<Task>, Known<File>);
type Process = Option<(Option<u32>, u64, String)>;

fn process(task: &Known<Task>) -> Process {
    task.as_ref()
        .map(|task| (task.pid, task.born_ns, task.comm.clone()))
}

fn address<T>(known: &Known<T>) -> usize {
    known.as_ref().map_or(0, |value| Rc::as_ptr(value).addr())
}

#[derive(Default)]
pub struct Totals {
    /// The trace has no bios, so requests must say whose the bytes are.
    pub lacks_bios: bool,
    pub rows: Vec<Row>,
    by_name: FxHashMap<(Process, Known<File>), usize>,
    /// Spares hashing the names. It holds them, so that their addresses are not reused.
    by_address: FxHashMap<(usize, usize), (usize, Names)>,
    pub disks: BTreeMap<String, DiskTotals>,
    others: BTreeMap<(String, Process), OtherUser>,
    /// Slowest first.
    pub slowest: Vec<(Call, Account)>,
    slowest_kept: usize,
}

impl Totals {
    pub fn new(slowest_kept: usize) -> Self {
        Self {
            slowest_kept,
            ..Self::default()
        }
    }

    fn row(&mut self, task: &Known<Task>, file: &Known<File>) -> &mut Row {
        let addresses = (address(task), address(file));
        if let Some(&(index, ..)) = self.by_address.get(&addresses) {
            return &mut self.rows[index];
        }
        let name = (process(task), file.clone());
        let index = self
            .by_name
            .get(&name)
            .copied()
            .unwrap_or(self.rows.len().min(MAX_ROWS));
        if index == MAX_ROWS && index == self.rows.len() {
            self.rows.push(Row {
                overflow: true,
                ..Row::default()
            });
        } else if index == self.rows.len() {
            self.by_name.insert(name, index);
            self.rows.push(Row {
                task: task.clone(),
                file: file.clone(),
                ..Row::default()
            });
        }
        if self.by_address.len() >= MAX_ROWS / 4 {
            self.by_address.clear();
        }
        self.by_address
            .insert(addresses, (index, (task.clone(), file.clone())));
        &mut self.rows[index]
    }

    pub fn row_for(&mut self, blame: &Blame) -> &mut Row {
        let (task, file) = blame.charged();
        self.row(task, file)
    }

    pub fn add_call(&mut self, call: Call, account: Account) {
        let row = self.row(&call.task, &call.file);
        row.signs.call(&call, &account);
        let bytes = call.bytes.unwrap_or(0);
        row.traffic.calls += 1;
        *(if call.op == CallOp::Write {
            &mut row.traffic.written
        } else {
            &mut row.traffic.read
        }) += bytes;
        if let Some(from_disk) = account.from_disk {
            row.traffic.from_disk += from_disk;
            row.traffic.from_cache += bytes.saturating_sub(from_disk);
        }
        let index = row
            .calls
            .iter()
            .position(|(op, _)| *op == call.op)
            .unwrap_or(row.calls.len());
        if index == row.calls.len() {
            row.calls.reserve_exact(1);
            row.calls.push((call.op, Calls::default()));
        }
        let calls = &mut row.calls[index].1;
        calls.count += 1;
        calls.errors += u64::from(call.error.is_some_and(|errno| errno != 0));
        calls.bytes += bytes;
        let Some(latency_ns) = call
            .latency_ns
            .filter(|_| !call.flags.contains(model::CallFlags::SECOND_HALF))
        else {
            return;
        };
        calls.latency.add(latency_ns);
        calls.max_ns = calls.max_ns.max(latency_ns);
        calls
            .split
            .iter_mut()
            .zip(account.split.unwrap_or_default().parts())
            .for_each(|(part, more)| *part += more);
        let rank = self
            .slowest
            .partition_point(|(slower, _)| slower.latency_ns >= call.latency_ns);
        if rank < self.slowest_kept {
            self.slowest.insert(rank, (call, account));
            self.slowest.truncate(self.slowest_kept);
        }
    }

    pub fn add_bio(&mut self, bio: &Bio) {
        let Bio { blame, extent, .. } = bio;
        if blame.flags.contains(BlameFlags::BELOW) {
            return;
        }
        let Row { traffic, signs, .. } = self.row_for(blame);
        traffic.bios += u64::from(bio.id == bio.whole || blame.origin == Some(Origin::Writeback));
        traffic.add_extent(extent, blame);
        signs.bio(bio);
    }

    pub fn add_request(&mut self, served: &Served) {
        let request = &served.request;
        let is_top = !request.blame.flags.contains(BlameFlags::BELOW);
        let lacks_bios = self.lacks_bios;
        let row = self.row_for(&request.blame);
        row.signs.request(request, is_top);
        if lacks_bios && is_top {
            row.traffic.requests += 1;
            row.traffic.add_extent(&request.extent, &request.blame);
        }
        for share in served
            .shares
            .iter()
            .filter(|share| !share.bio.blame.flags.contains(BlameFlags::BELOW))
        {
            let row = self.row_for(&share.bio.blame);
            row.traffic.requests +=
                u64::from(std::mem::replace(&mut row.last_request, request.id) != request.id);
        }
        let name = &request.extent.disk.name;
        if !self.disks.contains_key(name) {
            self.disks.insert(name.clone(), DiskTotals::default());
        }
        let Some(disk) = self.disks.get_mut(name) else {
            return;
        };
        disk.requests += 1;
        match request.extent.op {
            BlockOp::Read => disk.read += request.extent.bytes,
            BlockOp::Flush => disk.flushes += 1,
            op if op.carries_data() => disk.written += request.extent.bytes,
            _ => {}
        }
        disk.merges += u64::from(request.merges);
        disk.errors += u64::from(request.error != 0);
        request
            .queue_ns()
            .into_iter()
            .for_each(|ns| disk.queue.add(ns));
        request
            .device_ns()
            .into_iter()
            .for_each(|ns| disk.device.add(ns));
    }

    pub fn add_dirty(&mut self, dirty: &Dirty) {
        self.row(&dirty.owner, &dirty.file).traffic.dirty += dirty.bytes;
    }

    pub fn add_other(&mut self, sum: &Sum) {
        let mut key = (
            sum.key
                .disk
                .as_ref()
                .map_or(String::new(), |disk| disk.name.clone()),
            process(&sum.key.owner),
        );
        if self.others.len() >= MAX_OTHERS && !self.others.contains_key(&key) {
            key.1 = None;
        }
        let task = key.1.as_ref().and(sum.key.owner.clone());
        let other = self.others.entry(key).or_insert_with(|| OtherUser {
            task,
            ..OtherUser::default()
        });
        other.bios += sum.count;
        match sum.key.op {
            Some(BlockOp::Read) => other.read += sum.bytes,
            Some(op) if op.carries_data() => other.written += sum.bytes,
            _ => {}
        }
    }

    /// With their disks, the busiest first.
    pub fn others(&self) -> Vec<(&str, &OtherUser)> {
        let shared = self
            .others
            .iter()
            .filter(|((disk, _), _)| self.disks.contains_key(disk));
        let mut others: Vec<_> = shared
            .map(|((disk, _), other)| (disk.as_str(), other))
            .collect();
        others.sort_by_key(|(_, other)| std::cmp::Reverse(other.read + other.written));
        others
    }

    pub fn overall(&self) -> (Traffic, Calls) {
        let mut all = (Traffic::default(), Calls::default());
        for row in &self.rows {
            all.0.merge(&row.traffic);
            row.calls.iter().for_each(|(_, calls)| all.1.merge(calls));
        }
        all
    }
}
