//! An index scan that has been told that its current entry is dead. It hints that when it leaves the leaf.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use storage::ids::{Block, Line, Lsn};

// The types that the scan's state refers to: raw::BTScanPosData, raw::BTArrayKeyInfo, and on 18
// raw::SkipSupport, raw::SkipSupportData and raw::SkipSupportIncDec.

pub struct DeadEntry<'a> {
    pub index: Relation<'a>,
    state: &'a mut raw::BTScanOpaqueData,
}

impl DeadEntry<'_> {
    /// `None` if the scan is on no leaf.
    ///
    /// # Safety
    /// `scan` is a B-tree's, and nothing else uses it while the result is.
    pub unsafe fn of(scan: sys::IndexScanDesc) -> Option<Self> {
        // SAFETY: by the caller's promise.
        let (index, state) = unsafe {
            (Relation::from_raw((*scan).indexRelation), &mut *(*scan).opaque.cast::<raw::BTScanOpaqueData>())
        };
        (state.currPos.currPage != Block::MAX).then_some(DeadEntry { index, state })
    }

    pub fn block(&self) -> Block {
        self.state.currPos.currPage
    }

    /// The line of one of the entries that the scan has copied from the leaf.
    fn line(&self, at: c_int) -> Option<Line> {
        let position = &self.state.currPos;
        let item: &raw::BTScanPosItem = position.items.get(usize::try_from(at).ok()?)?;
        (position.firstItem..=position.lastItem).contains(&at).then_some(item.indexOffset)
    }

    /// Whether the scan now has a hint for this leaf, and had none before.
    pub fn brings_first_hint(&self) -> bool {
        static HINTED: BackendLocal<(usize, Block)> = BackendLocal::new((0, 0));
        let visit = (std::ptr::from_ref(self.state).addr(), self.block());
        let is_first = (self.state.numKilled == 0 || HINTED.get() != visit) && self.ends_its_line();
        if is_first || self.state.numKilled == 0 {
            HINTED.set(if is_first { visit } else { (0, 0) });
        }
        is_first
    }

    /// Whether the whole of its line is now known to be dead, as a posting list must be to get a hint.
    fn ends_its_line(&self) -> bool {
        let at = self.state.currPos.itemIndex;
        let line = self.line(at);
        let beside = |step: c_int| (1..).take_while(|count| self.line(at + step * count) == line).count();
        // Entries are visited in one direction or the other, so the last of a list is at one of its ends.
        if line.is_none() || self.line(at - 1) == line && self.line(at + 1) == line {
            return false;
        }
        let dead = match self.state.numKilled as usize {
            0 => &[],
            // SAFETY: the array has so many entries.
            count => unsafe { std::slice::from_raw_parts(self.state.killedItems, count) },
        };
        dead.iter().rev().take_while(|&&earlier| self.line(earlier) == line).count() >= beside(-1) + beside(1)
    }

    /// The scan gives its hints up unless the leaf still has this LSN. `None` if it keeps a pin instead.
    pub fn expected_lsn(&self) -> Option<Lsn> {
        (self.state.currPos.buf == 0).then_some(self.state.currPos.lsn)
    }

    /// For a leaf that had the expected LSN, and has since been logged but not changed.
    pub fn expect_lsn(&mut self, lsn: Lsn) {
        self.state.currPos.lsn = lsn;
    }
}
