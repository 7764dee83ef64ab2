//! The digest is the documented one, and a page of format version 1 moves to it.

use crate::support::sheet::{Sheet, header, noise};
use wal_delta_storage::page::digest::of_row;
use wal_delta_storage::page::{Damage, Form, LOCAL_FLAGS_AT, PARTLY_PROVED, PageMut, digest};
use wal_delta_storage::wal::repair::prove;

const A: u64 = 0x9e37_79b9_7f4a_7c15;
const B: u64 = 0xc2b2_ae3d_27d4_eb4f;

fn mix(state: u64, word: u64) -> u64 {
    (state ^ word).wrapping_mul(A).rotate_left(29)
}

fn finish(state: u64) -> u16 {
    ((state ^ state >> 32).wrapping_mul(B) >> 48) as u16
}

/// A row's hash as `docs/format.md` words it.
fn as_documented(line: u64, xmin: u64, columns: u64, body: &[u8]) -> u16 {
    let mut lanes = [mix(A, xmin | line << 32), mix(B, columns | 24 << 16 | (body.len() as u64) << 32), A, B];
    for index in 0..=body.len() / 8 {
        let word =
            (0..8).map(|byte| u64::from(*body.get(index * 8 + byte).unwrap_or(&0)) << (8 * byte)).sum();
        let lane = if index < body.len() / 32 * 4 { index % 4 } else { 0 };
        lanes[lane] = mix(lanes[lane], word);
    }
    finish(mix(mix(mix(lanes[0], lanes[1]), lanes[2]), lanes[3]))
}

#[test]
fn the_hash_is_the_documented_one() {
    for len in 1..100 {
        let body = noise(len, len as usize);
        assert_eq!(of_row(5, &header(1000), &body), as_documented(5, 1000, 3, &body), "{len} bytes");
    }
}

#[test]
fn the_sum_is_the_documented_one() {
    let mut sheet = Sheet::new();
    sheet.insert(10, b"x").unwrap();
    sheet.update(11, 1, b"y").unwrap();
    let terms = [
        finish(mix(A, 32 | 8136 << 16)),
        finish(mix(B, 8160 | 1 << 15 | 24 << 17 | 1 << 32)),
        as_documented(1, 10, 3, b"x"),
        finish(mix(0, 11 | 0x4000 << 32) ^ (7 | 2 << 32)),
        finish(mix(B, 8136 | 1 << 15 | 24 << 17 | 2 << 32)),
        as_documented(2, 11, 3, b"y"),
        finish(mix(0, 0x8000 << 32 | 0x2000 << 48)),
    ];
    assert_eq!(sheet.page().digest(), terms.into_iter().fold(0, u16::wrapping_add));
}

/// Two rows, of which the first is deleted.
fn in_first_format() -> Sheet {
    let mut sheet = Sheet::new();
    (0..2).for_each(|_| _ = sheet.insert(10, b"x"));
    sheet.delete(11, 1);
    let digest = digest::of_first_format(sheet.page()).unwrap();
    assert_eq!(digest, as_documented(1, 10, 3, b"x").wrapping_add(as_documented(2, 10, 3, b"x")));
    PageMut(&mut sheet.bytes).seal(Form::First, digest);
    sheet
}

#[test]
fn a_write_moves_a_page_to_the_current_format_and_hides_no_damage() {
    for (damage, verdict) in [(0, Ok(())), (1, Err(Damage::Digest))] {
        let mut sheet = in_first_format();
        sheet.bytes[8183] ^= damage;
        assert_eq!((sheet.page().form(), sheet.page().check_digest()), (Form::First, verdict));
        sheet.delete(12, 2);
        assert_eq!((sheet.page().form(), sheet.page().check_digest()), (Form::Current, verdict));
    }
}

#[test]
fn a_page_that_was_repaired_in_the_first_format_stays_partly_proved() {
    let mut sheet = in_first_format();
    sheet.bytes[LOCAL_FLAGS_AT] = prove(sheet.page(), |_, _| {}).unwrap();
    sheet.delete(12, 2);
    assert_eq!(prove(sheet.page(), |_, _| {}), Ok(PARTLY_PROVED));
    assert_eq!(prove(Sheet::new().page(), |_, _| {}), Ok(0));
}

#[test]
fn a_page_does_not_pass_for_one_of_the_first_format() {
    let mut sheet = in_first_format();
    sheet.delete(12, 2);
    let digest = sheet.page().digest();
    PageMut(&mut sheet.bytes).seal(Form::First, digest);
    assert_eq!(sheet.page().check_digest(), Err(Damage::Digest));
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
