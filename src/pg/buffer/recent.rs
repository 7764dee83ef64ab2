//! The buffers of pages that this backend has just read.
//!
//! A scan finds a row, the executor fetches it again, and the update reads its page once more. Going
//! straight to the same buffer spares the later two a search of the shared table, and its lock.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::stats;
use crate::pg::sys;
use storage::ids::Block;

#[derive(Clone, Copy)]
struct Entry {
    table: sys::Oid,
    block: Block,
    buffer: sys::Buffer,
}

const ENTRIES: usize = 16;

static RECENT: [BackendLocal<Entry>; ENTRIES] =
    [const { BackendLocal::new(Entry { table: sys::Oid::INVALID, block: 0, buffer: 0 }) }; ENTRIES];

#[inline]
pub(in crate::pg) fn note(relation: Relation, block: Block, buffer: sys::Buffer) {
    RECENT[block as usize % ENTRIES].set(Entry { table: relation.oid(), block, buffer });
}

/// Pins the buffer that last held the page, if it still does. It never waits for I/O.
#[inline(always)]
pub(in crate::pg) fn pin(relation: Relation, block: Block) -> Option<sys::Buffer> {
    let Entry { table, block: held, buffer } = RECENT[block as usize % ENTRIES].get();
    // Temporary files have numbers of their own, so core's check of the tag cannot tell them from others.
    if table != relation.oid() || held != block || buffer <= 0 || relation.is_temporary() {
        return None;
    }
    // SAFETY: the number is a shared buffer's. Core pins it only if it holds that page.
    let pinned =
        unsafe { call!(ReadRecentBuffer(relation.locator(), sys::ForkNumber::MAIN_FORKNUM, block, buffer)) };
    pinned.then(|| {
        stats::count_buffer_hit(relation);
        buffer
    })
}
