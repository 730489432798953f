//! The binary, run without root on a recording made by `scripts/fixtures`.
//!
//! Its workload, on ext4: `cat` reads 1 MiB cold, `direct` makes 100 direct writes of 4 KiB,
//! `buffered` writes 256 KiB and syncs, and `hostile` writes 4 KiB to a file with a nasty name.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

const IOTRAIL: &str = env!("CARGO_BIN_EXE_iotrail");
const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/v1-ext4.iotrail"
);

fn run_on(input: impl AsRef<Path>, words: &str) -> Output {
    let mut words = words.split_whitespace();
    let mut command = Command::new(IOTRAIL);
    command
        .args(words.next())
        .arg("--input")
        .arg(input.as_ref());
    command.args(words).output().unwrap()
}

fn text(words: &str) -> String {
    let output = run_on(FIXTURE, words);
    assert!(output.status.success(), "{words}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn parse(lines: &[u8]) -> Vec<Value> {
    let rows = serde_json::Deserializer::from_slice(lines).into_iter();
    rows.map(Result::unwrap).collect()
}

/// The rows that have all these values, given as `key=value key=value`.
fn rows(words: &str, wanted: &str) -> Vec<Value> {
    let mut rows = parse(text(&format!("{words} --format json")).as_bytes());
    assert_eq!(rows.last().unwrap()["type"], "loss", "{words}");
    for (key, value) in wanted.split(' ').flat_map(|pair| pair.split_once('=')) {
        rows.retain(|row| row[key] == value);
    }
    rows
}

fn sum(rows: &[Value], key: &str) -> u64 {
    rows.iter().map(|row| row[key].as_u64().unwrap()).sum()
}

fn assert_refused(output: Output, status: i32, words: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{message}");
    assert!(message.contains(words), "{message}");
    assert!(output.stdout.is_empty());
}

#[test]
fn explain_charges_each_file_its_bytes() {
    for (name, comm, asked, at_disk, bytes) in [
        ("cold", "cat", "read_bytes", "disk_read_bytes", 1 << 20),
        (
            "direct",
            "direct",
            "written_bytes",
            "disk_written_bytes",
            409_600,
        ),
        (
            "buffered",
            "buffered",
            "written_bytes",
            "disk_written_bytes",
            262_144,
        ),
    ] {
        let file = rows(
            "explain",
            &format!("type=file comm={comm} path=/mnt/data/{name}"),
        );
        assert_eq!(
            (sum(&file, asked), sum(&file, at_disk)),
            (bytes, bytes),
            "{name}"
        );
    }
}

#[test]
fn trace_links_each_request_to_its_bio_and_call() {
    let of = |kind| {
        rows(
            "trace",
            &format!("type={kind} op=write path=/mnt/data/direct"),
        )
    };
    let (calls, bios, requests) = (of("call"), of("bio"), of("request"));
    assert_eq!([calls.len(), bios.len(), requests.len()], [100; 3]);
    for ((call, bio), request) in calls.iter().zip(&bios).zip(&requests) {
        assert_eq!(
            (&bio["call"], &bio["offset"]),
            (&call["id"], &call["offset"])
        );
        assert_eq!(
            (&request["bios"][0], &request["sector"]),
            (&bio["id"], &bio["sector"])
        );
        assert!(request["device_ns"].as_u64() < call["latency_ns"].as_u64());
    }
}

#[test]
fn filters_or_within_a_kind_and_and_across_kinds() {
    let pid = &rows("biosnoop", "comm=direct")[0]["pid"];
    for (filter, bytes) in [
        ("--path /mnt/data/direct", 409_600),
        ("--path /mnt/x/../data//direct --disk /dev/vda", 409_600),
        ("--path /mnt/data/dir", 0),
        ("--path /mnt/data/direct --comm cat", 0),
        ("--path /mnt/data --comm direct --comm buffered", 671_744),
        (&format!("--pid {pid} --cgroup /sys/fs/cgroup"), 409_600),
        ("--cgroup /nowhere", 0),
        ("--duration 1us", 0),
    ] {
        let mut writes = rows(&format!("biosnoop {filter}"), "op=write");
        writes.retain(|row| row["path"].is_string());
        assert_eq!(sum(&writes, "bytes"), bytes, "{filter}");
    }
}

#[test]
fn biolatency_agrees_with_biosnoop_in_every_interval() {
    let requests = rows("biosnoop", "type=request");
    let intervals = rows("biolatency 0.01", "type=histogram");
    assert_eq!(sum(&intervals, "count"), requests.len() as u64);
    for (interval, start_ns) in intervals.iter().zip((0..).step_by(10_000_000)) {
        assert_eq!(interval["start_ns"], start_ns);
        let mut inside = requests.clone();
        let period = start_ns..start_ns + 10_000_000;
        inside.retain(|row| period.contains(&row["end_ns"].as_u64().unwrap()));
        assert_eq!(interval["total_ns"], sum(&inside, "device_ns"));
    }
    assert_eq!(rows("biolatency 0.01 2", "type=histogram"), intervals[..2]);
    assert_eq!(
        rows("biolatency 0.01 --duration 30ms", "type=histogram"),
        intervals[..3]
    );
}

#[test]
fn csv_has_a_header_and_a_line_for_each_request() {
    let csv = text("biosnoop --format csv --path /mnt/data/direct");
    assert!(csv.starts_with("type,id,pid,comm,path,disk,op,sector,bytes,"));
    assert_eq!(
        csv.matches(",direct,/mnt/data/direct,vda,write,").count(),
        100
    );
}

#[test]
fn a_hostile_name_is_inert_in_every_format() {
    for view in ["explain", "trace"] {
        for format in ["text", "json", "csv"] {
            let output = text(&format!("{view} --comm hostile --format {format}"));
            assert!(output.contains("[2J<script>"), "{view} {format}");
            assert!(!output.contains(|c: char| c.is_control() && c != '\n'));
        }
    }
    let write = rows("trace", "type=call comm=hostile op=write");
    assert_eq!(write[0]["path"], "/mnt/data/=a\n\x1b[2J<script>,\"\\xff");
}

#[test]
fn mistakes_get_their_cause_and_status() {
    for (words, status, message) in [
        ("trace -- true", 2, "cannot be used with"),
        ("trace --settle", 2, "cannot be used with"),
        ("trace --duration soon", 2, "such as 10"),
        ("trace --format xml", 2, "text, json, csv"),
        ("trace --disk sdz", 2, "vda"),
        ("trace --disk nvme0n1", 1, "was not recorded"),
        ("trace --all-files", 1, "record --all-files"),
        ("biostacks", 1, "record --stacks"),
    ] {
        assert_refused(run_on(FIXTURE, words), status, message);
    }
    assert_refused(run_on("/", "trace"), 1, "is a directory");
    assert_refused(run_on("/no/such", "trace"), 1, "No such file");
    assert_refused(run_on(IOTRAIL, "trace"), 1, "not a trace in a known format");
}

#[test]
fn no_recording_is_overwritten_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let (copy, link) = (folder.path().join("copy"), folder.path().join("link"));
    fs::copy(FIXTURE, &copy).unwrap();
    std::os::unix::fs::symlink(&copy, &link).unwrap();
    let record = |path: &Path, rest: &[&str]| {
        let mut command = Command::new(IOTRAIL);
        command
            .args(["record", "-o"])
            .arg(path)
            .args(rest)
            .output()
            .unwrap()
    };
    assert_refused(record(&copy, &["--", "true"]), 1, "--force");
    assert_refused(
        record(&link, &["--force", "--", "true"]),
        1,
        "symbolic link",
    );
    assert_refused(
        record(&copy, &["--force", "--", "/no/such"]),
        1,
        "cannot run",
    );
    let onto_itself = format!("trace --output {}", link.display());
    assert_refused(run_on(&copy, &onto_itself), 2, "overwrite");
    assert!(fs::read(copy).unwrap() == fs::read(FIXTURE).unwrap());
}

