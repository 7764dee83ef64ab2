//! Transactions and multixacts, as `storage` asks about them.

pub mod commit;
pub mod lock;
pub mod snapshot;
pub mod table_locks;

use crate::pg::{raw, sys};
use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use storage::ids::{CommandId, Lsn, MultiId, Xid};
use storage::mvcc::xact::{Holder, LockMode, Transactions};
use storage::row::{Command, HEADER_SIZE, Header, info};

#[inline]
pub fn to_core(xid: Xid) -> sys::TransactionId {
    xid.0.into()
}

#[inline]
pub fn from_core(xid: sys::TransactionId) -> Xid {
    Xid(xid.into())
}

/// The ID of the current subtransaction, which gets one if it has none.
#[inline]
pub fn current_xid() -> Xid {
    let known = current_xid_if_any();
    // SAFETY: a transaction is in progress.
    if known.is_valid() { known } else { from_core(unsafe { call!(GetCurrentTransactionId()) }) }
}

#[inline]
pub fn current_xid_if_any() -> Xid {
    // SAFETY: it only reads backend state.
    from_core(unsafe { raw::GetCurrentTransactionIdIfAny() })
}

/// Tells the current transaction from all others, once it has an ID.
#[inline]
pub fn top_full_xid() -> u64 {
    // SAFETY: it only reads backend state.
    unsafe { raw::GetTopFullTransactionIdIfAny() }.value
}

/// When the client's current statement arrived.
pub fn statement_start() -> i64 {
    // SAFETY: it only reads backend state.
    unsafe { raw::GetCurrentStatementStartTimestamp() }
}

/// The ID that the next transaction will get.
pub fn next_xid() -> Xid {
    // SAFETY: it reads shared memory under its own lock.
    Xid(unsafe { call!(ReadNextFullTransactionId()) }.value as u32)
}

/// Where a committed transaction's commit record ends, or an LSN that is at least as late.
pub fn commit_lsn(xid: Xid) -> Lsn {
    // SAFETY: the transaction is recent enough to be in the commit log.
    unsafe { call!(TransactionIdGetCommitLSN(to_core(xid))) }
}

/// The process whose top-level transaction this is, or 0.
pub fn process_of(xid: Xid) -> i32 {
    // SAFETY: it reads shared memory under its own lock.
    unsafe { call!(BackendXidGetPid(to_core(xid))) }
}

/// Must come before this transaction can become a member of a multixact, even by another's doing.
#[inline]
pub fn prepare_to_share_rows() {
    // SAFETY: it takes a lock once per transaction, and raises no error.
    unsafe { raw::MultiXactIdSetOldestMember() };
}

#[inline]
pub fn in_parallel_mode() -> bool {
    // SAFETY: it only reads backend state.
    unsafe { raw::IsInParallelMode() }
}

/// A header where core's functions can read it.
#[repr(C, align(8))]
struct CoreHeader([u8; HEADER_SIZE]);

impl CoreHeader {
    fn new(row: &Header) -> CoreHeader {
        let mut bytes = [0; HEADER_SIZE];
        row.write(&mut bytes);
        CoreHeader(bytes)
    }

    fn as_ptr(&mut self) -> sys::HeapTupleHeader {
        ptr::from_mut(self).cast()
    }
}

/// What to store in a row that `command` deletes, so that an own insertion's command is not lost.
#[inline]
pub fn deleting_command(row: &Header, command: CommandId) -> Command {
    let mut result = Command { id: command, combo: false };
    if !row.has(info::XMIN_COMMITTED) {
        let mut header = CoreHeader::new(row);
        // SAFETY: it reads the header, and writes the two results.
        unsafe {
            call!(HeapTupleHeaderAdjustCmax(header.as_ptr(), &raw mut result.id, &raw mut result.combo))
        };
    }
    result
}

/// Each multixact status of core, in its order.
const STATUSES: [(LockMode, bool); 6] = [
    (LockMode::KeyShare, false),
    (LockMode::Share, false),
    (LockMode::NoKeyExclusive, false),
    (LockMode::Exclusive, false),
    (LockMode::NoKeyExclusive, true),
    (LockMode::Exclusive, true),
];

/// Answers for one visit to a page. Rows of one transaction often lie together, so it remembers
/// the last one that it found committed.
#[derive(Default)]
pub struct Xacts {
    committed: Cell<Xid>,
    lookups: Cell<u32>,
}

impl Xacts {
    /// How often the commit log has been asked.
    pub fn lookups(&self) -> u32 {
        self.lookups.get()
    }
}

impl Transactions for Xacts {
    #[inline]
    fn is_mine(&self, xid: Xid) -> bool {
        // SAFETY: it only reads backend state.
        xid != self.committed.get() && unsafe { raw::TransactionIdIsCurrentTransactionId(to_core(xid)) }
    }

    #[inline]
    fn is_running(&self, xid: Xid) -> bool {
        // SAFETY: any ID may be asked about.
        xid != self.committed.get() && unsafe { call!(TransactionIdIsInProgress(to_core(xid))) }
    }

    #[inline]
    fn did_commit(&self, xid: Xid) -> bool {
        if xid == self.committed.get() {
            return xid.is_valid();
        }
        self.lookups.set(self.lookups.get() + 1);
        // SAFETY: an ID that the commit log lacks raises an error.
        let committed = unsafe { call!(TransactionIdDidCommit(to_core(xid))) };
        if committed {
            self.committed.set(xid);
        }
        committed
    }

    fn members(&self, multi: MultiId, lock_only: bool) -> Vec<Holder> {
        let mut list = ptr::null_mut();
        // SAFETY: a positive count comes with a palloc'd list of that length.
        unsafe {
            let count = call!(GetMultiXactIdMembers(multi.0.into(), &raw mut list, false, lock_only));
            if count <= 0 {
                return Vec::new();
            }
            let holder = |member: &sys::MultiXactMember| {
                let (mode, writes) = *STATUSES.get(member.status as usize)?;
                Some(Holder { xid: from_core(member.xid), mode, writes })
            };
            let members =
                std::slice::from_raw_parts(list, count as usize).iter().filter_map(holder).collect();
            raw::pfree(list.cast());
            members
        }
    }

    fn create_multi(&self, members: &[Holder]) -> MultiId {
        let member = |held: &Holder| {
            let status =
                STATUSES.iter().rposition(|&(mode, writes)| mode <= held.mode && writes == held.writes);
            sys::MultiXactMember { xid: to_core(held.xid), status: status.unwrap_or(0) as _ }
        };
        let mut list: Vec<_> = members.iter().map(member).collect();
        // SAFETY: the list has that length; core sorts it in place.
        MultiId(unsafe { call!(MultiXactIdCreateFromMembers(list.len() as c_int, list.as_mut_ptr())) }.into())
    }

    #[inline]
    fn inserting_command(&self, row: &Header) -> CommandId {
        if row.has(info::COMBO_CID) {
            // SAFETY: it reads the header, whose combined command this backend made.
            unsafe { raw::HeapTupleHeaderGetCmin(CoreHeader::new(row).as_ptr()) }
        } else {
            row.command
        }
    }

    #[inline]
    fn deleting_command(&self, row: &Header) -> CommandId {
        if row.has(info::COMBO_CID) {
            // SAFETY: as above.
            unsafe { raw::HeapTupleHeaderGetCmax(CoreHeader::new(row).as_ptr()) }
        } else {
            row.command
        }
    }
}
