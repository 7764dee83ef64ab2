//! The first pass over the table, which stops for the indexes whenever memory is full.

use super::{Step, Vacuum};
use crate::pg::buffer::maps::{self, VisibilityReader};
use crate::pg::buffer::stream::{Pattern, Source, Stream};
use crate::pg::maintain::vacuum::indexes::Indexes;
use crate::pg::maintain::vacuum::{self, ClassFigures};
use crate::pg::runtime::stats::report_progress;
use crate::pg::sys;
use std::ops::Range;
use storage::ids::Block;
use storage::page::PAGE_SIZE;
use storage::upkeep::vacuum::{Eagerness, Itinerary, Skip};

/// After each 4 GB, the scan offers the free space found so far and checks the failsafe.
const STRETCH: Block = ((4 << 30) / PAGE_SIZE) as Block;

struct Unskipped<'a> {
    itinerary: Itinerary,
    map: VisibilityReader<'a>,
}

impl Source for Unskipped<'_> {
    /// Whether the page is read only out of eagerness.
    type Note = bool;

    fn next_block(&mut self) -> Option<(Block, bool)> {
        self.itinerary.next_block(|block| self.map.bits(block))
    }
}

impl Vacuum<'_> {
    pub(super) fn scan(&mut self, indexes: &mut Indexes) {
        let blocks = self.tally.blocks;
        report_progress(sys::PROGRESS_VACUUM_TOTAL_HEAP_BLKS, blocks);
        report_progress(sys::PROGRESS_VACUUM_PHASE, sys::PROGRESS_VACUUM_PHASE_SCAN_HEAP);
        let mut eagerness = self.eagerness();
        for start in (0..blocks).step_by(STRETCH as usize) {
            self.check_failsafe();
            let stretch = start..start.saturating_add(STRETCH).min(blocks);
            eagerness = self.scan_stretch(stretch.clone(), eagerness, indexes);
            maps::publish_free_space(self.relation, stretch);
        }
        self.at(Step::Scanning(None));
        report_progress(sys::PROGRESS_VACUUM_HEAP_BLKS_SCANNED, blocks);
        self.tally.live_rows =
            vacuum::estimate_rows(self.relation, blocks, self.tally.scanned, self.tally.census.live);
        self.finish_dead_items(indexes);
        report_progress(sys::PROGRESS_VACUUM_HEAP_BLKS_VACUUMED, blocks);
    }

    fn eagerness(&self) -> Eagerness {
        let failure_rate = if self.aggressive { 0.0 } else { self.options.eager_failure_rate() };
        Eagerness::new(failure_rate, self.tally.blocks, &self.cutoffs, || {
            let mut figures = ClassFigures { blocks: self.tally.blocks, ..ClassFigures::default() };
            figures.count_map(self.relation);
            figures.all_visible - figures.all_frozen
        })
    }

    /// Returns the eagerness that is left.
    fn scan_stretch(
        &mut self,
        blocks: Range<Block>,
        eagerness: Eagerness,
        indexes: &mut Indexes,
    ) -> Eagerness {
        let skip = match self.options.skips_pages() {
            false => Skip::Nothing,
            true if self.aggressive => Skip::Frozen,
            true => Skip::Visible,
        };
        let itinerary = Itinerary::new(blocks, skip, eagerness);
        let source = Unskipped { itinerary, map: VisibilityReader::new(self.relation) };
        let mut stream = Stream::new(self.relation, self.strategy, Pattern::Maintenance, source);
        let mut map = VisibilityReader::new(self.relation);
        loop {
            vacuum::pace();
            if indexes.dead().is_full() {
                self.clear_dead_items(indexes);
                report_progress(sys::PROGRESS_VACUUM_PHASE, sys::PROGRESS_VACUUM_PHASE_SCAN_HEAP);
            }
            self.at(Step::Scanning(None));
            let Some((mut pin, eager)) = stream.next_page() else { break };
            self.at(Step::Scanning(Some(pin.block())));
            report_progress(sys::PROGRESS_VACUUM_HEAP_BLKS_SCANNED, pin.block());
            let frozen_before = self.tally.set_frozen;
            let dead_lines = self.scan_page(&mut pin, eager, &mut map);
            if eager {
                self.note_eager(
                    &mut stream.source().itinerary.eagerness,
                    self.tally.set_frozen > frozen_before,
                );
            }
            if !dead_lines.is_empty() && self.bypass.is_none() {
                indexes.add_dead(pin.block(), &dead_lines);
            }
        }
        if stream.source().itinerary.skipped_unfrozen() {
            self.oldest = None;
        }
        stream.source().itinerary.eagerness
    }

    fn note_eager(&mut self, eagerness: &mut Eagerness, frozen: bool) {
        self.tally.eagerly_scanned += 1;
        if let Some(quota) = eagerness.note(frozen) {
            let name = self.names.full();
            self.tell(format!(
                "disabling eager scanning after freezing {quota} eagerly scanned blocks of relation \"{name}\""
            ));
        }
    }
}
