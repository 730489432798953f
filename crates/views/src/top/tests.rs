use std::rc::Rc;

use model::{BlameFlags, BlockOp, Disk, Info, Period, Record, Request};

use super::*;
use crate::tests::request;

fn frame(second: u64, requests: impl IntoIterator<Item = Request>) -> Frame {
    let mut collector = Collector::new(&Info::default());
    (requests.into_iter()).for_each(|request| collector.add(Record::Request(request)));
    let [start_ns, end_ns] = [second, second + 1].map(|second| second * 1_000_000_000);
    collector.take(Period { start_ns, end_ns })
}

fn written<'a>(frames: impl IntoIterator<Item = &'a Frame>, by: Subject) -> Vec<(String, u64)> {
    let rows = group(frames, by, &[]).into_iter();
    let mut rows = Vec::from_iter(rows.map(|row| (row.0.label().to_owned(), row.1.disk_written)));
    rows.sort();
    rows
}

#[test]
fn a_stack_of_disks_counts_once_for_a_process() {
    let upper = request("db", BlockOp::Write, 0, 4096, 1);
    let mut lower = upper.clone();
    lower.blame.flags = BlameFlags::BELOW;
    lower.extent.disk = Rc::new(Disk {
        name: "lower".into(),
        ..Disk::default()
    });
    let frame = frame(0, [upper, lower]);
    assert_eq!(written([&frame], Subject::Processes), [("db".into(), 4096)]);
    let disks = [("lower".into(), 4096), ("vda".into(), 4096)];
    assert_eq!(written([&frame], Subject::Disks), disks);
}

#[test]
fn what_does_not_fit_a_frame_is_still_counted() {
    let count = frame::MAX_CELLS as u64 + 5;
    let many = (0..count).map(|n| request(&n.to_string(), BlockOp::Write, 0, 1, 1));
    let frame = frame(0, many);
    assert_eq!(written([&frame], Subject::Files)[0], ("(others)".into(), 5));
    assert_eq!(written([&frame], Subject::Disks), [("vda".into(), count)]);
}

#[test]
fn a_full_history_keeps_its_totals_and_its_slowest() {
    for (is_live, length, first_end_s) in [(true, 3600, 401), (false, 2000, 2)] {
        let mut history = History::new(is_live);
        for second in 0..4000 {
            let mut request = request("db", BlockOp::Write, 0, 512, 1);
            request.completed_ns += 4000 - second;
            history.push(frame(second, [request]));
        }
        let first = history.get(0).unwrap().period.end_ns / 1_000_000_000;
        assert_eq!((history.len(), first), (length, first_end_s));
        let all = || history.up_to(history.index_at(u64::MAX));
        assert_eq!(written(all(), Subject::Disks), [("vda".into(), 4000 * 512)]);
        let (slow, are_requests) = slowest(all(), &[]);
        let latencies = slow.iter().map(|slow| slow.latency_ns);
        assert!(are_requests && latencies.eq((103_981..=104_000).rev()));
    }
}

#[test]
fn figures_fit_five_characters_and_unknown_is_not_zero() {
    let shown = [0, 999, 1000, 10_188, 10_240, 1_023_999].map(|it| Unit::Bytes.show(it, None));
    assert_eq!(shown, ["0", "999B", "1.0K", "9.9K", "10K", "1.0M"]);
    assert_eq!(Unit::Count.show(1, Some(2_000_000_000)), "0.5");
    assert_eq!(Unit::Time.show(999_499, None), "999us");
    let mut unissued = request("db", BlockOp::Read, 0, 512, 1);
    unissued.issued_ns = None;
    let rows = group([&frame(0, [unissued])], Subject::Disks, &[]);
    let stats = rows.values().next().unwrap();
    let shown = [Figure::DiskP99, Figure::P99].map(|figure| figure.show(stats, None));
    assert_eq!(shown, ["?", "-"]);
}
