//! Pruning and the chains that it shortens.

use crate::support::sheet::{BLOCK, Sheet, noise};
use crate::support::xacts::Xacts;
use proptest::prelude::*;
use wal_delta_storage::ids::{Line, Tid, Xid};
use wal_delta_storage::mvcc::chain::{Chain, roots};
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::page::Pointer::{Dead, Redirect, Unused};
use wal_delta_storage::page::{Damage, SPECIAL};
use wal_delta_storage::row::{Xmax, info2};
use wal_delta_storage::upkeep::prune::plan;
use wal_delta_storage::wal::record::{Kind, Link};

/// A row inserted by transaction 10, then updated by each of `updaters`, on lines 1, 2 and so on.
fn chain_of(updaters: &[u32]) -> Sheet {
    let mut sheet = Sheet::new();
    let first = sheet.insert(10, &noise(10, 41)).unwrap();
    updaters.iter().fold(first, |line, &xid| sheet.update(xid, line, &noise(xid, 41)).unwrap());
    sheet
}

fn walk(sheet: &Sheet, root: Line, xacts: &Xacts) -> Result<Vec<Line>, Damage> {
    let mut chain = Chain::from_root(sheet.page(), root, xacts);
    std::iter::from_fn(|| chain.next_version().transpose()).map(|version| Ok(version?.line)).collect()
}

#[test]
fn a_chain_shrinks_as_the_horizon_moves() {
    let (mut sheet, xacts) = (chain_of(&[11, 12, 13]), Xacts::default());
    let nothing = sheet.prune(&xacts, 11, true);
    assert_eq!((nothing.changes.len(), nothing.survivors.len(), nothing.next_prune_xid), (0, 4, Xid(11)));

    let some = sheet.prune(&xacts, 13, true);
    assert_eq!(some.changes, [(1, Redirect(3)), (2, Unused)]);
    assert_eq!((some.removed, some.horizon, some.next_prune_xid), (2, Xid(12), Xid(13)));
    assert_eq!(roots(sheet.page(), &xacts).unwrap()[1..=4], [0, 0, 1, 1]);

    assert_eq!(sheet.prune(&xacts, 14, true).changes, [(1, Redirect(4)), (3, Unused)]);
    sheet.delete(14, 4);
    assert_eq!(sheet.prune(&xacts, 15, true).newly_dead, 1);
    assert_eq!((sheet.pointers(), sheet.page().upper()), (vec![Dead, Unused, Unused, Unused], SPECIAL));

    sheet.prune(&xacts, 15, false);
    assert_eq!(sheet.pointers(), [Unused]);
}

#[test]
fn a_version_before_a_dead_one_goes_without_raising_the_horizon() {
    // 30 committed before 20 could update its row, so a snapshot that sees 20 sees 30. A standby that
    // has fed back the horizon 21 must not lose its queries to this record.
    let pruning = chain_of(&[30, 20]).prune(&Xacts::default(), 21, true);
    assert_eq!(pruning.changes, [(1, Redirect(3)), (2, Unused)]);
    assert_eq!(pruning.horizon, Xid(20));
}

#[test]
fn failed_work_goes_at_once_and_conflicts_with_nobody() {
    let (mut sheet, xacts) = (chain_of(&[11, 11]), Xacts::with([(11, Fate::Aborted)]));
    sheet.insert(11, b"never").unwrap();
    let pruning = sheet.prune(&xacts, 5, true);
    assert_eq!(pruning.changes, [(2, Unused), (3, Unused), (4, Dead)]);
    assert_eq!((pruning.horizon, pruning.next_prune_xid), (Xid::INVALID, Xid::INVALID));
}

#[test]
fn running_work_and_locks_stay() {
    let (mut sheet, xacts) = (chain_of(&[11]), Xacts::with([(11, Fate::Running)]));
    let locked = sheet.insert(10, b"locked").unwrap();
    sheet.mark(Kind::Lock, locked, Xmax::key_sharer(Xid(12)), Link::Own);
    let pruning = sheet.prune(&xacts, 100, true);
    assert_eq!((pruning.changes.len(), pruning.next_prune_xid), (0, Xid(11)));
}

