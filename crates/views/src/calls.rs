//! Calls and bios as JSON and CSV give them, and as one line of text.

use std::fmt::Write;

use model::link::{Account, Served};
use model::units::{bytes, counted, errno_name, time};
use model::{Bio, BlameFlags, Call, CallOp, Column, Extent, File, Known, Task, Value, row};

/// In the order of `Split::parts`.
pub const SPLIT: [Column; 6] = [
    Column::new("cpu_ns", "Time on the CPU"),
    Column::new("device_ns", "Time waiting for the device"),
    Column::new("queue_ns", "Time waiting in the block queue"),
    Column::new(
        "throttled_ns",
        "Time held by the limit on dirty pages, or a cgroup's limit",
    ),
    Column::new("journal_ns", "Time waiting for the journal"),
    Column::new("other_ns", "Other waiting: for a lock, a CPU, a server"),
];

pub const PID: Column = Column::new(
    "pid",
    "The process, as the tracer's PID namespace numbers it",
);
pub const COMM: Column = Column::new("comm", "Its name");
pub const PATH: Column = Column::new("path", "The file");
pub const INODE: Column = Column::new("inode", "The file's inode number");
const CGROUP: Column = Column::new("cgroup", "The process's cgroup");
const CONTAINER: Column = Column::new("container", "The container id in that cgroup's path");

pub fn call_columns() -> impl Iterator<Item = Column> {
    let own = [
        Column::new("id", "Names the call within this trace"),
        PID,
        Column::new("tid", "The thread"),
        COMM,
        Column::new(
            "op",
            "open, close, read, write, fault, fsync, ..., by whatever route",
        ),
        Column::new(
            "syscall",
            "The route: a syscall, io_submit, io_uring or page_fault",
        ),
        PATH,
        INODE,
        Column::new("offset", "Where in the file"),
        Column::new("length", "Bytes asked for"),
        Column::new("bytes", "Bytes moved"),
        Column::new(
            "from_disk_bytes",
            "Bytes read for the first time since a disk supplied them",
        ),
        Column::new("error", "An errno, or 0"),
        Column::new("error_name", "The errno's symbol"),
        Column::new("start_ns", "Its start, since tracing began"),
        Column::new("latency_ns", "From start, or submission, to completion"),
        Column::new(
            "waited_for",
            "The ids of the bios that it waited for, whoever caused them",
        ),
        CGROUP,
        CONTAINER,
    ];
    own.into_iter().chain(SPLIT)
}

pub fn call_values<'a>(call: &'a Call, account: &Account, waited_for: &'a [u64]) -> Vec<Value<'a>> {
    let own = row![
        call.id,
        Value::pid(&call.task),
        call.task.as_ref().and_then(|task| task.tid),
        Value::comm(&call.task),
        call.op.word(),
        call.syscall.word(),
        Value::path(&call.file),
        Value::inode(&call.file),
        call.offset,
        call.length,
        call.bytes,
        account.from_disk,
        call.error,
        call.error.and_then(errno_name),
        call.start_ns,
        call.latency_ns,
        Value::Ints(waited_for),
        Value::cgroup(&call.task),
        Value::container(&call.task),
    ];
    own.into_iter()
        .chain((0..SPLIT.len()).map(|part| account.split.map(|split| split.parts()[part]).into()))
        .collect()
}

pub const BIO_COLUMNS: [Column; 22] = [
    Column::new("id", "Names the bio within this trace"),
    Column::new(
        "call",
        "The call that caused it, or that a kernel thread wrote it for",
    ),
    Column::new(
        "origin",
        "direct, demand, readahead, writeback, metadata, journal, swap or other",
    ),
    Column::new("reason", "Why the write-back happened"),
    PID,
    COMM,
    PATH,
    INODE,
    Column::new("offset", "Where in the file it starts"),
    Column::new("disk", "The whole disk"),
    Column::new("op", "read, write, flush, discard, ..."),
    Column::new("flags", "The operation and flags in blktrace's letters"),
    Column::new("sector", "In 512 bytes, from the start of the whole disk"),
    Column::new("bytes", "Its length"),
    Column::new("start_ns", "Its queueing, since tracing began"),
    Column::new(
        "part_of",
        "For the later pieces of a bio with several owners, the first",
    ),
    Column::new("parent", "The bio on the device above"),
    Column::new("below", "It repeats bytes that a device above has counted"),
    Column::new(
        "submitter_pid",
        "The process that was running when it was queued",
    ),
    Column::new("submitter_comm", "That process's name"),
    CGROUP,
    CONTAINER,
];

