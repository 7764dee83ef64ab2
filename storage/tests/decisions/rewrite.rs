//! A rewritten row keeps its holders, and its ends of links find each other.

use crate::support::sheet::header;
use crate::support::xacts::Xacts;
use wal_delta_storage::ids::{MultiId, Tid, Xid};
use wal_delta_storage::mvcc::locking::xmax_of;
use wal_delta_storage::mvcc::xact::{Fate, Holder, LockMode};
use wal_delta_storage::row::{Header, Xmax, info, info2};
use wal_delta_storage::upkeep::rewrite::{Carried, Limits, LinkEnd, Version, carry};

const HERE: Tid = Tid { block: 1, line: 2 };
const NEXT: Tid = Tid { block: 1, line: 3 };

const LIMITS: Limits = Limits {
    oldest_xmin: Xid(100),
    table_xid: Xid(40),
    table_multi: MultiId(1),
    freeze_xid: Xid(100),
    freeze_multi: MultiId(1),
};

fn carried(row: Header, tid: Tid, xacts: &Xacts) -> Carried {
    carry(&row, tid, &LIMITS, xacts).unwrap()
}

fn version(xmin: u32, xmax: Xmax, ctid: Tid) -> Header {
    let mut row = Header { ctid, command: 4, ..header(xmin) };
    row.set_xmax(xmax);
    row.infomask |= info::UPDATED;
    row.infomask2 |= info2::HEAP_ONLY | info2::HOT_UPDATED;
    row
}

#[test]
fn an_update_among_lockers_keeps_them_and_its_link() {
    let xacts = Xacts::with([(120, Fate::Mine)]);
    let holders = [
        Holder { xid: Xid(120), mode: LockMode::KeyShare, writes: false },
        Holder { xid: Xid(110), mode: LockMode::NoKeyExclusive, writes: true },
    ];
    let xmax = xmax_of(&holders, &xacts);
    let old = carried(version(50, xmax, NEXT), HERE, &xacts);
    let new = carried(version(110, Xmax::key_sharer(Xid(120)), NEXT), NEXT, &xacts);

    assert_eq!((old.name, old.successor), (None, Some(Version { tid: NEXT, xmin: 110 })));
    assert_eq!((new.name, new.successor), (old.successor, None));
    assert_eq!((old.header.xmax(), new.header.xmax()), (xmax, Xmax::key_sharer(Xid(120))));
    assert_eq!((old.header.xmin(), old.header.raw_xmin, new.header.xmin()), (Xid::FROZEN, Xid(50), Xid(110)));
    for Carried { header, .. } in [old, new] {
        assert_eq!((header.infomask2, header.ctid, header.command), (3, Tid::INVALID, 4));
    }
}

#[test]
fn only_an_update_in_force_links() {
    let xacts = Xacts::with([(111, Fate::Aborted)]);
    let outcome = |writer, ctid| {
        let row = carried(version(50, Xmax::writer(Xid(writer), true), ctid), HERE, &xacts);
        (row.successor, row.header.ctid)
    };
    assert_eq!(outcome(111, NEXT), (None, Tid::INVALID));
    assert_eq!(outcome(111, Tid::MOVED), (None, Tid::INVALID));
    assert_eq!(outcome(110, HERE), (None, Tid::INVALID));
    assert_eq!(outcome(110, Tid::MOVED), (None, Tid::MOVED));
}

#[test]
fn limits_stop_at_a_snapshot_in_use_and_never_unfreeze_the_table() {
    let spared = [120, 70, 30].map(|xid| LIMITS.sparing(Xid(xid)));
    assert_eq!(
        spared.map(|limits| (limits.oldest_xmin.0, limits.freeze_xid.0)),
        [(100, 100), (70, 70), (30, 40)]
    );
}

#[test]
fn sorted_link_ends_pair_up() {
    let successors = [(HERE, 7), (NEXT, 7), (HERE, 1 << 31)].map(|(tid, xmin)| Version { tid, xmin });
    let ends = |is_origin, stored_at| {
        successors.map(|successor| LinkEnd { successor, is_origin, stored_at }.to_bytes())
    };
    let mut sorted = [ends(true, HERE), ends(false, NEXT)].concat();
    sorted.sort_unstable();
    for pair in sorted.chunks(2) {
        let (target, origin) = (LinkEnd::from_bytes(pair[0]), LinkEnd::from_bytes(pair[1]));
        assert!(successors.contains(&target.successor) && !target.is_origin);
        assert_eq!(origin, LinkEnd { is_origin: true, stored_at: HERE, ..target });
    }
}
