use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use std::borrow::Cow;
use std::ops::Range;
use wal_delta_storage::delta::decode;
use wal_delta_storage::toast::patch::{self, Patch, PatchError, Reader};
use wal_delta_storage::toast::{CHUNK_LEN, ValuePointer};

use crate::samples::{Document, Random, related};

pub fn pointer(base: &[u8], stored_len: usize) -> ValuePointer {
    ValuePointer { value_id: 0x4321, raw_size: base.len() as u32 + 4, ext_info: 1 << 30 | stored_len as u32 }
}

pub fn applied(stored: &[u8], base: &[u8]) -> Result<Vec<u8>, PatchError> {
    let patch = Patch::parse(stored)?;
    let mut out = vec![0xa5; patch.result_len()];
    patch.apply(base, &mut out).map(|()| out)
}

fn wrapped(base: &[u8], result_len: usize, delta: &[u8]) -> Vec<u8> {
    Patch::new(pointer(base, 9), base, result_len, 7, delta).unwrap().encode()
}

fn stored(base: &[u8], target: &[u8]) -> Vec<u8> {
    wrapped(base, target.len(), &patch::diff(base, target, usize::MAX).unwrap())
}

/// A slice of a patch's result, read as the server does, and how many bytes of patch and base that took.
fn slice_of(
    chunks: &[(i32, Cow<[u8]>)],
    base: &[u8],
    slice: Range<usize>,
) -> Result<(Vec<u8>, usize), PatchError> {
    let heads = if patch::is_head(&chunks[0].1) { &chunks[..1] } else { chunks };
    let head: Vec<u8> = heads.iter().flat_map(|(_, data)| data.to_vec()).collect();
    let (mut out, mut cost) = (vec![0xa5; slice.len()], head.len());
    let mut reader = Reader::new(Patch::parse(&head)?, slice.start, &mut out)?;
    for (_, data) in chunks.iter().filter(|(number, _)| patch::segments_from(slice.start).contains(number)) {
        if reader.needs_segment() {
            reader.add_segment(data)?;
            cost += data.len();
        }
    }
    for span in reader.spans()? {
        cost += span.len();
        span.clone().step_by(997).for_each(|at| reader.take(at, &base[at..span.end.min(at + 997)]));
    }
    reader.finish().map(|()| (out, cost))
}

/// A value with every kind of edit, each longer than a chunk.
fn much_edited() -> (Vec<u8>, Vec<u8>) {
    let mut random = Random(1);
    let base = random.bytes(600_000);
    let mut dotted = base[100_000..200_000].to_vec();
    dotted.iter_mut().step_by(5).for_each(|byte| *byte ^= 1);
    let shuffled: Vec<u8> = base[200_000..500_000].chunks(200).rev().flatten().copied().collect();
    let parts = [&base[500_000..], &random.bytes(90_000), &dotted, &[0; 9000], &shuffled, &base[..100_000]];
    let target = parts.concat();
    (base, target)
}

#[test]
fn a_range_of_a_long_patch_costs_that_range() {
    let (base, target) = much_edited();
    let stored = stored(&base, &target);
    let chunks = patch::chunks(&stored).unwrap();
    assert!(chunks.iter().all(|(_, data)| data.len() <= CHUNK_LEN) && chunks.is_sorted_by(|a, b| a.0 < b.0));
    assert!(chunks.len() * CHUNK_LEN < stored.len() * 11 / 10);
    assert!(slice_of(&chunks, &base, 0..target.len()).unwrap().0 == target);
    for start in (0..target.len() - 5000).step_by(1231) {
        let (bytes, cost) = slice_of(&chunks, &base, start..start + 5000).unwrap();
        assert!(bytes == target[start..start + 5000] && cost < 5000 + 3 * CHUNK_LEN, "{start}: {cost}");
    }
}

#[test]
fn a_lost_or_damaged_segment_shows() {
    let (base, target) = much_edited();
    let stored = stored(&base, &target);
    let chunks = patch::chunks(&stored).unwrap();
    for at in [1, 2, chunks.len() - 1] {
        let mut bad = chunks.clone();
        bad[at].1.to_mut()[9] ^= 1;
        assert_eq!(slice_of(&bad, &base, 0..target.len()), Err(PatchError::Damaged));
        bad.remove(at);
        assert!(matches!(slice_of(&bad, &base, 0..target.len()), Err(PatchError::MissingSegment(_))));
    }
}

#[test]
fn a_long_patch_of_version_1_is_read() {
    let (base, target) = much_edited();
    let chunks = [(0, stored(&base, &target).into())];
    assert!(slice_of(&chunks, &base, 150_000..400_000).unwrap().0 == target[150_000..400_000]);
}

#[track_caller]
fn assert_diff_within(base: &[u8], target: &[u8], limit: usize) {
    let delta = patch::diff(base, target, limit).expect("over the limit");
    let mut out = vec![0; target.len()];
    decode(base, &delta, &mut out).unwrap();
    assert!(out == target);
}

/// Short jumps, which the decoder of rows takes in runs, around a few bytes of any kind.
fn any_delta() -> impl Strategy<Value = Vec<u8>> {
    let jumps =
        || vec((0x80..0x8au8, 0..12u8).prop_map(<[u8; 2]>::from), 0..24).prop_map(Vec::into_flattened);
    let mixed = (jumps(), vec(any::<u8>(), 0..3), jumps()).prop_map(|(a, b, c)| [a, b, c].concat());
    prop_oneof![vec(any::<u8>(), 0..8), mixed]
}

