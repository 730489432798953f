//! perf.data, as a file or a stream.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| iotrail_fuzz::read(b"PERFILE2", bytes));
