//! The forms that text traces take, from kernels and tools that no guest here runs.

mod common;

use common::{read, try_read};
use model::{BlameFlags, Device, Loss};

/// ftrace's lines, from `microseconds task event: fields`.
fn ftrace(events: &str) -> String {
    let line = |event: &str| {
        let [time, task, rest] = event.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{event}");
        };
        format!("  {task} [000] ..... 5.{time:0>6}: block_{rest}\n")
    };
    events.lines().map(line).collect()
}

#[test]
fn every_way_of_printing_a_tracepoint_reads_alike() {
    let starts = [
        "my app-7 [001] d..1. {t}: block_",
        "my app-7 (      6) [001] d..1. {t}: block_",
        "<...>-7 (-------) [001] .... {t}: block_",
        "my app-7 [001] {t}: block_",
        "my app-7       1d..1 {t}: block_",
        "my app 7 [001] {t}: block:block_",
        "my app 6/7 [001] {t}:     1 block:block_",
        "my app 7 {t}: block:block_",
        "1.5: x-7 [001] {t}: block_",
    ];
    let bodies = [
        ("8,0 WS 4096 () 64 + 8 [my app]", "8,0 WS () 64 + 8 [0]"),
        ("8,0 WS 0 () 64 + 8 [my app]", "8,0 WS () 64 + 8 [0]"),
        ("8,0 WS () 64 + 8 [my app]", "8,0 WS () 64 + 8 [0]"),
        (
            "8,0 WS 4096 () 64 + 8 be,0,4 [my app]",
            "8,0 WS () 64 + 8 be,0,4 [0]",
        ),
        (
            "8,0 WSU 4096 () 64 + 8 0x2,0,4 [my app]",
            "8,0 WSU () 64 + 8 0x2,0,4 [0]",
        ),
        (
            "8,0 WS 0 (2a 00 00 40) 64 + 8 [my app]",
            "8,0 WS (2a 00 00 40) 64 + 8 [0]",
        ),
        (
            "8,0 WS 4096 () 64 + 8 [my app] ffffffff81000010 start ([kernel.kallsyms])",
            "8,0 WS () 64 + 8 [0] ffffffff81000020 end ([kernel.kallsyms])",
        ),
        (
            "[FAILED TO PARSE] dev=0x800000 sector=64 nr_sector=8 rwbs=WS comm=my app cmd=",
            "[FAILED TO PARSE] dev=8388608 sector=64 nr_sector=8 error=0 rwbs=WS cmd=",
        ),
    ];
    for start in starts {
        for (issue, end) in bodies {
            let [first, second] =
                ["9.000100", "9.000171000"].map(|time| start.replace("{t}", time));
            let text = format!("{first}rq_issue: {issue}\n{second}rq_complete: {end}");
            let trace = read(&text);
            assert_eq!(trace.brief(), ["my app write 64+8 ?/71"], "{text}");
            assert_eq!(trace.loss, Loss::default(), "{text}");
            let owner = trace.requests[0].blame.owner.as_ref().unwrap();
            let pid = if start.contains('6') { 6 } else { 7 };
            assert_eq!((owner.pid, owner.tid), (Some(pid), Some(7)), "{text}");
        }
    }
}

#[test]
fn a_write_with_flushes_counts_once_and_commands_do_not() {
    let trace = read(ftrace(
        "1 db-7 bio_queue: 8,0 FWFSM 64 + 8 [db]
        2 db-7 getrq: 8,0 FWFSM 64 + 8 [db]
        3 kw-9 rq_issue: 8,0 FF 0 () 0 + 0 [kw]
        4 smart-8 rq_issue: 8,0 N 512 () 0 + 0 [smart]
        5 smart-8 rq_issue: 8,0 R 8 (4a 01) 0 + 0 [smart]
        6 <idle>-0 rq_complete: 8,0 N () 18446744073709551615 + 1 [0]
        13 <idle>-0 rq_complete: 8,0 FF () 18446744073709551615 + 0 [0]
        14 kw-9 rq_issue: 8,0 WSM 4096 () 64 + 8 [kw]
        34 <idle>-0 rq_complete: 8,0 WSM () 64 + 8 [0]
        35 kw-9 rq_issue: 8,0 FF 0 () 0 + 0 [kw]
        36 <idle>-0 rq_complete: 8,0 WS () 0 + 0 [0]
        65 <idle>-0 rq_complete: 8,0 FF () 18446744073709551615 + 0 [0]
        66 <idle>-0 rq_complete: 8,0 WSM () 64 + 0 [0]",
    ));
    assert_eq!(
        trace.brief(),
        [
            "db flush -+0 ?/10",
            "db write 64+8 13/20",
            "db flush -+0 ?/30"
        ]
    );
    assert!(
        trace
            .requests
            .iter()
            .all(|it| it.links.len() == 1 && it.links[0].bio == trace.bios[0].id)
    );
    assert_eq!(trace.loss, Loss::default());
}

