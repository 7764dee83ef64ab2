//! How many all-visible pages a normal vacuum reads in the hope of freezing them, so that the next aggressive one
//! has less to do. The limits are those that PostgreSQL 18 documents for heap.

use crate::ids::Block;
use crate::mvcc::freeze::{Cutoffs, Oldest};

/// Failures are counted anew in each stretch of this many pages, since the ages of rows go by their place.
const REGION: Block = 4096;
/// One vacuum freezes at most one in so many of the pages that it could skip.
const VACUUMS_TO_FREEZE_ALL: Block = 5;

/// The default reads no page.
#[derive(Clone, Copy, Debug, Default)]
pub struct Eagerness {
    quota: Block,
    frozen: Block,
    failure_rate: f64,
    failures_left: Block,
    region_end: Block,
}

impl Eagerness {
    /// `unfrozen` counts the pages that are all-visible and not all-frozen.
    pub fn new(
        failure_rate: f64,
        blocks: Block,
        cutoffs: &Cutoffs,
        unfrozen: impl FnOnce() -> Block,
    ) -> Self {
        let table = Oldest { xid: cutoffs.table_xid, multi: Some(cutoffs.table_multi) };
        if failure_rate == 0.0 || blocks < 2 * REGION || !table.precedes(cutoffs.must_xid, cutoffs.must_multi)
        {
            return Eagerness::default();
        }
        let quota = unfrozen() / VACUUMS_TO_FREEZE_ALL;
        let mut eagerness = Eagerness { quota, failure_rate, ..Eagerness::default() };
        // Each vacuum has other regions, or all would give up at the same young pages.
        eagerness.begin_region(0, 1 + cutoffs.may_xid.0.wrapping_mul(0x9e37_79b9) / (u32::MAX / REGION + 1));
        eagerness
    }

    fn begin_region(&mut self, start: Block, len: Block) {
        self.failures_left = (self.failure_rate * f64::from(len)).ceil() as Block;
        self.region_end = start.saturating_add(len);
    }

    /// Whether to read a page that is all-visible and not all-frozen. Blocks ascend.
    pub(super) fn wants(&mut self, block: Block) -> bool {
        if self.frozen >= self.quota {
            return false;
        }
        if let Some(beyond) = block.checked_sub(self.region_end) {
            self.begin_region(block - beyond % REGION, REGION);
        }
        self.failures_left > 0
    }

    /// Notes whether such a page became all-frozen. Returns the quota if that has just used it up.
    pub fn note(&mut self, frozen: bool) -> Option<Block> {
        self.frozen += Block::from(frozen);
        self.failures_left = self.failures_left.saturating_sub(Block::from(!frozen));
        (frozen && self.frozen == self.quota).then_some(self.quota)
    }
}
