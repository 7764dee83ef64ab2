//! Any bytes, and valid bytes with a few changed, give a value or an error: never a panic or a loop.

mod checks;
#[path = "../support/mod.rs"]
mod support;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use std::sync::LazyLock;
use support::sheet::{Sheet, noise};
use support::xacts::Xacts;
use wal_delta_storage::delta::Encoder;
use wal_delta_storage::ids::{Tid, Xid};
use wal_delta_storage::mvcc::freeze::Freeze;
use wal_delta_storage::page::PAGE_SIZE;
use wal_delta_storage::row::Xmax;
use wal_delta_storage::upkeep::prune::Pruning;
use wal_delta_storage::wal::record::{Basis, CleanupPlan, Kind, Link, Restate, Settle};

/// A page with chains, redirects, dead lines and holes, and a log with every kind that has a payload.
static SAMPLE: LazyLock<Sheet> = LazyLock::new(|| {
    let mut sheet = Sheet::new();
    let body = |row: u32, version: u32| [noise(row, 60), vec![b' '; 30], noise(version, 3)].concat();
    for row in 0..12 {
        let mut line = sheet.insert(96, &body(row, 0)).unwrap();
        for version in 0..row % 4 {
            let xid = 97 + version * 2 + row % 2;
            line = sheet
                .update_as(xid, line, &body(row, xid), |plan| {
                    plan.basis =
                        [Basis::Nothing, Basis::Fresh, Basis::Lent { recent: false }][version as usize];
                })
                .unwrap();
        }
        match row % 6 {
            0 => sheet.delete(97, line),
            1 => {
                sheet.mark(Kind::Lock, line, Xmax::key_sharer(Xid(102)), Link::To(Tid { block: 3, line: 4 }))
            }
            _ => {}
        }
    }
    sheet.prune(&Xacts::default(), 98, true);

    let line = sheet.insert(104, &noise(1, 9)).unwrap();
    let (page, row) = (sheet.page(), sheet.row(line));
    let mut payloads = [const { Vec::new() }; 4];
    let settle = Settle { line, offset: row.offset, decoded: true };
    settle.encode(&mut payloads[0]);
    let freezes = [(row.offset, Freeze { xmin: true, xmax: Some(Xmax::key_sharer(Xid(9))) })];
    CleanupPlan {
        block: 7,
        moves: &[],
        page,
        pruning: &Pruning::default(),
        freezes: &freezes,
        horizon: Xid(9),
        trim_lines: true,
    }
    .encode(&mut payloads[1]);
    let (place, body) = Restate { offset: row.offset, body: row.row.body() }.parts();
    payloads[2] = [&place, body].concat();
    settle.encode(&mut payloads[3]);
    for (kind, payload) in
        [Kind::Confirm, Kind::Cleanup, Kind::Restate, Kind::Abandon].into_iter().zip(payloads)
    {
        sheet.apply(kind, 104, payload);
    }
    sheet
});

/// What follows a payload in WAL.
const DIGEST: [u8; 2] = [1, 2];

type Changes = Vec<(Index, u8)>;

fn changes() -> impl Strategy<Value = Changes> {
    vec((any::<Index>(), prop_oneof![any::<u8>(), (0..8).prop_map(|bit| 1u8 << bit)]), 0..4)
}

fn change(bytes: &mut [u8], changes: &Changes) {
    for (at, flip) in changes {
        bytes[at.index(bytes.len())] ^= flip;
    }
}

fn bytes(max: usize) -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(any::<u8>(), 0..max), vec(0..4u8, 0..max)]
}

#[test]
fn the_sample_has_every_kind_with_a_payload() {
    let missing: Vec<_> =
        Kind::ALL.into_iter().filter(|kind| SAMPLE.log.iter().all(|r| r.0 != *kind)).collect();
    assert_eq!(missing, [Kind::Image]);
}

#[test]
fn every_prefix_and_bit_flip_of_a_record() {
    for (kind, _, payload) in &SAMPLE.log {
        let payload = [&payload[..], &DIGEST].concat();
        for len in 0..=payload.len() {
            checks::record(kind.info(), &payload[..len], &SAMPLE.bytes);
        }
        for bit in 0..payload.len().min(24) * 8 {
            let mut payload = payload.clone();
            payload[bit / 8] ^= 1 << (bit % 8);
            checks::record(kind.info(), &payload, &SAMPLE.bytes);
        }
    }
}

#[test]
fn every_bit_flip_outside_the_gap_of_a_page() {
    let page = SAMPLE.page();
    for at in (0..page.upper() - page.gap()).chain(page.upper()..PAGE_SIZE) {
        for bit in 0..8 {
            let mut bytes = *page.bytes();
            bytes[at] ^= 1 << bit;
            checks::page(&bytes);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases * 8, ..Default::default() })]

    #[test]
    fn any_record_on_any_page(info: u8, payload in bytes(48), seed: u32) {
        checks::record(info, &payload, &noise(seed, PAGE_SIZE).try_into().unwrap());
    }

    #[test]
    fn a_changed_record(which: Index, other_kind: Option<u8>, changes in changes(), tail in bytes(4)) {
        let (kind, _, payload) = which.get(&SAMPLE.log);
        let mut payload = [&payload[..], &DIGEST, &tail].concat();
        change(&mut payload, &changes);
        checks::record(other_kind.unwrap_or(kind.info()), &payload, &SAMPLE.bytes);
    }

    #[test]
    fn any_delta(source in bytes(200), delta in bytes(16), len in 0..300usize, slice: [usize; 2]) {
        checks::delta(&source, &delta, len);
        checks::patch(&source, &delta, len, slice);
    }

    #[test]
    fn a_changed_delta(seed: u32, edits in changes(), cut in 0..300usize, changes in changes(), slice: [usize; 2]) {
        let source = noise(seed, 300);
        let mut target = [&source[..cut], &[0; 20], &source[cut / 2..]].concat();
        change(&mut target, &edits);
        let mut delta = Vec::new();
        prop_assume!(Encoder::default().encode(&source, &target, &[], &mut delta) && !delta.is_empty());
        change(&mut delta, &changes);
        checks::delta(&source, &delta, target.len());
        checks::patch(&source, &delta, target.len(), slice);
    }

    #[test]
    fn any_page(seed: u32, lines in 0..300u16, upper in 0..1024u16, flags: u8, rest in bytes(400)) {
        checks::page(&noise(seed, PAGE_SIZE).try_into().unwrap());
        let head = [flags.into(), 24 + lines * 4, upper * 8, seed as u16].map(u16::to_le_bytes);
        checks::page(&checks::page_from(&[head.as_flattened(), &rest].concat()));
    }

    #[test]
    fn a_changed_page(in_front in changes(), in_rows in changes(), copy: Option<[Index; 2]>) {
        let (page, mut bytes) = (SAMPLE.page(), *SAMPLE.bytes);
        change(&mut bytes[..page.upper() - page.gap()], &in_front);
        change(&mut bytes[page.upper()..], &in_rows);
        if let Some(lines) = copy {
            let [from, to] = lines.map(|line| 24 + 4 * line.index(page.lines().into()));
            bytes.copy_within(from..from + 4, to);
        }
        checks::page(&bytes);
    }
}
