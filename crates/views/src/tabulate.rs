//! A trace as the tables that `query` and `export` offer.

use std::rc::Rc;

use model::link::{Linker, Served};
use model::{Blame, BlameFlags, BlockOp, Call, CallFlags, CallOp, Column, Disk, Extent, File};
use model::{Info, Known, Layers, Loss, Needs, Output, Period, Record, Result, SECTOR_BYTES};
use model::{Table, Task, Value, View, alignment, row};

use crate::bounded::Bounded;
use crate::calls::{self, COMM, INODE, PATH, PID};
use crate::process::Process;
use crate::requests;

const CALLS: usize = 0;
const BIOS: usize = 1;
const REQUESTS: usize = 2;
const LINKS: usize = 3;
const FILES: usize = 4;
const PROCESSES: usize = 5;
const DISKS: usize = 6;
const TRACE: usize = 7;

const TRAFFIC: [Column; 7] = [
    Column::new("calls", "Calls of every kind"),
    Column::new("call_ns", "Their latencies, summed"),
    Column::new("read_bytes", "Read by calls"),
    Column::new("written_bytes", "Written by calls"),
    Column::new(
        "disk_read_bytes",
        "Read from disks, counted at the top of a stack",
    ),
    Column::new("disk_written_bytes", "Written to disks, likewise"),
    Column::new("overflow", "It sums all that did not fit the table"),
];

/// Every table, each named for one of its rows.
pub fn tables() -> Vec<Table> {
    let direct = Column::new("direct", "The file is open with O_DIRECT");
    let request = [
        Column::new(
            "bios",
            "The ids of the bios that it carries; for a flush, that wait for it",
        ),
        Column::new("origin", "That of its first bio"),
        Column::new("below", "It repeats bytes that a device above has counted"),
        Column::new(
            "alignment",
            "The largest power of two that divides its offset and length",
        ),
        Column::new("splits", "Times that a bio was split to make it"),
        Column::new("queued_ns", "When its first bio was queued"),
        Column::new("allocated_ns", "When it was allocated"),
        Column::new("inserted_ns", "When it was inserted in a queue"),
    ];
    let link = [
        Column::new("request", "A request's id"),
        Column::new("bio", "The id of one of its bios"),
        Column::new("bytes", "How much of that bio it carries"),
    ];
    let file = [
        PATH,
        INODE,
        Column::new("fs_type", "Its file system's type"),
    ];
    let process = [
        PID,
        COMM,
        Column::new("cgroup", "Its first cgroup"),
        Column::new("container", "The container id in that cgroup's path"),
    ];
    let disk = [
        Column::new("disk", "The whole disk"),
        Column::new("device", "Its major and minor numbers"),
        Column::new("logical_block", "In bytes"),
        Column::new("physical_block", "In bytes"),
        Column::new("max_request_bytes", "Longer bios are split"),
        Column::new("scheduler", "Its I/O scheduler"),
        Column::new("requests", "Requests, flushes included"),
        Column::new("read_bytes", "Read by them"),
        Column::new("written_bytes", "Written by them"),
    ];
    let trace = [
        Column::new("host", "The machine that was traced"),
        Column::new("kernel", "Its kernel"),
        Column::new("command", "The command that was followed"),
        Column::new("wall_clock_ns", "Time zero, since the Unix epoch"),
        Column::new("start_ns", "Where the file begins"),
        Column::new("end_ns", "Where it ends"),
        Column::new("has_calls", "Whether it can hold calls"),
        Column::new("has_bios", "Whether it can hold bios"),
        Column::new("cut", "The recording has no end"),
    ];
    let loss = Loss::default()
        .counts()
        .map(|(key, _, help)| Column::new(key, help));
    vec![
        Table::new("call", calls::call_columns().chain([direct])),
        Table::new("bio", calls::BIO_COLUMNS),
        Table::new("request", requests::COLUMNS.into_iter().chain(request)),
        Table::new("request_bio", link),
        Table::new("file", file.into_iter().chain(TRAFFIC)),
        Table::new("process", process.into_iter().chain(TRAFFIC)),
        Table::new("disk", disk),
        Table::new("trace", trace.into_iter().chain(loss)),
    ]
}

#[derive(Clone, Copy, Default)]
struct Traffic {
    calls: u64,
    call_ns: u64,
    /// Read, then written.
    by_calls: [u64; 2],
    at_disks: [u64; 2],
}

