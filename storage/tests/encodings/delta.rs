use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use wal_delta_storage::delta::{Anchor, DeltaError, Encoder, decode};

use crate::samples::{Document, Random, related};

fn decoded(source: &[u8], delta: &[u8], len: usize) -> Result<Vec<u8>, DeltaError> {
    let mut out = vec![0xa5; len];
    decode(source, delta, &mut out).map(|()| out)
}

/// The bytes that would be logged. Checks the whole contract of `encode` on the way.
pub fn logged(source: &[u8], target: &[u8], anchors: &[Anchor]) -> usize {
    let mut out = b"head".to_vec();
    let shorter = Encoder::default().encode(source, target, anchors, &mut out);
    let delta = out.strip_prefix(b"head").unwrap();
    if !shorter {
        assert!(delta.is_empty());
        return target.len();
    }
    assert!(delta.len() < target.len());
    assert!(decoded(source, delta, target.len()).unwrap() == target);
    delta.len()
}

/// The body of a row of `int` columns without nulls: one byte of padding, then the values.
fn ints(count: u32, value: impl Fn(u32) -> u32) -> Vec<u8> {
    std::iter::once(0).chain((1..=count).flat_map(|column| value(column).to_le_bytes())).collect()
}

fn mean(size: impl FnMut(u32) -> usize) -> usize {
    (1..=200).map(|row| row * 97).map(size).sum::<usize>().div_ceil(200)
}

#[test]
fn the_format_is_fixed() {
    let source = b"0123456789abcdefghij";
    let delta = [
        &[0x02][..],                     // copy 2
        &[0x42, b'X', b'Y'],             // literal 2
        &[0x83, 0x0c],                   // jump +6, copy 3
        &[0xe3, b'-'],                   // fill 3
        &[0x80, 0x1f],                   // jump -16
        &[0xca, 0x81, b'P', b'Q', 0x02], // masked 10
        b"R",
    ];
    assert_eq!(decoded(source, &delta.concat(), 23).unwrap(), b"01XYabc---P123456Q8Rabc");
    assert_eq!(decoded(b"", &[0xff, 0x81, 0x01, 7], 160).unwrap(), [7; 160]);
}

#[test]
fn damage_is_named() {
    let error = |delta: &[u8]| decoded(b"abcd", delta, 4).unwrap_err();
    assert_eq!(error(&[0x42, 1]), DeltaError::Truncated);
    assert_eq!(error(&[0x05]), DeltaError::PastTarget);
    assert_eq!(error(&[0x80, 0x01]), DeltaError::OutsideSource);
    assert_eq!(error(&[0x80, 0x02]), DeltaError::OutsideSource);
    assert_eq!(error(&[0xc2, 0x04, 1]), DeltaError::StrayMark);
    assert_eq!(error(&[0xff; 12]), DeltaError::Overflow);
}

#[test]
fn an_unchanged_row_costs_nothing() {
    for len in 1..100 {
        let row = Random(1).bytes(len);
        assert_eq!(logged(&row, &row, &[]), 0);
    }
}

#[test]
fn counters_cost_little_more_than_their_changed_bytes() {
    // Columns, every how many of them change, bytes of text after them, and the budget.
    for (columns, every, text, budget) in
        [(2, 2, 0, 4), (2, 1, 0, 5), (10, 1, 0, 18), (100, 1, 0, 155), (100, 2, 0, 105), (9, 1, 516, 17)]
    {
        let text = Random(1).bytes(text);
        let size = mean(|row| {
            let old = ints(columns, |column| row * column);
            let new = ints(columns, |column| row * column + u32::from(column % every == 0));
            logged(&[&old[..], &text].concat(), &[&new[..], &text].concat(), &[])
        });
        assert!(size <= budget, "{size} B for every {every} of {columns} columns");
    }
}

#[test]
fn every_set_of_changed_bytes_of_a_short_row_round_trips() {
    for len in 1..=17 {
        let source = Random(1).bytes(len);
        for changed in 0..1u32 << len {
            let target: Vec<_> = (0..len).map(|at| source[at] ^ (changed >> at & 1) as u8).collect();
            let size = logged(&source, &target, &[]);
            assert!(
                size <= 5 + changed.count_ones() as usize || changed.count_ones() > 6,
                "{changed:b}: {size}"
            );
        }
    }
}

