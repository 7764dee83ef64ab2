//! Keeps standby queries away from pages that are mid-replay.
//!
//! Redo applies old records to pages that may already hold later changes. Core normally opens a
//! standby only when that is over, but after some crashes it opens one sooner.

use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::shared;
use crate::pg::wal::xlog;
use std::sync::atomic::Ordering;
use storage::ids::Lsn;

/// Replay is known to have finished everything up to here.
static REPLAYED: BackendLocal<Lsn> = BackendLocal::new(0);

/// Redo calls this with a page's LSN before it unlocks the page.
pub fn note_page_lsn(page: Lsn, record_end: Lsn) {
    if page > record_end
        && let Some(shared) = shared::get()
    {
        shared.highest_page_lsn.fetch_max(page, Ordering::SeqCst);
    }
}

/// A reader calls this with the LSN of a page that it has locked.
#[inline(always)]
pub fn check_page_lsn(page: Lsn) {
    if xlog::in_recovery() {
        check_in_recovery(page);
    }
}

#[inline(never)]
fn check_in_recovery(page: Lsn) {
    let highest = shared::get().map_or(0, |shared| shared.highest_page_lsn.load(Ordering::SeqCst));
    if page.max(highest) <= REPLAYED.get() {
        return;
    }
    REPLAYED.set(xlog::replayed_position());
    if highest > REPLAYED.get() || page > xlog::replay_position() {
        Report::new(
            Code::ERRCODE_T_R_SERIALIZATION_FAILURE,
            "canceling statement due to conflict with recovery",
        )
        .detail("Replay has not yet caught up with the pages of wal_delta tables.")
        .hint("In a moment you should be able to repeat your command.")
        .raise();
    }
}
