//! Whether a crash could still bring a dead row back.
//!
//! An asynchronous commit counts before its record is flushed. A logged change may rely on it, since that
//! change's record comes later. An index's mark on a dead entry has no record and can reach the disk at any
//! time, so it must wait for the flush.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::shared;
use crate::pg::wal::xlog;
use crate::pg::xact::{self, Xacts};
use std::sync::atomic::Ordering::Relaxed;
use storage::ids::{Lsn, Xid};
use storage::mvcc::xact::Transactions;
use storage::page::Page;
use storage::upkeep::prune::Pruning;

/// Visiting this many dead rows takes about as long as a flush. Without one, each reader of a busy queue
/// would step over all the rows deleted since the WAL writer's last turn.
const REFUSALS_PER_FLUSH: u32 = 1000;

fn is_flushed(lsn: Lsn) -> bool {
    static REFUSALS: BackendLocal<u32> = BackendLocal::new(0);
    if !xlog::needs_flush(lsn) {
        return true;
    }
    REFUSALS.set((REFUSALS.get() + 1) % REFUSALS_PER_FLUSH);
    // A standby marks no entries.
    let worthwhile = REFUSALS.get() == 0 && !xlog::in_recovery();
    if worthwhile {
        xlog::flush(lsn);
    }
    worthwhile
}

/// A hint bit is no evidence, since a page that stays clean or has a later LSN may have one early.
pub fn commit(relation: Relation, xid: Xid) -> bool {
    !relation.is_permanent() || is_flushed(xact::commit_lsn(xid))
}

/// A dead line no longer names its row's deleter, so the server remembers the latest such commit.
/// The page's exclusive lock orders this before any reader's call of [`dead_lines`].
pub fn note_pruning(relation: Relation, page: Page<'_>, pruning: &Pruning) {
    let Some(shared) = shared::get().filter(|_| pruning.newly_dead > 0 && relation.is_permanent()) else {
        return;
    };
    let (xacts, mut previous, mut latest) = (Xacts::default(), Xid::INVALID, 0);
    for &(line, _) in &pruning.changes {
        if let Ok(Some(stored)) = page.row(line)
            && let Some(deleter) = xacts.writer(&stored.row.header())
            && deleter != std::mem::replace(&mut previous, deleter)
        {
            latest = xact::commit_lsn(deleter).max(latest);
        }
    }
    if xlog::needs_flush(latest) {
        shared.latest_pruned_commit.fetch_max(latest, Relaxed);
    }
}

/// Whether the commits that made a page's lines dead are flushed. They all precede the page's LSN.
pub fn dead_lines(relation: Relation, page_lsn: Lsn) -> bool {
    let latest = shared::get().map_or(0, |shared| shared.latest_pruned_commit.load(Relaxed));
    !relation.is_permanent() || is_flushed(latest.min(page_lsn))
}
