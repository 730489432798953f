//! Other tools, at work: their traces read by iotrail, and iotrail's export replayed by fio.

use serde_json::Value;

use super::KIB;
use crate::lab::Lab;
use crate::rows::number;

tests!(; guest: blktrace_perf_and_ftrace_agree; host: fio_replays_an_iolog);

/// The numbers on the first line that begins so. Seconds become nanoseconds.
fn figures(report: &str, start: &str) -> Vec<u64> {
    let mut lines = report
        .lines()
        .filter_map(|line| line.trim().strip_prefix(start));
    let line = lines
        .next()
        .unwrap_or_else(|| panic!("no {start} in {report}"));
    let words = line.split(|c: char| !c.is_ascii_digit() && c != '.');
    words
        .filter_map(|word| word.replace('.', "").parse().ok())
        .collect()
}

fn query(lab: &Lab, sql: &str) -> Value {
    lab.replay(&format!("query \"{sql}\""), "nvme")
        .of("row")
        .only()
        .clone()
}

fn blktrace_perf_and_ftrace_agree(lab: &Lab) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/capture-traces");
    let disk = lab.guest_disk("/dev/nvme-512");
    let (_, stat) = disk.during(|| lab.sh(&format!("{script} .")));
    let device = disk.get("dev");
    let parsed = lab.read("blkparse.txt");
    let summary = &parsed[parsed.find("Total (").or(parsed.find("CPU")).unwrap()..];
    let (completed, merges) = (
        figures(summary, "Reads Completed"),
        figures(summary, "Read Merges"),
    );
    for file in ["nvme", "blkparse.txt", "perf.data", "ftrace.txt"] {
        let trace = lab
            .replay(&format!("trace --disk {device}"), file)
            .lossless();
        let (writes, discards) = (trace.requests("write"), trace.requests("discard"));
        check_eq!(
            trace.requests("read").totals(),
            (stat.reads, stat.read_bytes),
            file
        );
        check_eq!(writes.totals(), (7, stat.written_bytes), file);
        check_eq!(
            (trace.requests("flush").count(), discards.count()),
            (stat.flushes, stat.discards),
            file
        );
        check_eq!(
            trace.of("request").linked("bios", &trace.of("bio")).count(),
            20,
            file
        );
        check_eq!(
            ["unmatched", "in_flight", "skipped_lines"].map(|it| trace.lost(it)),
            [0; 3],
            file
        );
        // blkparse counts a discard as a write.
        let written_kib = (writes.sum("bytes") + discards.sum("bytes")) / KIB;
        check_eq!(
            (trace.requests("read").sum("bytes") / KIB, written_kib),
            (completed[1], completed[3]),
            file
        );
        check_eq!(writes.sum("merges"), merges[2], file);
    }

    // btt counts a merged request once for each bio, and loses most of a split one: compare reads.
    let btt = lab.sh("blkparse -O -i nvme -a read -d reads.bin >/dev/null; btt -i reads.bin");
    for (phase, time) in [
        ("Q2G", "allocated_ns - queued_ns"),
        ("G2I", "inserted_ns - allocated_ns"),
        ("I2D", "start_ns - inserted_ns"),
        ("D2C", "device_ns"),
        ("Q2C", "end_ns - queued_ns"),
    ] {
        let sql = format!(
            "SELECT min(t) a, sum(t) b, max(t) c, count(t) d FROM (SELECT {time} t FROM requests WHERE op = 'read')"
        );
        let (row, theirs) = (query(lab, &sql), figures(&btt, phase));
        let [least, total, most, count] = ["a", "b", "c", "d"].map(|key| number(&row, key));
        check_eq!(
            [least, most, count],
            [theirs[0], theirs[2], theirs[3]],
            phase
        );
        check_in!(total / count, theirs[1] - 1..=theirs[1] + 1, phase);
    }
}

fn fio_replays_an_iolog(lab: &Lab) {
    let (original, scratch) = (lab.disk(), lab.disk());
    let script = format!(
        "workload open wd {original} gap 4k write positioned 20 8k fsync at 0 read positioned 30 4k at 8m discard 1m"
    );
    let recording = lab.record(&format!("--disk {original}"), &script);
    lab.sh(&format!(
        "iotrail export --input {0} -o aimless.iolog; iotrail export --input {0} -o aimed.iolog --device {scratch}",
        recording.path
    ));
    let fio = "fio --name=replay --direct=1 --ioengine=libaio --iodepth=1 --read_iolog";
    let placed = |trace: crate::rows::Rows| {
        // Debian 12's fio passes over the trims in an iolog.
        let data = trace
            .of("request")
            .without("op", "flush")
            .without("op", "discard");
        let each = data
            .iter()
            .map(|it| format!("{} {} {}", it["op"], it["sector"], it["bytes"]));
        each.collect::<Vec<_>>()
    };
    let (_, untouched) = original.during(|| {
        let (aimless, stat) = scratch.during(|| lab.attempt(&format!("{fio}=aimless.iolog")));
        check_eq!((aimless.code, stat.writes), (Some(1), 0));
        for arguments in [
            "aimed.iolog".into(),
            format!("aimless.iolog --replay_redirect={scratch}"),
        ] {
            let replayed = lab
                .record(&format!("--disk {scratch}"), &format!("{fio}={arguments}"))
                .trace();
            check_in!(replayed.requests("flush").count(), 1..=2, arguments);
            check_eq!(
                replayed.requests("write").totals(),
                (20, 160 * KIB),
                arguments
            );
            check_eq!(placed(replayed), placed(recording.trace()), arguments);
        }
    });
    check_eq!(
        (untouched.reads, untouched.writes, untouched.discards),
        (0, 0, 0)
    );
}
