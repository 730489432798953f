//! Cgroups and namespaces.

use super::KIB;
use crate::lab::Lab;
use crate::rows::Rows;

tests!(
    a_cgroup_and_its_later_children,
    a_deep_cgroup_is_left_in_mid_call,
    inside_a_pid_namespace,
    another_mount_namespace
);

fn a_cgroup_and_its_later_children(lab: &Lab) {
    let volume = lab.volume("ext4");
    let (folder, group) = lab.cgroup();
    let container = "0123456789abcdef".repeat(4);
    let child = format!("docker-{container}.scope");
    let (recording, _) = lab.record_during(&format!("--cgroup {folder} --disk {}", volume.disk), || {
        lab.sh(&format!(
            "cd {volume}; mkdir {folder}/{child}
            workload name outside open wd outside write plain 7 4k
            sh -c 'echo $$ >{folder}/cgroup.procs; exec workload name parent open wd parent write plain 10 4k'
            sh -c 'echo $$ >{folder}/{child}/cgroup.procs; exec workload name child open w child write plain 20 4k'
            workload name outside open r . syncfs"
        ))
    });
    let trace = recording.trace();
    check_eq!(trace.calls("write").distinct("comm"), ["child", "parent"]);
    for (comm, bytes, group, id) in [
        ("parent", 40, group.clone(), "null"),
        ("child", 80, format!("{group}/{child}"), &container),
    ] {
        let own = trace.with("path", format!("{volume}/{comm}"));
        check_eq!(
            own.calls("write").with("cgroup", &*group).sum("bytes"),
            bytes * KIB,
            own.distinct("cgroup")
        );
        check_eq!(
            own.bios("write").with("cgroup", &*group).sum("bytes"),
            bytes * KIB,
            comm
        );
        // The short form that container tools print is as good.
        let shown = own.calls("write").distinct("container").concat();
        check!(
            shown.len() >= id.len().min(12) && id.starts_with(&shown),
            shown
        );
    }
    let narrowed = recording.view(&format!("trace --cgroup {group}/{child}"));
    check_eq!(narrowed.calls("write").totals(), (20, 80 * KIB));
}

fn a_deep_cgroup_is_left_in_mid_call(lab: &Lab) {
    let (folder, _) = lab.cgroup();
    let deep = format!("{folder}/in{}", "/down".repeat(10));
    lab.sh(&format!("mkdir -p {deep} {folder}/out"));
    let (recording, _) = lab.record_during(&format!("--cgroup {folder}/in"), || {
        lab.sh(&format!(
            "echo before >file; echo 0 >{deep}/cgroup.procs; echo inside! >file
            echo 0 >{folder}/out/cgroup.procs; echo after >file"
        ))
    });
    let writes = recording.trace().lossless().calls("write");
    check_eq!(writes.with("path", lab.path("file")).totals(), (1, 8));
    let leaving = writes.with("path", format!("{folder}/out/cgroup.procs"));
    check_eq!((leaving.totals(), writes.count()), ((1, 2), 2));
}

fn inside_a_pid_namespace(lab: &Lab) {
    let disk = lab.disk();
    let inner = format!(
        "mkfifo go said
        workload open wd {disk} wait write plain 100 4k <go 2>/dev/null &
        writer=$!; echo $writer >pid
        exec 3>go
        iotrail trace --pid $writer --disk {disk} --format json --output out.json 2>said 3>&- &
        tracer=$!
        exec 4<said; read -r line <&4
        workload open wd {disk} write plain 5 4k
        exec 3>&-; wait $writer
        kill $tracer; wait $tracer"
    );
    std::fs::write(lab.path("inner.sh"), inner).unwrap();
    lab.sh("timeout -s KILL 120 unshare -pf --kill-child --mount-proc sh -e inner.sh");
    let trace = Rows::parse(&lab.read("out.json")).lossless();
    let pid: u64 = lab.read("pid").trim().parse().unwrap();
    check_eq!(trace.calls("write").totals(), (100, 400 * KIB));
    check_eq!(trace.requests("write").totals(), (100, 400 * KIB));
    check_eq!(trace.with("op", "write").distinct("pid"), [pid.to_string()]);
}

fn another_mount_namespace(lab: &Lab) {
    let volume = lab.volume("ext4");
    let hidden = lab.path("hidden");
    lab.sh(&format!(
        "mkdir {hidden} {volume}/root; cp $(command -v workload) {volume}/root"
    ));
    let script = format!(
        "unshare --mount sh -ec 'mount -t tmpfs none {hidden}; workload name private open w {hidden}/file write plain 3 4k'
        unshare --mount sh -ec 'mount --bind {volume}/root {hidden}; cd {hidden}; mkdir old; pivot_root . old
            exec /workload name pivoted open wd /file write plain 5 4k'"
    );
    let trace = lab.live("trace", &script).lossless();
    let private = trace.calls("write").with("comm", "private");
    check_eq!(
        private.with("path", format!("{hidden}/file")).totals(),
        (3, 12 * KIB),
        private
    );
    // A container's file goes by the path that the container knows.
    let pivoted = trace.with("comm", "pivoted").with("path", "/file");
    check_eq!(
        pivoted.calls("write").totals(),
        (5, 20 * KIB),
        trace.with("comm", "pivoted").distinct("path")
    );
    check_eq!(pivoted.requests("write").totals(), (5, 20 * KIB));
}
