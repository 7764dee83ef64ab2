//! The rows last seen on a table's pages: on all of them, or on a sample if that is too much.

use super::room::Room;
use crate::ids::{Block, Line, Lsn, Tid};
use crate::page::space::Reserve;
use std::collections::{BTreeMap, HashMap};

/// What the maps spend on each row and each page.
const ROW_OVERHEAD: usize = 80;
const PAGE_OVERHEAD: usize = 1024;

/// A row version.
#[derive(Debug)]
pub struct Known {
    pub row: Vec<u8>,
    /// False if zeros stand in for bytes that WAL has not shown.
    pub complete: bool,
    /// The record that wrote it, or 0 if that was before the last checkpoint.
    pub written: Lsn,
    /// It would have been borrowed and folded, and so would not be fresh.
    pub folded: bool,
}

impl Known {
    pub fn whole(row: Vec<u8>, written: Lsn) -> Known {
        Known { row, complete: true, written, folded: false }
    }

    fn size(&self) -> usize {
        self.row.capacity() + ROW_OVERHEAD
    }
}

#[derive(Debug, Default)]
struct KnownPage {
    rows: BTreeMap<Line, Known>,
    room: Option<Room>,
}

impl KnownPage {
    fn size(&self) -> usize {
        PAGE_OVERHEAD + self.rows.values().map(Known::size).sum::<usize>()
    }
}

#[derive(Debug, Default)]
pub struct Memory {
    pages: HashMap<Block, KnownPage>,
    /// One page in two to this power is in the sample.
    halvings: u32,
    used: usize,
}

fn is_sampled(block: Block, halvings: u32) -> bool {
    // Multiples of the golden ratio spread evenly, whatever stretch of blocks is busy.
    block.wrapping_mul(0x9e37_79b9).leading_zeros() >= halvings
}

impl Memory {
    /// A sample that no page is in.
    pub fn none() -> Memory {
        Memory { halvings: Block::BITS + 1, ..Memory::default() }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// How many pages each one in the sample stands for.
    pub fn weight(&self) -> f64 {
        f64::from(self.halvings).exp2()
    }

    fn page(&mut self, block: Block) -> Option<&mut KnownPage> {
        if !is_sampled(block, self.halvings) {
            return None;
        }
        Some(self.pages.entry(block).or_insert_with(|| {
            self.used += PAGE_OVERHEAD;
            KnownPage::default()
        }))
    }

    pub fn replace_page<'a>(&mut self, block: Block, rows: impl Iterator<Item = (Line, &'a [u8])>) {
        let Some(page) = self.page(block) else { return };
        let before = page.size();
        page.rows = rows.map(|(line, row)| (line, Known::whole(row.to_vec(), 0))).collect();
        let after = page.size();
        self.used = self.used + after - before;
    }

    pub fn put(&mut self, tid: Tid, known: Known) {
        let Some(page) = self.page(tid.block) else { return };
        let size = known.size();
        let replaced = page.rows.insert(tid.line, known).map_or(0, |old| old.size());
        self.used = self.used + size - replaced;
    }

    pub fn take(&mut self, tid: Tid) -> Option<Known> {
        let known = self.pages.get_mut(&tid.block)?.rows.remove(&tid.line)?;
        self.used -= known.size();
        Some(known)
    }

    /// The room on a page of the sample, for an update of a row of `len` bytes.
    pub fn room(&mut self, block: Block, len: usize, reserve: Reserve) -> Option<&mut Room> {
        let KnownPage { rows, room } = self.page(block)?;
        Some(room.get_or_insert_with(|| {
            let largest = rows.values().map(|known| known.row.len()).fold(len, usize::max);
            Room::after_loading(block, largest.min(2 * len), reserve)
        }))
    }

    pub fn halve(&mut self) {
        self.halvings += 1;
        self.pages.retain(|&block, _| is_sampled(block, self.halvings));
        self.pages.shrink_to_fit();
        self.used = self.pages.values().map(KnownPage::size).sum();
    }
}
