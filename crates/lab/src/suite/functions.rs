//! The tools that need probes on kernel functions, which not every kernel allows.

use crate::lab::Lab;

tests!(doctor_says_which_tools_run; guest: by_fentry, by_kprobes);

fn doctor_says_which_tools_run(lab: &Lab) {
    let report = lab.sh("iotrail doctor --format json");
    let checks: Vec<serde_json::Value> = report
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let of = |tool: &str| {
        checks
            .iter()
            .find(|check| check["name"] == tool)
            .unwrap_or_else(|| panic!("no {tool}"))
    };
    for tool in [
        "opensnoop",
        "filelife",
        "fmapfault",
        "zfsdist",
        "cachestat",
        "readahead",
        "writeback",
        "overview",
    ] {
        check_eq!(of(tool)["ok"], true, of(tool));
    }
    for check in ["vfscount", "dcstat", "dcsnoop", "icstat"].map(of) {
        let detail = check["detail"].as_str().unwrap();
        if check["ok"] == true {
            check!(["by fentry", "by kprobes"].contains(&detail), check);
        } else {
            let refused = lab.attempt(&format!("iotrail {} -- true", check["name"]));
            check!(
                refused.code == Some(3) && refused.stderr.contains(detail),
                refused.stderr
            );
            check!(
                detail.contains("fentry") && detail.contains("kprobes"),
                detail
            );
        }
    }
}

fn by_fentry(lab: &Lab) {
    count_lookups_and_functions(lab, "fentry", "all");
}

fn by_kprobes(lab: &Lab) {
    count_lookups_and_functions(lab, "kprobe", "dentries,inodes,functions");
}

fn count_lookups_and_functions(lab: &Lab, way: &str, layers: &str) {
    let volumes = ["ext4", "xfs"].map(|kind| lab.volume(kind));
    let mut script = String::new();
    for volume in &volumes {
        // Mounting anew empties both caches. A second name for an inode finds it in the cache.
        let disk = &volume.disk;
        lab.sh(&format!(
            "cd {volume}; mkdir one; cd one; workload create 100; cd ..; cp -al one two; cd /; umount {volume}; mount {disk} {volume}"
        ));
        script += &format!(
            "fsload absent {volume}; fsload present {volume}/one; fsload present {volume}/two\n"
        );
    }
    script += "workload open w file name counted write plain 7 4k at 0 read plain 5 4k";
    std::fs::write(lab.path("script"), script).unwrap();
    lab.sh(&format!(
        "IOTRAIL_FUNCTION_PROBES={way} iotrail record -o all.iotrail --layers {layers} -- sh -e script"
    ));
    let view = |tool: &str| lab.replay(tool, "all.iotrail").lossless();

    let dentries = |comm| {
        let rows = view(&format!("dcstat --comm {comm}")).of("dentries");
        ["lookups", "misses"].map(|key| rows.sum(key))
    };
    check_eq!(["first", "second"].map(dentries), [[2000, 2000], [2000, 0]]);
    let names = view("dcsnoop -a").with("path", format!("{}/absent7", volumes[0]));
    let seen: Vec<_> = names
        .iter()
        .map(|row| [&row["comm"], &row["op"]].map(|text| text.as_str().unwrap()))
        .collect();
    check_eq!(
        seen,
        [["first", "lookup"], ["first", "miss"], ["second", "lookup"]]
    );
    for volume in &volumes {
        let inodes = view(&format!("icstat --comm lookups --disk {}", volume.disk)).of("inodes");
        check_eq!(
            ["lookups", "misses"].map(|key| inodes.sum(key)),
            [200, 100],
            volume.folder
        );
    }
    let functions = view("vfscount --comm counted");
    check_eq!(
        ["vfs_write", "vfs_read"].map(|name| functions.with("function", name).sum("count")),
        [7, 5]
    );
}
