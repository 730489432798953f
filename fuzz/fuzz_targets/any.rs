//! Whatever the bytes turn out to be: compressed files and recordings too.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| iotrail_fuzz::read(b"", bytes));
