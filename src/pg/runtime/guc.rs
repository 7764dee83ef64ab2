//! Settings.

use crate::pg::sys;
use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::ptr;

/// Who may change a setting.
#[derive(Clone, Copy)]
pub enum Scope {
    /// The configuration file, for the whole server.
    Server = sys::GucContext::PGC_SIGHUP as isize,
    Superuser = sys::GucContext::PGC_SUSET as isize,
}

pub struct Switch(UnsafeCell<bool>);

// SAFETY: a backend has one thread.
unsafe impl Sync for Switch {}

impl Switch {
    pub const fn new(default: bool) -> Switch {
        Switch(UnsafeCell::new(default))
    }

    #[inline]
    pub fn get(&self) -> bool {
        // SAFETY: core writes it only between calls into this library.
        unsafe { *self.0.get() }
    }

    pub fn define(&'static self, name: &'static CStr, description: &'static CStr, scope: Scope) {
        let (name, description) = (name.as_ptr(), description.as_ptr());
        // SAFETY: everything that core keeps a pointer to is static.
        unsafe {
            call!(DefineCustomBoolVariable(
                name,
                description,
                ptr::null(),
                self.0.get(),
                self.get(),
                scope as _,
                0,
                None,
                None,
                None
            ));
        }
    }
}

/// Makes a misspelt setting with this prefix an error.
pub fn reserve_prefix(prefix: &'static CStr) {
    // SAFETY: the text is terminated.
    unsafe { call!(MarkGUCPrefixReserved(prefix.as_ptr())) };
}
