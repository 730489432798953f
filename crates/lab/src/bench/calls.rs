//! What tracing adds to a call that needs no disk, inside the filter and outside it.

use super::{Bench, caught_up_cpu_ns, cpu_ns, median};
use crate::lab::{Lab, Process};

const READS: u64 = 200_000;
/// strace is slow.
const STRACED_READS: u64 = 20_000;
/// The quickest of so many bursts is taken, since what is measured is smaller than the noise.
const BURSTS: usize = 9;

fn burst(file: &str, count: u64, size: u64) -> String {
    format!("open r {file} wrap 64k clock read positioned {count} {size} clock ")
}

/// The CPU time of each burst, from the clock readings around it.
fn spans(clocks: &str) -> Vec<f64> {
    let clocks: Vec<f64> = clocks.lines().map(|line| line.parse().unwrap()).collect();
    clocks.chunks(2).map(|pair| pair[1] - pair[0]).collect()
}

/// CPU time for each cached read of 4 KiB: the reader's, with its probes, and the tracer's.
fn traced_read(lab: &Lab, file: &str, count: u64, attach: impl Fn(u32) -> Option<Process>) -> f64 {
    let steps = burst(file, count, 4096);
    let reader = lab.start(&format!("workload wait {steps} >clocks"), "ready");
    let tracer = attach(reader.pid());
    let before = tracer.as_ref().map_or(0, cpu_ns);
    reader.succeed();
    let tracer_ns = tracer.as_ref().map_or(0, caught_up_cpu_ns) - before;
    if let Some(tracer) = tracer {
        tracer.signal(rustix::process::Signal::INT);
        let said = tracer.finish().stderr;
        assert!(!said.contains("dropped"), "{said}");
    }
    (spans(&lab.read("clocks"))[0] + tracer_ns as f64) / count as f64
}

/// CPU time for each one-byte read, while `bystander` runs.
fn untraced_read(lab: &Lab, file: &str, _bystander: Option<Process>) -> f64 {
    let steps = burst(file, READS, 1).repeat(BURSTS);
    let spans = spans(&lab.sh(&format!("workload {steps}")));
    spans.into_iter().fold(f64::MAX, f64::min) / READS as f64
}

pub fn run(rounds: usize) {
    let bench = Bench::new();
    let lab = &bench.lab;
    let volume = lab.volume("ext4");
    let file = format!("{volume}/file");
    lab.sh(&format!("workload open w {file} write plain 16 4k fsync"));
    let idle = lab.start("workload wait", "ready");
    let (group, _) = lab.cgroup();
    let filters = [
        "-- workload wait".to_owned(),
        format!("--pid {}", idle.pid()),
        "--comm absent".to_owned(),
        format!("--cgroup {group}"),
    ];
    let record =
        |filter: &str| Some(lab.tracer(&format!("record --force -o out.iotrail {filter}")));
    let strace = |pid| Some(lab.start(&format!("strace -T -o out -p {pid}"), "strace: Process"));
    let empty = "workload bpf-empty sys_enter bpf-empty sys_exit wait";

    let round = |_| {
        let peer = bench.peer_ns();
        let bare = traced_read(lab, &file, READS, |_| None);
        let recorded = traced_read(lab, &file, READS, |pid| record(&format!("--pid {pid}")));
        let straced = traced_read(lab, &file, STRACED_READS, strace);
        let mut figures = vec![peer, recorded - bare, straced - bare];
        let bare = untraced_read(lab, &file, None);
        figures.push(untraced_read(lab, &file, Some(lab.start(empty, "ready"))) - bare);
        figures.extend(
            filters
                .iter()
                .map(|it| untraced_read(lab, &file, record(it)) - bare),
        );
        figures
    };
    let results: Vec<Vec<f64>> = (0..rounds).map(round).collect();
    let figure = |column: usize| median(&results, |figures| figures[column]);
    let [peer, recorded, straced, empty] = [0, 1, 2, 3].map(figure);

    println!("| A cached read of 4 KiB under | ns added | Ratio to B | Ratio to strace |");
    println!("|---|--:|--:|--:|");
    for (name, ns) in [("record", recorded), ("strace", straced)] {
        println!(
            "| {name} | {ns:.0} | {:.2} | {:.3} |",
            ns / peer,
            ns / straced
        );
    }
    println!("\n| A read outside the filter, beside | ns added | Ratio to empty programs |");
    println!("|---|--:|--:|");
    let names = [
        "empty programs",
        "record -- CMD",
        "record --pid",
        "record --comm",
        "record --cgroup",
    ];
    for (name, ns) in names.into_iter().zip((3..).map(figure)) {
        println!("| {name} | {ns:.0} | {:.2} |", ns / empty);
    }
}
