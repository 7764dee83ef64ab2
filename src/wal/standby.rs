//! Keeps standby queries away from pages that are mid-replay (R11).
//!
//! Redo applies old records to pages that may already hold later changes. Core normally opens a
//! standby only when that is over, but after some crashes it opens one sooner.

use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::shared;
use crate::pg::wal::{wal_reader, xlog};
use std::sync::atomic::Ordering;
use storage::ids::Lsn;
use storage::page::PAGE_SIZE;

/// Replay is known to have finished everything up to here.
static REPLAYED: BackendLocal<Lsn> = BackendLocal::new(0);

/// Redo calls this with the LSN of a locked page that is ahead of its record.
pub fn note_page_lsn(page: Lsn) {
    if let Some(shared) = shared::get() {
        shared.highest_page_lsn.fetch_max(page, Ordering::SeqCst);
    }
}

/// A reader calls this with the LSN of a page that it has locked.
#[inline]
pub fn check_page_lsn(page: Lsn) {
    if xlog::in_recovery() {
        check_in_recovery(page);
    }
}

#[inline(never)]
fn check_in_recovery(page: Lsn) {
    if has_pages_ahead() || !is_replayed(page) && page > xlog::replay_position() && is_trusted(page) {
        conflict();
    }
}

/// A reader calls this before it takes a failed digest for damage. A restart forgets which pages redo has
/// found ahead, and only their digests still show it.
pub fn check_backlog() {
    if xlog::in_recovery() && is_trusted(xlog::replay_position() + PAGE_SIZE as Lsn) {
        conflict();
    }
}

/// Whether redo has met a page with changes that it has yet to replay.
pub fn has_pages_ahead() -> bool {
    let Some(shared) = shared::get() else { return false };
    let highest = shared.highest_page_lsn.load(Ordering::SeqCst);
    if is_replayed(highest) {
        return false;
    }
    // A false LSN is forgotten, unless redo has just found a higher one.
    is_trusted(highest) || {
        _ = shared.highest_page_lsn.compare_exchange(highest, 0, Ordering::SeqCst, Ordering::SeqCst);
        false
    }
}

fn is_replayed(lsn: Lsn) -> bool {
    if lsn > REPLAYED.get() {
        REPLAYED.set(xlog::replayed_position());
    }
    lsn <= REPLAYED.get()
}

/// Whether a page can have an LSN that replay has not reached. A page is written only after its WAL, so the
/// server had that WAL when it started. Any other such LSN is damage.
#[cold]
fn is_trusted(lsn: Lsn) -> bool {
    !xlog::has_begun_streaming() && wal_reader::holds(lsn)
}

#[cold]
fn conflict() -> ! {
    Report::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, "canceling statement due to conflict with recovery")
        .detail("Replay has not yet caught up with the pages of wal_delta tables.")
        .hint("In a moment you should be able to repeat your command.")
        .raise()
}