fn moved(extent: &Extent) -> [u64; 2] {
    match extent.op {
        BlockOp::Read => [extent.bytes, 0],
        op if op.carries_data() => [0, extent.bytes],
        _ => [0, 0],
    }
}

fn add(sum: &mut [u64; 2], more: [u64; 2]) {
    *sum = [0, 1].map(|way| sum[way].saturating_add(more[way]));
}

struct Tabulator {
    tables: Vec<Table>,
    is_wanted: Vec<bool>,
    host: Option<String>,
    info: Info,
    end_ns: u64,
    linker: Linker,
    files: Bounded<Rc<File>, Traffic>,
    processes: Bounded<Process, (Known<Task>, Traffic)>,
    /// With their requests and bytes.
    disks: Bounded<String, (Rc<Disk>, u64, [u64; 2])>,
}

/// A view that writes the rows of the tables so named. `host` replaces the trace's own.
pub fn tabulate(wanted: &[&str], host: Option<String>) -> Box<dyn View> {
    let tables = tables();
    Box::new(Tabulator {
        is_wanted: tables
            .iter()
            .map(|table| wanted.contains(&table.name))
            .collect(),
        tables,
        host,
        info: Info::default(),
        end_ns: 0,
        linker: Linker::default(),
        files: Bounded::default(),
        processes: Bounded::default(),
        disks: Bounded::default(),
    })
}

fn known(text: &str) -> Value<'_> {
    Some(text).filter(|text| !text.is_empty()).into()
}

impl Tabulator {
    fn write<'a>(
        &self,
        table: usize,
        values: impl IntoIterator<Item = Value<'a>>,
        out: &mut dyn Output,
    ) -> Result<()> {
        if self.is_wanted[table] {
            out.row(&self.tables[table], &Vec::from_iter(values))?;
        }
        Ok(())
    }

    fn charge(&mut self, task: &Known<Task>, file: &Known<File>, change: impl Fn(&mut Traffic)) {
        if let Some(file) = file.as_ref().filter(|_| self.is_wanted[FILES]) {
            change(self.files.entry(file.clone(), Traffic::default));
        }
        if self.is_wanted[PROCESSES] {
            let new = || (task.clone(), Traffic::default());
            change(&mut self.processes.entry(Process::of(task), new).1);
        }
    }

    fn charge_extent(&mut self, extent: &Extent, blame: &Blame) {
        if !blame.flags.contains(BlameFlags::BELOW) {
            self.charge(&blame.owner, &blame.file, |it| {
                add(&mut it.at_disks, moved(extent))
            });
        }
    }

    fn call(&mut self, call: &Call, out: &mut dyn Output) -> Result<()> {
        let bytes = |op| call.bytes.filter(|_| call.op == op).unwrap_or(0);
        // The other half of a copy carries the time of both.
        let latency_ns = call
            .latency_ns
            .filter(|_| !call.flags.contains(CallFlags::SECOND_HALF));
        self.charge(&call.task, &call.file, |traffic| {
            traffic.calls += 1;
            traffic.call_ns = traffic.call_ns.saturating_add(latency_ns.unwrap_or(0));
            add(
                &mut traffic.by_calls,
                [CallOp::Read, CallOp::Write].map(bytes),
            );
        });
        let account = self.linker.call(call);
        if !self.is_wanted[CALLS] {
            return Ok(());
        }
        let waited_for = account.bios_waited_for();
        let values = calls::call_values(call, &account, &waited_for).into_iter();
        self.write(
            CALLS,
            values.chain(row![call.flags.contains(CallFlags::DIRECT)]),
            out,
        )
    }

    fn request(&mut self, served: &Served, out: &mut dyn Output) -> Result<()> {
        let request = &served.request;
        let (extent, blame) = (&request.extent, &request.blame);
        if !self.info.layers.bios {
            self.charge_extent(extent, blame);
        }
        if self.is_wanted[DISKS] {
            let new = || (extent.disk.clone(), 0, [0; 2]);
            let (_, requests, bytes) = self.disks.entry(extent.disk.name.clone(), new);
            *requests += 1;
            add(bytes, moved(extent));
        }
        for share in &served.shares {
            self.write(LINKS, row![request.id, share.bio.id, share.bytes], out)?;
        }
        let bios: Vec<u64> = served.shares.iter().map(|share| share.bio.id).collect();
        let sector = extent.sector.filter(|_| extent.bytes > 0);
        let own = row![
            if self.info.layers.bios {
                Value::Ints(&bios)
            } else {
                Value::Unknown
            },
            blame.origin.map(|origin| origin.word()),
            blame.flags.contains(BlameFlags::BELOW),
            sector.map(|sector| alignment(sector.wrapping_mul(SECTOR_BYTES), extent.bytes)),
            request.splits,
            request.queued_ns,
            request.allocated_ns,
            request.inserted_ns,
        ];
        self.write(
            REQUESTS,
            requests::values(request).into_iter().chain(own),
            out,
        )
    }

    fn traffic(&self, traffic: &Traffic, overflow: bool) -> [Value<'static>; TRAFFIC.len()] {
        let of_calls = |figure: u64| self.info.layers.calls.then_some(figure);
        row![
            of_calls(traffic.calls),
            of_calls(traffic.call_ns),
            of_calls(traffic.by_calls[0]),
            of_calls(traffic.by_calls[1]),
            traffic.at_disks[0],
            traffic.at_disks[1],
            overflow
        ]
    }

    fn write_totals(&mut self, out: &mut dyn Output) -> Result<()> {
        for (file, traffic) in self.files.take() {
            let fs_type = file
                .as_ref()
                .map_or(Value::Unknown, |file| known(&file.fs_type));
            let own = [Value::path(&file), Value::inode(&file), fs_type];
            self.write(
                FILES,
                own.into_iter()
                    .chain(self.traffic(&traffic, file.is_none())),
                out,
            )?;
        }
        for (key, (task, traffic)) in self.processes.take() {
            let task = task.filter(|_| key.is_some());
            let own = [
                Value::pid(&task),
                Value::comm(&task),
                Value::cgroup(&task),
                Value::container(&task),
            ];
            self.write(
                PROCESSES,
                own.into_iter().chain(self.traffic(&traffic, key.is_none())),
                out,
            )?;
        }
        for (name, (disk, requests, [read, written])) in self.disks.take() {
            let disk = if name.is_some() { disk } else { Rc::default() };
            let values = row![
                name,
                (disk.device.major() != 0).then(|| disk.device.to_string()),
                disk.logical_block,
                disk.physical_block,
                disk.max_request_bytes,
                disk.scheduler.as_ref(),
                requests,
                read,
                written
            ];
            self.write(DISKS, values, out)?;
        }
        Ok(())
    }
}

