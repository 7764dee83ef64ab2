//! The end of a transaction.

use crate::pg::runtime::error::boundary;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_void;
use sys::XactEvent::{Type as Event, XACT_EVENT_PRE_COMMIT, XACT_EVENT_PRE_PREPARE};

/// Has `work` run before each commit or prepare, once the transaction's cursors are closed. Called once.
pub fn before_each(work: fn()) {
    static WORK: BackendLocal<fn()> = BackendLocal::new(|| {});
    unsafe extern "C-unwind" fn ending(event: Event, _: *mut c_void) {
        if matches!(event, XACT_EVENT_PRE_COMMIT | XACT_EVENT_PRE_PREPARE) {
            // SAFETY: core has called this, and the frame owns nothing.
            unsafe { boundary(WORK.get()) };
        }
    }
    WORK.set(work);
    let ending: sys::XactCallback = Some(ending);
    // SAFETY: the library is never unloaded.
    unsafe { call!(RegisterXactCallback(ending, std::ptr::null_mut())) };
}

/// Flushes this transaction's commit before it counts, and so every earlier commit too.
pub fn flush_at_once() {
    // SAFETY: it sets a flag.
    unsafe { raw::ForceSyncCommit() };
}

/// Lets this transaction's commit wait for neither the disk nor a standby.
pub fn without_waiting() {
    crate::pg::runtime::guc::set(c"synchronous_commit", c"off", sys::GucAction::GUC_ACTION_LOCAL);
}