#[test]
fn a_request_that_ends_in_parts_counts_once() {
    let trace = read(ftrace(
        "1 db-7 rq_insert: 8,0 R 65536 () 64 + 128 [db]
        2 db-7 rq_issue: 8,0 R 65536 () 64 + 128 [db]
        3 <idle>-0 rq_complete: 8,0 R () 64 + 40 [0]
        4 <idle>-0 rq_requeue: 8,0 R () 104 + 88 [0]
        5 kw-9 rq_insert: 8,0 R 45056 () 104 + 88 [kw]
        6 kw-9 rq_issue: 8,0 R 45056 () 104 + 88 [kw]
        9 <idle>-0 rq_complete: 8,0 R () 104 + 88 [-61]",
    ));
    assert_eq!(trace.brief(), ["db read 64+128 ?/3"]);
    let request = &trace.requests[0];
    assert_eq!(
        (request.error, request.requeues, trace.loss),
        (61, 1, Loss::default())
    );
}

#[test]
fn one_kind_of_event_still_gives_sizes() {
    for (event, owner, gap) in [
        ("rq_complete: 8,0 W () 64 + 16 [0]", "?", "no issues"),
        (
            "rq_issue: 8,0 W 8192 () 64 + 16 [db]",
            "db",
            "no completions",
        ),
        (
            "rq_insert: 8,0 W 8192 () 64 + 16 [db]",
            "db",
            "its insertion",
        ),
        ("bio_queue: 8,0 W 64 + 16 [db]", "db", "each bio stands for"),
    ] {
        let trace = read(ftrace(&format!("1 db-7 {event}\n9 db-7 {event}")));
        assert_eq!(trace.brief(), vec![format!("{owner} write 64+16 ?/?"); 2]);
        assert!(
            trace.info.missing[1].contains(gap),
            "{:?}",
            trace.info.missing
        );
        assert_eq!(trace.loss.in_flight, 0);
    }
}

#[test]
fn no_latency_spans_a_gap_in_the_trace() {
    let issue = |time| ftrace(&format!("{time} db-7 rq_issue: 8,0 R 4096 () 64 + 8 [db]"));
    let end = ftrace("905 db-7 rq_complete: 8,0 R () 64 + 8 [0]");
    for (gap, dropped) in [
        ("CPU:1 [LOST 12 EVENTS]", 12),
        ("CPU:1 [12 EVENTS DROPPED]", 12),
        ("db 7 [001] 5.000800: PERF_RECORD_LOST lost 12", 12),
        ("# entries-in-buffer/entries-written: 3/15   #P:2", 12),
        ("##### CPU 1 buffer started ####", 0),
    ] {
        let trace = read(format!("{}{gap}\n{}{end}", issue(1), issue(900)));
        assert_eq!(trace.brief(), ["db read 64+8 ?/5"], "{gap}");
        assert_eq!(
            trace.loss,
            Loss {
                dropped,
                unfinished: 1,
                ..Loss::default()
            },
            "{gap}"
        );
    }
}

