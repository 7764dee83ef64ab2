//! The server's tests have values that core compressed. These are written by hand.

use proptest::collection::vec;
use proptest::prelude::*;
use wal_delta_storage::toast::inflate::{LZ4, PGLZ, inflate};

fn inflated(method: u32, input: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    let take = |at, bytes: &[u8]| {
        assert_eq!(at, out.len());
        out.extend_from_slice(bytes);
    };
    inflate(method, input, len, take).map(|()| out)
}

#[test]
fn a_copy_repeats_its_own_output() {
    let whole = [&b"abc".repeat(8)[..], b"!"].concat();
    for (method, input) in [(PGLZ, &b"\x08abc\x0f\x03\x03!"[..]), (LZ4, b"\x3fabc\x03\x00\x02\x10!")] {
        for len in 0..=whole.len() {
            assert_eq!(inflated(method, input, len).unwrap(), whole[..len]);
        }
        assert_eq!(inflated(method, input, whole.len() + 1), None);
    }
}

#[test]
fn a_copy_may_be_longer_than_the_window() {
    let input = [&b"\x3fabc\x03\x00"[..], &[255; 4000], &[2]].concat();
    assert!(inflated(LZ4, &input, 1_020_024).unwrap() == b"abc".repeat(340_008));
}

#[test]
fn a_copy_from_nowhere_is_corrupt() {
    assert_eq!(inflated(PGLZ, b"\x02a\x00\x00", 4), None);
    assert_eq!(inflated(PGLZ, b"\x02a\x00\x02", 4), None);
    assert_eq!(inflated(2, b"\x00a", 1), None);
}

proptest! {
    #[test]
    fn any_input_gives_the_length_or_nothing(method in 0..2u32, input in vec(0..32u8, 0..40), len in 0..60usize) {
        prop_assert!(inflated(method, &input, len).is_none_or(|out| out.len() == len));
    }
}
