//! A base, a patch or its delta, the result's length and a slice of it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: (u16, [u16; 2], &[u8], &[u8])| {
    let (result_len, slice, base, patch) = input;
    checks::patch(base, patch, result_len.into(), slice.map(usize::from));
});
