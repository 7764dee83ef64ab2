//! Which table pages to visit when an index hopes to avoid a split by finding dead entries.
//!
//! The index only guesses, and holds a lock meanwhile, so the search is short and ends at the first
//! sign that it does not pay.

use crate::ids::Block;
use std::cmp::Reverse;

pub const MAX_PAGES: usize = 6;
/// Pages at most this far apart are likely to be cached or read together.
const NEARBY: Block = 3;
/// Up to this many promising entries on a page may be chance.
const NOISE: usize = 4;

/// The index entries that point to one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prospect {
    pub block: Block,
    pub entries: usize,
    /// How many of them the index suspects of being old versions.
    pub promising: usize,
}

/// Keeps the best pages, best first. Counts are compared only by magnitude, so that similar pages
/// stay in the table's order, and the table's other indexes choose the same ones.
pub fn choose<T>(pages: &mut Vec<T>, prospect: impl Fn(&T) -> Prospect) {
    pages.sort_by_cached_key(|page| {
        let Prospect { block, entries, promising } = prospect(page);
        (Reverse(promising.max(NOISE).next_power_of_two()), Reverse(entries.next_power_of_two()), block)
    });
    pages.truncate(MAX_PAGES);
}

/// Decides after each page whether to visit the next.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    wanted: usize,
    freed: usize,
}

impl Effort {
    /// `wanted` is how many bytes the index would like to free.
    pub fn new(wanted: usize) -> Effort {
        Effort { wanted, freed: 0 }
    }

    /// The page `visited` has let the index free `freed` more bytes.
    pub fn goes_on(&mut self, visited: Block, freed: usize, next: Block) -> bool {
        self.freed += freed;
        let goes_on = freed > 0 && self.freed < self.wanted;
        if visited.abs_diff(next) > NEARBY {
            self.wanted /= 2;
        }
        goes_on
    }
}
