//! Where iotrail cannot run it says why, and what to do, in a few lines.

use crate::lab::{Lab, Outcome};

tests!(doctor_approves, without_root, without_btf, at_a_limit_on_threads; guest: under_lockdown);

#[track_caller]
fn refused(outcome: Outcome, words: &[&str]) {
    check_eq!(outcome.code, Some(3), outcome.stderr);
    check_in!(outcome.stderr.lines().count(), 1..=4, outcome.stderr);
    for word in words {
        check!(outcome.stderr.contains(word), word, outcome.stderr);
    }
    check!(!outcome.stderr.contains("Tracing..."));
}

fn at_a_limit_on_threads(lab: &Lab) {
    // The limit does not bind root.
    let run = lab.attempt(&format!(
        "cp bin/iotrail copy && setpriv --reuid=65534 --inh-caps=+bpf,+perfmon \
        --ambient-caps=+bpf,+perfmon prlimit --nproc=1 ./copy biotop --disk {} --duration 10ms",
        lab.disk()
    ));
    check_eq!(run.code, Some(0), run.stderr);
    check!(run.stderr.starts_with("Tracing..."), run.stderr);
}

fn doctor_approves(lab: &Lab) {
    let doctor = lab.attempt("iotrail doctor");
    check_eq!(doctor.code, Some(0), doctor.stdout, doctor.stderr);
    check!(doctor.stdout.contains(&lab.sh("uname -r")), doctor.stdout);
    for view in ["explain", "trace", "biosnoop", "biolatency"] {
        let ok = |line: &str| line.split_whitespace().take(2).eq([view, "ok"]);
        check!(doctor.stdout.lines().any(ok), view, doctor.stdout);
    }
}

fn without_root(lab: &Lab) {
    lab.sh("cp bin/iotrail copy");
    let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups ./copy";
    refused(
        lab.attempt(&format!("{nobody} explain -- true")),
        &["root", "sudo"],
    );
    let doctor = lab.attempt(&format!("{nobody} doctor 2>&1"));
    check_eq!(doctor.code, Some(3));
    check!(doctor.stdout.contains("sudo"), doctor.stdout);
}

fn without_btf(lab: &Lab) {
    let hidden =
        "unshare --mount sh -ec 'mount -t tmpfs none /sys/kernel/btf; iotrail explain -- true'";
    refused(lab.attempt(hidden), &["CONFIG_DEBUG_INFO_BTF"]);
}

/// The same state as booting with `lockdown=confidentiality`, without a second boot.
fn under_lockdown(lab: &Lab) {
    let security = lab.mount("-t securityfs none");
    lab.sh(&format!("echo confidentiality >{security}/lockdown"));
    refused(
        lab.attempt("iotrail explain -- true"),
        &["lockdown", "integrity"],
    );
}
