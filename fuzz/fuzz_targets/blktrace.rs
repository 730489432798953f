//! blktrace's binary files.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| iotrail_fuzz::read(b"\x07tae", bytes));
