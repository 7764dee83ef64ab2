//! What only heap leaves in a row's header, mostly through `pg_upgrade` from old releases.
//!
//! Readers take such rows as they are. A page with a digest never has one, since its hints may be cleared.

use crate::ids::Xid;
use crate::mvcc::xact::Transactions;
use crate::row::{Header, Xmax, info, info2};

/// Whether a row that `VACUUM FULL` moved before 9.0 is the copy that counts. Its command field names that
/// vacuum, whose commit kept the copies that it moved in and ended those that it moved off.
#[cold]
pub fn survived_move(row: &Header, xacts: &impl Transactions) -> bool {
    xacts.did_commit(Xid(row.command)) == row.has(info::MOVED_IN)
}

/// The same row, written so that it means the same without its hints. `None` if it was moved and no hint
/// says yet what came of that.
pub fn modernised(mut row: Header) -> Option<Header> {
    if row.has(info::MOVED) {
        match row.infomask & info::FROZEN {
            0 => return None,
            info::XMIN_ABORTED => row.raw_xmin = Xid::INVALID,
            _ => {}
        }
        row.infomask &= !info::MOVED;
    }
    // Whoever wrote one of the old locks ended before the upgrade.
    if row.has(info::XMAX_INVALID) || row.has_old_exclusive_lock() || row.has_old_multi() {
        row.set_xmax(Xmax::NONE);
        row.set_flag2(info2::HOT_UPDATED, false);
    }
    Some(row)
}

impl Header {
    /// Before 9.3, `FOR UPDATE` set no other bit than this.
    #[inline]
    pub fn has_old_exclusive_lock(&self) -> bool {
        let kind = info::XMAX_IS_MULTI | info::LOCK_ONLY | info::KEY_SHARE_LOCK | info::EXCLUSIVE_LOCK;
        self.infomask & kind == info::EXCLUSIVE_LOCK
    }

    /// A multixact from before 9.3 has no lock mode. Its number means nothing to this server.
    #[inline]
    pub fn has_old_multi(&self) -> bool {
        let shared = info::XMAX_IS_MULTI | info::LOCK_ONLY;
        self.infomask & (shared | info::KEY_SHARE_LOCK | info::EXCLUSIVE_LOCK) == shared
    }
}
