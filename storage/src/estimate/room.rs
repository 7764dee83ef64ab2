//! A rough model of the free space that a page would have on wal_delta, where rows seldom move.

use crate::ids::{Block, Xid};
use crate::page::space::{Reserve, is_short};
use crate::row::aligned;

/// The model keeps only this many of the largest holes.
const MAX_HOLES: usize = 16;

#[derive(Debug, Default)]
pub struct Room {
    /// The size of version that the page keeps room for.
    largest_row: usize,
    gap: usize,
    holes: Vec<usize>,
    /// The sizes of old versions, which pruning turns into holes.
    dead: Vec<usize>,
    /// The size of the last version to go into the gap, while pruning may move it back out.
    movable: Option<usize>,
    crowded: bool,
    last_updater: Xid,
}

/// What an update would do on wal_delta.
#[derive(Clone, Copy)]
pub struct Outcome {
    /// It found the page worth pruning.
    pub prunes: bool,
    pub stays: bool,
}

impl Room {
    /// A page that was filled until less than one more row and the reserve were left. The block
    /// number stands in for chance.
    pub fn after_loading(block: Block, largest_row: usize, reserve: Reserve) -> Room {
        let largest_row = aligned(largest_row.max(1));
        let leftover = block.wrapping_mul(0x85eb_ca6b) as usize / 256 % largest_row;
        Room { largest_row, gap: reserve.bytes(largest_row) + leftover, ..Room::default() }
    }

    pub fn update(&mut self, xid: Xid, old_len: usize, new_len: usize) -> Outcome {
        // A transaction cannot free the versions that it has replaced itself.
        let prunes = self.crowded && self.last_updater != xid;
        self.last_updater = xid;
        if prunes {
            self.prune();
        }
        let size = aligned(new_len);
        let stays = self.take_hole(size) || self.take_gap(size);
        let busy = !self.dead.is_empty() || old_len != new_len;
        let next = self.largest_row.clamp(size, 2 * size);
        self.crowded = self.gap < next && self.holes.iter().all(|&hole| hole < next)
            || is_short(self.gap + self.holes.iter().sum::<usize>(), next, busy);
        if self.dead.len() < MAX_HOLES {
            self.dead.push(aligned(old_len));
        }
        Outcome { prunes, stays }
    }

    fn prune(&mut self) {
        self.holes.append(&mut self.dead);
        self.holes.sort_unstable_by(|a, b| b.cmp(a));
        self.holes.truncate(MAX_HOLES);
        if let Some(size) = self.movable.take()
            && self.gap < self.largest_row
            && self.take_hole(size)
        {
            self.gap += size;
        }
    }

    fn take_hole(&mut self, size: usize) -> bool {
        self.holes.iter_mut().filter(|hole| **hole >= size).min().map(|hole| *hole -= size).is_some()
    }

    fn take_gap(&mut self, size: usize) -> bool {
        let fits = self.gap >= size;
        if fits {
            self.gap -= size;
            self.movable = Some(size);
        }
        fits
    }
}
