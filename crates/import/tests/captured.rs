//! One workload as the real tools saw it. `scripts/capture-traces` says what it does.

mod common;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;

use common::{Trace, drain, fixture, read, try_read};
use iotrail_import::{Meter, open};
use model::{BlameFlags, BlockOp, Device, Loss};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const WHOLE: [&str; 12] = [
    "6.1/blkparse.txt",
    "6.1/merged.bin",
    "6.1/ftrace.txt.zst",
    "6.1/perf.data.zst",
    "6.12/blktrace-stream.bin.zst",
    "6.12/ftrace.txt.zst",
    "6.12/trace-cmd.txt.zst",
    "6.12/trace-cmd-raw.txt.zst",
    "6.12/perf-script.txt.zst",
    "6.12/perf-script-stacks.txt.zst",
    "6.12/perf-pipe.data.zst",
    "6.12/perf-zstd.data.zst",
];

fn bytes(name: &str) -> Vec<u8> {
    let bytes = fs::read(fixture(name)).unwrap();
    if name.ends_with(".zst") {
        zstd::decode_all(&bytes[..]).unwrap()
    } else {
        bytes
    }
}

fn opened(name: &str) -> Trace {
    drain(open(&fixture(name), &Meter::default())).unwrap()
}

/// The count and the bytes of each operation.
fn totals(trace: &Trace) -> Vec<(&str, (u64, u64))> {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for extent in trace.requests.iter().map(|request| &request.extent) {
        let (count, bytes) = totals.entry(extent.op.word()).or_default();
        (*count, *bytes) = (*count + 1, *bytes + extent.bytes);
    }
    totals.into_iter().collect()
}

const WORKLOAD: [(&str, (u64, u64)); 4] = [
    ("discard", (1, 1 << 20)),
    ("flush", (2, 0)),
    ("read", (10, 40_960)),
    ("write", (7, 303_616)),
];

#[test]
fn every_tool_gives_the_workload() {
    for name in WHOLE.into_iter().chain(["6.1/nvme"]) {
        let trace = opened(name);
        assert_eq!(totals(&trace), WORKLOAD, "{name}");
        assert_eq!(
            (trace.bios.len(), trace.loss),
            (24, Loss::default()),
            "{name}"
        );
        let sum = |count: fn(&model::Request) -> u32| trace.requests.iter().map(count).sum::<u32>();
        assert_eq!((sum(|it| it.merges), sum(|it| it.splits)), (7, 3), "{name}");
        for request in &trace.requests {
            let (op, owner) = (request.extent.op, request.blame.owner.as_ref().unwrap());
            // blktrace notes a task's name once, and misses a change of it.
            let is_blktrace =
                trace.info.missing[0].contains("is a blktrace") || name.contains("blkparse");
            let comm = if op == BlockOp::Read || is_blktrace {
                "reader"
            } else {
                "the writer"
            };
            assert_eq!(owner.comm, comm, "{name}");
            assert!(request.device_ns() > Some(0), "{name}");
            assert_eq!(request.queue_ns().is_some(), op != BlockOp::Flush, "{name}");
            assert_eq!(
                request.links.iter().map(|link| link.bytes).sum::<u64>(),
                request.extent.bytes
            );
        }
    }
}

#[test]
fn a_set_its_dump_and_its_text_agree_to_the_nanosecond() {
    let times = |name| {
        let of = |it: &model::Request| {
            (
                it.queued_ns,
                it.allocated_ns,
                it.inserted_ns,
                it.issued_ns,
                it.completed_ns,
            )
        };
        opened(name).requests.iter().map(of).collect::<Vec<_>>()
    };
    for name in [
        "6.1/nvme",
        "6.1/nvme.blktrace",
        "6.1/nvme.blktrace.0",
        "6.1/nvme.blktrace.1",
        "6.1/merged.bin",
    ] {
        assert_eq!(times(name), times("6.1/blkparse.txt"), "{name}");
    }
    let joined = read([bytes("6.1/nvme.blktrace.1"), bytes("6.1/nvme.blktrace.0")].concat());
    assert_eq!(
        (totals(&joined), joined.loss),
        (WORKLOAD.to_vec(), Loss::default())
    );
}

#[test]
fn facts_beside_the_events_are_kept() {
    let perf = opened("6.1/perf.data.zst").info;
    assert_eq!((&*perf.host, &perf.kernel[..4]), ("(none)", "6.1."));
    assert_eq!(opened("6.12/perf-pipe.data.zst").info.kernel[..5], *"6.12.");
    assert!(opened("6.1/nvme").info.wall_clock_ns > 1_700_000_000_000_000_000);
    for (name, frame) in [
        (
            "6.12/perf-script-stacks.txt.zst",
            "submit_bio_noacct_nocheck",
        ),
        ("6.12/ftrace-issues.txt.zst", "blk_mq_start_request"),
    ] {
        let trace = opened(name);
        assert_eq!(totals(&trace), WORKLOAD, "{name}");
        let has_frame = |it: &model::Request| {
            it.blame
                .stack
                .as_ref()
                .unwrap()
                .kernel
                .contains(&frame.into())
        };
        assert!(
            trace.info.layers.stacks && trace.requests.iter().all(has_frame),
            "{name}"
        );
    }
}