#[test]
fn a_stale_link_does_not_lead_into_the_chain_that_reused_its_line() {
    let (mut sheet, xacts) = (chain_of(&[11]), Xacts::with([(11, Fate::Aborted)]));
    let other = sheet.insert(10, b"another row").unwrap();
    sheet.prune(&xacts, 12, true);
    assert_eq!(sheet.update(12, other, b"its second version"), Some(2));
    sheet.delete(13, 2);

    assert_eq!(sheet.row(1).row.header().ctid.line, 2);
    assert_eq!((walk(&sheet, 1, &xacts), walk(&sheet, other, &xacts)), (Ok(vec![1]), Ok(vec![other, 2])));
    assert_eq!(sheet.prune(&xacts, 14, true).changes, [(2, Unused), (other, Dead)]);
}

#[test]
fn no_chain_starts_at_a_heap_only_version_or_outside_the_page() {
    let sheet = chain_of(&[11]);
    assert_eq!([0, 2, 3].map(|root| walk(&sheet, root, &Xacts::default())), [const { Ok(Vec::new()) }; 3]);
}

#[test]
fn a_loop_is_damage() {
    let (mut sheet, xacts) = (chain_of(&[11, 11]), Xacts::default());
    sheet.edit(3, |header| {
        header.set_xmax(Xmax::writer(Xid(11), false));
        header.set_flag2(info2::HOT_UPDATED, true);
        header.ctid = Tid { block: BLOCK, line: 2 };
    });
    assert!(matches!(roots(sheet.page(), &xacts), Err(Damage::Chain(_))));
    assert!(matches!(plan(sheet.page(), &xacts, |_| true, true), Err(Damage::Chain(_))));
}

#[test]
fn a_redirect_must_lead_to_a_heap_only_row() {
    for to in [0, 1, 3, 200] {
        let mut sheet = chain_of(&[11]);
        sheet.insert(10, b"not heap-only").unwrap();
        sheet.set_pointer(1, 2, to, 0);
        assert_eq!(walk(&sheet, 1, &Xacts::default()), Err(Damage::Chain(1)));
    }
}

proptest! {
    /// Each step updates one of four rows, and commits or not. A prune some way behind may follow.
    #[test]
    fn an_index_entry_still_leads_to_every_version_that_a_snapshot_needs(
        steps in prop::collection::vec((0..4usize, prop::bool::weighted(0.7), prop::option::of(0..6u32)), 0..60),
    ) {
        let (mut sheet, mut xacts) = (Sheet::new(), Xacts::default());
        let mut rows: [Vec<(Line, u32)>; 4] = std::array::from_fn(|_| vec![(sheet.insert(10, b"first").unwrap(), 10)]);
        for (xid, (row, commits, lag)) in (20..).zip(steps) {
            let line = sheet.update(xid, rows[row].last().unwrap().0, &noise(xid, 9)).unwrap();
            if commits {
                rows[row].push((line, xid));
            } else {
                xacts.set(Xid(xid), Fate::Aborted);
            }
            let Some(oldest) = lag.map(|lag| xid + 1 - lag) else { continue };
            sheet.prune(&xacts, oldest, true);
            for (root, versions) in (1..).zip(&mut rows) {
                versions.drain(..versions.iter().rposition(|version| version.1 < oldest).unwrap_or(0));
                let lines = walk(&sheet, root, &xacts).unwrap();
                let found: Vec<_> = lines.iter().map(|&line| (line, sheet.row(line).row.header().raw_xmin.0)).collect();
                prop_assert_eq!(&found, versions);
            }
            prop_assert_eq!(sheet.page().rows().count(), rows.iter().map(Vec::len).sum::<usize>());
        }
    }
}
