//! Waiting for rows and transactions, and the predicate locks of serializable transactions.

use crate::pg::relation::Relation;
use crate::pg::tuple::slot::item_pointer;
use crate::pg::xact::snapshot::Snapshot;
use crate::pg::xact::{from_core, to_core};
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::ptr;
use storage::ids::{Block, Tid, Xid};
use storage::mvcc::xact::LockMode;

/// What a backend is doing while it waits, for the error context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Update = sys::XLTW_Oper::XLTW_Update as isize,
    Delete = sys::XLTW_Oper::XLTW_Delete as isize,
    Lock = sys::XLTW_Oper::XLTW_Lock as isize,
    LockSuccessor = sys::XLTW_Oper::XLTW_LockUpdated as isize,
    FetchSuccessor = sys::XLTW_Oper::XLTW_FetchUpdated as isize,
    CheckUniqueness = sys::XLTW_Oper::XLTW_InsertIndexUnique as isize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Wait,
    Skip,
    Fail,
}

/// Waits for a transaction to end. Returns false at once if it is running and patience is short.
pub fn wait_for(xid: Xid, relation: Relation, tid: Tid, activity: Activity, patience: Patience) -> bool {
    let mut pointer = item_pointer(tid);
    // SAFETY: the relation is open, and the pointer outlives the wait.
    unsafe {
        if patience == Patience::Wait {
            call!(XactLockTableWait(to_core(xid), relation.as_ptr(), &raw mut pointer, activity as _));
            return true;
        }
        #[cfg(feature = "pg18")]
        return call!(ConditionalXactLockTableWait(to_core(xid), logs_failure(patience)));
        #[cfg(not(feature = "pg18"))]
        return call!(ConditionalXactLockTableWait(to_core(xid)));
    }
}

#[cfg(feature = "pg18")]
fn logs_failure(patience: Patience) -> bool {
    // SAFETY: it is a setting.
    patience == Patience::Fail && unsafe { sys::log_lock_failures }
}

/// A place in the queue of those who wait for a row, which keeps later comers from overtaking.
pub struct QueuePlace<'a> {
    relation: Relation<'a>,
    pointer: sys::ItemPointerData,
    mode: c_int,
}

impl<'a> QueuePlace<'a> {
    pub fn take(relation: Relation<'a>, tid: Tid, mode: LockMode, patience: Patience) -> Option<Self> {
        let mode = match mode {
            LockMode::KeyShare => sys::AccessShareLock,
            LockMode::Share => sys::RowShareLock,
            LockMode::NoKeyExclusive => sys::ExclusiveLock,
            LockMode::Exclusive => sys::AccessExclusiveLock,
        } as c_int;
        let mut pointer = item_pointer(tid);
        // SAFETY: the relation is open, and the pointer outlives the call.
        let taken = unsafe {
            if patience == Patience::Wait {
                call!(LockTuple(relation.as_ptr(), &raw mut pointer, mode));
                true
            } else {
                #[cfg(feature = "pg18")]
                let taken = call!(ConditionalLockTuple(
                    relation.as_ptr(),
                    &raw mut pointer,
                    mode,
                    logs_failure(patience)
                ));
                #[cfg(not(feature = "pg18"))]
                let taken = call!(ConditionalLockTuple(relation.as_ptr(), &raw mut pointer, mode));
                taken
            }
        };
        taken.then(|| QueuePlace { relation, pointer, mode })
    }
}

impl Drop for QueuePlace<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this guard holds the lock.
            unsafe { call!(UnlockTuple(self.relation.as_ptr(), &raw mut self.pointer, self.mode)) };
        }
    }
}

#[inline]
pub fn serializable() -> bool {
    // SAFETY: it is backend state.
    unsafe { sys::XactIsoLevel == sys::XACT_SERIALIZABLE as c_int }
}

/// Tells serializable readers of a row, or with `None` of the table, that it is about to change.
#[inline]
pub fn announce_write(relation: Relation, tid: Option<Tid>) {
    if serializable() {
        let mut pointer = tid.map(item_pointer);
        let address = pointer.as_mut().map_or(ptr::null_mut(), ptr::from_mut);
        let block = tid.map_or(Block::MAX, |tid| tid.block);
        // SAFETY: the relation is open, and the pointer is null or outlives the call.
        unsafe { call!(CheckForSerializableConflictIn(relation.as_ptr(), address, block)) };
    }
}

/// The reads of a serializable transaction.
#[derive(Clone, Copy)]
pub struct Reads<'a> {
    relation: Relation<'a>,
    snapshot: Snapshot<'a>,
}

impl<'a> Reads<'a> {
    /// `None` if these reads need no tracking.
    #[inline]
    pub fn tracked(relation: Relation<'a>, snapshot: Snapshot<'a>) -> Option<Self> {
        // SAFETY: both are valid.
        let needed = serializable()
            && unsafe { call!(CheckForSerializableConflictOutNeeded(relation.as_ptr(), snapshot.as_ptr())) };
        needed.then_some(Reads { relation, snapshot })
    }

    pub fn lock_table(self) {
        // SAFETY: both are valid.
        unsafe { call!(PredicateLockRelation(self.relation.as_ptr(), self.snapshot.as_ptr())) };
    }

    pub fn lock_row(self, tid: Tid, xmin: Xid) {
        let mut pointer = item_pointer(tid);
        // SAFETY: all are valid.
        unsafe {
            call!(PredicateLockTID(
                self.relation.as_ptr(),
                &raw mut pointer,
                self.snapshot.as_ptr(),
                to_core(xmin)
            ))
        };
    }

    /// Notes that this transaction has read past a change by `writer`.
    pub fn passed_over(self, writer: Xid) {
        // SAFETY: the writer is recent enough to be in pg_subtrans, as the caller has checked.
        unsafe {
            if writer == from_core(raw::GetTopTransactionIdIfAny()) {
                return;
            }
            let top = call!(SubTransGetTopmostTransaction(to_core(writer)));
            if !from_core(top).precedes(crate::pg::xact::snapshot::transaction_xmin()) {
                call!(CheckForSerializableConflictOut(self.relation.as_ptr(), top, self.snapshot.as_ptr()));
            }
        }
    }
}