#[test]
fn a_stack_of_devices_counts_its_bytes_once() {
    for name in [
        "6.12/stacked.bin",
        "6.12/stacked-blkparse.txt.zst",
        "6.12/stacked-ftrace.txt.zst",
    ] {
        let trace = opened(name);
        assert_eq!(trace.loss, Loss::default(), "{name}");
        let (below, top): (Vec<_>, Vec<_>) = trace
            .bios
            .iter()
            .partition(|it| it.blame.flags == BlameFlags::BELOW);
        for bios in [&below, &top] {
            assert_eq!(
                bios.iter().map(|bio| bio.extent.bytes).sum::<u64>(),
                24_576,
                "{name}"
            );
        }
        for bio in below.iter().filter(|bio| bio.extent.bytes > 0) {
            assert!(
                top.iter().any(|above| Some(above.id) == bio.parent),
                "{name}"
            );
            assert_eq!(bio.extent.partition, Device::new(8, 1), "{name}");
        }
        let reads = trace
            .requests
            .iter()
            .filter(|it| it.extent.op == BlockOp::Read);
        let reads: Vec<_> = reads.map(|it| (it.bio_based, it.extent.bytes)).collect();
        assert_eq!(
            reads,
            [(false, 4096), (false, 4096), (true, 8192)],
            "{name}"
        );
    }
}

#[test]
fn pasted_and_packed_text_reads_like_the_clean_file() {
    for name in WHOLE.into_iter().filter(|name| name.contains(".txt")) {
        let text = String::from_utf8(bytes(name)).unwrap();
        let (clean, crlf) = (read(&text), text.replace('\n', "\r\n"));
        let marked = || "\u{feff}".encode_utf16().chain(crlf.encode_utf16());
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        for same in [
            format!("\u{feff}{crlf}").into_bytes(),
            marked().flat_map(u16::to_le_bytes).collect(),
            marked().flat_map(u16::to_be_bytes).collect(),
            text.trim_end().into(),
            text.replace('\n', "\r").into(),
            text.replace(' ', "\u{a0}")
                .replace("259", "\x1b[1;31m259\x1b[m")
                .into(),
            gzip.finish().unwrap(),
        ] {
            assert!(read(same) == clean, "{name}");
        }
        let event = text
            .lines()
            .find(|line| line.contains("[reader]") || line.contains("=reader"))
            .unwrap();
        let cut = &event[..event
            .find("259,0 R")
            .map_or(event.len() / 2 + 20, |at| at + 8)];
        let pasted = read(format!("root@db:~# cat trace\n{text}$ exit\n{cut}"));
        assert!(pasted.requests == clean.requests, "{name}");
        let last = text.lines().count() + 3;
        let note = format!(
            "FILE: skipped lines 1, {}, {last}; the first begins `root@db:~# cat trace`",
            last - 1
        );
        assert_eq!(
            (pasted.notes, pasted.loss),
            (
                vec![note],
                Loss {
                    skipped_lines: 3,
                    ..Loss::default()
                }
            ),
            "{name}"
        );
    }
}

#[test]
fn damage_is_counted_and_false_lengths_are_refused() {
    let whole = bytes("6.1/merged.bin");
    assert!(read(&whole[..whole.len() - 1]).loss.cut);
    let second = 48 + usize::from(whole[46]);
    let mut false_length = whole.clone();
    false_length[second + 46..second + 48].fill(0xff);
    let trace = read(false_length);
    assert_eq!(
        (totals(&trace), trace.loss.damaged_frames),
        (WORKLOAD.to_vec(), 1)
    );

    let whole = bytes("6.1/perf.data.zst");
    assert!(
        try_read(&whole[..whole.len() / 2])
            .unwrap_err()
            .contains("cut short")
    );
    // The attributes' size, offset and length, and the records' offset and length.
    for at in [16, 24, 32, 40, 48] {
        let mut false_length = whole.clone();
        false_length[at..at + 8].copy_from_slice(&(1u64 << 60).to_le_bytes());
        assert!(
            try_read(false_length).unwrap_err().contains("damaged"),
            "{at}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 600, ..ProptestConfig::default() })]

    #[test]
    fn no_edit_makes_a_reader_panic_or_invent_time(
        name in prop::sample::select(WHOLE.to_vec()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0usize..9, prop::collection::vec(prop_oneof![any::<u8>(), Just(0xff), Just(b'9')], 0..9)), 1..20),
    ) {
        let mut bytes = bytes(name);
        bytes.truncate(120_000);
        for (at, removed, added) in edits {
            let at = at.index(bytes.len() - 9);
            // A binary file is ruined outright by a change of length.
            let removed = if name.contains(".txt") { removed } else { added.len() };
            bytes.splice(at..at + removed, added);
        }
        for request in try_read(bytes).unwrap_or_default().requests {
            prop_assert!(request.completed_ns < 1 << 53 && request.extent.bytes < 1 << 32);
        }
    }
}