/// The most that one changed byte may cost: a copy with a long length, and a literal.
const LONE_CHANGE: usize = 5;

#[test]
fn changes_at_any_distances_cost_no_more_than_apart() {
    let source = Random(1).bytes(1000);
    let gaps = || (1..=40).chain([62, 63, 64, 190, 191, 192]);
    for (second, third) in gaps().flat_map(|second| gaps().map(move |third| (second, third))) {
        let mut target = source.clone();
        for (count, at) in (1..).zip([300, 300 + second, 300 + second + third]) {
            target[at] ^= 1;
            let size = logged(&source, &target, &[]);
            assert!(
                size <= LONE_CHANGE * count,
                "{size} B for {count} changes, at gaps {second} and {third}"
            );
        }
    }
}

#[test]
fn anchors_follow_columns_past_new_nulls() {
    let anchors: Vec<_> =
        (0..50).map(|kept| Anchor { source: 5 + 8 * kept, target: 17 + 4 * kept }).collect();
    let size = mean(|row| {
        let new = [&[0xaa; 12][..], &[0x0a, 0, 0, 0], &ints(50, |kept| row * 2 * kept)].concat();
        logged(&ints(100, |column| row * column), &new, &anchors)
    });
    assert!(size <= 110, "{size}");
}

#[test]
fn a_delta_is_repeated_only_for_rows_that_it_fits() {
    let anchors: Vec<_> = (1..20).map(|column| Anchor { source: 8 * column, target: 4 * column }).collect();
    let mut encoder = Encoder::default();
    for row in 1..30 {
        let source = ints(40, |column| (row * 40 + column).wrapping_mul(0x9e37_79b9));
        let mut target: Vec<u8> = source.chunks(4).step_by(2).flatten().copied().collect();
        target[30] ^= u8::from(row % 5 == 0);
        target.truncate(if row % 7 == 0 { 8 } else { 80 });
        let mut delta = vec![7];
        if encoder.encode(&source, &target, &anchors, &mut delta) {
            assert_eq!(decoded(&source, &delta[1..], target.len()).as_ref(), Ok(&target));
            assert_eq!(delta.len() - 1, logged(&source, &target, &anchors));
        } else {
            assert_eq!((delta, target.len()), (vec![7], 8));
        }
    }
}

#[test]
fn padding_shrinks_without_a_source() {
    let row = [&ints(3, |column| column * 1001)[..], &[0xab], &[b' '; 84]].concat();
    assert_eq!(logged(&[], &row, &[]), 18);
}

#[test]
fn a_key_of_an_inline_document_costs_little_more_than_its_value() {
    let mut random = Random(1);
    let size = mean(|_| {
        let mut document = Document::new(30, &mut random);
        let old = document.bytes();
        document.set_a_key(&mut random);
        logged(&old, &document.bytes(), &[])
    });
    assert!(size <= 45, "{size}");
}

#[test]
fn a_moved_block_is_found() {
    let text = Random(1).words(200);
    assert!(logged(&text[..600], &text[300..700], &[]) <= 108);
    assert!(logged(&text[300..700], &text[200..600], &[]) <= 108);
}

