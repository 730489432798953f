//! blkparse, ftrace, trace-cmd, perf script and biosnoop text.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| iotrail_fuzz::read(b"\n", bytes));
