use std::rc::Rc;

use model::{Disk, SumKey, Task};

use super::*;

const LIMITS: Limits = Limits {
    cgroups: 2,
    cgroup_depth: usize::MAX,
    keep_ns: 100,
};

fn written(cgroup: &str, disk: &str, bytes: u64) -> Sum {
    let key = SumKey {
        owner: Some(Rc::new(Task {
            cgroup: cgroup.into(),
            ..Task::default()
        })),
        disk: Some(Rc::new(Disk {
            name: disk.into(),
            ..Disk::default()
        })),
        op: Some(BlockOp::Write),
        origin: Some(Origin::Direct),
        ..SumKey::default()
    };
    Sum {
        tally: model::TRAFFIC,
        key,
        count: 1,
        bytes,
        ..Sum::default()
    }
}

fn lines(metrics: &Metrics, name: &str) -> Vec<String> {
    let page = metrics.page(&Info::default(), &Loss::default());
    let samples = page.lines().filter_map(|line| line.strip_prefix(name));
    let short = |line: &str| line.replace(r#",op="write",origin="direct""#, "");
    samples.map(short).collect()
}

fn traffic(metrics: &Metrics) -> Vec<String> {
    lines(metrics, "iotrail_cgroup_io_bytes_total")
}

#[test]
fn a_cgroup_that_is_gone_makes_room_for_another() {
    let mut metrics = Metrics::new(LIMITS, false);
    for (cgroup, bytes) in [("/gone", 1), ("/idle", 2), ("/late", 4)] {
        metrics.add(&written(cgroup, "sda", bytes), 10);
    }
    let exists = |cgroup: &str| cgroup != "/gone";
    metrics.forget(110, exists, |_| true);
    assert_eq!(traffic(&metrics).len(), 3, "it may not have been scraped");
    metrics.forget(111, exists, |_| true);
    metrics.add(&written("/late", "sda", 8), 111);
    let expected = [
        r#"{cgroup="(others)",disk="sda"} 4"#,
        r#"{cgroup="/idle",disk="sda"} 2"#,
        r#"{cgroup="/late",disk="sda"} 8"#,
    ];
    assert_eq!(traffic(&metrics), expected);
    metrics.forget(999, exists, |_| false);
    assert_eq!(traffic(&metrics), [""; 0]);
}

#[test]
fn series_are_bounded_and_no_byte_is_lost() {
    let limits = Limits {
        cgroups: 100,
        ..LIMITS
    };
    let mut metrics = Metrics::new(limits, false);
    for n in 0..150 * 300 {
        let (cgroup, disk) = (format!("/{}", n % 150), format!("d{}", n / 150));
        metrics.add(&written(&cgroup, &disk, 1), 0);
    }
    assert_eq!(metrics.traffic.len(), MAX_TRAFFIC_SERIES + 1);
    assert_eq!(metrics.traffic.values().sum::<u64>(), 150 * 300);
}

#[test]
fn deep_or_long_cgroups_count_under_an_ancestor() {
    let long = format!("/a/{}", "é".repeat(300));
    let cases = [("/", 9), ("/a/b", 0), ("/a/b", 1), ("/a/b", 2), (&long, 9)];
    assert_eq!(
        cases.map(|(path, depth)| ancestor(path, depth)),
        ["/", "/", "/a", "/a/b", "/a"]
    );
}

#[test]
fn a_hostile_name_stays_one_label() {
    let mut metrics = Metrics::new(LIMITS, false);
    metrics.add(&written("/a\"} 1\n\x1b\\", "sda", 1), 0);
    let expected = r#"{cgroup="/a\"} 1//u000a//u001b\\",disk="sda"} 1"#;
    assert_eq!(traffic(&metrics), [expected]);
}

#[test]
fn a_bound_is_inclusive_and_unknown_latency_is_left_out() {
    let mut metrics = Metrics::new(LIMITS, false);
    for total in [Some(16_000), Some(16_001), Some(u64::MAX), None] {
        let sum = Sum {
            tally: 0,
            total,
            ..written("/", "sda", 0)
        };
        metrics.add(&sum, 0);
    }
    let buckets = lines(&metrics, "iotrail_disk_request_duration_seconds_bucket");
    let of = |bound, count| format!(r#"{{disk="sda",op="write",le="{bound}"}} {count}"#);
    assert_eq!(buckets[..2], [of("0.000016", 1), of("0.000032", 2)]);
    assert_eq!(buckets[21..], [of("33.554432", 2), of("+Inf", 3)]);
    let requests = lines(&metrics, "iotrail_disk_requests_total");
    assert_eq!(requests, [r#"{disk="sda",op="write"} 4"#]);
}
