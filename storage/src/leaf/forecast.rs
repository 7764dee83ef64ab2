//! What the images in the WAL of a heap table's index would come to on wal_delta.

use super::{Leaf, Skeleton};
use crate::ids::Block;
use std::collections::HashSet;

/// Core's headers of a record with one block.
const HEADERS: usize = 44;
/// The other index methods with a special area of this size keep a larger number in its place.
const LAST_VACUUM_CYCLE: u16 = 0xff7f;

/// What one of core's records does to one of its blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Small,
    Move,
    Split,
    Other,
}

impl Effect {
    /// By the record's resource manager, its info byte and the block's ID.
    pub fn of(manager: u8, info: u8, block: u8) -> Effect {
        const XLOG: u8 = 0;
        const BTREE: u8 = 11;
        match (manager, info >> 4, block) {
            // An image for hints; an insert, plain or in a list; the sibling of a split.
            (XLOG, 10, _) | (BTREE, 0 | 5, 0) | (BTREE, 3 | 4, 2) => Effect::Small,
            (BTREE, 3 | 4, 0) => Effect::Split,
            // Deduplication, deletion and vacuum.
            (BTREE, 6 | 7 | 12, 0) => Effect::Move,
            _ => Effect::Other,
        }
    }
}

/// Of one index. It takes no leaf to be bare at the start.
#[derive(Default)]
pub struct Forecast {
    bare: HashSet<Block>,
    /// How many images skeletons would replace, and their size.
    replaced: (u64, u64),
}

impl Forecast {
    /// The bytes that would be logged in place of a block's image, given with its size, or besides none.
    pub fn bytes_for(&mut self, effect: Effect, block: Block, image: Option<(Leaf<'_>, u64)>) -> u64 {
        let logged = image.map_or(0, |image| image.1);
        if effect == Effect::Small {
            let leaf = image.map(|image| image.0).filter(|leaf| leaf.links().cycle <= LAST_VACUUM_CYCLE);
            let Some(skeleton) = leaf.and_then(Skeleton::encode) else { return logged };
            self.bare.insert(block);
            self.replaced = (self.replaced.0 + 1, self.replaced.1 + logged);
            (HEADERS + skeleton.len()).next_multiple_of(8) as u64
        } else if effect != Effect::Other && self.bare.remove(&block) && image.is_none() {
            self.replaced.1 / self.replaced.0 / if effect == Effect::Split { 2 } else { 1 }
        } else {
            logged
        }
    }
}
