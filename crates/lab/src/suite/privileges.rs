//! The least that the tracer needs, and what it keeps from the command and from other users.

use super::KIB;
use crate::lab::Lab;
use crate::rows::Rows;

tests!(two_capabilities_suffice; host: the_command_runs_as_a_user, planted_links_are_refused);

/// btrfs is a module in the guests, and its types must be found without CAP_SYS_ADMIN.
fn two_capabilities_suffice(lab: &Lab) {
    let volume = lab.volume("btrfs");
    lab.sh(&format!(
        "cp bin/iotrail $(command -v workload) .; mkdir -m 777 out; chmod 777 {volume}"
    ));
    lab.sh(&format!(
        "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon \
        ./iotrail record -o out/r.iotrail --disk {} -- sh -ec '
            grep ^CapEff /proc/self/status >out/held; ./workload open w {volume}/file write plain 8 64k fsync'",
        volume.disk
    ));
    let trace = lab.replay("trace", "out/r.iotrail").lossless();
    let own = trace
        .with("path", format!("{volume}/file"))
        .with("comm", "workload");
    check_eq!(own.calls("write").totals(), (8, 512 * KIB));
    check_eq!(own.bios("write").sum("bytes"), 512 * KIB);
    check_eq!(lab.sh("cut -f2 out/held"), "0000000000000000");
}

fn the_command_runs_as_a_user(lab: &Lab) {
    let said = lab.sh(
        "iotrail trace --format json --output out.json --user nobody -- sh -c '
            id -u; id -G; echo $USER; grep ^CapEff /proc/self/status | cut -f2'",
    );
    let expected = lab.sh("id -u nobody; id -G nobody; echo nobody; echo 0000000000000000");
    check_eq!(said, expected);
    check_in!(
        Rows::parse(&lab.read("out.json")).calls("open").count(),
        1..
    );
    let inherited = lab.sh("iotrail explain --output report -- ls -l /proc/self/fd");
    check!(
        !inherited.contains("anon_inode") && !inherited.contains("report"),
        inherited
    );

    let unknown = lab.attempt("iotrail explain --user no-such-user -- true");
    check!(
        unknown.code == Some(2) && unknown.stderr.contains("no-such-user"),
        unknown.stderr
    );
}

fn planted_links_are_refused(lab: &Lab) {
    lab.sh("mkdir secret; echo precious >secret/file; iotrail record -o r.iotrail -- true
        ln -s secret/file file; ln -s secret folder; chown -h 1234 file folder; ln -s file indirect");
    for path in ["file", "folder/file", "indirect", "folder/new"] {
        for command in [
            format!("trace --input r.iotrail --output {path}"),
            format!("record --force -o {path} -- true"),
        ] {
            let refused = lab.attempt(&format!("iotrail {command}"));
            check!(
                refused.code == Some(1) && refused.stderr.contains("link"),
                command,
                refused.stderr
            );
        }
    }
    check_eq!(lab.sh("ls secret; cat secret/file"), "file\nprecious");
    let disk = lab.disk();
    let refused = lab.attempt(&format!("iotrail trace --input r.iotrail --output {disk}"));
    check!(
        refused.code == Some(1) && refused.stderr.contains("--disk"),
        refused.stderr
    );
    // The links of the user who ran sudo are that user's own wish.
    lab.sh("SUDO_UID=1234 iotrail explain --input r.iotrail --format json --output folder/new");
    check_eq!(
        Rows::parse(&lab.read("secret/new")).of("summary").count(),
        1
    );
    let piped = lab.sh("iotrail explain --input r.iotrail --format json --output /dev/stdout");
    check_eq!(Rows::parse(&piped).of("summary").count(), 1);
}
