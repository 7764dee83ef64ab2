//! What it takes to look at a table that may be damaged, and to replace a page of it.

use crate::pg::buffer::{Exclusive, Pin};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Caught, Code};
use crate::pg::runtime::memory::child_context;
use crate::pg::runtime::text;
use crate::pg::xact;
use crate::pg::xact::snapshot::Snapshot;
use crate::pg::{raw, sys};
use std::ffi::{CStr, c_int};
use std::panic::{UnwindSafe, catch_unwind, resume_unwind};
use storage::ids::{Block, MultiId};
use storage::upkeep::verify::IdRange;

/// The IDs that the table's rows can hold now. A page that was locked before has none that is newer.
pub fn id_range(relation: Relation) -> IdRange {
    let ((oldest_xid, oldest_multi), next_xid) = (relation.frozen_limits(), xact::next_xid());
    // SAFETY: it reads shared memory under its own lock.
    let next_multi = MultiId(unsafe { call!(ReadNextMultiXactId()) }.into());
    IdRange { oldest_xid, next_xid, oldest_multi, next_multi }
}

/// Lends out the snapshot of the running statement.
pub fn with_active_snapshot<R>(body: impl FnOnce(Option<Snapshot<'_>>) -> R) -> R {
    // SAFETY: it stays on the stack until the statement ends.
    body(unsafe { raw::ActiveSnapshotSet().then(|| Snapshot::from_raw(raw::GetActiveSnapshot())).flatten() })
}

/// Runs `body` in a subtransaction that is then rolled back, which frees whatever it took from core.
/// If it meets corrupt or unreadable data, that error's message is the result. Others are raised.
///
/// The bounds keep guards from crossing the rollback, in a result or through a captured variable.
pub fn despite_damage<R: Send>(body: impl Fn() -> R + UnwindSafe) -> Result<R, String> {
    // SAFETY: it is backend state, in which each buffer lock counts.
    assert!(unsafe { sys::InterruptHoldoffCount } == 0, "the rollback would release the caller's locks");
    // SAFETY: this is what a PL/pgSQL exception block does. The scratch memory is a child of the
    // caller's, so the copy of an error that is raised again outlives the subtransaction.
    unsafe {
        let (memory, owner) = (sys::CurrentMemoryContext, sys::CurrentResourceOwner);
        let scratch = child_context(c"wal_delta check");
        call!(BeginInternalSubTransaction(std::ptr::null()));
        sys::CurrentMemoryContext = scratch;
        let outcome = catch_unwind(body);
        call!(RollbackAndReleaseCurrentSubTransaction());
        (sys::CurrentMemoryContext, sys::CurrentResourceOwner) = (memory, owner);
        let outcome =
            outcome.map_err(|payload| match payload.downcast_ref::<Caught>().map(|caught| &*caught.0) {
                Some(error) if is_about_data(error.sqlerrcode) && !error.message.is_null() => {
                    text::from_c(error.message)
                }
                _ => resume_unwind(payload),
            });
        call!(MemoryContextDelete(scratch));
        outcome
    }
}

/// Whether a SQLSTATE is of the class for corruption and internal errors, or that for failed reads.
fn is_about_data(code: c_int) -> bool {
    const CLASS: c_int = (1 << 12) - 1;
    [Code::ERRCODE_DATA_CORRUPTED, Code::ERRCODE_IO_ERROR]
        .iter()
        .any(|&known| known as c_int & CLASS == code & CLASS)
}

/// Gives `change` a page under a cleanup lock, without reading it: if it is not cached, it is zeros.
pub fn with_unread_page(relation: Relation, block: Block, change: impl FnOnce(&mut Exclusive<'_>)) {
    let (fork, mode) = (sys::ForkNumber::MAIN_FORKNUM, sys::ReadBufferMode::RBM_ZERO_AND_CLEANUP_LOCK);
    // SAFETY: the relation is open, and in this mode the buffer comes pinned and locked.
    unsafe {
        let buffer = call!(ReadBufferExtended(relation.as_ptr(), fork, block, mode, std::ptr::null_mut()));
        change(&mut Pin::from_raw(buffer).already_exclusive());
    }
}

/// Raises core's error on a standby or in a read-only transaction.
pub fn require_writable(command: &CStr) {
    // SAFETY: the name is terminated.
    unsafe {
        call!(PreventCommandDuringRecovery(command.as_ptr()));
        call!(PreventCommandIfReadOnly(command.as_ptr()));
    }
}

/// Raises core's error if this session has a query open, or trigger events pending, on the table.
pub fn require_unused(relation: Relation, command: &CStr) {
    // SAFETY: the relation is open, and the name is terminated.
    unsafe { call!(CheckTableNotInUse(relation.as_ptr(), command.as_ptr())) };
}
