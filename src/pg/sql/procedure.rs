//! A procedure that runs transactions of its own.

use crate::pg::runtime::error::{Code, Report};
use crate::pg::xact::snapshot::Snapshot;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use storage::ids::CommandId;

/// The right to commit. Only the procedure's entry point has it, and so no table is open between steps.
pub struct Procedure(());

impl Procedure {
    /// Commits what the caller has done, and runs `body`.
    ///
    /// # Safety
    /// `call` is what core passed to the procedure that is running.
    pub unsafe fn run(call: sys::FunctionCallInfo, name: &str, body: impl FnOnce(&mut Procedure)) {
        // SAFETY: by the caller's promise, and a node's tag tells its type. After an error the abort ends SPI.
        unsafe {
            let context = (*call).context.as_ref().filter(|node| node.type_ == sys::NodeTag::T_CallContext);
            if context.is_none_or(|_| (*(*call).context.cast::<sys::CallContext>()).atomic)
                || raw::IsSubTransaction()
            {
                Report::new(
                    Code::ERRCODE_ACTIVE_SQL_TRANSACTION,
                    format!("{name} cannot run inside a transaction block"),
                )
                .hint("CALL it as a statement of its own, or from a DO block or procedure that can commit.")
                .raise();
            }
            call!(SPI_connect_ext(sys::SPI_OPT_NONATOMIC as c_int));
            call!(SPI_commit());
            body(&mut Procedure(()));
            call!(SPI_finish());
        }
    }

    /// Runs `body` as one transaction, which has no snapshot unless it takes one.
    pub fn step<R>(&mut self, body: impl FnOnce() -> R) -> R {
        // SAFETY: the transaction has just begun, and the next one resets its level. The abort after an error
        // sets the memory context anew.
        unsafe {
            sys::XactIsoLevel = sys::XACT_READ_COMMITTED as c_int;
            let outer = (&raw mut sys::CurrentMemoryContext).replace(sys::CurTransactionContext);
            let result = body();
            sys::CurrentMemoryContext = outer;
            call!(SPI_commit());
            result
        }
    }
}

/// Runs `body` as a statement that may write, with a snapshot of now.
pub fn statement<R>(body: impl FnOnce(Snapshot<'_>, CommandId) -> R) -> R {
    // SAFETY: the snapshot stays on the stack while it is lent. After an error the abort takes it off.
    unsafe {
        call!(PushActiveSnapshot(call!(GetTransactionSnapshot())));
        let snapshot = Snapshot::from_raw(raw::GetActiveSnapshot()).expect("it has just been pushed");
        let result = body(snapshot, call!(GetCurrentCommandId(true)));
        raw::PopActiveSnapshot();
        result
    }
}
