//! A whole page, or the short form of one.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    checks::page(&input.try_into().unwrap_or_else(|_| checks::page_from(input)));
});
