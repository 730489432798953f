use BlockOp::{Discard, Flush, Read, Write};
use model::Stack;
use serde_json::json;

use super::*;

/// Two sequential reads, a distant write that fails slowly, a flush and a discard during it.
fn workload() -> Vec<Request> {
    let mut write = request("fio2", Write, 1024 * K, 64 * K, 3);
    (write.completed_ns, write.error, write.merges) = (6_000_000, 5, 15);
    vec![
        request("cat", Read, 0, 4 * K, 1),
        request("cat", Read, 4 * K, 8 * K, 2),
        request("fio2", Flush, 0, 0, 4),
        request("fio2", Discard, 0, 1024 * K, 5),
        write,
    ]
}

#[test]
fn biosnoop_has_the_familiar_columns() {
    let lines = text("biosnoop -QPf", &workload());
    assert_eq!(
        lines[..4],
        [
            "TIME(s) COMM PID DISK T SECTOR BYTES P QUE(ms) LAT(ms) FILE",
            "0.000000 cat 3 vda RS 0 4096 ? 0.030 0.100 /cat.dat",
            "0.001000 cat 3 vda RS 8 8192 S 0.030 0.100 /cat.dat",
            "0.003000 fio2 4 vda FS - 0 ? 0.030 0.100 /fio2.dat",
        ]
    );
    let slow = pick(
        "biosnoop -m 0.5",
        &workload(),
        "request",
        "op sector device_ns error_name",
    );
    assert_eq!(slow, json!([["write", 2048, 3_000_000, "EIO"]]));
}

#[test]
fn biolatency_counts_unknown_latency_apart() {
    let mut requests = workload();
    requests[0].issued_ns = None;
    let keys = "disk count unmeasured total_ns p50_ns p99_ns";
    let rows = pick("biolatency", &requests, "histogram", keys);
    assert_eq!(rows, json!([[null, 4, 1, 3_300_000, 100_000, 3_000_000]]));
    let rows = pick(
        "biolatency -DFQ",
        &workload()[..2],
        "histogram",
        "disk flags total_ns",
    );
    assert_eq!(rows, json!([["vda", "Sync-Read", 260_000]]));
}

#[test]
fn biotop_counts_only_data_and_sums_what_it_cuts() {
    assert_eq!(
        text("biotop -r 2", &workload()),
        [
            "00:00:00",
            "PID COMM D MAJ MIN DISK I/O Kbytes AVGms",
            "4 fio2 W 254 0 vda 1 64 3.00",
            "3 cat R 254 0 vda 2 12 0.10",
            "? (others) ? ? ? ? 2 0 0.10",
        ]
    );
    assert_eq!(
        pick("biotop -s io", &workload(), "process", "comm")[0],
        json!(["cat"])
    );
}

#[test]
fn bitesize_leaves_out_requests_without_data() {
    let rows = pick(
        "bitesize",
        &workload(),
        "histogram",
        "comm count unmeasured total_bytes",
    );
    assert_eq!(rows, json!([["cat", 2, 0, 12 * K], ["fio2", 1, 2, 64 * K]]));
}

#[test]
fn seeks_are_measured_from_the_end_of_the_request_before() {
    assert_eq!(
        text("biopattern", &workload()),
        ["DISK %RND %SEQ COUNT KBYTES", "vda 50 50 3 76"]
    );
    let rows = pick(
        "seeksize",
        &workload(),
        "histogram",
        "comm count unmeasured total_sectors",
    );
    assert_eq!(rows, json!([["cat", 1, 1, 0], ["fio2", 1, 0, 2048 - 24]]));
}

#[test]
fn bioerr_prints_only_failures() {
    assert_eq!(
        text("bioerr", &workload())[1..],
        ["00:00:00.006 fio2 4 vda WS 2048 65536 EIO /fio2.dat"]
    );
}

#[test]
fn iosched_counts_apart_what_bypassed_the_queue() {
    let mut requests = workload();
    requests[0].inserted_ns = None;
    let rows = pick(
        "iosched",
        &requests,
        "histogram",
        "scheduler count unmeasured total_ns",
    );
    assert_eq!(rows, json!([["kyber", 4, 1, 80_000]]));
}

#[test]
fn biostacks_folds_outermost_first() {
    let mut requests = workload()[..2].to_vec();
    let stack = Rc::new(Stack {
        kernel: vec!["submit_bio".into(), "vfs_read".into()],
        user: vec!["a;b".into(), "main".into()],
    });
    requests
        .iter_mut()
        .for_each(|request| request.blame.stack = Some(stack.clone()));
    let frames = "cat;main;a:b;vfs_read_[k];submit_bio_[k]";
    assert_eq!(
        text("biostacks --folded", &requests),
        [format!("{frames} 260")]
    );
    assert_eq!(
        text("biostacks --folded=count", &requests),
        [format!("{frames} 2")]
    );
    assert_eq!(
        text("biostacks", &requests)[..5],
        ["cat 3 vda", "submit_bio", "vfs_read", "--", "a;b"]
    );
}

#[test]
fn biostat_counts_overlapping_time_once() {
    let keys = "count merges max_depth busy_ns utilisation_percent mean_depth";
    assert_eq!(
        pick("biostat", &workload(), "disk", keys),
        json!([[5, 15, 2, 3_200_000, 32.0, 0.34]])
    );
    assert_eq!(
        pick("biostat", &workload(), "phase", "phase p50_ns max_ns"),
        json!([
            ["Q2G", 2000, 2000],
            ["G2I", 8000, 8000],
            ["I2D", 20_000, 20_000],
            ["D2C", 100_000, 3_000_000],
            ["Q2C", 130_000, 3_030_000]
        ])
    );
}