#[test]
fn a_cut_recording_opens_and_says_so() {
    let cut = tempfile::NamedTempFile::new().unwrap();
    let bytes = fs::read(FIXTURE).unwrap();
    fs::write(&cut, &bytes[..bytes.len() - 1]).unwrap();
    let output = run_on(&cut, "biosnoop --format json");
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("cut short"));
    let mut shown = parse(&output.stdout);
    assert_eq!(shown.pop().unwrap()["cut"], true);
    assert_eq!(shown, rows("biosnoop", "type=request"));
}

#[test]
fn a_link_runs_the_tool_of_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("biolatency");
    std::os::unix::fs::symlink(IOTRAIL, &link).unwrap();
    let mut command = Command::new(link);
    command
        .args(["-j", "--input", "-"])
        .stdin(fs::File::open(FIXTURE).unwrap());
    assert_eq!(
        parse(&command.output().unwrap().stdout),
        rows("biolatency", "")
    );
}

#[test]
fn a_closed_pipe_is_a_silent_success() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(IOTRAIL);
    command
        .args(["trace", "--input", FIXTURE])
        .stdout(Stdio::from(writer));
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

/// A cold read of 1 MiB and an unlink, with extra layers; and a probe of five preads.
#[test]
fn events_names_stacks_and_probes_of_version_1_still_read() {
    let of = |fixture: &str, words: &str| {
        let path = FIXTURE.replace("v1-ext4", fixture);
        let mut rows = parse(&run_on(path, &format!("{words} --format json")).stdout);
        assert_eq!(rows.pop().unwrap()["damaged_frames"], 0, "{words}");
        rows
    };
    let cache = of("v1-layers", "cachestat");
    assert_eq!((sum(&cache, "hits"), sum(&cache, "misses")), (0, 256));
    assert_eq!(sum(&of("v1-layers", "vfsstat"), "unlinks"), 1);
    let stack = of("v1-layers", "biostacks")[0]["kernel_stack"].to_string();
    assert!(stack.contains("ext4_mpage_readpages"), "{stack}");
    let events = of("v1-probe", "probe");
    assert_eq!((events.len(), sum(&events, "pos")), (5, 10 * 4096));
}
