//! What the decisions in this crate ask about transactions.

use crate::ids::{CommandId, MultiId, Xid};
use crate::row::Header;

/// Row lock strengths, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockMode {
    KeyShare,
    Share,
    NoKeyExclusive,
    Exclusive,
}

impl LockMode {
    pub const ALL: [LockMode; 4] =
        [LockMode::KeyShare, LockMode::Share, LockMode::NoKeyExclusive, LockMode::Exclusive];

    pub fn conflicts_with(self, other: LockMode) -> bool {
        match (self.min(other), self.max(other)) {
            (_, LockMode::Exclusive) => true,
            (weaker, LockMode::NoKeyExclusive) => weaker != LockMode::KeyShare,
            _ => false,
        }
    }
}

/// A transaction's hold on a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub xid: Xid,
    pub mode: LockMode,
    /// It updated or deleted the row, in one of the two exclusive modes.
    pub writes: bool,
}

/// What has become of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is the asking transaction, or a subtransaction of it that has not been rolled back.
    Mine,
    Running,
    Committed,
    /// Rolled back, or lost in a crash.
    Aborted,
}

pub trait Transactions {
    fn is_mine(&self, xid: Xid) -> bool;
    fn is_running(&self, xid: Xid) -> bool;
    /// Meaningful only once the transaction is known not to be running.
    fn did_commit(&self, xid: Xid) -> bool;
    /// The members of a multixact. One that only locks may have none once all have ended.
    fn members(&self, multi: MultiId, lock_only: bool) -> Vec<Holder>;
    fn create_multi(&self, members: &[Holder]) -> MultiId;
    /// The command of the asking transaction that inserted the row.
    fn inserting_command(&self, row: &Header) -> CommandId;
    /// The command of the asking transaction that deleted the row.
    fn deleting_command(&self, row: &Header) -> CommandId;

    #[inline]
    fn fate(&self, xid: Xid) -> Fate {
        if self.is_mine(xid) {
            Fate::Mine
        } else if self.is_running(xid) {
            Fate::Running
        } else if self.did_commit(xid) {
            Fate::Committed
        } else {
            Fate::Aborted
        }
    }

    /// The transaction that updated or deleted the row, whatever became of it.
    #[inline]
    fn writer(&self, row: &Header) -> Option<Xid> {
        if !row.may_be_deleted() {
            return None;
        }
        match row.multi() {
            None => Some(Xid(row.raw_xmax)),
            Some(multi) => self.members(multi, false).iter().find(|held| held.writes).map(|held| held.xid),
        }
    }
}

/// A multi-version snapshot.
pub trait Snapshot {
    /// Whether the transaction had not yet ended when the snapshot was taken.
    fn hides(&self, xid: Xid) -> bool;
    /// The first command of the own transaction that the snapshot does not see.
    fn command(&self) -> CommandId;
}
