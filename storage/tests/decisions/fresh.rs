//! Which rows a delta may be taken against (R2), and when it must be restated (R3).

use crate::support::sheet::header;
use wal_delta_storage::ids::Xid;
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::row::{Header, info};

const EPOCH: Epoch = Epoch { redo: 500, first_xid: Xid(100) };

#[test]
fn only_rows_of_the_epochs_transactions_are_fresh() {
    assert_eq!(
        [0, 2, 99, 100, 101].map(|xmin| EPOCH.is_fresh(&header(xmin))),
        [false, false, false, true, true]
    );
    assert!(!EPOCH.is_fresh(&Header { infomask: info::FROZEN, ..header(101) }));
    assert!(Epoch { first_xid: Xid(u32::MAX), ..EPOCH }.is_fresh(&header(3)));
}

#[test]
fn empty_shared_memory_vouches_for_nothing() {
    assert!(!Epoch::default().is_fresh(&header(100)) && !Epoch::default().covers(0));
    assert_eq!(Epoch::default().renewed(0, || Xid(7)).first_xid, Xid(7));
}

#[test]
fn only_a_later_redo_pointer_renews() {
    assert_eq!([499, 500, 501].map(|redo| EPOCH.covers(redo)), [true, true, false]);
    let renewed = Epoch { redo: 501, first_xid: Xid(200) };
    assert_eq!([499, 500, 501].map(|redo| EPOCH.renewed(redo, || Xid(200))), [EPOCH, EPOCH, renewed]);
}