#[test]
fn the_format_is_fixed() {
    let base = b"The quick brown fox jumps over the lazy dog";
    let bytes = [
        &b"\x01\x21\x43\x00\x00\x2f\x00\x00\x00\x09\x00\x00\x40"[..],
        b"\xde\x6c\x9d\xdf\x2b\x00\x00\x00\x07\x00\x00\x00",
        b"\x10\x43cat",
        b"\x91\x79\xc3\x8b",
    ]
    .concat();
    assert_eq!(wrapped(base, 43, b"\x10\x43cat"), bytes);
    assert_eq!(applied(&bytes, base).unwrap(), b"The quick brown cat jumps over the lazy dog");
    assert_eq!(Patch::parse(&bytes).unwrap().base().stored_len(), 9);
}

#[test]
fn a_later_version_is_refused() {
    assert_eq!(Patch::parse(&[3; 40]), Err(PatchError::UnknownVersion(3)));
}

#[test]
fn edits_anywhere_cost_their_own_bytes() {
    let mut random = Random(1);
    let (base, new) = (random.words(5000), random.bytes(3000));
    let (front, back) = base.split_at(12_345);
    assert_diff_within(&base, &[&base, &new[..]].concat(), 3010);
    assert_diff_within(&base, &[&new, &base[..]].concat(), 3010);
    assert_diff_within(&base, &[front, &new, back].concat(), 3010);
    assert_diff_within(&base, &[&new, &base[..], b"."].concat(), 3015);
    assert_diff_within(&base, &[front, &back[5000..]].concat(), 10);
    assert_diff_within(&base, &[back, front].concat(), 12);
    assert_diff_within(&base, &[&base[..], &base].concat(), 10);
    assert_diff_within(&base, &[front, &[0; 50_000], back].concat(), 20);
}

#[test]
fn lines_that_look_alike_do_not_hide_a_shift() {
    let lines = |numbers: std::ops::Range<u32>| -> Vec<u8> {
        numbers
            .flat_map(|n| format!("2024-01-01 INFO request {n:06} was served from the cache\n").into_bytes())
            .collect()
    };
    assert_diff_within(&lines(0..2000), &lines(10..2010), 400);
    assert_diff_within(&lines(0..2000), &lines(10..2001), 200);
}

#[test]
fn a_documents_offset_table_costs_a_few_bytes_for_each_offset() {
    let mut random = Random(1);
    let mut document = Document::new(800, &mut random);
    let base = document.bytes();
    for edits in 1..=100 {
        document.set_a_key(&mut random);
        assert_diff_within(&base, &document.bytes(), 140 + 45 * edits);
    }
}

#[test]
fn unrelated_values_have_no_patch() {
    let mut random = Random(1);
    assert_eq!(patch::diff(&random.words(5000), &random.words(5000), 16_000), None);
    assert_eq!(patch::diff(&random.bytes(33_000), &random.bytes(33_000), 32_000), None);
}

#[test]
fn a_thinly_indexed_value_still_finds_its_blocks() {
    let base = Random(1).bytes(9 << 20);
    let target: Vec<u8> = base.chunks(100_003).rev().collect::<Vec<_>>().join(&b"between"[..]);
    assert_diff_within(&base, &target, 95 * 17);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn any_edit_round_trips((base, target) in related(8000)) {
        prop_assert_eq!(applied(&stored(&base, &target), &base), Ok(target));
    }

    #[test]
    fn the_limit_holds((base, target) in related(8000), limit in 0..1000usize) {
        if let Some(delta) = patch::diff(&base, &target, limit) {
            prop_assert!(delta.len() <= limit);
            prop_assert_eq!(applied(&wrapped(&base, target.len(), &delta), &base), Ok(target));
        }
    }

    #[test]
    fn a_slice_needs_only_its_span_of_the_base((base, target) in related(1000), start: Index, len: Index) {
        let start = start.index(target.len() + 1);
        let slice = start..start + len.index(target.len() - start + 1);
        let stored = stored(&base, &target);
        let (out, _) = slice_of(&patch::chunks(&stored).unwrap(), &base, slice.clone()).unwrap();
        prop_assert_eq!(out, &target[slice]);
    }

    #[test]
    fn damage_is_detected((mut base, target) in related(500), place: Index, flip in 1..=255u8) {
        let good = stored(&base, &target);
        let (mut bad, at) = (good.clone(), place.index(good.len()));
        bad[at] ^= flip;
        prop_assert!(Patch::parse(&bad).is_err());
        prop_assert!(Patch::parse(&good[..at]).is_err());
        if !base.is_empty() {
            *place.get_mut(&mut base) ^= flip;
            prop_assert_eq!(applied(&good, &base), Err(PatchError::WrongBase));
        }
    }

    #[test]
    fn patches_agree_with_rows_on_any_delta(delta in any_delta(), len in 0..200usize) {
        let base = Random(1).bytes(150);
        let stored = wrapped(&base, len, &delta);
        let mut out = vec![0; len];
        prop_assert_eq!(decode(&base, &delta, &mut out).ok().map(|()| out), applied(&stored, &base).ok());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20))]

    #[test]
    fn large_values_round_trip((base, target) in related(400_000)) {
        let stored = stored(&base, &target);
        prop_assert!(slice_of(&patch::chunks(&stored).unwrap(), &base, 0..target.len()).unwrap().0 == target);
    }
}
