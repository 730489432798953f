//! Compiles the probes, with each of the two ways of reading kernel memory, and generates one
//! Rust skeleton that opens either.

use std::error::Error;
use std::path::Path;
use std::process::{Command, exit};
use std::{env, fs};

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
    if let Err(error) = build(&clang) {
        eprintln!("{error:#}");
        exit(1);
    }
}

fn compile(clang: &str, out: &Path, variant: &str) -> Result<String, Box<dyn Error>> {
    let folder = out.join(variant);
    fs::create_dir_all(&folder)?;
    // The kernel's user-space headers keep asm/ in a folder for each architecture.
    let system = format!("{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH")?);
    let native = format!("-idirafter/usr/include/{system}");
    let cross = format!("-idirafter/usr/{system}/include");
    libbpf_cargo::SkeletonBuilder::new()
        .source("bpf/iotrail.bpf.c")
        .obj(folder.join("iotrail.o"))
        .clang(clang)
        .clang_args([
            "-mcpu=v3",
            "-Wall",
            "-Werror",
            "-fno-strict-aliasing",
            &native,
            &cross,
            "-D",
            variant,
        ])
        .reference_obj(true)
        .build_and_generate(folder.join("skeleton.rs"))
        .map_err(|error| format!("{error:#}"))?;
    Ok(fs::read_to_string(folder.join("skeleton.rs"))?)
}

fn build(clang: &str) -> Result<(), Box<dyn Error>> {
    let out = env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?;
    let out = Path::new(&out);
    let cast = compile(clang, out, "CAST_LOADS")?;
    let helper = compile(clang, out, "HELPER_LOADS")?;
    for section in ["pub struct rodata {", "pub struct bss {"] {
        let [cast, helper] =
            [&cast, &helper].map(|text| text.split_once(section)?.1.split('}').next());
        if cast.is_none() || cast != helper {
            return Err(format!("the two builds of the probes differ in `{section}`").into());
        }
    }
    let (before, after) = helper
        .split_once("::new(&DATA)")
        .ok_or("the skeleton does not open its object in the expected way")?;
    fs::write(
        out.join("skeleton.rs"),
        format!("{before}::new(crate::wire::object(&DATA)){after}"),
    )?;
    Ok(())
}
