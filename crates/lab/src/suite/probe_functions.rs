//! `probe` on kernel functions, by each way of attaching to them.

use std::fs;

use serde_json::json;

use super::probes::{frames, table};
use crate::lab::Lab;
use crate::rows::Rows;

tests!(; guest: by_fentry, by_kprobes);

fn by_fentry(lab: &Lab) {
    probe_functions(lab, "fentry");
}

fn by_kprobes(lab: &Lab) {
    probe_functions(lab, "kprobe");
}

/// One run of the workload serves every probe: each is the command of the one before.
fn probe_functions(lab: &Lab, way: &str) {
    let volume = lab.volume_on(lab.loop_over(&lab.fresh(".img"), "16M"), "ext4", "");
    let (disk, file) = (lab.disk(), format!("{volume}/file"));
    lab.cold_files(&[&file], 16);
    let probes = [
        format!(
            "blk_mq_start_request --show 'comm, rq->__data_len, rq->q->disk->disk_name' --disk {disk}"
        ),
        "read_pages --count-by 'pid, stack' --comm mine".into(),
        "vfs_read --hist latency --comm mine".into(),
        format!(
            "'ext4_file_read_it*' --show 'iocb->ki_filp->f_path.dentry->d_name.name as name, retval' --path {volume}"
        ),
    ];
    let mut script = format!("IOTRAIL_FUNCTION_PROBES={way}");
    for (at, probe) in probes.iter().enumerate() {
        script += &format!(" iotrail probe {probe} --format json --output {at}.json --");
    }
    script += &format!(
        " sh -c 'echo $$ >pid; cp /sys/kernel/debug/kprobes/list kprobes; exec workload name mine open rd {disk} read plain 1 8k read plain 2 4k open r {file} read plain 2 8k'"
    );
    fs::write(lab.path("script"), script).unwrap();
    lab.sh("sh -e script");
    let [requests, stacks, latencies, returns] =
        [0, 1, 2, 3].map(|at| Rows::parse(&lab.read(&format!("{at}.json"))).lossless());

    // A function that fentry refuses gets a kprobe, which must not hide a fault here.
    check_eq!(lab.read("kprobes").is_empty(), way == "fentry");

    let name = &disk.name;
    check_eq!(
        table(&requests, "comm rq_data_len rq_q_disk_disk_name"),
        json!([
            ["mine", 8192, name],
            ["mine", 4096, name],
            ["mine", 4096, name]
        ])
    );

    // Readahead fetches the whole file at the first read.
    let pid: u64 = lab.read("pid").trim().parse().unwrap();
    let reads = stacks.such(|row| frames(row, "kernel_stack").contains(&"filemap_read"));
    check_eq!(table(&reads, "pid count"), json!([[pid, 1]]), stacks);
    for row in reads.iter() {
        check_eq!(
            frames(row, "kernel_stack").first(),
            Some(&"read_pages"),
            row
        );
        check!(
            frames(row, "user_stack")
                .first()
                .is_some_and(|it| it.ends_with("read")),
            row
        );
    }

    check_eq!(
        table(&latencies, "probe count unmeasured"),
        json!([["vfs_read:return", 5, 0]])
    );
    check!(latencies.of("histogram").sum("p50_ns") > 0);
    check_eq!(
        [latencies.lost("unmatched"), latencies.lost("in_flight")],
        [0, 0]
    );
    check_eq!(
        table(&returns, "name retval"),
        json!([["file", 8192], ["file", 8192]])
    );
}
