//! Who sees a row version. Each decision also reports the hints that it learned.

use crate::ids::Xid;
use crate::mvcc::legacy;
use crate::mvcc::xact::{Fate, Snapshot, Transactions};
use crate::row::{Header, info};

/// Infomask bits that would spare the next reader a look at the commit log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints(pub u16);

/// What a row is to vacuum, before any horizon is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// Its insertion was rolled back.
    Aborted,
    Inserting,
    Live,
    Deleting(Xid),
    /// Deleted by this committed transaction; old snapshots may still see it.
    Deleted(Xid),
}

/// What a dirty snapshot learns: the row counts, but perhaps only if these transactions end well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pending {
    pub inserter: Xid,
    pub deleter: Xid,
    pub token: u32,
}

/// Judges one row.
pub struct Judge<'a, T> {
    xacts: &'a T,
    row: &'a Header,
    pub hints: Hints,
}

impl<'a, T: Transactions> Judge<'a, T> {
    #[inline]
    pub fn new(xacts: &'a T, row: &'a Header) -> Self {
        Judge { xacts, row, hints: Hints::default() }
    }

    #[inline]
    fn learn_xmin(&mut self, committed: bool) {
        self.hints.0 |= if committed { info::XMIN_COMMITTED } else { info::XMIN_ABORTED };
    }

    #[inline]
    fn learn_xmax(&mut self, committed: bool) {
        // A multixact may have lockers that outlive its writer.
        if self.row.multi().is_none() {
            self.hints.0 |= if committed { info::XMAX_COMMITTED } else { info::XMAX_INVALID };
        }
    }

    /// What became of the transaction that inserted the row.
    #[inline]
    pub fn inserter(&mut self) -> Fate {
        if self.row.has(info::XMIN_COMMITTED) {
            return Fate::Committed;
        }
        if self.row.has(info::XMIN_ABORTED) || !self.row.raw_xmin.is_valid() {
            return Fate::Aborted;
        }
        let fate = match self.row.has(info::MOVED) {
            false => self.xacts.fate(self.row.raw_xmin),
            true if legacy::survived_move(self.row, self.xacts) => Fate::Committed,
            true => Fate::Aborted,
        };
        if matches!(fate, Fate::Committed | Fate::Aborted) {
            self.learn_xmin(fate == Fate::Committed);
        }
        fate
    }

    /// The transaction that updated or deleted the row, unless it was rolled back.
    #[inline(always)]
    pub fn deleter(&mut self) -> Option<(Xid, Fate)> {
        let xid = self.xacts.writer(self.row)?;
        if self.row.has(info::XMAX_COMMITTED) {
            return Some((xid, Fate::Committed));
        }
        let fate = self.xacts.fate(xid);
        if matches!(fate, Fate::Committed | Fate::Aborted) {
            self.learn_xmax(fate == Fate::Committed);
        }
        (fate != Fate::Aborted).then_some((xid, fate))
    }

    /// Asks the snapshot, not the list of running transactions, which would need a shared lock.
    #[inline(always)]
    pub fn visible_in(&mut self, snapshot: &impl Snapshot) -> bool {
        self.inserted_in(snapshot) && !(self.row.may_be_deleted() && self.deleted_in(snapshot))
    }

    #[inline(always)]
    fn inserted_in(&mut self, snapshot: &impl Snapshot) -> bool {
        let xmin = self.row.raw_xmin;
        if self.row.has(info::XMIN_COMMITTED) {
            return self.row.is_frozen() || !snapshot.hides(xmin);
        }
        if self.row.has(info::XMIN_ABORTED | info::MOVED) || !xmin.is_valid() {
            return self.inserter() == Fate::Committed;
        }
        if self.xacts.is_mine(xmin) {
            return self.xacts.inserting_command(self.row) < snapshot.command();
        }
        if snapshot.hides(xmin) {
            return false;
        }
        let committed = self.xacts.did_commit(xmin);
        self.learn_xmin(committed);
        committed
    }

    fn deleted_in(&mut self, snapshot: &impl Snapshot) -> bool {
        let Some(xid) = self.xacts.writer(self.row) else { return false };
        if self.row.has(info::XMAX_COMMITTED) {
            return !snapshot.hides(xid);
        }
        if self.xacts.is_mine(xid) {
            return self.xacts.deleting_command(self.row) < snapshot.command();
        }
        if snapshot.hides(xid) {
            return false;
        }
        let committed = self.xacts.did_commit(xid);
        self.learn_xmax(committed);
        committed
    }

    /// Sees what is committed and all that the own transaction has done.
    pub fn visible_now(&mut self) -> bool {
        matches!(self.inserter(), Fate::Committed | Fate::Mine)
            && self.deleter().is_none_or(|(_, fate)| fate == Fate::Running)
    }

    /// As [`Judge::visible_now`], and also sees what running transactions have inserted.
    pub fn visible_dirty(&mut self) -> Option<Pending> {
        match self.inserter() {
            Fate::Aborted => None,
            Fate::Running => Some(Pending {
                inserter: self.row.raw_xmin,
                token: self.row.ctid.token().unwrap_or(0),
                ..Pending::default()
            }),
            Fate::Mine | Fate::Committed => match self.deleter() {
                None => Some(Pending::default()),
                Some((deleter, Fate::Running)) => Some(Pending { deleter, ..Pending::default() }),
                Some(_) => None,
            },
        }
    }

    /// A TOAST chunk is as visible as the row that names it, so only a failed insertion is hidden.
    pub fn visible_as_chunk(&self) -> bool {
        self.row.has(info::XMIN_COMMITTED)
            || !self.row.has(info::XMIN_ABORTED)
                && self.row.raw_xmin.is_valid()
                && (!self.row.has(info::MOVED) || legacy::survived_move(self.row, self.xacts))
    }

    #[inline(always)]
    pub fn life(&mut self) -> Life {
        match self.inserter() {
            Fate::Aborted => Life::Aborted,
            Fate::Running => Life::Inserting,
            Fate::Mine => match self.deleter() {
                Some((xid, _)) => Life::Deleting(xid),
                None => Life::Inserting,
            },
            Fate::Committed => match self.deleter() {
                None => Life::Live,
                Some((xid, Fate::Committed)) => Life::Deleted(xid),
                Some((xid, _)) => Life::Deleting(xid),
            },
        }
    }
}

impl Life {
    /// Whether no snapshot can see the row, given which transactions are past for all of them.
    #[inline]
    pub fn is_dead(self, is_past: impl FnOnce(Xid) -> bool) -> bool {
        match self {
            Life::Aborted => true,
            Life::Deleted(xid) => is_past(xid),
            Life::Inserting | Life::Live | Life::Deleting(_) => false,
        }
    }
}
