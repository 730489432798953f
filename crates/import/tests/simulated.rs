//! Random I/O with known answers, written out in each format and read back.

mod common;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The bios that merge into one request, or the one bio that is split into several.
#[derive(Clone, Debug)]
struct Burst {
    is_split: bool,
    sectors: Vec<u64>,
    start_us: u64,
    queue_us: u64,
    device_us: u64,
}

/// The time in microseconds, blkparse's letter, the sector, the length, and the thread.
type Step = (u64, char, u64, u64, u64);

type Writer<'a> = &'a dyn Fn(&Step) -> Vec<u8>;

fn burst() -> impl Strategy<Value = Burst> {
    let fields = (
        any::<bool>(),
        prop::collection::vec(1u64..64, 1..6),
        0u64..300,
        1u64..200,
        1u64..200,
    );
    fields.prop_map(|(is_split, sectors, start_us, queue_us, device_us)| Burst {
        is_split,
        sectors,
        start_us,
        queue_us,
        device_us,
    })
}

/// The steps in order, and the requests as `Trace::brief` has them.
fn simulate(bursts: &[Burst]) -> (Vec<Step>, Vec<String>) {
    let (mut steps, mut requests, mut next) = (Vec::new(), Vec::new(), 0);
    for (tid, burst) in (1..).zip(bursts) {
        let Burst {
            start_us,
            queue_us,
            device_us,
            ..
        } = *burst;
        let whole = (next, burst.sectors.iter().sum::<u64>());
        let mut parts = Vec::new();
        if burst.is_split {
            steps.push((start_us, 'Q', whole.0, whole.1, tid));
        }
        for &length in &burst.sectors {
            if !burst.is_split {
                steps.push((start_us, 'Q', next, length, tid));
            }
            let letter = if burst.is_split || parts.is_empty() {
                'G'
            } else {
                'M'
            };
            steps.push((start_us, letter, next, length, tid));
            parts.push((next, length));
            next += length;
        }
        // In reverse, as some kernels empty a plug.
        for (sector, length) in if burst.is_split { parts } else { vec![whole] }
            .into_iter()
            .rev()
        {
            steps.push((start_us + queue_us, 'D', sector, length, 999));
            steps.push((start_us + queue_us + device_us, 'C', sector, length, 0));
            requests.push(format!(
                "t{tid} write {sector}+{length} {queue_us}/{device_us}"
            ));
        }
    }
    steps.sort_by_key(|step| step.0);
    requests.sort();
    (steps, requests)
}

fn blkparse(&(us, letter, sector, length, tid): &Step) -> Vec<u8> {
    let last = if letter == 'C' {
        "0".into()
    } else {
        format!("t{tid}")
    };
    format!("  8,0  0  1  0.{us:06}000 {tid} {letter} W {sector} + {length} [{last}]\n").into()
}

fn ftrace(&(us, letter, sector, length, tid): &Step) -> Vec<u8> {
    let range = format!("{sector} + {length}");
    let event = match letter {
        'Q' => format!("bio_queue: 8,0 W {range} [t{tid}]"),
        'G' => format!("getrq: 8,0 W {range} [t{tid}]"),
        'M' => format!("bio_backmerge: 8,0 W {range} [t{tid}]"),
        'D' => format!("rq_issue: 8,0 W 0 () {range} [t{tid}]"),
        _ => format!("rq_complete: 8,0 W () {range} [0]"),
    };
    format!("t{tid}-{tid} [000] ..... 77.{us:06}: block_{event}\n").into()
}

/// A note of the thread's name, and the step.
fn blktrace(&(us, letter, sector, length, tid): &Step, big_endian: bool, version: u64) -> Vec<u8> {
    let action = 1 << 17
        | if letter == 'C' {
            1 << 24 | 8
        } else {
            " QM G  D".find(letter).unwrap() as u64
        };
    let mut bytes = Vec::new();
    for (action, payload) in [(1 << 26, format!("t{tid}\0")), (action, String::new())] {
        let middle = if version == 7 {
            [(action, 4), (tid, 4)]
        } else {
            [(tid, 4), (action, 8)]
        };
        let start = [
            (0x6561_7400 | version, 4),
            (1, 4),
            (us * 1000, 8),
            (sector, 8),
            (length * 512, 4),
        ];
        let end = [(8 << 20, 4), (0, 4), (0, 2), (payload.len() as u64, 2)];
        for (value, size) in start.into_iter().chain(middle).chain(end) {
            match big_endian {
                true => bytes.extend(&value.to_be_bytes()[8 - size..]),
                false => bytes.extend(&value.to_le_bytes()[..size]),
            }
        }
        bytes.extend(vec![0; if version == 7 { 0 } else { 12 }]);
        bytes.extend(payload.bytes());
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn every_request_comes_back(bursts in prop::collection::vec(burst(), 1..30), is_sparse: bool, big_endian: bool, version in 7u64..9) {
        let (mut steps, expected) = simulate(&bursts);
        steps.retain(|step| !is_sparse || "QDC".contains(step.1));
        let writers: [Writer; 3] = [&blkparse, &ftrace, &|step| blktrace(step, big_endian, version)];
        for writer in writers {
            let trace = common::read(steps.iter().flat_map(writer).collect::<Vec<u8>>());
            let mut requests = trace.brief();
            requests.sort();
            prop_assert_eq!(&requests, &expected);
            prop_assert_eq!(trace.loss, model::Loss::default());
            let joins: u32 = trace.requests.iter().map(|it| it.merges + it.splits).sum();
            prop_assert_eq!(joins as usize, bursts.iter().map(|it| it.sectors.len() - 1).sum::<usize>());
        }
    }
}
