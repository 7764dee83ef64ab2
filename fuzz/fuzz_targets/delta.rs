//! A source, a delta and the target's length.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: (u16, &[u8], &[u8])| {
    let (target_len, source, delta) = input;
    checks::delta(source, delta, usize::from(target_len) % 8192);
});
