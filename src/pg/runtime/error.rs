//! Errors across the boundary with C, with every field kept and every `Drop` run.
//!
//! An error that core raises under [`protect`] becomes a Rust unwind, and [`boundary`] raises it
//! again. A `Drop` that runs meanwhile must leave locks and pins to the transaction's abort.

use crate::pg::{raw, sys};
pub use pgrx::PgSqlErrorCode as Code;
use std::ffi::{CString, c_int};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::ptr;

/// Calls a function of core that may raise an error. The arguments are evaluated first.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => { call!(@bind $function [] $($argument,)*) };
    (@bind $function:ident [$($bound:ident)*] $next:expr, $($rest:expr,)*) => {
        match $next { argument => call!(@bind $function [$($bound)* argument] $($rest,)*) }
    };
    (@bind $function:ident [$($bound:ident)*]) => {
        $crate::pg::runtime::error::protect(move || $crate::pg::raw::$function($($bound),*))
    };
}

pub(in crate::pg) struct Caught(pub(in crate::pg) *mut sys::ErrorData);

// SAFETY: a backend has one thread; unwinding merely demands the trait.
unsafe impl Send for Caught {}

/// Runs `body`, which calls into core, and turns an error there into an unwind.
///
/// # Safety
/// `body` must not panic, and must own nothing that needs dropping.
#[inline]
pub unsafe fn protect<R>(body: impl FnOnce() -> R) -> R {
    // SAFETY: this is PG_TRY: the jump buffer outlives the call, and the handler stack is put back.
    unsafe {
        let (handlers, contexts, memory) =
            (sys::PG_exception_stack, sys::error_context_stack, sys::CurrentMemoryContext);
        let mut result = MaybeUninit::uninit();
        let jumped = cee_scape::call_with_sigsetjmp(false, |buffer| {
            sys::PG_exception_stack = ptr::from_ref(buffer).cast_mut().cast();
            result.write(body());
            0
        });
        sys::PG_exception_stack = handlers;
        if jumped != 0 {
            sys::error_context_stack = contexts;
            sys::CurrentMemoryContext = memory;
            unwind_with_current_error();
        }
        result.assume_init()
    }
}

#[cold]
fn unwind_with_current_error() -> ! {
    // SAFETY: an error has just been caught, and the memory context is no longer ErrorContext.
    let error = unsafe { raw::CopyErrorData() };
    // SAFETY: the error has been copied.
    unsafe { raw::FlushErrorState() };
    resume_unwind(Box::new(Caught(error)))
}

/// Runs `body`, and gives `None` if it raises an error with this code.
///
/// # Safety
/// `body` takes nothing that only an abort would release.
pub unsafe fn unless<R>(code: Code, body: impl FnOnce() -> R) -> Option<R> {
    // SAFETY: it is backend state. An error zeroes it, though the caller's locks still count on it.
    let holdoffs = unsafe { sys::InterruptHoldoffCount };
    let payload = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => return Some(result),
        Err(payload) => payload,
    };
    // SAFETY: a caught error is a copy that the payload owns.
    match payload.downcast_ref::<Caught>().filter(|caught| unsafe { (*caught.0).sqlerrcode } == code as c_int)
    {
        // SAFETY: likewise.
        Some(caught) => unsafe {
            raw::FreeErrorData(caught.0);
            sys::InterruptHoldoffCount = holdoffs;
        },
        None => resume_unwind(payload),
    }
    None
}

/// The body of every function that core calls. It turns an unwind back into core's error.
///
/// # Safety
/// No Rust frame between the caller and core owns anything, since the error jumps over those frames.
#[inline]
pub unsafe fn boundary<R>(body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| raise_again(payload))
}

#[cold]
fn raise_again(payload: Box<dyn std::any::Any + Send>) -> ! {
    match payload.downcast::<Caught>().map(|caught| caught.0) {
        // SAFETY: no Rust frame between here and core owns anything.
        Ok(error) => unsafe { raw::ReThrowError(error) },
        // SAFETY: likewise; pgrx reports the panic as an error and does not return.
        Err(panic) => unsafe { pgrx::pgrx_extern_c_guard::<_, ()>(move || resume_unwind(panic)) },
    }
    std::process::abort()
}

/// Lets a pending cancellation or shutdown take effect.
#[inline]
pub fn check_for_interrupts() {
    // SAFETY: signal handlers write the flag, so it is read as volatile.
    unsafe {
        if ptr::read_volatile(&raw const sys::InterruptPending) != 0 {
            call!(ProcessInterrupts());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Debug = sys::DEBUG2 as isize,
    Log = sys::LOG as isize,
    Info = sys::INFO as isize,
    Notice = sys::NOTICE as isize,
    Warning = sys::WARNING as isize,
    Error = sys::PGERROR as isize,
    Panic = sys::PANIC as isize,
}

/// A message for the client or the log.
#[must_use]
pub struct Report {
    code: Code,
    message: CString,
    detail: Option<CString>,
    hint: Option<CString>,
    location: &'static Location<'static>,
}

fn c_text(text: impl Into<Vec<u8>>) -> CString {
    let mut bytes = crate::pg::runtime::text::to_server(&text.into());
    bytes.retain(|&byte| byte != 0);
    CString::new(bytes).unwrap_or_default()
}

impl Report {
    #[track_caller]
    pub fn new(code: Code, message: impl Into<Vec<u8>>) -> Report {
        Report { code, message: c_text(message), detail: None, hint: None, location: Location::caller() }
    }

    /// For what no user can cause.
    #[track_caller]
    pub fn internal(message: impl Into<Vec<u8>>) -> Report {
        Report::new(Code::ERRCODE_INTERNAL_ERROR, message)
    }

    pub fn detail(self, detail: impl Into<Vec<u8>>) -> Report {
        Report { detail: Some(c_text(detail)), ..self }
    }

    pub fn hint(self, hint: impl Into<Vec<u8>>) -> Report {
        Report { hint: Some(c_text(hint)), ..self }
    }

    /// Ends the statement.
    #[cold]
    pub fn raise(self) -> ! {
        self.emit(Level::Error);
        std::process::abort()
    }

    #[cold]
    pub fn emit(self, level: Level) {
        let (file, line) = (self.location.file_as_c_str(), self.location.line() as c_int);
        // SAFETY: this is what `ereport` expands to; the texts outlive it, and the file is static.
        unsafe {
            protect(|| {
                if !raw::errstart(level as c_int, ptr::null()) {
                    return;
                }
                raw::errcode(self.code as c_int);
                raw::errmsg_internal(c"%s".as_ptr(), self.message.as_ptr());
                if let Some(detail) = &self.detail {
                    raw::errdetail_internal(c"%s".as_ptr(), detail.as_ptr());
                }
                if let Some(hint) = &self.hint {
                    raw::errhint(c"%s".as_ptr(), hint.as_ptr());
                }
                raw::errfinish(file.as_ptr(), line, c"wal_delta".as_ptr());
            });
        }
    }
}
