//! Freezing: removing old transaction IDs from rows before they wrap around.

use crate::ids::{MultiId, Xid};
use crate::mvcc::locking::{holders, holds_in_force, xmax_of};
use crate::mvcc::xact::Transactions;
use crate::row::{Header, Xmax, info, info2};
use serde::Serialize;

/// The limits of one vacuum or rewrite.
#[derive(Clone, Copy, Debug)]
pub struct Cutoffs {
    /// The table holds nothing older than these, or it is damaged.
    pub table_xid: Xid,
    pub table_multi: MultiId,
    /// Anything older than these must go.
    pub must_xid: Xid,
    pub must_multi: MultiId,
    /// Anything older than these may go.
    pub may_xid: Xid,
    pub may_multi: MultiId,
}

/// The change to one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Freeze {
    pub xmin: bool,
    pub xmax: Option<Xmax>,
}

impl Freeze {
    #[inline]
    pub fn apply(self, row: &mut Header) {
        if self.xmin {
            row.infomask |= info::FROZEN;
        }
        if let Some(xmax) = self.xmax {
            row.set_xmax(xmax);
            if !row.may_be_deleted() {
                row.set_flag2(info2::HOT_UPDATED, false);
            }
        }
    }
}

/// The oldest IDs that some rows hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Oldest {
    pub xid: Xid,
    pub multi: Option<MultiId>,
}

impl Oldest {
    #[inline]
    pub fn of(row: &Header, xacts: &impl Transactions) -> Oldest {
        let mut xid = Xid::INVALID.oldest(row.xmin());
        match row.multi() {
            None => xid = xid.oldest(Xid(row.raw_xmax)),
            Some(_) => xid = holders(row, xacts).iter().fold(xid, |xid, held| xid.oldest(held.xid)),
        }
        Oldest { xid, multi: row.multi() }
    }

    #[inline]
    pub fn merge(&mut self, other: Oldest) {
        self.xid = self.xid.oldest(other.xid);
        if other.multi.is_some_and(|theirs| self.multi.is_none_or(|ours| theirs.precedes(ours))) {
            self.multi = other.multi;
        }
    }

    #[inline]
    pub fn precedes(self, xid: Xid, multi: MultiId) -> bool {
        self.xid.is_normal() && self.xid.precedes(xid) || self.multi.is_some_and(|ours| ours.precedes(multi))
    }

    /// Whether the rows hold no ID at all, and so never need vacuum again.
    pub fn is_none(self) -> bool {
        self == Oldest::default()
    }
}

/// A row holds an ID that it cannot have, so freezing it could bring back or lose data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Impossible;

/// Freezes all that may be frozen of a row that is not dead.
#[inline]
pub fn plan(
    row: &Header,
    cutoffs: &Cutoffs,
    xacts: &impl Transactions,
) -> Result<Option<Freeze>, Impossible> {
    let old = |xid: Xid| xid.is_normal() && xid.precedes(cutoffs.may_xid);
    let lost = |xid: Xid| xid.is_normal() && xid.precedes(cutoffs.table_xid);
    let xmin = old(row.xmin());
    if lost(row.xmin()) || xmin && !xacts.did_commit(row.xmin()) {
        return Err(Impossible);
    }
    let xmax = match row.multi() {
        Some(_) if row.has_old_multi() => Some(Xmax::NONE),
        Some(multi) if multi.precedes(cutoffs.table_multi) => return Err(Impossible),
        Some(multi) => {
            if multi.precedes(cutoffs.may_multi) || holders(row, xacts).iter().any(|held| old(held.xid)) {
                let kept: Vec<_> = holds_in_force(row, xacts).into_iter().map(|(held, _)| held).collect();
                if kept.iter().any(|held| held.writes && old(held.xid)) {
                    return Err(Impossible);
                }
                Some(xmax_of(&kept, xacts))
            } else {
                None
            }
        }
        None if old(Xid(row.raw_xmax)) => {
            let xid = Xid(row.raw_xmax);
            if lost(xid)
                || !row.has(info::LOCK_ONLY) && !row.has_old_exclusive_lock() && xacts.did_commit(xid)
            {
                return Err(Impossible);
            }
            Some(Xmax::NONE)
        }
        None => None,
    };
    Ok((xmin || xmax.is_some()).then_some(Freeze { xmin, xmax }))
}
