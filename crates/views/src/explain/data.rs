//! `explain` as JSON and CSV: every row, with nothing folded.

use std::io;

use model::{Column, Info, Output, Table, Value, row};

use super::totals::{Calls, Totals, Traffic};
use crate::calls::{self, COMM, INODE, PATH, PID, SPLIT};

const DISK: Column = Column::new("disk", "The whole disk");
const OVERFLOW: Column = Column::new("overflow", "It sums all that did not fit the table");
const TOTAL: Column = Column::new("total_ns", "The calls' latencies, summed");

const TRAFFIC: [Column; 13] = [
    Column::new("calls", "Calls of every kind"),
    Column::new("read_bytes", "Read by calls"),
    Column::new("written_bytes", "Written by calls"),
    Column::new(
        "from_cache_bytes",
        "Of the bytes read, those that were cached",
    ),
    Column::new(
        "from_disk_bytes",
        "Of the bytes read, those that a disk had to supply",
    ),
    Column::new(
        "disk_read_bytes",
        "Data read from disks, readahead included",
    ),
    Column::new("disk_written_bytes", "Data written to disks"),
    Column::new("journal_bytes", "Journal I/O"),
    Column::new("metadata_bytes", "Metadata I/O"),
    Column::new("swap_bytes", "Swap I/O"),
    Column::new("bios", "Bios, counted at the top of a stack of devices"),
    Column::new("requests", "The requests that carried them"),
    Column::new("dirty_bytes", "Still dirty when the command ended"),
];

fn traffic_values<'a>(traffic: &Traffic, info: &Info) -> [Value<'a>; TRAFFIC.len()] {
    let of_calls = |figure: u64| info.layers.calls.then_some(figure);
    row![
        of_calls(traffic.calls),
        of_calls(traffic.read),
        of_calls(traffic.written),
        traffic.sources().and_then(|sources| of_calls(sources.0)),
        traffic.sources().and_then(|sources| of_calls(sources.1)),
        traffic.disk_read,
        traffic.disk_written,
        traffic.journal,
        traffic.metadata(),
        traffic.swap,
        info.layers.bios.then_some(traffic.bios),
        traffic.requests,
        (!info.command.is_empty()).then_some(traffic.dirty),
    ]
}

fn time_values<'a>(calls: &Calls) -> impl Iterator<Item = Value<'a>> + use<'a> {
    let split = calls.known_split();
    std::iter::once(calls.total_ns().into())
        .chain((0..SPLIT.len()).map(move |part| split.map(|split| split[part]).into()))
}

pub fn tables() -> [Table; 6] {
    let summary = [
        Column::new("elapsed_ns", "How long tracing lasted"),
        Column::new("data_bytes", "Data read from and written to disks"),
        Column::new(
            "attributed_bytes",
            "Of those, the bytes with a known owner and file",
        ),
    ];
    let operation = [
        Column::new("op", "The kind of call"),
        Column::new("calls", "How many"),
        Column::new("errors", "How many failed"),
        Column::new("bytes", "Bytes moved"),
        Column::new("p50_ns", "Median latency"),
        Column::new("p99_ns", "99th percentile of latency"),
        Column::new("max_ns", "Longest latency"),
        TOTAL,
    ];
    let (read, written) = (
        Column::new("read_bytes", "Bytes read"),
        Column::new("written_bytes", "Bytes written"),
    );
    let disk = [
        DISK,
        Column::new("requests", "Requests, flushes included"),
        read,
        written,
        Column::new("flushes", "Flushes"),
        Column::new("merges", "Bios merged into another's request"),
        Column::new("errors", "Requests that failed"),
        Column::new("queue_p50_ns", "Median time from queueing to issue"),
        Column::new("queue_p99_ns", "Its 99th percentile"),
        Column::new("device_p50_ns", "Median time from issue to completion"),
        Column::new("device_p99_ns", "Its 99th percentile"),
    ];
    let owner = [PID, COMM, PATH, INODE, OVERFLOW];
    [
        Table::new(
            "summary",
            summary
                .into_iter()
                .chain(TRAFFIC)
                .chain([TOTAL])
                .chain(SPLIT),
        ),
        Table::new("file", owner.into_iter().chain(TRAFFIC)),
        Table::new("operation", owner.into_iter().chain(operation).chain(SPLIT)),
        Table::new("disk", disk),
        Table::new("slow_call", calls::call_columns()),
        Table::new(
            "other_user",
            [
                PID,
                COMM,
                DISK,
                Column::new("bios", "Its bios on that disk"),
                read,
                written,
            ],
        ),
    ]
}

pub fn write(
    totals: &Totals,
    info: &Info,
    elapsed_ns: u64,
    out: &mut dyn Output,
) -> io::Result<()> {
    let [summary, file, operation, disk, slow_call, other_user] = tables();
    let (traffic, all_calls) = totals.overall();
    let overall = row![elapsed_ns, traffic.data(), traffic.attributed]
        .into_iter()
        .chain(traffic_values(&traffic, info));
    let times = time_values(&all_calls).map(|time| {
        if info.layers.calls {
            time
        } else {
            Value::Unknown
        }
    });
    out.row(&summary, &overall.chain(times).collect::<Vec<_>>())?;
    for row in &totals.rows {
        let owner = row![
            Value::pid(&row.task),
            Value::comm(&row.task),
            Value::path(&row.file),
            Value::inode(&row.file),
            row.overflow
        ];
        out.row(
            &file,
            &[&owner[..], &traffic_values(&row.traffic, info)].concat(),
        )?;
        for (op, calls) in &row.calls {
            let latency = &calls.latency;
            let own = row![
                op.word(),
                calls.count,
                calls.errors,
                calls.bytes,
                latency.percentile(50.0),
                latency.percentile(99.0),
                latency.mean().map(|_| calls.max_ns)
            ];
            out.row(
                &operation,
                &owner
                    .iter()
                    .cloned()
                    .chain(own)
                    .chain(time_values(calls))
                    .collect::<Vec<_>>(),
            )?;
        }
    }
    for (name, totals) in &totals.disks {
        let counts = row![
            name,
            totals.requests,
            totals.read,
            totals.written,
            totals.flushes,
            totals.merges,
            totals.errors
        ];
        let times = [&totals.queue, &totals.device]
            .into_iter()
            .flat_map(|times| row![times.percentile(50.0), times.percentile(99.0)]);
        out.row(&disk, &counts.into_iter().chain(times).collect::<Vec<_>>())?;
    }
    for (call, account) in &totals.slowest {
        out.row(
            &slow_call,
            &calls::call_values(call, account, &account.bios_waited_for()),
        )?;
    }
    for (disk, other) in totals.others() {
        out.row(
            &other_user,
            &row![
                Value::pid(&other.task),
                Value::comm(&other.task),
                disk,
                other.bios,
                other.read,
                other.written
            ],
        )?;
    }
    Ok(())
}
