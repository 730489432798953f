//! From records to frames.

use std::rc::Rc;

use model::link::{Account, Linker, Served};
use model::{Blame, BlameFlags, BlockOp, Call, CallFlags, CallOp, Device, Disk, File, FileKind};
use model::{Info, Known, Origin, Period, Record, SECTOR_BYTES, Task};
use rustc_hash::FxHashMap;

use super::frame::{Cell, Frame, Key, MAX_CELLS, Name, Slow, add};

/// As `Split::parts`.
const PARTS: [&str; 6] = ["CPU", "device", "queue", "throttled", "journal", "other"];

/// Whose some I/O is, and where.
struct Party<'a> {
    task: &'a Known<Task>,
    file: &'a Known<File>,
    /// Stands in for a file that it lacks.
    note: Option<&'static str>,
    disk: Option<&'a Rc<Disk>>,
    below: bool,
}

type Addresses = ([usize; 3], Option<&'static str>, bool);
type Held = (Known<Task>, Known<File>, Known<Disk>);

#[derive(Default)]
pub struct Collector {
    linker: Linker,
    has_bios: bool,
    all_files: bool,
    disks: FxHashMap<Device, Rc<Disk>>,
    frame: Frame,
    /// Spares hashing the names. It holds them, so that their addresses are not reused.
    by_address: FxHashMap<Addresses, (usize, Held)>,
}

fn address<T>(known: Option<&Rc<T>>) -> usize {
    known.map_or(0, |value| Rc::as_ptr(value).addr())
}

impl<'a> Party<'a> {
    /// As in `explain`: journal, metadata and flushes go to the call that needed them.
    fn blamed(blame: &'a Blame, disk: &'a Rc<Disk>) -> Self {
        let (task, file) = match (&blame.file, &blame.caller) {
            (None, Some(_)) => (&blame.caller, &blame.call_file),
            _ => (&blame.owner, &blame.file),
        };
        let note = match blame.origin {
            _ if file.is_some() => None,
            Some(Origin::Journal) => Some("(journal)"),
            Some(Origin::Metadata) => Some("(metadata)"),
            Some(Origin::Swap) => Some("(swap)"),
            _ => None,
        };
        Self {
            task,
            file,
            note,
            disk: Some(disk),
            below: blame.flags.contains(BlameFlags::BELOW),
        }
    }

    fn key(&self) -> Key {
        let task = self.task.as_deref();
        // A process's threads share a row, under the name of the first.
        let process = task.map_or_else(Name::default, |task| Name {
            pid: task.pid,
            born_ns: task.born_ns,
            ..Name::of([&task.program, &task.comm][usize::from(task.program.is_empty())])
        });
        let path = self.file.as_ref().and_then(|file| file.path.as_deref());
        let file = path.map_or_else(|| self.note.map(Name::noted).unwrap_or_default(), Name::of);
        let disk = self.disk.map(|disk| Name::of(&disk.name));
        let disk = disk.unwrap_or(Name::noted("(no disk)"));
        let cgroup = task.map_or_else(Name::default, |task| Name::of(&task.cgroup));
        Key {
            names: [process, file, disk, cgroup],
            below: self.below,
        }
    }
}

impl Collector {
    pub fn new(info: &Info) -> Self {
        let mut collector = Self {
            has_bios: info.layers.bios,
            all_files: info.filter.all_files,
            ..Self::default()
        };
        info.disks.iter().for_each(|disk| collector.learn(disk));
        collector
    }

    fn learn(&mut self, disk: &Rc<Disk>) {
        (self.disks).extend(disk.devices().map(|device| (device, disk.clone())));
    }

    pub fn unlinked(&self) -> u64 {
        self.linker.unlinked() * u64::from(self.has_bios)
    }

    pub fn add(&mut self, record: Record) {
        match record {
            Record::Call(call) => {
                let account = self.linker.call(&call);
                // Time in a pipe is time spent waiting for another program, not for storage.
                let kind = call.file.as_ref().map(|file| file.kind);
                if self.all_files || kind != Some(FileKind::Pipe) {
                    self.add_call(&call, &account);
                }
            }
            Record::Bio(bio) => drop(self.linker.bio(bio)),
            Record::Request(request) => {
                let served = self.linker.request(request, |_| {});
                self.add_request(&served);
            }
            _ => {}
        }
    }

    /// All that has been added since the last time.
    pub fn take(&mut self, period: Period) -> Frame {
        self.by_address.clear();
        self.frame.period = period;
        std::mem::take(&mut self.frame)
    }

    fn cell(&mut self, party: &Party) -> &mut Cell {
        let (task, file) = (party.task.as_ref(), party.file.as_ref());
        let addresses = [address(task), address(file), address(party.disk)];
        if self.by_address.len() >= 2 * MAX_CELLS {
            self.by_address.clear();
        }
        let known = self.by_address.entry((addresses, party.note, party.below));
        let (place, _) = known.or_insert_with(|| {
            let held = (task.cloned(), file.cloned(), party.disk.cloned());
            (self.frame.place_of(Rc::new(party.key())), held)
        });
        self.frame.cell(*place)
    }

    fn add_call(&mut self, call: &Call, account: &Account) {
        let device = call.file.as_ref().and_then(|file| file.device);
        let disk = device.and_then(|device| self.disks.get(&device)).cloned();
        let cell = self.cell(&Party {
            task: &call.task,
            file: &call.file,
            note: None,
            disk: disk.as_ref(),
            below: false,
        });
        let (stats, bytes) = (&mut cell.stats, call.bytes.unwrap_or(0));
        let error = call.error.unwrap_or(0);
        stats.calls += 1;
        stats.errors += u64::from(error != 0);
        match call.op {
            CallOp::Write => add(&mut stats.written, bytes),
            _ => add(&mut stats.read, bytes),
        }
        if let Some(from_disk) = account.from_disk {
            add(&mut stats.from_disk, from_disk);
            add(&mut stats.from_cache, bytes.saturating_sub(from_disk));
        }
        let is_timed = !call.flags.contains(CallFlags::SECOND_HALF);
        let Some(latency_ns) = call.latency_ns.filter(|_| is_timed) else {
            return;
        };
        stats.latency.add(latency_ns);
        cell.keep(false, latency_ns, || Slow {
            start_ns: call.start_ns,
            latency_ns,
            op: call.op.word(),
            bytes: (call.bytes).filter(|_| matches!(call.op, CallOp::Read | CallOp::Write)),
            offset: call.offset,
            error,
            mostly: account.split.and_then(|split| {
                let parts = PARTS.into_iter().zip(split.parts());
                let (name, ns) = parts.max_by_key(|part| part.1)?;
                let percent = (u128::from(ns) * 100).checked_div(latency_ns.into())?;
                Some((name, percent.min(100) as u8))
            }),
        });
    }

    /// A request counts once, for its first owner. Its bytes are shared out among all of them.
    fn add_request(&mut self, served: &Served) {
        let request = &served.request;
        let extent = &request.extent;
        if !self.disks.contains_key(&extent.disk.device) {
            self.learn(&extent.disk);
        }
        let shares = served.shares.iter().map(|it| (&it.bio.blame, it.bytes));
        let whole = (served.shares.is_empty()).then_some((&request.blame, extent.bytes));
        for (index, (blame, bytes)) in shares.chain(whole).enumerate() {
            if index > 0 && bytes == 0 {
                continue;
            }
            let cell = self.cell(&Party::blamed(blame, &extent.disk));
            match extent.op {
                BlockOp::Read => add(&mut cell.stats.disk_read, bytes),
                op if op.carries_data() => add(&mut cell.stats.disk_written, bytes),
                _ => {}
            }
            if index > 0 {
                continue;
            }
            cell.stats.requests += 1;
            cell.stats.errors += u64::from(request.error != 0);
            if let Some(latency_ns) = request.device_ns() {
                cell.stats.device.add(latency_ns);
                cell.keep(true, latency_ns, || Slow {
                    start_ns: request.start_ns(),
                    latency_ns,
                    op: extent.op.word(),
                    bytes: extent.sector.and(Some(extent.bytes)),
                    offset: extent.sector.map(|it| it.saturating_mul(SECTOR_BYTES)),
                    error: request.error,
                    mostly: None,
                });
            }
        }
    }
}
