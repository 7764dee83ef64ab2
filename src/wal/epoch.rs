//! This backend's copy of the shared epoch, which says which rows are fresh.

use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::shared;
use crate::pg::wal::xlog;
use crate::pg::xact;
use storage::ids::{Lsn, Xid};
use storage::mvcc::fresh::Epoch;

static KNOWN: BackendLocal<Epoch> = BackendLocal::new(Epoch { redo: 0, first_xid: Xid::INVALID });

/// Call it before the transaction takes its ID, so that its own rows count as fresh.
///
/// Later calls in a transaction go by the redo pointer that its last record saw. An epoch that is
/// out of date is safe, since each delta is checked against the true pointer once it is in WAL.
pub fn current() -> Epoch {
    of_transaction(xact::current_xid_if_any())
}

/// [`current`], given the transaction's ID if it has one yet.
#[inline]
pub fn of_transaction(xid: Xid) -> Epoch {
    if !xlog::level_is_replica() {
        return Epoch::default();
    }
    let has_written = xid.is_valid() && KNOWN.get().first_xid.is_valid();
    let redo = if has_written { xlog::last_seen_redo_pointer() } else { xlog::redo_pointer() };
    if !KNOWN.get().covers(redo) {
        renew(redo);
    }
    KNOWN.get()
}

#[cold]
fn renew(redo: Lsn) {
    KNOWN.set(shared::renew_epoch(|epoch| epoch.renewed(redo, xact::next_xid)));
}
