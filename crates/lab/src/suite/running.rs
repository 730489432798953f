//! How a run begins and ends: exit statuses, signals and pipes.

use rustix::process::Signal;

use super::KIB;
use crate::lab::Lab;
use crate::rows::Rows;

tests!(sigterm_drains, a_duration_ends_the_run; host: exit_statuses, a_closed_pipe_is_silent);

fn exit_statuses(lab: &Lab) {
    let failed = lab.attempt("iotrail biolatency --format json -- sh -c 'exit 7'");
    check_eq!(failed.code, Some(7));
    check!(failed.stderr.starts_with("Tracing..."), failed.stderr);
    check_eq!(Rows::parse(&failed.stdout).lost("dropped"), 0);
    check_eq!(lab.attempt("iotrail trace --no-such-option").code, Some(2));
    check_eq!(lab.attempt("iotrail trace --input absent").code, Some(1));

    let disk = lab.disk();
    let unknown = lab.attempt("iotrail biosnoop --disk no-such-disk");
    check_eq!(unknown.code, Some(2));
    check!(unknown.stderr.contains(&disk.name), unknown.stderr);
}

fn sigterm_drains(lab: &Lab) {
    let disk = lab.disk();
    let tracer = lab.tracer(&format!(
        "biolatency -d {} --format json >out.json",
        disk.name
    ));
    lab.sh(&format!("workload open rd {disk} read plain 321 4k"));
    tracer.signal(Signal::TERM);
    tracer.succeed();
    let rows = Rows::parse(&lab.read("out.json"));
    let histogram = rows.of("histogram");
    check_eq!(histogram.sum("count"), 321);
    let buckets = histogram.only()["buckets"].as_array().unwrap();
    check_eq!(
        buckets
            .iter()
            .map(|bucket| bucket["count"].as_u64().unwrap())
            .sum::<u64>(),
        321
    );
    check_in!(histogram.sum("p50_ns"), 1..=histogram.sum("p99_ns"));
}

fn a_closed_pipe_is_silent(lab: &Lab) {
    let disk = lab.disk();
    lab.sh("mkfifo pipe");
    let reader = lab.start("head -n 2 pipe >seen", "");
    let tracer = lab.tracer(&format!("biosnoop -d {} >pipe", disk.name));
    let work = format!("workload open rd {disk} read plain 100 4k");
    lab.sh(&work);
    reader.succeed();
    lab.sh(&work);
    let ended = tracer.finish();
    check_eq!((ended.code, ended.stderr.as_str()), (Some(0), ""));
    let header: Vec<_> = lab
        .read("seen")
        .split_whitespace()
        .take(8)
        .map(str::to_owned)
        .collect();
    check_eq!(
        header,
        [
            "TIME(s)", "COMM", "PID", "DISK", "T", "SECTOR", "BYTES", "LAT(ms)"
        ]
    );
}

fn a_duration_ends_the_run(lab: &Lab) {
    let disk = lab.disk();
    let writer = lab.start(
        &format!("workload open wd {disk} wait write plain 10 4k"),
        "ready",
    );
    let tracer = lab.tracer(&format!(
        "biosnoop --pid {} --duration 1500ms --format json >out.json",
        writer.pid()
    ));
    writer.succeed();
    tracer.succeed();
    check_eq!(
        Rows::parse(&lab.read("out.json"))
            .requests("write")
            .totals(),
        (10, 40 * KIB)
    );
}
