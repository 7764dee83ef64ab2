//! An info byte, then a payload, which is also what the page is made of.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&info, payload)) = input.split_first() {
        checks::record(info, payload, &checks::page_from(payload));
    }
});
