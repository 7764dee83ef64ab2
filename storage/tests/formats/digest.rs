//! The digest covers what never changes in a row, and nothing else.

use crate::support::sheet::{Sheet, header, noise};
use wal_delta_storage::page::Damage;
use wal_delta_storage::page::digest::of_row;

/// The hash as `docs/format.md` words it.
fn as_documented(line: u64, xmin: u64, columns: u64, body: &[u8]) -> u16 {
    const A: u64 = 0x9e37_79b9_7f4a_7c15;
    const B: u64 = 0xc2b2_ae3d_27d4_eb4f;
    let mix = |state: u64, word: u64| (state ^ word).wrapping_mul(A).rotate_left(29);
    let mut lanes = [mix(A, xmin | line << 32), mix(B, columns | 24 << 16 | (body.len() as u64) << 32), A, B];
    for index in 0..=body.len() / 8 {
        let word =
            (0..8).map(|byte| u64::from(*body.get(index * 8 + byte).unwrap_or(&0)) << (8 * byte)).sum();
        let lane = if index < body.len() / 32 * 4 { index % 4 } else { 0 };
        lanes[lane] = mix(lanes[lane], word);
    }
    let state = mix(mix(mix(lanes[0], lanes[1]), lanes[2]), lanes[3]);
    ((state ^ state >> 32).wrapping_mul(B) >> 48) as u16
}

#[test]
fn the_hash_is_the_documented_one() {
    for len in 1..100 {
        let body = noise(len, len as usize);
        assert_eq!(of_row(5, &header(1000), &body), as_documented(5, 1000, 3, &body), "{len} bytes");
    }
}

#[test]
fn exactly_the_immutable_bits_of_a_row_count() {
    let mut sheet = Sheet::new();
    sheet.insert(1000, &noise(1, 77)).unwrap();
    let start = sheet.row(1).offset.get();
    for (at, bit) in (0..100).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let immutable = matches!((at, bit), (0..4 | 18 | 22.., _) | (19 | 20, 0..3));
        let mut changed = sheet.clone();
        changed.bytes[start + at] ^= 1 << bit;
        assert_eq!(changed.page().check_digest().is_err(), immutable, "bit {bit} of byte {at}");
    }
}

#[test]
fn a_row_that_is_lost_shortened_or_on_another_line_is_noticed() {
    let mut sheet = Sheet::new();
    sheet.insert(1000, &[0; 41]).unwrap();
    sheet.insert(1000, &[1; 41]).unwrap();
    let changes: [fn(&mut Sheet); 3] = [
        |sheet| sheet.set_pointer(1, 3, 0, 0),
        |sheet| sheet.set_pointer(1, 1, 8120, 63),
        |sheet| sheet.bytes[24..32].rotate_left(4),
    ];
    for change in changes {
        let mut changed = sheet.clone();
        change(&mut changed);
        assert_eq!(changed.page().check_digest(), Err(Damage::Digest));
    }
}

/// Chance gives one in 65,536. Besides, a word's top bit always cancels bit 28 of its lane's next word.
#[test]
fn fewer_than_one_pair_of_flipped_bits_in_ten_thousand_cancels() {
    let (body, bits) = (noise(3, 104), 104 * 8);
    let sound = of_row(1, &header(1000), &body);
    let cancels = |&(a, b): &(usize, usize)| {
        let mut body = body.clone();
        body[a / 8] ^= 1 << (a % 8);
        body[b / 8] ^= 1 << (b % 8);
        of_row(1, &header(1000), &body) == sound
    };
    let pairs = (0..bits).flat_map(|a| (0..a).map(move |b| (a, b)));
    let (missed, all) = (pairs.clone().filter(cancels).count(), pairs.count());
    assert!(missed < all / 10_000, "{missed} of {all} were missed");
}
