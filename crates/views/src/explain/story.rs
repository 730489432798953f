//! `explain` as text: one screen, for someone who has not read the manual.

use std::io;

use model::link::Account;
use model::units::{bytes, counted, time};
use model::{Call, CallOp, Column, Info, Loss, Output, Style, Table, Value, row};

use super::fold::fold;
use super::totals::{Calls, Totals, Traffic};
use crate::calls::{bio_text, call_text, request_text, who};

const PARTS: [&str; 6] = [
    "on the CPU",
    "waiting for the device",
    "waiting in the block queue",
    "throttled",
    "waiting for the journal",
    "other waiting",
];
const SHORT_PARTS: [&str; 6] = ["cpu", "device", "queue", "throttled", "journal", "other"];
const BAR_WIDTH: f64 = 30.0;
const REQUESTS_UNDER_A_CALL: usize = 2;
const OTHERS_SHOWN: usize = 3;

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// Never rounds to none or all what is not.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * share(part, whole) {
        _ if part == 0 || part == whole => format!("{}%", 100 * part / whole.max(1)),
        ..1.0 => "<1%".into(),
        near_all @ 99.0.. => format!("{:.1}%", (near_all * 10.0).floor() / 10.0),
        percent => format!("{percent:.0}%"),
    }
}

/// The parts worth naming, the largest first.
fn split_text(split: Option<[u64; 6]>) -> String {
    let Some(split) = split else {
        return "?".into();
    };
    let whole = split.iter().sum();
    let mut parts: Vec<_> = split
        .into_iter()
        .zip(SHORT_PARTS)
        .filter(|(part, _)| share(*part, whole) >= 0.05)
        .collect();
    parts.sort_by_key(|(part, _)| std::cmp::Reverse(*part));
    parts
        .iter()
        .take(3)
        .map(|(part, name)| format!("{:.0}% {name}", 100.0 * share(*part, whole)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn table(columns: &[(&'static str, Style)]) -> Table {
    Table::new(
        "",
        columns
            .iter()
            .map(|&(header, style)| Column::new("", "").shown(header, 0, style).or("-")),
    )
}

fn some(value: u64) -> Option<u64> {
    (value > 0).then_some(value)
}

pub fn tell(
    totals: &Totals,
    info: &Info,
    elapsed_ns: u64,
    loss: &Loss,
    top: usize,
    out: &mut dyn Output,
) -> io::Result<()> {
    let (traffic, calls) = totals.overall();
    if loss.may_hide_io() {
        out.line("Some I/O was lost, so these figures are too low: see the warnings.")?;
    }
    for sentence in headline(&traffic, info) {
        out.line(&sentence)?;
    }
    if info.layers.calls {
        time_split(&calls, elapsed_ns, out)?;
    }
    files(totals, &traffic, top, out)?;
    operations(totals, &calls, top, out)?;
    disks(totals, out)?;
    if !totals.slowest.is_empty() {
        out.line("")?;
        out.line("Slowest calls")?;
    }
    totals
        .slowest
        .iter()
        .try_for_each(|(call, account)| slow_call(call, account, out))
}

/// `4 MiB (1.25x): 3 MiB data, 1 MiB journal`.
pub fn physical(logical: u64, parts: &[(u64, &str)]) -> String {
    let total: u64 = parts.iter().map(|(part, _)| part).sum();
    let mut text = bytes(total);
    if logical > 0 && total > 0 {
        text += &format!(" ({:.2}x)", share(total, logical));
    }
    if total != parts[0].0 {
        let named = parts
            .iter()
            .filter(|(part, _)| *part > 0)
            .map(|(part, name)| format!("{} {name}", bytes(*part)));
        text += &format!(": {}", named.collect::<Vec<_>>().join(", "));
    }
    text
}

fn headline(traffic: &Traffic, info: &Info) -> Vec<String> {
    let mut lines = Vec::new();
    if traffic.read + traffic.disk_read + traffic.metadata_read > 0 {
        let unknown = traffic
            .read
            .saturating_sub(traffic.from_cache + traffic.from_disk);
        let elsewhere = if unknown > 0 {
            format!(", {} from elsewhere", bytes(unknown))
        } else {
            String::new()
        };
        let at_disks = physical(
            traffic.read,
            &[
                (traffic.disk_read, "data"),
                (traffic.metadata_read, "metadata"),
            ],
        );
        let (all, cache, disk) = (
            bytes(traffic.read),
            bytes(traffic.from_cache),
            bytes(traffic.from_disk),
        );
        let by_calls = match traffic.read {
            0 => String::new(),
            _ => format!("Calls read {all}: {cache} from cache, {disk} from disk{elsewhere}. "),
        };
        lines.push(format!("{by_calls}Disks read {at_disks}."));
        let unasked = traffic.disk_read.saturating_sub(traffic.from_disk);
        if info.layers.calls && share(unasked, traffic.disk_read) > 0.25 {
            lines.push(format!("No call read {} of that: it was for mapped files, partial writes or unused readahead.", bytes(unasked)));
        }
    }
    if traffic.written + traffic.disk_written + traffic.journal + traffic.metadata_written > 0 {
        let by_calls = match info.layers.calls {
            true => format!("Calls wrote {}. ", bytes(traffic.written)),
            false => String::new(),
        };
        lines.push(format!(
            "{by_calls}Disks wrote {}.",
            physical(traffic.written, &traffic.written_parts())
        ));
    }
    if traffic.swap > 0 {
        lines.push(format!("Swapped {}.", bytes(traffic.swap)));
    }
    if traffic.dirty > 0 {
        lines.push(format!(
            "{} was still dirty when the command ended; --settle flushes and counts it.",
            bytes(traffic.dirty)
        ));
    } else if traffic.written > 0 && !info.command.is_empty() {
        lines.push("No page that it dirtied is still dirty.".into());
    }
    if !info.layers.calls {
        lines.push("This trace has no calls, so it shows only the block layer.".into());
    } else if traffic.data() > 0 {
        lines.push(format!(
            "{} of the data at the disks is attributed to a process and a file.",
            percent(traffic.attributed, traffic.data())
        ));
    }
    lines
}

fn time_split(calls: &Calls, elapsed_ns: u64, out: &mut dyn Output) -> io::Result<()> {
    let whole = calls.total_ns();
    out.line("")?;
    out.line(&format!(
        "Where the time went: {} in {}, over {} of tracing",
        time(whole),
        counted(calls.count, "call"),
        time(elapsed_ns)
    ))?;
    for (part, name) in calls
        .known_split()
        .unwrap_or_default()
        .into_iter()
        .zip(PARTS)
        .filter(|(part, _)| *part > 0)
    {
        let bar = "#".repeat((BAR_WIDTH * share(part, whole)).round() as usize);
        out.line(&format!(
            "  {name:<26} {:>8} {:>5} {bar}",
            time(part),
            percent(part, whole)
        ))?;
    }
    Ok(())
}

fn files(totals: &Totals, all: &Traffic, top: usize, out: &mut dyn Output) -> io::Result<()> {
    use Style::{Bytes, Number, Text};
    let volume =
        |traffic: &Traffic| traffic.read + traffic.written + traffic.physical() + traffic.dirty;
    let moved = totals
        .rows
        .iter()
        .filter(|row| volume(&row.traffic) > 0)
        .map(|row| (row, row.traffic.written + row.traffic.disk_written > 0))
        .collect();
    let groups = fold(
        moved,
        top,
        |row, _| share(volume(&row.traffic), volume(all)),
        |writes| *writes,
    );
    let lines = groups.iter().map(|group| {
        let mut sum = Traffic::default();
        group
            .members
            .iter()
            .for_each(|(row, _)| sum.merge(&row.traffic));
        let cached = some(sum.read).map(|read| {
            sum.sources()
                .map_or("?".into(), |(cache, _)| percent(cache, read))
        });
        let overhead = sum.journal + sum.metadata() + sum.swap;
        let at_disks = row![
            some(sum.disk_read),
            some(sum.disk_written),
            some(overhead),
            (!totals.lacks_bios).then_some(sum.bios),
            sum.requests,
            group.files()
        ];
        row![group.who(), some(sum.read), cached, some(sum.written)]
            .into_iter()
            .chain(at_disks)
            .collect()
    });
    let columns = [
        ("PROCESS", Text),
        ("READ", Bytes),
        ("CACHED", Number),
        ("WRITTEN", Bytes),
        ("FROM DISK", Bytes),
        ("TO DISK", Bytes),
        ("OVERHEAD", Bytes),
        ("BIOS", Number),
        ("REQUESTS", Number),
        ("FILE", Text),
    ];
    section(&columns, lines.collect(), out)
}

fn section(
    columns: &[(&'static str, Style)],
    lines: Vec<Vec<Value<'_>>>,
    out: &mut dyn Output,
) -> io::Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    out.line("")?;
    out.rows(&table(columns), &lines)
}

fn operations(totals: &Totals, all: &Calls, top: usize, out: &mut dyn Output) -> io::Result<()> {
    use Style::{Number, Text, Time};
    let members = totals
        .rows
        .iter()
        .flat_map(|row| row.calls.iter().map(move |calls| (row, calls)))
        .collect();
    let groups = fold(
        members,
        top,
        |_, (_, calls)| share(calls.total_ns(), all.total_ns()),
        |(op, _)| *op,
    );
    let lines = groups.iter().map(|group| {
        let mut sum = Calls::default();
        group
            .members
            .iter()
            .for_each(|(_, (_, calls))| sum.merge(calls));
        let op: CallOp = group.members[0].1.0;
        let word = if group.members.iter().all(|(_, (other, _))| *other == op) {
            op.word()
        } else {
            "mixed"
        };
        let failed = if sum.errors > 0 {
            format!(", {} failed", sum.errors)
        } else {
            String::new()
        };
        let (p50, p99) = (sum.latency.percentile(50.0), sum.latency.percentile(99.0));
        row![
            group.who(),
            word,
            sum.count,
            p50,
            p99,
            p50.map(|_| sum.total_ns()),
            split_text(sum.known_split()),
            group.files() + &failed
        ]
        .to_vec()
    });
    let columns = [
        ("PROCESS", Text),
        ("CALL", Text),
        ("COUNT", Number),
        ("P50", Time),
        ("P99", Time),
        ("TOTAL", Time),
        ("SPENT ON", Text),
        ("FILE", Text),
    ];
    section(&columns, lines.collect(), out)
}

fn disks(totals: &Totals, out: &mut dyn Output) -> io::Result<()> {
    use Style::{Bytes, Number, Text, Time};
    let lines = totals.disks.iter().map(|(name, disk)| {
        let times = [&disk.queue, &disk.device]
            .into_iter()
            .flat_map(|times| row![times.percentile(50.0), times.percentile(99.0)]);
        row![
            name,
            disk.requests,
            some(disk.read),
            some(disk.written),
            disk.flushes,
            disk.merges,
            disk.errors
        ]
        .into_iter()
        .chain(times)
        .collect()
    });
    let columns = [
        ("DISK", Text),
        ("REQUESTS", Number),
        ("READ", Bytes),
        ("WRITTEN", Bytes),
        ("FLUSHES", Number),
        ("MERGES", Number),
        ("ERRORS", Number),
        ("QUEUE P50", Time),
        ("P99", Time),
        ("DEVICE P50", Time),
        ("P99", Time),
    ];
    section(&columns, lines.collect(), out)?;
    let others = totals.others();
    for (disk, other) in others.iter().take(OTHERS_SHOWN) {
        let (read, written) = (bytes(other.read), bytes(other.written));
        out.line(&format!(
            "  Also on {disk}: {} read {read} and wrote {written}, in {}",
            who(&other.task),
            counted(other.bios, "bio")
        ))?;
    }
    match others.len().saturating_sub(OTHERS_SHOWN) {
        0 => Ok(()),
        more => out.line(&format!("  and {more} more")),
    }
}

fn slow_call(call: &Call, account: &Account, out: &mut dyn Output) -> io::Result<()> {
    out.line(&format!(
        "  {}: {}",
        call_text(call),
        split_text(account.split.map(|split| split.parts()))
    ))?;
    let mut waited: Vec<_> = account.waited_for.iter().collect();
    waited.sort_by_key(|served| {
        std::cmp::Reverse(
            served.request.device_ns().unwrap_or(0) + served.request.queue_ns().unwrap_or(0),
        )
    });
    let rest = waited.split_off(waited.len().min(REQUESTS_UNDER_A_CALL));
    waited.sort_by_key(|served| served.request.start_ns());
    for served in waited {
        let own = served
            .shares
            .iter()
            .find(|share| share.bio.blame.call == Some(call.id));
        if let Some(share) = own.or(served.shares.first()) {
            out.line(&format!("    {}", bio_text(&share.bio, Some(call))))?;
        }
        out.line(&format!("      {}", request_text(served)))?;
    }
    if rest.is_empty() {
        Ok(())
    } else {
        out.line(&format!(
            "    and {}",
            counted(rest.len() as u64, "quicker request")
        ))
    }
}
