//! Freezing removes every old ID and changes nothing that anyone could notice.

use crate::locking::{Case, cases};
use crate::support::sheet::header;
use crate::support::xacts::Xacts;
use wal_delta_storage::ids::{MultiId, Xid};
use wal_delta_storage::mvcc::freeze::{Cutoffs, Freeze, Impossible, Oldest, plan};
use wal_delta_storage::mvcc::locking::{holders, holds_in_force};
use wal_delta_storage::mvcc::visibility::Judge;
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::row::{Header, Xmax, info, info2};

fn cutoffs(xid: u32, multi: u32) -> Cutoffs {
    Cutoffs {
        table_xid: Xid(xid.wrapping_sub(1000)).oldest(Xid(xid)),
        table_multi: MultiId(1),
        must_xid: Xid(xid),
        must_multi: MultiId(multi),
        may_xid: Xid(xid),
        may_multi: MultiId(multi),
    }
}

fn check(case: &Case, cutoffs: &Cutoffs) {
    let old = || case.holds.iter().filter(|(held, _)| held.xid.precedes(cutoffs.may_xid));
    if old().any(|(_, fate)| matches!(fate, Fate::Mine | Fate::Running)) {
        return;
    }
    let mut row = case.row;
    row.set_flag2(info2::HOT_UPDATED, row.may_be_deleted());
    let planned = plan(&row, cutoffs, &case.xacts);
    if old().any(|(held, fate)| held.writes && *fate == Fate::Committed) {
        return assert_eq!(planned, Err(Impossible), "a dead row would come back: {:?}", case.holds);
    }
    let due = Oldest::of(&row, &case.xacts).precedes(cutoffs.may_xid, cutoffs.may_multi);
    assert_eq!(planned.map(|freeze| freeze.is_some()), Ok(due));
    planned.unwrap().unwrap_or_default().apply(&mut row);

    assert_eq!(row.is_frozen(), row.raw_xmin.precedes(cutoffs.may_xid));
    assert!(holders(&row, &case.xacts).iter().all(|held| !held.xid.precedes(cutoffs.may_xid)));
    assert!(row.multi().is_none_or(|multi| !multi.precedes(cutoffs.may_multi)));
    let lasting: Vec<_> = holds_in_force(&row, &case.xacts).into_iter().map(|hold| hold.0).collect();
    assert_eq!(lasting, case.lasting());
    assert_eq!(Judge::new(&case.xacts, &row).life(), Judge::new(&case.xacts, &case.row).life());
    assert_eq!(row.infomask2 & info2::HOT_UPDATED != 0, row.may_be_deleted());
    assert_eq!(plan(&row, cutoffs, &case.xacts), Ok(None));
}

#[test]
fn every_set_of_holders_at_every_cutoff() {
    for case in cases() {
        for xid in [50, 51, 101, 102, 103] {
            check(&case, &cutoffs(xid, 1));
            check(&case, &cutoffs(xid, 2));
        }
    }
}

#[test]
fn ids_that_the_table_cannot_hold_are_refused() {
    let with_xmax = |xmax| {
        let mut row = header(4500);
        row.set_xmax(xmax);
        row
    };
    let xacts = Xacts::with([(4600, Fate::Aborted)]);
    let multi = Xmax {
        raw: 1,
        bits: info::XMAX_IS_MULTI | info::LOCK_ONLY | info::KEY_SHARE_LOCK,
        keys_updated: false,
    };
    let cutoffs = Cutoffs { table_multi: MultiId(2), ..cutoffs(5000, 2) };
    for row in [header(3999), header(4600), with_xmax(Xmax::key_sharer(Xid(3999))), with_xmax(multi)] {
        assert_eq!(plan(&row, &cutoffs, &xacts), Err(Impossible), "{row:?}");
    }
}

#[test]
fn age_is_judged_across_wraparound() {
    let frozen = |xmin| plan(&header(xmin), &cutoffs(10, 1), &Xacts::default());
    let xmin_only = Ok(Some(Freeze { xmin: true, xmax: None }));
    assert_eq!([u32::MAX - 5, 9, 10].map(frozen), [xmin_only, xmin_only, Ok(None)]);
}

#[test]
fn the_oldest_ids_ignore_frozen_rows() {
    let xacts = Xacts::default();
    let mut oldest = Oldest::of(&Header { infomask: info::FROZEN, ..header(5) }, &xacts);
    assert!(oldest.is_none() && !oldest.precedes(Xid(100), MultiId(100)));
    for (xid, multi) in [(20, Some(3)), (u32::MAX, None), (0, Some(u32::MAX)), (30, Some(9))] {
        oldest.merge(Oldest { xid: Xid(xid), multi: multi.map(MultiId) });
    }
    assert_eq!(oldest, Oldest { xid: Xid(u32::MAX), multi: Some(MultiId(u32::MAX)) });
}
