//! Giving the empty pages at a table's end back, without keeping other sessions waiting.

use super::{Step, Vacuum};
use crate::pg::buffer::Pin;
use crate::pg::maintain::vacuum::truncation::{self, TableLock};
use crate::pg::relation::files;
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::runtime::stats::report_progress;
use crate::pg::scan::prefetch;
use crate::pg::sys;
use crate::table::damage;
use std::time::{Duration, Instant};
use storage::ids::Block;
use storage::page::Pointer;

/// As on heap, the lock is worth taking for so many pages, or for this fraction of the table.
const MANY_PAGES: Block = 1000;
const FRACTION: Block = 16;
const LOCK_TRIES: u32 = 100;
const BETWEEN_TRIES: Duration = Duration::from_millis(50);
/// How long others may have to wait while pages are checked.
const TURN: Duration = Duration::from_millis(20);
const BATCH: Block = 32;

impl<'a> Vacuum<'a> {
    pub(super) fn truncate(&mut self) {
        let empty = self.tally.blocks - self.in_use;
        if empty == 0 || empty < MANY_PAGES.min(self.tally.blocks / FRACTION) {
            return;
        }
        report_progress(sys::PROGRESS_VACUUM_PHASE, sys::PROGRESS_VACUUM_PHASE_TRUNCATE);
        self.at(Step::Truncating(self.in_use));
        while let Some(lock) = self.lock_table() {
            let blocks = self.tally.blocks - self.tally.truncated;
            // Pages added since the scan are there to be used.
            if self.relation.blocks() != blocks {
                return;
            }
            let (kept, gave_way) = self.find_end(blocks, &lock);
            if kept == blocks {
                return;
            }
            self.at(Step::Truncating(kept));
            files::truncate(self.relation, kept);
            drop(lock);
            self.tally.truncated += blocks - kept;
            self.tell(format!("table \"{}\": truncated {blocks} to {kept} pages", self.names.table));
            if !gave_way {
                return;
            }
        }
    }

    fn lock_table(&self) -> Option<TableLock<'a>> {
        for _ in 0..LOCK_TRIES {
            if let Some(lock) = TableLock::try_take(self.relation) {
                return Some(lock);
            }
            truncation::wait(BETWEEN_TRIES);
        }
        self.tell(format!("\"{}\": stopping truncate due to conflicting lock request", self.names.table));
        None
    }

    /// Rows may have arrived since the scan, so it looks again, from the end. Returns how many pages
    /// to keep, and whether it stopped early because someone waits for the table.
    fn find_end(&self, mut end: Block, lock: &TableLock) -> (Block, bool) {
        let mut since = Instant::now();
        while end > self.in_use {
            if since.elapsed() >= TURN {
                if lock.has_waiters() {
                    let table = &self.names.table;
                    self.tell(format!(
                        "table \"{table}\": suspending truncate due to conflicting lock request"
                    ));
                    return (end, true);
                }
                since = Instant::now();
            }
            let batch = end.saturating_sub(BATCH).max(self.in_use)..end;
            // In ascending order, which the kernel reads faster than the reverse.
            batch.clone().for_each(|block| prefetch(self.relation, block));
            if let Some(last) = batch.clone().rfind(|&block| self.is_in_use(block)) {
                return (last + 1, false);
            }
            end = batch.start;
        }
        (end, false)
    }

    /// Even a dead line counts: an index may point to it.
    fn is_in_use(&self, block: Block) -> bool {
        check_for_interrupts();
        let mut pin = Pin::read(self.relation, block, self.strategy);
        let locked = pin.share();
        let page = damage::checked(self.relation, &locked);
        (1..=page.lines()).any(|line| page.pointer(line) != Pointer::Unused)
    }
}
