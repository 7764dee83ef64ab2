//! The CONTEXT line of messages.

use crate::pg::{raw, sys};
use std::ffi::{CString, c_void};

type Describe<'a> = &'a dyn Fn() -> Option<String>;

/// Runs `body`, and adds what `describe` says to each message meanwhile. That must raise no error.
pub fn with_context<R>(describe: Describe<'_>, body: impl FnOnce() -> R) -> R {
    struct Restore(*mut sys::ErrorContextCallback);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the earlier entry belongs to a caller, so it is still there.
            unsafe { sys::error_context_stack = self.0 };
        }
    }

    // SAFETY: it is backend state.
    let restore = Restore(unsafe { sys::error_context_stack });
    let arg = (&raw const describe).cast_mut().cast();
    let mut entry = sys::ErrorContextCallback { previous: restore.0, callback: Some(add_line), arg };
    // SAFETY: the entry is taken off the stack when this function returns or unwinds.
    unsafe { sys::error_context_stack = &raw mut entry };
    body()
}

unsafe extern "C-unwind" fn add_line(describe: *mut c_void) {
    // SAFETY: core passes the argument that `with_context` gave it, while it builds a message.
    unsafe {
        if let Some(line) = (*describe.cast::<Describe<'_>>())()
            .and_then(|line| CString::new(crate::pg::runtime::text::to_server(line.as_bytes())).ok())
        {
            raw::set_errcontext_domain(std::ptr::null());
            raw::errcontext_msg(c"%s".as_ptr(), line.as_ptr());
        }
    }
}
