//! The records of leaves, byte for byte, and on bytes that are wrong.

use crate::model::{Entry, LINKS, Operation, entries_of, page_of};
use fastrand::Rng;
use wal_delta_storage::ids::Tid;
use wal_delta_storage::leaf::deletion::{Candidate, candidates};
use wal_delta_storage::leaf::forecast::{Effect, Forecast};
use wal_delta_storage::leaf::page::{LeafMut, SPECIAL, flag};
use wal_delta_storage::leaf::{Kind, Leaf, Links, Posting, Record, Skeleton};
use wal_delta_storage::page::{PAGE_SIZE, PageBytes};
use wal_delta_storage::wal::record::RecordError;

fn entry(key: u64, blocks: &[u32]) -> Entry {
    Entry {
        key: key.to_le_bytes().into(),
        rows: blocks.iter().map(|&block| Tid { block, line: 1 }).collect(),
    }
}

/// Three tuples in line order, and then two that were inserted at lines 2 and 1.
fn sample() -> PageBytes {
    let mut page = page_of(LINKS, &[entry(10, &[1]), entry(20, &[2, 3, 4]), entry(30, &[5])]);
    for (line, key) in [(2, 15), (1, 5)] {
        Operation::Insert(line, entry(key, &[3])).apply_to_page(&mut page).unwrap();
    }
    page
}

fn skeleton_of(page: &PageBytes) -> Vec<u8> {
    Skeleton::encode(Leaf(page)).unwrap()
}

/// WAL outlives releases, so these bytes must never change.
#[test]
fn payloads_are_as_documented() {
    let shape = (5 | 2 << 9 | ((SPECIAL as u32 - 104) / 8) << 18).to_le_bytes();
    let digest = 0x74ab_4d12_u32.to_le_bytes();
    let order = (1_u32 | 3 << 9).to_le_bytes();
    assert_eq!(
        skeleton_of(&sample()),
        [&shape[..], &[7, 0, 0, 0, 9, 0, 0, 0], &digest, &order[..3]].concat()
    );
    let place = (4 | ((SPECIAL as u32 - 56) / 8) << 9).to_le_bytes();
    assert_eq!(
        Posting::encode(Leaf(&sample()), 4).unwrap(),
        [&place[..], &digest, &entry(20, &[2, 3, 4]).bytes()].concat()
    );
}

#[test]
fn tuples_in_line_order_cost_nothing() {
    let entries: Vec<_> = (0..407).map(|key| entry(key, &[1])).collect();
    assert_eq!(skeleton_of(&page_of(LINKS, &entries)).len(), 16);
}

#[test]
fn only_the_tuple_area_is_needed() {
    for flags in [0, flag::ROOT, flag::INCOMPLETE_SPLIT] {
        let (mut page, links) = (sample(), Links { flags: flag::LEAF | flags, ..LINKS });
        LeafMut(&mut page).set_links(links);
        let mut found = [0xff; PAGE_SIZE];
        found[SPECIAL - 104..SPECIAL].copy_from_slice(Leaf(&page).tuple_area());
        assert!(Record::decode(Kind::Skeleton, &skeleton_of(&page)).unwrap().redo(&mut found));
        assert_eq!((entries_of(&found), Leaf(&found).links()), (entries_of(&page), links));
    }
}

#[test]
fn every_flipped_bit_leaves_the_leaf_unproved_and_open_to_inserts() {
    let payload = skeleton_of(&sample());
    for bit in (SPECIAL - 104) * 8..SPECIAL * 8 {
        let mut page = sample();
        page[bit / 8] ^= 1 << (bit % 8);
        assert!(!Record::decode(Kind::Skeleton, &payload).unwrap().redo(&mut page), "bit {bit}");
        Operation::Insert(6, entry(40, &[1])).apply_to_page(&mut page).unwrap();
        assert!(!Leaf(&page).is_proved());
    }
}

#[test]
fn hints_do_not_count() {
    let mut hinted = sample();
    LeafMut(&mut hinted).set_dead(3);
    assert_eq!(skeleton_of(&hinted), skeleton_of(&sample()));
}

#[test]
fn leaf_that_could_not_be_rebuilt_gets_no_skeleton() {
    let with = |edit: fn(&mut PageBytes)| {
        let mut page = sample();
        edit(&mut page);
        Skeleton::encode(Leaf(&page))
    };
    assert_eq!(with(|page| page[SPECIAL + 12] = 0), None, "an internal page");
    assert_eq!(with(|page| page[SPECIAL + 12] |= flag::HALF_DEAD as u8), None);
    assert_eq!(with(|page| page[14] -= 8), None, "a gap below the tuples");
    assert_eq!(with(|page| page[12] -= 4), None, "a tuple with no line");
    assert_eq!(with(|page| page.copy_within(24..28, 28)), None, "a tuple with two lines");
}

#[test]
fn later_formats_are_refused() {
    for (kind, mut payload) in [
        (Kind::Skeleton, skeleton_of(&sample())),
        (Kind::Posting, Posting::encode(Leaf(&sample()), 4).unwrap()),
    ] {
        assert_eq!(Record::decode(kind, &payload[..payload.len() - 1]), Err(RecordError::Length));
        payload[3] |= 0x80;
        assert_eq!(Record::decode(kind, &payload), Err(RecordError::UnknownFlag));
    }
}

#[test]
fn nothing_panics_on_any_bytes() {
    let (mut rng, mut replayed) = (Rng::with_seed(1), 0);
    for round in 0..20_000 {
        let (kind, mut page) = (Kind::ALL[round % 2], sample());
        let mut payload =
            if round % 2 == 0 { skeleton_of(&page) } else { Posting::encode(Leaf(&page), 4).unwrap() };
        for _ in 0..rng.usize(..6) {
            let (at, last) =
                ([rng.usize(8..48), rng.usize(SPECIAL - 104..PAGE_SIZE)][rng.usize(..2)], payload.len() - 1);
            page[at] = rng.u8(..);
            payload[rng.usize(..=last)] ^= rng.u8(..2) << rng.u8(..8);
        }
        Skeleton::encode(Leaf(&page));
        candidates(Leaf(&page), 1);
        if let Ok(record) = Record::decode(kind, &payload) {
            record.redo(&mut page);
            assert!(kind == Kind::Posting || Leaf(&page).has_sound_header());
            replayed += 1;
        }
    }
    assert!(replayed > 10_000);
}

#[test]
fn deletion_asks_about_the_table_pages_that_are_read_anyway() {
    let mut page = sample();
    assert_eq!(candidates(Leaf(&page), 5), []);
    LeafMut(&mut page).set_dead(3);
    let candidate = |line, block, dead| Candidate { row: Tid { block, line: 1 }, line, dead };
    // Line 1 is the high key.
    assert_eq!(
        candidates(Leaf(&page), 5),
        [candidate(3, 3, true), candidate(4, 3, false), candidate(5, 5, false)]
    );
}

#[test]
fn forecast_puts_an_image_off_until_tuples_move() {
    let (mut forecast, page) = (Forecast::default(), sample());
    assert_eq!(forecast.bytes_for(Effect::Move, 1, None), 0);
    for (effect, bytes) in [(Effect::Move, 6000), (Effect::Split, 3000)] {
        assert_eq!(forecast.bytes_for(Effect::Small, 1, Some((Leaf(&page), 6000))), 64);
        assert_eq!([(); 2].map(|()| forecast.bytes_for(effect, 1, None)), [bytes, 0]);
    }
    assert_eq!(forecast.bytes_for(Effect::Small, 1, Some((Leaf(&[0; PAGE_SIZE]), 6000))), 6000);
}
