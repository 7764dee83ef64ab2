//! Which pages vacuum reads, by the visibility map.

use crate::ids::Block;
use crate::page::map::{ALL_FROZEN, ALL_VISIBLE};
use std::ops::Range;

/// Skipping fewer pages than this would only upset read-ahead, and could keep `relfrozenxid` back.
const SHORTEST_SKIP: Block = 32;

/// The pages that a vacuum may leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    Nothing,
    Frozen,
    Visible,
}

#[derive(Clone, Debug)]
pub struct Itinerary {
    skip: Skip,
    left: Range<Block>,
    /// Pages before this one are read without another look at the map.
    read_before: Block,
    skipped_unfrozen: bool,
}

impl Itinerary {
    /// The last page is always read, to learn whether the table can be truncated.
    pub fn new(blocks: Range<Block>, skip: Skip) -> Itinerary {
        Itinerary { skip, read_before: blocks.start, left: blocks, skipped_unfrozen: false }
    }

    /// Whether a page that was left out may hold IDs, so that the table's oldest are unknown.
    pub fn skipped_unfrozen(&self) -> bool {
        self.skipped_unfrozen
    }

    pub fn next_block(&mut self, bits_of: impl FnMut(Block) -> u8) -> Option<Block> {
        if self.left.start >= self.read_before && !self.left.is_empty() {
            self.pass_skippable(bits_of);
        }
        self.left.next()
    }

    fn pass_skippable(&mut self, bits_of: impl FnMut(Block) -> u8) {
        let needed = match self.skip {
            Skip::Nothing => return,
            Skip::Frozen => ALL_VISIBLE | ALL_FROZEN,
            Skip::Visible => ALL_VISIBLE,
        };
        let run =
            (self.left.start..self.left.end - 1).map(bits_of).take_while(|bits| bits & needed == needed);
        let (length, unfrozen) =
            run.fold((0, false), |(length, unfrozen), bits| (length + 1, unfrozen || bits & ALL_FROZEN == 0));
        self.read_before = self.left.start + length + 1;
        if length >= SHORTEST_SKIP {
            self.left.start += length;
            self.skipped_unfrozen |= unfrozen;
        }
    }
}
