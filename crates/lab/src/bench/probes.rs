//! One-field probes beside the same one-liners in bpftrace: start-up, and CPU time per event.

use std::time::Instant;

use rustix::process::Signal;

use super::{Bench, caught_up_cpu_ns, cpu_ns, median, programs};
use crate::lab::{Lab, Process, in_guest, wait_until};

/// The name under which the load runs, and to which the kernel's probes are filtered.
const LOAD: &str = "probe-bench";

struct Cost {
    bpf_ns: f64,
    tracer_ns: f64,
    lost: bool,
}

fn events() -> u64 {
    if in_guest() { 10_000 } else { 200_000 }
}

struct Case {
    name: &'static str,
    /// iotrail's command, then bpftrace's.
    commands: [String; 2],
    /// Makes `$events` events.
    load: String,
}

fn cases(bench: &Bench) -> Vec<Case> {
    let function = format!("{}/probeload:store_block", env!("OUT_DIR"));
    let calls = "probeload store $events";
    let reads = format!(
        "workload name {LOAD} open rd {} wrap 128m read positioned $events 4k",
        bench.disk
    );
    let own = format!("/comm == \"{LOAD}\"/");
    let case = |name, ours: String, theirs: String, load: &str| Case {
        name,
        commands: [
            format!("iotrail probe {ours}"),
            format!("bpftrace -e '{theirs}'"),
        ],
        load: load.into(),
    };
    vec![
        case(
            "uprobe, count by a field",
            format!("{function} --count-by arg3"),
            format!("uprobe:{function} {{ @[arg3] = count(); }}"),
            calls,
        ),
        case(
            "uprobe, print a field",
            format!("{function} --show arg0"),
            format!("uprobe:{function} {{ printf(\"%d\\n\", arg0); }}"),
            calls,
        ),
        case(
            "tracepoint, count by a field",
            format!("block:block_bio_queue --comm {LOAD} --count-by 'bio->bi_iter.bi_size'"),
            format!("tracepoint:block:block_bio_queue {own} {{ @[args->nr_sector] = count(); }}"),
            &reads,
        ),
        case(
            "syscall, print a field",
            format!("syscalls:sys_enter_pread64 --comm {LOAD} --show pos"),
            format!(
                "tracepoint:syscalls:sys_enter_pread64 {own} {{ printf(\"%d\\n\", args->pos); }}"
            ),
            &reads,
        ),
        case(
            "function, count by a field",
            format!("vfs_read --comm {LOAD} --count-by 'file->f_flags'"),
            format!("kfunc:vfs_read {own} {{ @[args->file->f_flags] = count(); }}"),
            &reads,
        ),
    ]
}

/// The milliseconds to attach, run a command that does nothing, and end; or why it cannot.
fn start_up(lab: &Lab, command: &str, peer: bool) -> Result<f64, String> {
    let nothing = if peer { "-c /bin/true" } else { "-- /bin/true" };
    let began = Instant::now();
    let outcome = lab.attempt(&format!("exec {command} {nothing} >/dev/null"));
    match outcome.code {
        Some(0) => Ok(began.elapsed().as_secs_f64() * 1000.0),
        _ => Err(outcome.stderr.lines().next().unwrap_or_default().into()),
    }
}

/// The time of the programs and of the tracer for each event, and whether any event was lost.
fn cost(lab: &Lab, command: &str, load: &str) -> Cost {
    let events = events();
    let bpf_ns = |tracer: &Process| programs(tracer).values().sum::<u64>();
    let ready = if command.starts_with("iotrail") {
        "Tracing"
    } else {
        ""
    };
    let tracer = lab.start(&format!("{command} >output"), ready);
    // bpftrace says that it is attaching before it has.
    wait_until("the first event", || {
        lab.sh(&format!("events=1; {load}; sleep 0.1"));
        bpf_ns(&tracer) > 0
    });
    let before = (bpf_ns(&tracer), cpu_ns(&tracer));
    lab.sh(&format!("events={events}; {load}"));
    let spent = [
        bpf_ns(&tracer) - before.0,
        caught_up_cpu_ns(&tracer) - before.1,
    ];
    tracer.signal(Signal::INT);
    let ended = tracer.finish();
    assert!(
        ended.code == Some(0),
        "`{command}` failed: {}",
        ended.stderr
    );
    let output = lab.read("output");
    let lost = output.contains("Lost ")
        || ["Lost ", "dropped="]
            .iter()
            .any(|it| ended.stderr.contains(it));
    // A tracer that missed the load would look cheap.
    let mut numbers = output
        .split_whitespace()
        .filter_map(|word| word.parse::<u64>().ok());
    let is_counted =
        command.contains("count") && numbers.any(|it| (events..events + 2000).contains(&it));
    assert!(
        lost || is_counted || output.lines().count() as u64 >= events,
        "`{command}` missed events"
    );
    let [bpf_ns, tracer_ns] = spent.map(|ns| ns as f64 / events as f64);
    Cost {
        bpf_ns,
        tracer_ns,
        lost,
    }
}

pub fn run(rounds: usize) {
    let bench = Bench::new();
    let (lab, events) = (&bench.lab, events());
    let _statistics = lab.start("workload bpf-stats wait", "ready");
    println!(
        "Linux {}, {}, {events} events a run, medians of {rounds}. Each pair is iotrail, then bpftrace.\n",
        lab.sh("uname -r"),
        lab.sh("bpftrace --version")
    );
    println!(
        "| Probe | Start-up ms | Ratio | BPF ns | Tracer ns | Ratio of the totals | Runs with loss |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let mut left_out = Vec::new();
    let only = std::env::var("MODE").unwrap_or_default();
    for Case {
        name,
        commands,
        load,
    } in cases(&bench)
    {
        if !name.contains(&only) {
            continue;
        }
        let start = |side: usize| start_up(lab, &commands[side], side == 1);
        if let Err(reason) = start(0).and_then(|_| start(1)) {
            left_out.push(format!("Not measured on this kernel: {name} ({reason})"));
            continue;
        }
        let round =
            |_| [0, 1].map(|side| (start(side).unwrap(), cost(lab, &commands[side], &load)));
        let samples: Vec<_> = (0..rounds).map(round).collect();
        let both = |figure: fn(&(f64, Cost)) -> f64| {
            [0, 1].map(|side| median(&samples, |sample| figure(&sample[side])))
        };
        let pair = |[ours, theirs]: [f64; 2]| format!("{ours:.0}, {theirs:.0}");
        let (starts, totals) = (both(|it| it.0), both(|it| it.1.bpf_ns + it.1.tracer_ns));
        let losses = [0, 1].map(|side| samples.iter().filter(|it| it[side].1.lost).count() as f64);
        println!(
            "| {name} | {} | {:.2} | {} | {} | {:.2} | {} |",
            pair(starts),
            starts[0] / starts[1],
            pair(both(|it| it.1.bpf_ns)),
            pair(both(|it| it.1.tracer_ns)),
            totals[0] / totals[1],
            pair(losses)
        );
    }
    left_out.iter().for_each(|line| println!("\n{line}"));
}