impl View for Tabulator {
    fn needs(&self) -> Needs {
        Needs {
            layers: Layers {
                names: true,
                ..Layers::LINKED
            },
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        let all = self.tables.iter().zip(&self.is_wanted);
        all.filter(|(_, is_wanted)| **is_wanted)
            .map(|(table, _)| table.clone())
            .collect()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        Ok(())
    }

    fn record(&mut self, record: Record, out: &mut dyn Output) -> Result<()> {
        match record {
            Record::Call(call) => self.call(&call, out),
            Record::Bio(bio) => {
                self.charge_extent(&bio.extent, &bio.blame);
                let bio = self.linker.bio(bio);
                self.write(BIOS, calls::bio_values(&bio), out)
            }
            Record::Request(request) => {
                let served = self.linker.request(request, |_| {});
                self.request(&served, out)
            }
            _ => Ok(()),
        }
    }

    fn report(&mut self, period: Period, _: &mut dyn Output) -> Result<()> {
        self.end_ns = period.end_ns;
        Ok(())
    }

    fn end(&mut self, loss: &mut Loss, out: &mut dyn Output) -> Result<()> {
        loss.unlinked += self.linker.unlinked();
        self.write_totals(out)?;
        let (info, command) = (&self.info, self.info.command.join(" "));
        let own = row![
            known(self.host.as_ref().unwrap_or(&info.host)),
            known(&info.kernel),
            known(&command),
            Some(info.wall_clock_ns).filter(|ns| *ns > 0),
            info.start_ns,
            self.end_ns,
            info.layers.calls,
            info.layers.bios,
            loss.cut
        ];
        let counts = loss.counts().map(|(_, count, _)| count.into());
        self.write(TRACE, own.into_iter().chain(counts), out)
    }
}
