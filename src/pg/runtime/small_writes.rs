//! Asks the optional `wal_delta_writes.so` about itself.

use std::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, symbol: *const c_char) -> Option<extern "C" fn() -> c_int>;
}

/// Whether the server's writes pass through the library, if it is loaded at all.
pub fn is_active() -> Option<bool> {
    // SAFETY: a null handle searches the whole process, and the library defines the symbol so.
    unsafe { dlsym(std::ptr::null_mut(), c"wal_delta_writes_active".as_ptr()) }.map(|active| active() != 0)
}