pub fn bio_values(bio: &Bio) -> [Value<'_>; BIO_COLUMNS.len()] {
    let Bio { extent, blame, .. } = bio;
    row![
        bio.id,
        blame.call,
        blame.origin.map(|origin| origin.word()),
        blame.reason.map(|reason| reason.word()),
        Value::pid(&blame.owner),
        Value::comm(&blame.owner),
        Value::path(&blame.file),
        Value::inode(&blame.file),
        blame.offset,
        &extent.disk.name,
        extent.op.word(),
        extent.rwbs(),
        extent.sector,
        extent.bytes,
        bio.queued_ns,
        (bio.whole != bio.id).then_some(bio.whole),
        bio.parent,
        blame.flags.contains(BlameFlags::BELOW),
        Value::pid(&blame.submitter),
        Value::comm(&blame.submitter),
        Value::cgroup(&blame.owner),
        Value::container(&blame.owner),
    ]
}

/// `cat[812]`.
pub fn who(task: &Known<Task>) -> String {
    match task.as_deref() {
        Some(Task {
            comm,
            pid: Some(pid),
            ..
        }) => format!("{comm}[{pid}]"),
        Some(task) => task.comm.clone(),
        None => "(unknown owner)".into(),
    }
}

pub fn place(file: &File) -> String {
    let number = file
        .inode
        .map(|inode| format!("(inode {} on {})", inode.number, inode.filesystem));
    file.path.clone().or(number).unwrap_or_else(|| "?".into())
}

fn failure(errno: u32) -> String {
    match errno_name(errno) {
        Some(name) => format!(", failed with {name}"),
        None if errno == 0 => String::new(),
        None => format!(", failed with errno {errno}"),
    }
}

pub fn call_text(call: &Call) -> String {
    let mut text = format!("{} {}", who(&call.task), call.op.word());
    if call.syscall.word() != call.op.word() && call.op != CallOp::Fault {
        let _ = write!(text, " ({})", call.syscall.word());
    }
    if let Some(file) = &call.file {
        let _ = write!(text, " {}", place(file));
    }
    if matches!(call.op, CallOp::Read | CallOp::Write) {
        let _ = write!(text, ", {}", call.bytes.map_or("? B".into(), bytes));
    }
    if let Some(offset) = call.offset {
        let _ = write!(text, " at {offset}");
    }
    text + &failure(call.error.unwrap_or(0))
        + ", "
        + &call.latency_ns.map_or("time unknown".into(), time)
}

fn extent_text(extent: &Extent) -> String {
    let what = format!(
        "{} {} {}",
        extent.op.word(),
        extent.rwbs(),
        extent.disk.name
    );
    extent.sector.map_or(what.clone(), |sector| {
        format!("{what} sector {sector}, {}", bytes(extent.bytes))
    })
}

/// The owner and the file are named only where they are not those of the call that it is under.
pub fn bio_text(bio: &Bio, under: Option<&Call>) -> String {
    let blame = &bio.blame;
    let mut text = format!(
        "bio {}, {}",
        extent_text(&bio.extent),
        blame.origin.map_or("?", |origin| origin.word())
    );
    if let Some(reason) = blame.reason {
        let _ = write!(text, " ({})", reason.word());
    }
    if under.is_none_or(|call| call.task != blame.owner) {
        let _ = write!(text, ", for {}", who(&blame.owner));
    }
    if let Some(file) = &blame.file {
        if under.is_none_or(|call| call.file != blame.file) {
            let _ = write!(text, ", {}", place(file));
        }
        let _ = file
            .inode
            .map(|inode| write!(text, ", inode {}", inode.number));
        let _ = blame.offset.map(|offset| write!(text, " at {offset}"));
    }
    if blame.submitter != blame.owner {
        let _ = write!(text, ", sent by {}", who(&blame.submitter));
    }
    text
}

pub fn request_text(served: &Served) -> String {
    let request = &served.request;
    let mut text = if request.bio_based {
        format!("done on {}", request.extent.disk.name)
    } else {
        format!("request {}", extent_text(&request.extent))
    };
    let counts = [
        (request.segments.unwrap_or(0), "segment"),
        (request.merges, "merge"),
        (request.requeues, "requeue"),
    ];
    for (count, noun) in counts.into_iter().filter(|(count, _)| *count > 0) {
        let _ = write!(text, ", {}", counted(count.into(), noun));
    }
    let _ = request
        .queue_ns()
        .map(|ns| write!(text, ", queue {}", time(ns)));
    format!(
        "{text}, device {}{}",
        request.device_ns().map_or("?".into(), time),
        failure(request.error)
    )
}
