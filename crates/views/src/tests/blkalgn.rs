use std::os::unix::fs::PermissionsExt;

use BlockOp::{Discard, Flush, Read, Write};
use serde_json::json;

use super::*;

fn write(offset: u64, bytes: u64) -> Request {
    request("db", Write, offset, bytes, 1)
}

fn workload() -> Vec<Request> {
    vec![
        write(16 * K, 16 * K),
        write(4 * K, 64 * K),
        request("cat", Read, 1 << 50, 8192 * K, 2),
        request("cat", Read, 0, 512, 3),
        request("db", Flush, 0, 0, 4),
        request("db", Discard, 0, 1024 * K, 5),
    ]
}

fn failure(line: &str, requests: &[Request], loss: Loss) -> (u8, String) {
    let error = run(line, Format::Text, requests, loss).unwrap_err();
    (error.exit_status(), error.to_string())
}

#[test]
fn amplification_is_whole_units_over_bytes() {
    let at_16k = |offset, bytes| {
        pick(
            "blkalgn",
            &[write(offset, bytes)],
            "amplification",
            "unit_bytes waf",
        )[2]
        .clone()
    };
    assert_eq!(at_16k(0, 4 * K), json!([16384, 4.0]));
    assert_eq!(at_16k(4 * K, 64 * K), json!([16384, 1.25]));

    let shapes = (0..60u64).map(|n| (n * n * n * 17 * 512, (n * 97 % 301 + 1) * 512));
    let writes: Vec<_> = shapes
        .clone()
        .map(|(offset, bytes)| write(offset, bytes))
        .collect();
    let touched = |unit: u64| {
        shapes
            .clone()
            .map(|(offset, bytes)| (offset % unit + bytes).div_ceil(unit) * unit)
            .sum::<u64>()
    };
    let expected = model::UNITS.map(|unit| [touched(unit)]);
    assert_eq!(
        pick("blkalgn", &writes, "amplification", "touched_bytes"),
        json!(expected)
    );
}

#[test]
fn alignment_has_no_floor_or_cap_and_lbas_are_whole() {
    assert_eq!(
        text("blkalgn -t", &workload())[..6],
        [
            "DISK OPS FLAGS LEN LBA PID COMM ALGN",
            "vda Write Sync 16384 4 2 db 16384",
            "vda Write Sync 65536 1 2 db 4096",
            "vda Read Sync 8388608 274877906944 3 cat 8388608",
            "vda Read Sync 512 0 3 cat 512",
            "vda Flush Sync 0 - 2 db -",
        ]
    );
    let rows = pick("blkalgn", &workload(), "histogram", "of count unmeasured");
    assert_eq!(rows, json!([["size", 4, 2], ["alignment", 4, 2]]));
}

#[test]
fn filters_act_alike_on_sums_and_rows() {
    let cases = [
        ("-l >=8k -a <16k", json!([[64 * K, 4 * K]])),
        ("-o read -l !=512", json!([[8192 * K, 8192 * K]])),
        ("-o Discard -f fua,sync", json!([[1024 * K, 1024 * K]])),
        ("-f Meta", json!([])),
    ];
    for (flags, expected) in cases {
        let line = format!("blkalgn -t {flags}");
        assert_eq!(pick(&line, &workload(), "shape", "low alignment"), expected);
        assert_eq!(
            pick(&line, &workload(), "request", "bytes alignment"),
            expected
        );
    }
    let (status, message) = failure("blkalgn -o Writ", &[], Loss::default());
    assert!(status == 2 && message.contains("Read, Write, Flush, Discard, SecureErase"));
}

#[test]
fn violators_are_named() {
    let rows = pick("blkalgn", &workload(), "violator", "comm path count bytes");
    assert_eq!(rows, json!([["db", "/db.dat", 1, 64 * K]]));
    let rows = pick(
        "blkalgn --granularity 32k",
        &workload(),
        "granularity",
        "size source writes violations",
    );
    assert_eq!(rows, json!([[32 * K, "--granularity", 2, 2]]));
}

#[test]
fn the_check_passes_only_on_proof() {
    let all = workload();
    assert_eq!(
        text("blkalgn --check", &all[..1]).last().unwrap(),
        "Check passed: 1 write kept to the granularity"
    );
    let mut unjudged = write(0, 16 * K);
    unjudged.extent.disk = Rc::new(Disk {
        granularity: None,
        ..disk()
    });
    let cases = [
        (&all[..], 0, "1 of 2 writes"),
        (&all[2..], 0, "no writes"),
        (&all[..1], 1, "lost"),
        (&[unjudged], 0, "vda is unknown"),
    ];
    for (requests, dropped, reason) in cases {
        let (status, message) = failure(
            "blkalgn --check",
            requests,
            Loss {
                dropped,
                ..Loss::default()
            },
        );
        assert!(status == 4 && message.contains(reason), "{message}");
    }
}

#[test]
fn files_are_private_and_replaced_only_when_asked() {
    let folder = tempfile::tempdir().unwrap();
    let [db, summary] = ["a.db", "a.json"].map(|name| folder.path().join(name));
    let line = format!(
        "blkalgn --capture {} -j {}",
        db.display(),
        summary.display()
    );
    text(&line, &workload()[..1]);
    assert!(failure(&line, &[], Loss::default()).1.contains("--force"));
    text(&format!("{line} --force"), &workload());

    assert_eq!(db.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let query = "SELECT json_group_array(json_array(id, disk, req, len, lba, pid, comm, algn)) FROM events WHERE id IN (2, 5)";
    let rows: String = rusqlite::Connection::open(db)
        .unwrap()
        .query_row(query, [], |row| row.get(0))
        .unwrap();
    assert_eq!(
        rows,
        r#"[[2,"vda",1,65536,1,2,"db",4096],[5,"vda",2,0,null,2,"db",null]]"#
    );
    let summary: Value = serde_json::from_slice(&std::fs::read(summary).unwrap()).unwrap();
    let vda = &summary["disks"]["vda"];
    assert_eq!(
        vda["granularity"],
        json!({"512": 1, "16384": 1, "65536": 1, "8388608": 1})
    );
    assert_eq!(
        vda["alignment"],
        json!({"512": 1, "4096": 1, "16384": 1, "8388608": 1})
    );
}
