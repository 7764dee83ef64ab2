//! Getting rid of dead lines: first their index entries, then the lines themselves.

use super::{Step, Vacuum};
use crate::pg::buffer::maps::{self, VisibilityReader};
use crate::pg::buffer::stream::{Pattern, Stream};
use crate::pg::maintain::vacuum;
use crate::pg::maintain::vacuum::dead_items::DeadItems;
use crate::pg::maintain::vacuum::indexes::{Indexes, Pass};
use crate::pg::maintain::vacuum::summary::Bypass;
use crate::pg::runtime::stats::report_progress;
use crate::pg::sys;
use crate::table::damage::OrDamaged;

/// As on heap, dead lines are not worth reading every index for if they lie on less than this share
/// of the pages, and take less than this much memory.
const FEW_PAGES: f64 = 0.02;
const FEW_BYTES: usize = 32 << 20;

impl Vacuum<'_> {
    /// Deals with the dead items that are left when the scan ends.
    pub(super) fn finish_dead_items(&mut self, indexes: &mut Indexes) {
        if indexes.dead().count() == 0 {
            return;
        }
        let few = self.tally.index_passes == 0
            && self.tally.dead_lines.pages < (f64::from(self.tally.blocks) * FEW_PAGES) as u32
            && indexes.dead().bytes() < FEW_BYTES;
        if few && self.options.cleans_indexes() && !self.options.always_cleans_indexes() {
            self.bypass.get_or_insert(Bypass::Chosen);
        } else {
            self.clear_dead_items(indexes);
        }
    }

    pub(super) fn clear_dead_items(&mut self, indexes: &mut Indexes) {
        if !self.check_failsafe() {
            report_progress(sys::PROGRESS_VACUUM_PHASE, sys::PROGRESS_VACUUM_PHASE_VACUUM_INDEX);
            self.pass_over(indexes, Pass::Delete);
            self.tally.index_passes += 1;
            report_progress(sys::PROGRESS_VACUUM_NUM_INDEX_VACUUMS, self.tally.index_passes);
        }
        // The failsafe may have cut the pass short, so that some index still has its entries.
        if !self.check_failsafe() {
            self.free_dead_lines(indexes.dead());
        }
        indexes.forget_dead_items();
    }

    /// Returns whether it did.
    pub(super) fn clean_up_indexes(&mut self, indexes: &mut Indexes) -> bool {
        let wanted = self.indexed && self.options.cleans_indexes() && !self.in_failsafe();
        if wanted {
            report_progress(sys::PROGRESS_VACUUM_PHASE, sys::PROGRESS_VACUUM_PHASE_INDEX_CLEANUP);
            let (rows, estimated) = (self.tally.remaining_rows(), self.tally.scanned < self.tally.blocks);
            self.pass_over(indexes, Pass::Cleanup { rows, estimated });
        }
        wanted
    }

    fn pass_over(&mut self, indexes: &mut Indexes, pass: Pass) {
        let (count, deleting) = (indexes.count(), matches!(pass, Pass::Delete));
        self.at(Step::Other);
        vacuum::report_indexes(0, count);
        if !indexes.pass_in_parallel(pass, self.tally.index_passes) {
            for at in 0..count {
                let name = indexes.name(at);
                self.at(if deleting { Step::VacuumingIndex(name) } else { Step::CleaningIndex(name) });
                indexes.pass_over(at, pass, self.strategy);
                self.at(Step::Other);
                vacuum::report_indexes(at + 1, count);
                if deleting && self.check_failsafe() {
                    break;
                }
            }
        }
        vacuum::report_indexes(0, 0);
    }

    fn free_dead_lines(&mut self, dead: &DeadItems) {
        report_progress(sys::PROGRESS_VACUUM_PHASE, sys::PROGRESS_VACUUM_PHASE_VACUUM_HEAP);
        let mut stream = Stream::new(self.relation, self.strategy, Pattern::Maintenance, dead.pages());
        let mut map = VisibilityReader::new(self.relation);
        let mut visited = None;
        loop {
            self.at(Step::Vacuuming(None));
            vacuum::pace();
            let Some((mut pin, lines)) = stream.next_page() else { break };
            let block = pin.block();
            self.at(Step::Vacuuming(Some(block)));
            report_progress(sys::PROGRESS_VACUUM_HEAP_BLKS_VACUUMED, block);
            self.free_lines(&mut pin, &lines, &mut map).or_damaged(self.relation, block);
            visited.get_or_insert(block..block).end = block + 1;
        }
        if let Some(blocks) = visited {
            maps::publish_free_space(self.relation, blocks);
        }
    }
}
