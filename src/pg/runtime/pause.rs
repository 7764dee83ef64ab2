//! Named points at which a test can hold a backend, to make a race repeatable.

use crate::pg::raw;
use std::path::Path;

/// While the file `wal_delta_pause/NAME` exists in the data directory, waits here, having made
/// `wal_delta_pause/NAME.reached`.
pub fn point(name: &str) {
    const POLL_MICROSECONDS: std::ffi::c_long = 5000;
    let request = Path::new("wal_delta_pause").join(name);
    if request.exists() && std::fs::write(request.with_extension("reached"), "").is_ok() {
        while request.exists() {
            // SAFETY: it only sleeps.
            unsafe { raw::pg_usleep(POLL_MICROSECONDS) };
        }
    }
}
