//! Core's B-tree, as a writer of its leaves needs it.

pub mod insertion;
pub mod leaf;
pub mod log;
pub mod redo;
pub mod rows;
pub mod scan;
pub mod takeover;
pub mod workers;

use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report};
use storage::ids::Block;

impl Relation<'_> {
    /// Whether an index takes new entries, as it does once it is built and until it is being dropped.
    pub fn is_built(self) -> bool {
        // SAFETY: the pointer is null unless this is an index.
        unsafe { self.data().rd_index.as_ref() }.is_some_and(|index| index.indisready)
    }

    /// Whether a B-tree has version 4 or later, in which no two entries are equal. It may lock the metapage.
    pub fn orders_by_row(self) -> bool {
        assert!(self.is_btree());
        let (mut by_row, mut deduplicable) = (false, false);
        // SAFETY: the index is open.
        unsafe { call!(_bt_metaversion(self.as_ptr(), &raw mut by_row, &raw mut deduplicable)) };
        by_row
    }
}

#[cold]
#[track_caller]
pub fn damaged(index: Relation, block: Block, detail: &str) -> ! {
    let message = format!("index \"{}\" contains corrupted page at block {block}", index.name());
    Report::new(Code::ERRCODE_INDEX_CORRUPTED, message).detail(detail).hint("Please REINDEX it.").raise()
}
