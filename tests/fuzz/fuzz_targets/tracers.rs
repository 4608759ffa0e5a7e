#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| kflame_fuzz::tracers(bytes));