#[test]
fn old_kernels_queue_the_rest_of_a_split_again() {
    let lines = "\
        8,16 0 1 0.000001000 7 A W 2112 + 24 <- (8,17) 64
        8,16 0 2 0.000002000 7 Q W 2112 + 24 [db]
        8,16 0 3 0.000003000 7 X W 2112 / 2128 [db]
        8,16 0 4 0.000004000 7 Q W 2128 + 8 [db]
        8,16 0 5 0.000005000 7 G W 2112 + 16 [db]
        8,16 0 0 0.000005500 0 m N cfq7S / insert_request
        8,16 0 6 0.000006000 7 G W 2128 + 8 [db]
        8,16 0 7 0.000007000 7 D W 2128 + 8 (    1000) [db]
        8,16 0 8 0.000008000 7 D W 2112 + 16 (    3000) [db]
        8,16 0 9 0.000009000 9 D R 8 (4a 01 ..) [kw]
        8,16 1 1 0.000010000 0 C R (4a 01 ..) [0]
        8,16 1 2 0.000011000 0 C W 2112 + 16 (    3000) [65531]
        8,16 1 3 0.000012000 0 C W 2128 + 8 [0]
        8,16 0 10 0.000020000 7 Q FWS [db]
        8,16 0 11 0.000021000 7 D FWS [db]
        8,16 1 4 0.000028000 0 C WS 0 [0]
        8,16 1 5 0.000029000 0 C WS 0 [0]\n";
    let without_split: String = lines
        .split_inclusive('\n')
        .filter(|it| !it.contains(" X "))
        .collect();
    for text in [lines, &without_split] {
        let trace = read(text);
        assert_eq!(
            trace.brief(),
            [
                "db write 2112+16 6/3",
                "db write 2128+8 5/5",
                "db flush -+0 ?/7"
            ]
        );
        let bios: Vec<_> = trace
            .bios
            .iter()
            .map(|bio| (bio.extent.bytes, bio.extent.partition))
            .collect();
        assert_eq!(
            bios,
            [(24 * 512, Device::new(8, 17)), (0, Device::new(8, 16))]
        );
        let first = &trace.requests[0];
        assert_eq!(
            (first.error, first.splits, trace.loss),
            (5, 1, Loss::default())
        );
    }
}

#[test]
fn a_bio_below_another_keeps_its_owner() {
    let trace = read(ftrace(
        "1 db-7 bio_queue: 253,0 W 8 + 8 [db]
        2 crypt-9 bio_remap: 8,0 W 4104 + 8 <- (253,0) 8
        3 crypt-9 bio_queue: 8,0 W 4104 + 8 [crypt]
        4 crypt-9 rq_issue: 8,0 W 4096 () 4104 + 8 [crypt]
        8 <idle>-0 rq_complete: 8,0 W () 4104 + 8 [0]
        9 <idle>-0 bio_complete: 253,0 W 8 + 8 [0]",
    ));
    assert_eq!(trace.brief(), ["db write 4104+8 1/4", "db write 8+8 ?/8"]);
    let (upper, lower) = (&trace.bios[0], &trace.bios[1]);
    assert_eq!(
        (lower.parent, lower.blame.flags),
        (Some(upper.id), BlameFlags::BELOW)
    );
    assert!(trace.requests[1].bio_based);
}

#[test]
fn biosnoops_of_every_age() {
    for (text, expected) in [
        (
            "TIME(s)        COMM           PID    DISK    T  SECTOR    BYTES   LAT(ms)
            0.000004001    Web Content 2  1950   xvda1   W  13092560  4096       0.74
            0.000178002    ?              0      xvda1   R  16        512        1.00",
            ["Web Content 2 write 13092560+8 ?/740", "? read 16+1 ?/1000"],
        ),
        (
            "TIME(s)     COMM           PID     DISK    T    SECTOR     BYTES   QUE(ms) LAT(ms)
            0.000000    jbd2/sda1-8    301     sda     WSM  2048       8192      0.020   0.125
            0.000300    kworker/0:1H   88      sda     FF   -1         0        -1.000   0.250",
            [
                "jbd2/sda1-8 write 2048+16 20/125",
                "kworker/0:1H flush -+0 ?/250",
            ],
        ),
        (
            "23:59:59.999 fio 7 nvme0n1 R 8 4096 R 0.10\n00:00:00.001 fio 7 nvme0n1 R 16 4096 S 0.20",
            ["fio read 8+8 ?/100", "fio read 16+8 ?/200"],
        ),
    ] {
        let trace = read(text);
        assert_eq!(
            (trace.brief(), trace.loss),
            (expected.map(String::from).to_vec(), Loss::default())
        );
        assert!(trace.requests[1].completed_ns - trace.requests[0].completed_ns <= 2_000_000);
    }
    let cut = read("0.000000 fio 7 sda R 8 4096 0.15\n0.000100 fio 7 sda R 16 4096 0.1");
    assert_eq!((cut.requests.len(), cut.loss.skipped_lines), (1, 1));
}

