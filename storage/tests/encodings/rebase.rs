//! One value edited many times, with real patches and deltas, and a model of the records around them.

use wal_delta_storage::toast::CHUNK_LEN;
use wal_delta_storage::toast::patch::{self, Patch};
use wal_delta_storage::toast::rebase;

use crate::delta::logged;
use crate::patch::{applied, pointer};
use crate::samples::{Document, Random};

/// The WAL of an update's row and commit, and of each chunk row's insert, index entry and delete.
const UPDATE_COST: usize = 150;
const CHUNK_ROW_COST: usize = 200;

/// About what pglz makes of the sample values.
fn compressed_len(value: &[u8]) -> usize {
    value.len() * 52 / 100
}

#[derive(Clone, Copy)]
enum Policy {
    Product,
    RebaseEvery(usize),
}

/// The mean WAL per update. A checkpoint comes before every `checkpoint_every`th one.
fn mean_wal(versions: &[Vec<u8>], checkpoint_every: usize, policy: Policy) -> usize {
    let (mut base, mut previous, mut wal) = (&versions[0], Vec::new(), 0);
    for (edit, value) in versions.iter().enumerate().skip(1) {
        let fresh = edit % checkpoint_every != 0;
        let pointer = pointer(base, compressed_len(base));
        let next = match policy {
            Policy::Product => {
                let predecessor = Patch::parse(&previous).ok().map(|patch| patch.as_predecessor(fresh));
                patch::make(pointer, base, value, predecessor)
            }
            Policy::RebaseEvery(period) => (edit % period != 0).then(|| {
                let delta = patch::diff(base, value, usize::MAX).unwrap();
                Patch::new(pointer, base, value.len(), 0, &delta).unwrap().encode()
            }),
        };
        wal += UPDATE_COST;
        let Some(next) = next else {
            wal += compressed_len(value) + compressed_len(value).div_ceil(CHUNK_LEN) * CHUNK_ROW_COST;
            (base, previous) = (value, Vec::new());
            continue;
        };
        if let Policy::Product = policy {
            assert!(applied(&next, base).unwrap() == *value);
            assert!(compressed_len(base) + next.len() < 2 * compressed_len(value));
        }
        let mut sources = previous.chunks(CHUNK_LEN).filter(|_| fresh);
        for chunk in next.chunks(CHUNK_LEN) {
            wal += CHUNK_ROW_COST + logged(sources.next().unwrap_or_default(), chunk, &[]);
        }
        previous = next;
    }
    wal / (versions.len() - 1)
}

fn documents(edits: usize) -> Vec<Vec<u8>> {
    let mut random = Random(1);
    let mut document = Document::new(800, &mut random);
    let version = |_| {
        let bytes = document.bytes();
        document.set_a_key(&mut random);
        bytes
    };
    (0..=edits).map(version).collect()
}

fn logs(edits: usize) -> Vec<Vec<u8>> {
    let mut random = Random(1);
    let first = Some(random.words(4600));
    std::iter::successors(first, |log| Some([log, &b"\n"[..], &random.words(10)].concat()))
        .take(edits + 1)
        .collect()
}

const NEVER: usize = usize::MAX;

#[test]
fn small_edits_cost_a_twentieth_of_the_value() {
    for versions in [documents(200), logs(200)] {
        let (early, long) =
            (mean_wal(&versions[..=20], NEVER, Policy::Product), mean_wal(&versions, NEVER, Policy::Product));
        println!("{early} B over 20 edits, {long} B over 200");
        assert!(early <= 500 && long <= 900);
    }
}

#[test]
fn no_fixed_period_does_much_better() {
    let versions = documents(500);
    for (checkpoint_every, periods) in [(NEVER, [60, 101, 170]), (5, [42, 63, 101]), (1, [21, 31, 46])] {
        let product = mean_wal(&versions, checkpoint_every, Policy::Product);
        let fixed = periods.map(|period| mean_wal(&versions, checkpoint_every, Policy::RebaseEvery(period)));
        println!("{product} B; with a new base every {periods:?} edits, {fixed:?} B");
        assert!(product <= 1800);
        assert!(fixed.iter().all(|&other| product * 100 <= other * 110));
    }
}

#[test]
fn a_large_patch_that_stops_growing_is_retired() {
    let mut random = Random(1);
    let base = random.words(5000);
    let grown = [base.clone(), random.bytes(7000)].concat();
    let counted = (0..500u32).map(|count| [&count.to_le_bytes()[..], &grown[4..]].concat());
    let versions: Vec<_> = std::iter::once(base).chain(counted).collect();
    let never_rebased = mean_wal(&versions, NEVER, Policy::RebaseEvery(NEVER));
    assert!(mean_wal(&versions, NEVER, Policy::Product) < never_rebased / 2);
}

#[test]
fn a_value_that_drops_most_of_its_base_gets_a_new_one() {
    let base = Random(1).bytes(30_000);
    let patched = |target: &[u8]| patch::make(pointer(&base, base.len()), &base, target, None).is_some();
    assert!(patched(&base[..16_000]));
    assert!(!patched(&base[..15_000]));
    assert!(!patched(&[&base[..10_000], &[0; 20_000]].concat()));
    assert!(!patched(&base[..3000].repeat(10)));
}

#[test]
fn a_small_fresh_patch_pays_no_rent() {
    let predecessor = rebase::Predecessor { len: CHUNK_LEN, rent_paid: 5, fresh: true };
    assert_eq!(rebase::allowance(17_000, Some(predecessor)).unwrap().rent_paid, 5);
}
