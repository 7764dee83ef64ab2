//! Hearing of some statements before core runs them.

use crate::pg::runtime::error::{boundary, protect};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_char;

pub enum Statement {
    RunsExtensionScript,
    MovesTablesToSchema,
}

/// Is given the function that runs the statement, and must call it.
pub type Wrapper = fn(Statement, &dyn Fn());

static WRAPPER: BackendLocal<Wrapper> = BackendLocal::new(|_, run| run());
static EARLIER_HOOK: BackendLocal<sys::ProcessUtility_hook_type> = BackendLocal::new(None);

/// Called once, when the library is loaded.
pub fn wrap(wrapper: Wrapper) {
    WRAPPER.set(wrapper);
    // SAFETY: the variable is this backend's own.
    EARLIER_HOOK.set(unsafe { (&raw mut sys::ProcessUtility_hook).replace(Some(hook)) });
}

#[allow(clippy::too_many_arguments, reason = "the signature is core's")]
unsafe extern "C-unwind" fn hook(
    plan: *mut sys::PlannedStmt,
    text: *const c_char,
    read_only: bool,
    context: sys::ProcessUtilityContext::Type,
    parameters: sys::ParamListInfo,
    environment: *mut sys::QueryEnvironment,
    receiver: *mut sys::DestReceiver,
    completion: *mut sys::QueryCompletion,
) {
    let next = EARLIER_HOOK.get().unwrap_or(raw::standard_ProcessUtility);
    // SAFETY: these are core's arguments, and this frame owns nothing that an error would have to drop.
    unsafe {
        let run = || next(plan, text, read_only, context, parameters, environment, receiver, completion);
        match classify((*plan).utilityStmt) {
            Some(statement) => boundary(|| WRAPPER.get()(statement, &|| protect(run))),
            None => run(),
        }
    }
}

/// # Safety
/// `node` is a statement's tree.
unsafe fn classify(node: *const sys::Node) -> Option<Statement> {
    use sys::NodeTag::{T_AlterExtensionStmt, T_AlterObjectSchemaStmt, T_CreateExtensionStmt};
    use sys::ObjectType::{OBJECT_EXTENSION, OBJECT_TABLE};
    // SAFETY: by the caller's promise, and a node's tag tells its type.
    unsafe {
        match (*node).type_ {
            T_CreateExtensionStmt | T_AlterExtensionStmt => Some(Statement::RunsExtensionScript),
            T_AlterObjectSchemaStmt => {
                let moved = (*node.cast::<sys::AlterObjectSchemaStmt>()).objectType;
                matches!(moved, OBJECT_TABLE | OBJECT_EXTENSION).then_some(Statement::MovesTablesToSchema)
            }
            _ => None,
        }
    }
}