#[test]
fn stacks_find_their_events() {
    let perf = read(
        "db 7 [000] 5.000001: block:block_rq_insert: 8,0 W 0 () 64 + 8 [db]
        \t7fff813d791a insert_requests
        \t      3145e0 pkg.(*File).Sync

        db 7 [000] 5.000002: block:block_rq_insert: 8,0 W 0 () 72 + 8 [db]
        \tffffffff81234567 insert_requests+0x17 ([kernel.kallsyms])
        \t    7f0000001000 pkg.(*File).Sync+0x1 (/usr/bin/db)

        db 7 [000] 5.000003: sched:sched_switch: prev_comm=db
        \tffffffff81234567 schedule+0x17 ([kernel.kallsyms])\n",
    );
    let ftrace = read(
        "db-7 [000] ..... 5.000001: block_rq_insert: 8,0 W 0 () 64 + 8 [db]
        cat-8 [001] ..... 5.000002: sched_switch: prev_comm=cat
        db-7 [000] ..... 5.000003: <stack trace>
         => insert_requests
        db-7 [000] ..... 5.000004: <user stack trace>
         => pkg.(*File).Sync
        db-7 [000] ..... 5.000005: sched_switch: prev_comm=db
        db-7 [000] ..... 5.000006: <stack trace>
         => schedule\n",
    );
    assert_eq!((perf.requests.len(), ftrace.requests.len()), (2, 1));
    for request in perf.requests.iter().chain(&ftrace.requests) {
        let stack = request.blame.stack.as_ref().unwrap();
        assert_eq!(
            (&stack.kernel[..], &stack.user[..]),
            (
                &["insert_requests".into()][..],
                &["pkg.(*File).Sync".into()][..]
            )
        );
    }
    assert_eq!([perf.loss, ftrace.loss], [Loss::default(); 2]);
}

#[test]
fn what_is_no_trace_is_refused_with_its_cause() {
    for (bytes, cause) in [
        (&b""[..], "is empty"),
        (
            b"Dear diary,\n1.5 kg of flour\n",
            "blkparse text, perf.data",
        ),
        (&[0; 100_000], "known format"),
        (b"\x17\x08\x44tracing6\0", "trace-cmd report"),
        (b"\xfd7zXZ\0", "unpack it first"),
        (
            b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xff\xff\xff\xff",
            "cannot be decompressed",
        ),
        (b"PERFILE2h\0\0\0\0\0\0\0", "cut short or damaged"),
        (
            b"cat-8 [001] ..... 5.000002: sched_switch: prev_comm=cat\n",
            "no block I/O",
        ),
        (
            b"TIME(ms)     DISK    COMM             PID    LAT(ms)\n",
            "no sectors or sizes",
        ),
    ] {
        let message = try_read(bytes).unwrap_err();
        assert!(
            message.starts_with("FILE ") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn a_compression_bomb_is_refused_and_open_io_is_bounded() {
    let start = ftrace("1 db-7 rq_issue: 8,0 R 4096 () 64 + 8 [db]");
    let frame = zstd::encode_all(&vec![b'x'; 1 << 24][..], 1).unwrap();
    // 16 GiB in all.
    let bomb = [
        zstd::encode_all(start.as_bytes(), 1).unwrap(),
        frame.repeat(1 << 10),
    ]
    .concat();
    assert!(try_read(bomb).unwrap_err().contains("compression bomb"));

    let issues = (0..100_000).map(|n| format!("8,0 0 1 0.{n:09} 7 D R {} + 8 [db]\n", n * 8));
    let loss =
        read("8,0 0 1 0.000000000 0 C R 1 + 1 [0]\n".to_string() + &issues.collect::<String>())
            .loss;
    assert_eq!(loss.unfinished + loss.in_flight, 100_000);
    assert!(loss.in_flight <= 32_768);
}