#[test]
fn a_shifted_array_of_similar_numbers_is_found() {
    let size = logged(&ints(1500, |column| column), &ints(1500, |column| column + 3), &[]);
    assert!(size <= 30, "{size}");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn any_edit_round_trips((source, target) in prop_oneof![related(40), related(2000)]) {
        prop_assert!(logged(&source, &target, &[]) <= target.len());
        prop_assert!(logged(&[], &target, &[]) <= target.len());
    }

    #[test]
    fn scattered_changes_in_place_round_trip(
        source in prop_oneof![vec(any::<u8>(), 1..20), vec(any::<u8>(), 20..2000)],
        changes in prop_oneof![vec(any::<(Index, u8)>(), 0..6), vec(any::<(Index, u8)>(), 0..400)],
    ) {
        let mut target = source.clone();
        changes.iter().for_each(|(at, byte)| target[at.index(source.len())] = *byte);
        let size = logged(&source, &target, &[]);
        prop_assert!(changes.len() > 5 || size <= LONE_CHANGE * changes.len(), "{size} B");
    }

    #[test]
    fn wrong_anchors_are_harmless(
        (source, target) in related(300),
        mut places in vec((0..320usize, prop_oneof![9 => 0..320usize, 1 => any::<usize>()]), 0..12),
        ascending: bool,
    ) {
        if ascending {
            places.sort_unstable();
        }
        let anchors: Vec<_> = places.into_iter().map(|(target, source)| Anchor { source, target }).collect();
        prop_assert!(logged(&source, &target, &anchors) <= target.len());
    }

    #[test]
    fn short_columns_that_move_round_trip(
        columns in vec((vec(0..3u8, 0..10), vec(0..3u8, 3..10), 0..20u8), 0..150),
        long_gap in prop_oneof![Just(0), 0..200usize],
    ) {
        let (mut source, mut target, mut anchors) = (Vec::new(), Vec::new(), Vec::new());
        for (dropped, kept, roll) in columns {
            source.extend(dropped);
            source.resize(source.len() + if roll == 0 { long_gap } else { 0 }, 9);
            anchors.push(Anchor { source: source.len() + usize::from(roll == 1), target: target.len() });
            source.extend(&kept);
            target.extend(kept.iter().map(|byte| byte ^ u8::from(roll == 2)));
        }
        prop_assert!(logged(&source, &target, &anchors) <= target.len());
        prop_assert!(logged(&source[..source.len() / 2], &target, &anchors) <= target.len());
    }

    #[test]
    fn bytes_after_the_source_change_nothing((source, target) in related(500), garbage in vec(any::<u8>(), 1..50)) {
        let mut delta = Vec::new();
        if Encoder::default().encode(&source, &target, &[], &mut delta) {
            prop_assert_eq!(decoded(&[source, garbage].concat(), &delta, target.len()), Ok(target));
        }
    }

    #[test]
    fn earlier_calls_change_nothing(earlier in related(900), (source, target) in related(500)) {
        let (mut used, mut first, mut second) = (Encoder::default(), Vec::new(), Vec::new());
        used.encode(&earlier.0, &earlier.1, &[], &mut Vec::new());
        used.encode(&source, &target, &[], &mut first);
        Encoder::default().encode(&source, &target, &[], &mut second);
        prop_assert_eq!(first, second);
    }

    #[test]
    fn the_verdict_on_any_bytes_ignores_the_sources_content(
        delta in vec(any::<u8>(), 0..12),
        source in vec(any::<u8>(), 0..200),
        len in 0..200usize,
    ) {
        prop_assert_eq!(decoded(&source, &delta, len).err(), decoded(&vec![0; source.len()], &delta, len).err());
    }
}

#[test]
fn the_proof_of_a_delta_refuses_any_that_gives_another_target() {
    let (source, target) = (b"0123456789abcdefghijklmnopqrstuv", b"0123456789abcdefXhijklmnopqrstuv");
    let (mut encoder, mut delta) = (Encoder::default(), Vec::new());
    assert!(encoder.encode(source, target, &[], &mut delta) && encoder.rebuilds(source, &delta, target));
    assert!(!encoder.rebuilds(source, &delta, source));
    assert!(!encoder.rebuilds(source, &delta[..delta.len() - 1], target));
    assert!(!encoder.rebuilds(source, &[], target));
}

proptest::proptest! {
    #[test]
    fn an_overlay_gives_its_target_whatever_lies_beyond_the_source(
        source in proptest::collection::vec(0..3u8, 0..600),
        target in proptest::collection::vec(0..3u8, 0..600),
        calm in 0..400usize,
    ) {
        use wal_delta_storage::delta::overlay;
        let [source, target] = [source, target].map(|bytes| [vec![1; calm], bytes].concat());
        let (mut encoded, mut place) = (Vec::new(), source.clone());
        assert!(overlay::encode(&source, &target, &mut encoded));
        place.resize(target.len(), 0xff);
        assert_eq!((overlay::apply(&encoded, &mut place), place), (Ok(()), target));
    }
}
