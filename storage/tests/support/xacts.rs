//! Transactions as a table of fates, as one backend sees them.

use std::cell::RefCell;
use std::collections::HashMap;
use wal_delta_storage::ids::{CommandId, MultiId, Xid};
use wal_delta_storage::mvcc::xact::{Fate, Holder, Transactions};
use wal_delta_storage::row::{Header, info};

pub const FATES: [Fate; 4] = [Fate::Mine, Fate::Running, Fate::Committed, Fate::Aborted];

/// A transaction that was given no fate has committed. Multixacts are numbered from 1.
#[derive(Clone, Debug, Default)]
pub struct Xacts {
    fates: HashMap<Xid, Fate>,
    multis: RefCell<Vec<Vec<Holder>>>,
}

impl Xacts {
    pub fn with(fates: impl IntoIterator<Item = (u32, Fate)>) -> Xacts {
        Xacts { fates: fates.into_iter().map(|(xid, fate)| (Xid(xid), fate)).collect(), ..Xacts::default() }
    }

    pub fn set(&mut self, xid: Xid, fate: Fate) {
        self.fates.insert(xid, fate);
    }

    pub fn fate_of(&self, xid: Xid) -> Fate {
        assert!(xid.is_valid(), "asked about the invalid transaction");
        self.fates.get(&xid).copied().unwrap_or(Fate::Committed)
    }
}

/// The model's combo command: the inserting command in the high half, the deleting one in the low.
pub fn combo(inserting: CommandId, deleting: CommandId) -> CommandId {
    inserting << 16 | deleting
}

impl Transactions for Xacts {
    fn is_mine(&self, xid: Xid) -> bool {
        self.fate_of(xid) == Fate::Mine
    }

    fn is_running(&self, xid: Xid) -> bool {
        matches!(self.fate_of(xid), Fate::Mine | Fate::Running)
    }

    fn did_commit(&self, xid: Xid) -> bool {
        assert!(!self.is_running(xid), "asked the commit log about running transaction {xid}");
        self.fate_of(xid) == Fate::Committed
    }

    fn members(&self, multi: MultiId, lock_only: bool) -> Vec<Holder> {
        let members = self.multis.borrow()[multi.0 as usize - 1].clone();
        assert_eq!(lock_only, members.iter().all(|held| !held.writes));
        members
    }

    fn create_multi(&self, members: &[Holder]) -> MultiId {
        assert!(members.iter().filter(|held| held.writes).count() <= 1, "core refuses two writers");
        let mut multis = self.multis.borrow_mut();
        multis.push(members.to_vec());
        MultiId(multis.len() as u32)
    }

    fn inserting_command(&self, row: &Header) -> CommandId {
        assert!(self.is_mine(row.raw_xmin), "only the inserter knows its command");
        if row.has(info::COMBO_CID) { row.command >> 16 } else { row.command }
    }

    fn deleting_command(&self, row: &Header) -> CommandId {
        assert!(self.writer(row).is_some_and(|xid| self.is_mine(xid)), "only the deleter knows its command");
        row.command & 0xffff
    }
}
