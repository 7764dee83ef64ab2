//! What `wal_consistency_checking` needs of a leaf's record.

use crate::pg::wal::redo::DecodedBlock;
use storage::ids::Block;
use storage::page::PageBytes;

/// Whether the block has an image, if only to be compared with.
pub fn has_copy(block: DecodedBlock<'_>) -> bool {
    block.block.has_image
}

/// Hides what may rightly differ between a standby's leaf and the primary's.
pub fn mask(page: &mut PageBytes, block: Block) {
    assert!(page.as_ptr().cast::<u64>().is_aligned() && storage::leaf::Leaf(page).has_sound_header());
    // SAFETY: it stays within the bounds that the header gives.
    unsafe { call!(btree_mask(page.as_mut_ptr().cast(), block)) };
}
