//! Which pages vacuum reads, by the visibility map.

use super::Eagerness;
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
    /// Whether the last of those is read only out of eagerness.
    ends_eagerly: bool,
    skipped_unfrozen: bool,
    pub eagerness: Eagerness,
}

impl Itinerary {
    /// The last page is always read, to learn whether the table can be truncated.
    pub fn new(blocks: Range<Block>, skip: Skip, eagerness: Eagerness) -> Itinerary {
        Itinerary {
            skip,
            read_before: blocks.start,
            left: blocks,
            skipped_unfrozen: false,
            ends_eagerly: false,
            eagerness,
        }
    }

    /// Whether a page that was left out may hold IDs, so that the table's oldest are unknown.
    pub fn skipped_unfrozen(&self) -> bool {
        self.skipped_unfrozen
    }

    /// The next page to read, and whether that is only out of eagerness.
    pub fn next_block(&mut self, bits_of: impl FnMut(Block) -> u8) -> Option<(Block, bool)> {
        if self.left.start >= self.read_before && !self.left.is_empty() {
            self.pass_skippable(bits_of);
        }
        self.left.next().map(|block| (block, self.ends_eagerly && block + 1 == self.read_before))
    }

    fn pass_skippable(&mut self, mut bits_of: impl FnMut(Block) -> u8) {
        let needed = match self.skip {
            Skip::Nothing => return,
            Skip::Frozen => ALL_VISIBLE | ALL_FROZEN,
            Skip::Visible => ALL_VISIBLE,
        };
        let (mut length, mut unfrozen) = (0, false);
        self.ends_eagerly = false;
        for block in self.left.start..self.left.end - 1 {
            let bits = bits_of(block);
            if bits & needed != needed {
                break;
            }
            self.ends_eagerly = bits & ALL_FROZEN == 0 && self.eagerness.wants(block);
            if self.ends_eagerly {
                break;
            }
            (length, unfrozen) = (length + 1, unfrozen || bits & ALL_FROZEN == 0);
        }
        self.read_before = self.left.start + length + 1;
        if length >= SHORTEST_SKIP {
            self.left.start += length;
            self.skipped_unfrozen |= unfrozen;
        }
    }
}
