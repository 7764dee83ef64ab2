//! Replaying the records of leaves. It never fails on what a page holds.

use crate::counters::Event;
use crate::pg::btree::redo as checking;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::wal::recovery::{RedoBuffer, ReplayedBlock, Replaying, reached_consistency};
use crate::pg::wal::redo::Decoded;
use crate::wal::redo::tell_of_repair;
use crate::wal::{standby, unreadable};
use storage::ids::{Block, Lsn};
use storage::leaf::page::LeafMut;
use storage::leaf::{Kind, Leaf, Record};
use storage::page::{self, PageBytes};
use storage::wal::Buffer;
use storage::wal::record::RecordError;
use storage::wal::repair::Found;

/// Core masks a record's pages right after its redo, and does not say which record that was.
static LAST_WAS_A_LEAF: BackendLocal<bool> = BackendLocal::new(false);

/// `None` for the record of a table.
pub fn parse<'a>(decoded: &'a Decoded<'_>) -> Option<Result<Record<'a>, RecordError>> {
    let kind = Kind::from_info(decoded.info())?;
    Some(decoded.block(0).ok_or(RecordError::Length).and_then(|block| Record::decode(kind, block.data())))
}

/// Returns false, having done nothing, for the record of a table.
#[inline]
pub fn replay(replaying: Replaying<'_>) -> bool {
    let decoded = replaying.record();
    let parsed = parse(decoded).map(|parsed| parsed.unwrap_or_else(|error| unreadable(error)));
    LAST_WAS_A_LEAF.set(parsed.is_some());
    let Some((record, block)) = parsed.zip(replaying.block(0)) else { return false };
    let buffer = match record {
        Record::Skeleton(_) => Some(lock_unchecked(block, decoded.end())),
        Record::Posting(_) => block.lock_unless_done(false),
    };
    if let Some(mut buffer) = buffer {
        let may_use_copy = || decoded.block(0).is_some_and(checking::has_copy) && is_catching_up();
        if !record.redo(buffer.bytes_mut()) && may_use_copy() {
            block.restore_image(&mut buffer);
        }
        // This may lower it, so that core's later records are applied again (I4).
        LeafMut(buffer.bytes_mut()).set_lsn(decoded.end());
        buffer.mark_dirty();
    }
    true
}

/// Whether the disk may rightly hold later versions of pages.
fn is_catching_up() -> bool {
    !reached_consistency() || standby::has_pages_ahead()
}

/// Locks a leaf that may be torn or missing (R5).
fn lock_unchecked(block: ReplayedBlock<'_>, record_end: Lsn) -> RedoBuffer {
    let mut buffer = block.lock(false);
    if page::is_zero(buffer.bytes()) {
        match block.read(&mut buffer) {
            Found::Missing => tell_of_repair(block, Event::PageCreated, "is missing"),
            Found::BadChecksum => tell_of_repair(block, Event::PageRepaired, "has a bad checksum"),
            _ => {}
        }
    }
    let lsn = Leaf(buffer.bytes()).lsn();
    if lsn > record_end {
        standby::note_page_lsn(lsn);
    }
    buffer
}

/// Returns false, having done nothing, if the page is a table's.
pub fn mask(page: &mut PageBytes, block: Block) -> bool {
    if LAST_WAS_A_LEAF.get() {
        checking::mask(page, block);
    }
    LAST_WAS_A_LEAF.get()
}
