//! The exclusive lock under which vacuum shortens a table.

use crate::pg::relation::Relation;
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::{raw, sys};
use std::ffi::{c_int, c_long};
use std::time::Duration;

const MODE: c_int = sys::AccessExclusiveLock as c_int;

pub struct TableLock<'a>(Relation<'a>);

impl<'a> TableLock<'a> {
    /// Never joins the lock's queue, where it would hold up everyone who comes later.
    pub fn try_take(relation: Relation<'a>) -> Option<Self> {
        // SAFETY: the relation is open.
        unsafe { call!(ConditionalLockRelation(relation.as_ptr(), MODE)) }.then(|| TableLock(relation))
    }

    pub fn has_waiters(&self) -> bool {
        // SAFETY: the lock is held.
        unsafe { call!(LockHasWaitersRelation(self.0.as_ptr(), MODE)) }
    }
}

impl Drop for TableLock<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this guard holds the lock.
            unsafe { call!(UnlockRelation(self.0.as_ptr(), MODE)) };
        }
    }
}

/// Sleeps between two tries for the lock.
pub fn wait(time: Duration) {
    let wake = (sys::WL_LATCH_SET | sys::WL_TIMEOUT | sys::WL_EXIT_ON_PM_DEATH) as c_int;
    let event = sys::WaitEventTimeout::WAIT_EVENT_VACUUM_TRUNCATE;
    // SAFETY: the latch is this backend's own.
    unsafe {
        call!(WaitLatch(sys::MyLatch, wake, time.as_millis() as c_long, event));
        raw::ResetLatch(sys::MyLatch);
    }
    check_for_interrupts();
}
