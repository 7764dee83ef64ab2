//! Whether this transaction can still hold something that it read from a table.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::{c_int, c_void};
use std::ptr;

/// When the last transaction began in which a subtransaction aborted.
static HAD_AN_ABORT: BackendLocal<Option<sys::TimestampTz>> = BackendLocal::new(None);

/// Called once, when the library is loaded, and so before any of its tables is read.
pub fn watch() {
    let callback: sys::SubXactCallback = Some(note_abort);
    // SAFETY: the function lasts as long as the process, and takes no argument.
    unsafe { call!(RegisterSubXactCallback(callback, ptr::null_mut())) };
}

extern "C-unwind" fn note_abort(
    event: sys::SubXactEvent::Type,
    _ended: sys::SubTransactionId,
    _parent: sys::SubTransactionId,
    _argument: *mut c_void,
) {
    if event == sys::SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        HAD_AN_ABORT.set(Some(transaction_start()));
    }
}

fn transaction_start() -> sys::TimestampTz {
    // SAFETY: it only reads backend state.
    unsafe { raw::GetCurrentTransactionStartTimestamp() }
}

/// False only if no query of this transaction has read or changed the table. A query leaves its lock
/// behind, unless its subtransaction aborts.
pub fn may_have_been_queried(relation: Relation) -> bool {
    HAD_AN_ABORT.get() == Some(transaction_start())
        || [sys::AccessShareLock, sys::RowShareLock, sys::RowExclusiveLock].into_iter().any(|mode| {
            // SAFETY: the relation is open.
            unsafe { call!(CheckRelationLockedByMe(relation.as_ptr(), mode as c_int, false)) }
        })
}
