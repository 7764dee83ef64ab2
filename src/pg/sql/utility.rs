//! Hearing of the statements that run an extension's script.

use crate::pg::runtime::error::{boundary, protect};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_char;

/// Is given the function that runs such a statement, and must call it.
pub type Wrapper = fn(&dyn Fn());

static WRAPPER: BackendLocal<Wrapper> = BackendLocal::new(|run| run());
static EARLIER_HOOK: BackendLocal<sys::ProcessUtility_hook_type> = BackendLocal::new(None);

/// Called once, when the library is loaded.
pub fn wrap_extension_scripts(wrapper: Wrapper) {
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
        match (*(*plan).utilityStmt).type_ {
            sys::NodeTag::T_CreateExtensionStmt | sys::NodeTag::T_AlterExtensionStmt => {
                boundary(|| WRAPPER.get()(&|| protect(run)));
            }
            _ => run(),
        }
    }
}
