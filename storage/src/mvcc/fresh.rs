//! Which rows a delta may be taken against: those that every replay is sure to write first.

use crate::ids::{Lsn, Xid};
use crate::row::{Header, info2};

/// A redo pointer, and a transaction ID that was still unused after that pointer was seen.
/// Whatever that transaction or a later one wrote lies after the pointer in WAL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch {
    pub redo: Lsn,
    pub first_xid: Xid,
}

impl Epoch {
    /// The epoch to use now that `redo` has been seen. `next_xid` is read only after that.
    pub fn renewed(self, redo: Lsn, next_xid: impl FnOnce() -> Xid) -> Epoch {
        if self.covers(redo) { self } else { Epoch { redo, first_xid: next_xid() } }
    }

    /// Whether no checkpoint has begun since this epoch did, given the latest redo pointer.
    /// If one has by the time that a delta is in WAL, the row must be logged again, whole.
    #[inline]
    pub fn covers(self, redo: Lsn) -> bool {
        self.first_xid.is_valid() && redo <= self.redo
    }

    /// Whether the row was added after the redo pointer.
    #[inline]
    pub fn is_recent(self, row: &Header) -> bool {
        self.first_xid.is_normal() && row.xmin().is_normal() && !row.xmin().precedes(self.first_xid)
    }

    /// Whether a record after the redo pointer wrote all of this row's body, from nothing that is in doubt
    /// (R2, B1, B5).
    #[inline]
    pub fn is_fresh(self, row: &Header) -> bool {
        self.is_recent(row) && row.infomask2 & info2::UNSETTLED == 0
    }
}
