//! Where a call's time went.

use super::{KIB, MIB, MS};
use crate::lab::Lab;
use crate::rows::{Rows, number};

tests!(the_parts_add_up_beside_another_user, a_cgroup_limit_is_throttling; guest: too_many_dirty_pages_is_throttling);

const PARTS: [&str; 6] = [
    "cpu_ns",
    "device_ns",
    "queue_ns",
    "throttled_ns",
    "journal_ns",
    "other_ns",
];

#[track_caller]
pub fn check_parts_add_up(rows: &Rows, total: &str) {
    check_in!(rows.count(), 1..);
    let wrong = rows
        .such(|row| PARTS.iter().map(|part| number(row, part)).sum::<u64>() != number(row, total));
    check_eq!(wrong.count(), 0, wrong);
}

fn the_parts_add_up_beside_another_user(lab: &Lab) {
    let volume = lab.volume("ext4");
    let (file, busy) = (format!("{volume}/file"), format!("{volume}/busy"));
    lab.cold_files(&[&file, &busy], 1024);
    lab.sh("mkfifo go");
    let neighbour = lab.start(
        &format!("workload name neighbour open r go open rd {busy} read plain 50 4k"),
        "",
    );
    // Others are counted from the first use of the disk by the command.
    let script = format!(
        "workload name first open rd {file} read plain 1 4k; : >go
        workload name user open rd {file} read plain 8 64k depth 8 read uring 8 64k \
            open r {file} read plain 16 64k at 0 read positioned 16 64k open w {volume}/log write plain 4 4k fsync
        while [ -e /proc/{}/exe ]; do sleep 0.1; done",
        neighbour.pid()
    );
    let recording = lab.record(&format!("--disk {}", volume.disk), &script);
    neighbour.succeed();
    let calls = recording.trace().of("call").with("comm", "user");
    check_parts_add_up(&calls, "latency_ns");
    let warm = calls.with("syscall", "pread64");
    check_eq!(
        (warm.count(), warm.sum("device_ns"), warm.sum("journal_ns")),
        (16, 0, 0)
    );
    check_in!(
        calls.with("syscall", "io_uring").percentile("device_ns", 0),
        1..
    );
    check_in!(calls.calls("fsync").sum("journal_ns"), 1..);

    let explained = recording.view("explain");
    check_parts_add_up(&explained.of("operation"), "total_ns");
    check_parts_add_up(&explained.of("summary"), "total_ns");
    check_eq!(
        explained
            .of("operation")
            .with("comm", "user")
            .sum("total_ns"),
        calls.sum("latency_ns")
    );
    check_in!(
        explained.of("slow_call").percentile("latency_ns", 100),
        calls.percentile("latency_ns", 100)..
    );
    let other = explained.of("other_user").with("comm", "neighbour");
    check_eq!(
        (other.sum("bios"), other.sum("read_bytes")),
        (50, 200 * KIB)
    );
    check_eq!(explained.of("file").with("comm", "neighbour").count(), 0);
}

fn a_cgroup_limit_is_throttling(lab: &Lab) {
    let disk = lab.disk();
    let device = disk.get("dev");
    let folder = if let Some(folder) = lab.cgroup_in("-t cgroup -O blkio") {
        lab.sh(&format!(
            "echo {device} 20 >{folder}/blkio.throttle.write_iops_device"
        ));
        folder
    } else {
        let (folder, _) = lab.cgroup();
        lab.sh(&format!(
            "echo +io >{folder}/../cgroup.subtree_control; echo {device} wiops=20 >{folder}/io.max"
        ));
        folder
    };
    let script = format!(
        "echo $$ >{folder}/cgroup.procs; workload name limited open wd {disk} write plain 40 4k"
    );
    let trace = lab
        .record(&format!("--disk {disk}"), &script)
        .trace()
        .with("comm", "limited");
    let calls = trace.calls("write");
    check_eq!(calls.totals(), (40, 160 * KIB));
    check_eq!(trace.requests("write").totals(), (40, 160 * KIB));
    check_parts_add_up(&calls, "latency_ns");
    let total = calls.sum("latency_ns");
    check_in!(total, 1500 * MS..);
    check_in!(calls.sum("throttled_ns"), total / 2..);
    check_in!(trace.requests("write").sum("device_ns"), 1..total / 2);
}

/// The flusher thread writes most of the file, while the writer waits for it.
fn too_many_dirty_pages_is_throttling(lab: &Lab) {
    let lower = lab.guest_disk("/dev/nvme-512");
    let volume = lab.volume_on(
        lab.mapped("slow", &format!("delay {lower} 0 0 {lower} 0 30")),
        "ext4",
        "",
    );
    lab.defer(format!(
        "echo {} >/proc/sys/vm/dirty_ratio",
        lab.sh("cat /proc/sys/vm/dirty_ratio")
    ));
    lab.sh("echo 1048576 >/proc/sys/vm/dirty_bytes");
    let script = format!("workload name writer open w {volume}/file write plain 128 64k");
    let trace = lab
        .record(&format!("--disk {} --settle", volume.disk), &script)
        .trace()
        .with("comm", "writer");
    let calls = trace.calls("write");
    check_parts_add_up(&calls, "latency_ns");
    check_in!(calls.sum("throttled_ns"), 30 * MS..);
    let data = trace
        .bios("write")
        .with("origin", "writeback")
        .with("disk", &*volume.disk.name);
    check_eq!(data.sum("bytes"), 8 * MIB);
    let background = data.with("reason", "background");
    check_in!(background.sum("bytes"), 4 * MIB.., data.distinct("reason"));
    check!(
        background
            .distinct("submitter_comm")
            .iter()
            .all(|comm| comm.starts_with("kworker"))
    );
}
