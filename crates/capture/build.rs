//! Compiles the probes and generates their Rust skeleton.

use std::env;
use std::path::PathBuf;
use std::process::{Command, exit};

fn main() {
    println!("cargo:rerun-if-changed=bpf");
    println!("cargo:rerun-if-env-changed=CLANG");
    let clang = env::var("CLANG").unwrap_or_else(|_| "clang".into());
    if Command::new(&clang).arg("--version").output().is_err() {
        eprintln!(
            "iotrail's probes are built with clang 14 or later, and `{clang}` was not found."
        );
        eprintln!(
            "On Debian or Ubuntu: sudo apt-get install clang libelf-dev zlib1g-dev pkg-config make"
        );
        exit(1);
    }
    // The kernel's user-space headers keep asm/ in a folder for each architecture.
    let headers = format!("/usr/include/{}-linux-gnu", env::consts::ARCH);
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let built = libbpf_cargo::SkeletonBuilder::new()
        .source("bpf/iotrail.bpf.c")
        .clang(&clang)
        .clang_args(["-mcpu=v3", "-Wall", "-Werror", "-idirafter", &headers])
        .build_and_generate(out.join("skeleton.rs"));
    if let Err(error) = built {
        eprintln!("{error:#}");
        exit(1);
    }
}
