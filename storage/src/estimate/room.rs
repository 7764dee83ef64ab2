//! A rough model of the free space that a page would have on wal_delta, where rows never move.

use crate::ids::{Block, Xid};
use crate::space::{LITTLE_ROOM, Reserve};
use crate::tuple::aligned;

/// The model keeps only this many of the largest stretches.
const MAX_STRETCHES: usize = 16;

#[derive(Debug)]
pub struct Room {
    /// The sizes of the free stretches.
    free: Vec<usize>,
    /// The same for old versions, which pruning frees.
    dead: Vec<usize>,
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
    /// A page that was filled with rows of about `len` bytes, until less than one more and the
    /// reserve were left. The block number stands in for chance.
    pub fn after_loading(block: Block, len: usize, reserve: Reserve) -> Room {
        let leftover = block.wrapping_mul(0x85eb_ca6b) as usize / 256 % aligned(len.max(1));
        Room {
            free: vec![reserve.bytes(len) + leftover],
            dead: Vec::new(),
            crowded: false,
            last_updater: Xid::INVALID,
        }
    }

    pub fn update(&mut self, xid: Xid, old_len: usize, new_len: usize) -> Outcome {
        // A transaction cannot free the versions that it has replaced itself.
        let prunes = self.crowded && self.last_updater != xid;
        self.last_updater = xid;
        if prunes {
            self.free.append(&mut self.dead);
            self.free.sort_unstable_by(|a, b| b.cmp(a));
            self.free.truncate(MAX_STRETCHES);
        }
        let size = aligned(new_len);
        let best = self.free.iter_mut().filter(|free| **free >= size).min();
        let stays = best.map(|free| *free -= size).is_some();
        let busy = !self.dead.is_empty() || old_len != new_len;
        self.crowded = self.free.iter().all(|&free| free < size)
            || busy && self.free.iter().sum::<usize>() < LITTLE_ROOM;
        if self.dead.len() < MAX_STRETCHES {
            self.dead.push(aligned(old_len));
        }
        Outcome { prunes, stays }
    }
}
