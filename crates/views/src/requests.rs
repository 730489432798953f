//! A request as JSON and CSV give it, in every tool that lists requests.

use model::{Column, Request, Value, row, units};

pub const COLUMNS: [Column; 23] = [
    Column::new("id", "Names the request within this trace"),
    Column::new("pid", "The owner: the process whose I/O it is"),
    Column::new("comm", "The owner's name"),
    Column::new("path", "The file; the first, if it carries several"),
    Column::new("disk", "The whole disk"),
    Column::new("op", "read, write, flush, discard, ..."),
    Column::new("sector", "In 512 bytes, from the start of the whole disk"),
    Column::new("bytes", "Its length"),
    Column::new(
        "queue_ns",
        "From the queueing of its first bio to its issue",
    ),
    Column::new("device_ns", "From its issue to its completion"),
    Column::new("error", "An errno, or 0"),
    Column::new("error_name", "The errno's symbol"),
    Column::new("flags", "The operation and flags in blktrace's letters"),
    Column::new("segments", "Physical segments"),
    Column::new("merges", "Bios merged into it"),
    Column::new("requeues", "Times that the driver handed it back"),
    Column::new("start_ns", "Its issue, since tracing began"),
    Column::new("end_ns", "Its completion"),
    Column::new(
        "bio_based",
        "It is a bio of a device that makes no requests, such as dm",
    ),
    Column::new(
        "submitter_pid",
        "The process that was running when it was queued",
    ),
    Column::new("submitter_comm", "That process's name"),
    Column::new("cgroup", "The owner's cgroup"),
    Column::new("container", "The container id in that cgroup's path"),
];

/// One for each of [`COLUMNS`].
pub fn values(request: &Request) -> [Value<'_>; COLUMNS.len()] {
    let Request { extent, blame, .. } = request;
    row![
        request.id,
        Value::pid(&blame.owner),
        Value::comm(&blame.owner),
        Value::path(&blame.file),
        &extent.disk.name,
        extent.op.word(),
        extent.sector,
        extent.bytes,
        request.queue_ns(),
        request.device_ns(),
        request.outcome(),
        units::errno_name(request.error),
        extent.rwbs(),
        request.segments,
        request.merges,
        request.requeues,
        request.issued_ns,
        request.completed_ns,
        request.bio_based,
        Value::pid(&blame.submitter),
        Value::comm(&blame.submitter),
        Value::cgroup(&blame.owner),
        Value::container(&blame.owner),
    ]
}
