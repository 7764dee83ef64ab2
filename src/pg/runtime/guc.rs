//! Settings.

use crate::pg::runtime::memory::BackendLocal;
use crate::pg::sys;
use std::ffi::{CStr, c_int};
use std::ptr;

/// Who may change a setting.
#[derive(Clone, Copy)]
pub enum Scope {
    /// The configuration file, as it was when the server started.
    Start = sys::GucContext::PGC_POSTMASTER as isize,
    /// The configuration file, for the whole server.
    Server = sys::GucContext::PGC_SIGHUP as isize,
    Superuser = sys::GucContext::PGC_SUSET as isize,
}

/// A setting that is on or off. Core writes a setting only between calls into this library.
pub struct Switch(BackendLocal<bool>);

impl Switch {
    pub const fn new(default: bool) -> Switch {
        Switch(BackendLocal::new(default))
    }

    #[inline]
    pub fn get(&self) -> bool {
        self.0.get()
    }

    pub fn define(&'static self, name: &'static CStr, description: &'static CStr, scope: Scope) {
        let (name, short, long, scope) = (name.as_ptr(), description.as_ptr(), ptr::null(), scope as _);
        let (place, default) = (self.0.as_ptr(), self.get());
        // SAFETY: everything that core keeps a pointer to is static.
        unsafe {
            call!(DefineCustomBoolVariable(name, short, long, place, default, scope, 0, None, None, None))
        };
    }
}

/// A setting that takes one of a few names. The first is the default.
pub struct Choice<T: 'static> {
    options: &'static [(&'static CStr, T)],
    chosen: BackendLocal<c_int>,
}

impl<T: Copy> Choice<T> {
    pub const fn new(options: &'static [(&'static CStr, T)]) -> Choice<T> {
        Choice { options, chosen: BackendLocal::new(0) }
    }

    #[inline]
    pub fn get(&self) -> T {
        self.options[self.chosen.get() as usize].1
    }

    pub fn define(&'static self, name: &'static CStr, description: &'static CStr, scope: Scope) {
        let (name, short, long, scope) = (name.as_ptr(), description.as_ptr(), ptr::null(), scope as _);
        let entries = self.options.iter().zip(0..).map(|((name, _), val)| sys::config_enum_entry {
            name: name.as_ptr(),
            val,
            hidden: false,
        });
        let list = Vec::from_iter(entries.chain([sys::config_enum_entry::default()])).leak().as_ptr();
        let place = self.chosen.as_ptr();
        // SAFETY: everything that core keeps a pointer to is static, and the list ends in a null name.
        unsafe {
            call!(DefineCustomEnumVariable(name, short, long, place, 0, list, scope, 0, None, None, None));
        }
    }
}

/// Makes a misspelt setting with this prefix an error.
pub fn reserve_prefix(prefix: &'static CStr) {
    // SAFETY: the text is terminated.
    unsafe { call!(MarkGUCPrefixReserved(prefix.as_ptr())) };
}

/// Changes a setting that any user may, for as long as `action` says.
pub(in crate::pg) fn set(name: &CStr, value: &CStr, action: sys::GucAction::Type) {
    let (context, source) = (sys::GucContext::PGC_USERSET, sys::GucSource::PGC_S_SESSION);
    // SAFETY: the texts are terminated, and core copies them.
    unsafe {
        call!(set_config_option(name.as_ptr(), value.as_ptr(), context, source, action, true, 0, false))
    };
}
