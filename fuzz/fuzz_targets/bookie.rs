#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ledgerlift::internals::fuzz::bookie(bytes));
