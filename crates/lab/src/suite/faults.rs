//! The machine changes under the tracer, or lacks what it expects.

use std::fs;

use super::KIB;
use crate::disk::Disk;
use crate::lab::{Lab, wait_until};
use crate::rows::Rows;

tests!(; guest: a_disk_and_a_cpu_come_and_go; host: a_disk_is_replaced, a_storm_of_forks,
    an_optional_probe_is_rejected, a_very_long_kernel_symbol);

fn a_disk_and_a_cpu_come_and_go(lab: &Lab) {
    let disk = lab.guest_disk("/dev/sda");
    let host = lab.sh("realpath /sys/block/sda/device | grep -o 'host[0-9]*'");
    let online = "/sys/devices/system/cpu/cpu1/online";
    let write = |comm: &str| format!("workload name {comm} open wd {disk} write plain 50 4k");
    let (recording, _) = lab.record_during("--comm before --comm offline --comm after", || {
        lab.sh(&format!(
            "taskset -c 1 {}; echo 0 >{online}; {}; echo 1 >{online}
            echo 1 >/sys/block/sda/device/delete; echo '- - -' >/sys/class/scsi_host/{host}/scan",
            write("before"),
            write("offline")
        ));
        wait_until("the disk", || {
            lab.attempt("test -b /dev/sda; : </dev/sda").code == Some(0)
        });
        lab.sh(&format!("taskset -c 1 {}", write("after")));
    });
    let writes = recording.trace().requests("write").with("disk", "sda");
    for comm in ["before", "offline", "after"] {
        check_eq!(writes.with("comm", comm).totals(), (50, 200 * KIB), comm);
    }
}

/// The second disk has the first one's number, and blocks of another size.
fn a_disk_is_replaced(lab: &Lab) {
    let script = r#"truncate -s 8M image
        for size in 512 4096; do
            disk=$(losetup --show --sector-size $size -f image); echo $disk >>disks
            workload name on$size open wd $disk at 64k write plain 1 4k || true
            sleep 0.3; losetup -d $disk
        done"#;
    let rows = lab.live("blkalgn --trace", script).lossless();
    let disks = lab.read("disks");
    for ((comm, lba), disk) in [("on512", 128), ("on4096", 16)]
        .into_iter()
        .zip(disks.lines())
    {
        let write = rows.requests("write").with("comm", comm);
        check_eq!(write.numbers("lba"), [lba], comm);
        check_eq!(write.distinct("disk"), [Disk::at(disk).name]);
    }
}

fn a_storm_of_forks(lab: &Lab) {
    const FORKS: u64 = 20_000;
    let volume = lab.volume("ext4");
    let script = format!("workload open w {volume}/file fork-writers {FORKS} fsync");
    let trace = lab
        .record(&format!("--disk {}", volume.disk), &script)
        .trace();
    let (calls, bios) = (
        trace.calls("write"),
        trace.bios("write").with("origin", "writeback"),
    );
    check_eq!(calls.totals(), (FORKS, FORKS * 4 * KIB));
    check_eq!(bios.totals(), (FORKS, FORKS * 4 * KIB));
    let owners = |rows: &Rows| {
        let mut pairs: Vec<_> = rows
            .numbers("offset")
            .into_iter()
            .zip(rows.numbers("pid"))
            .collect();
        pairs.sort_unstable();
        pairs
    };
    check!(owners(&calls) == owners(&bios));
}

/// Runs a command for which a kernel's file has other contents.
fn with_file(lab: &Lab, path: &str, contents: &[u8], command: &str) -> (Rows, String) {
    fs::write(lab.path("stand-in"), contents).unwrap();
    let ran = lab.attempt(&format!(
        "unshare --mount sh -ec 'mount --bind stand-in {path}; exec {command}'"
    ));
    check_eq!(ran.code, Some(0), ran.stderr);
    (Rows::parse(&ran.stdout), ran.stderr)
}

/// With two names swapped, the probe is offered to a tracepoint with too few arguments.
fn an_optional_probe_is_rejected(lab: &Lab) {
    let path = "/sys/kernel/btf/vmlinux";
    let mut types = fs::read(path).unwrap();
    let names = [b"btf_trace_sched_switch\0", b"btf_trace_sched_waking\0"];
    let places = names.map(|name| types.windows(name.len()).position(|it| it == name).unwrap());
    for (place, name) in places.into_iter().zip(names.into_iter().rev()) {
        types[place..][..name.len()].copy_from_slice(name);
    }
    let disk = lab.disk();
    let work = format!("iotrail trace --format json -- workload open rd {disk} read plain 9 4k");
    let (trace, said) = with_file(lab, path, &types, &work);
    check!(
        said.contains("sched_switch was rejected") && said.contains("not split"),
        said
    );
    check_eq!(
        trace.requests("read").with("disk", &*disk.name).totals(),
        (9, 36 * KIB)
    );
    let calls = trace.calls("read").with("path", disk.to_string());
    check_eq!(
        (calls.count(), calls.distinct("cpu_ns")),
        (9, vec!["null".to_owned()])
    );
}

fn a_very_long_kernel_symbol(lab: &Lab) {
    let long = "x".repeat(512);
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let symbols = symbols.replace(" blkdev_read_iter\n", &format!(" {long}\n"));
    let disk = lab.disk();
    let work = format!(
        "iotrail biostacks --disk {disk} --format json -- workload open rd {disk} read plain 9 4k"
    );
    let (stacks, _) = with_file(lab, "/proc/kallsyms", symbols.as_bytes(), &work);
    let resolved = stacks.of("histogram").such(|row| {
        let stack = row["kernel_stack"].to_string();
        stack.contains(&long) && stack.contains("submit_bio")
    });
    check_eq!(resolved.sum("count"), 9, stacks);
}
