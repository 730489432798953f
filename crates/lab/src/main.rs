//! Tests and benchmarks of the `iotrail` binary on the running kernel. They need root, which is
//! why they are a program and not part of `cargo test`.

#[macro_use]
mod check;
mod bench;
mod disk;
mod fixtures;
mod lab;
mod rows;
mod suite;
mod tracer;

use std::env;
use std::process::ExitCode;

const USAGE: &str = "usage: iotrail-lab test [FILTER] | bench [ROUNDS] | fixtures FOLDER
IOTRAIL names the binary to test; by default, the one beside this program.";

fn main() -> ExitCode {
    if !rustix::process::geteuid().is_root() {
        eprintln!("iotrail-lab needs root, to load probes and to make scratch disks");
        return ExitCode::from(3);
    }
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["test", ..] => return suite::run(&arguments),
        ["bench"] => bench::run(7),
        ["bench", rounds] => bench::run(rounds.parse().expect("ROUNDS is a number")),
        ["fixtures", folder] => fixtures::make(folder),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
