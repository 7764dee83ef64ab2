//! Scans that walk a table's pages in order: whole, in parallel, over a range of addresses, or for a sample.

use super::order::Order;
use super::page_rows::PageRows;
use crate::pg::buffer::stream::Stream;
use crate::pg::buffer::{Extent, Pin};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::scan::{self, ParallelShare, Ring, Sampler};
use crate::pg::tuple::slot::Slot;
use crate::pg::xact::lock::Reads;
use crate::pg::xact::snapshot::Snapshot;
use crate::table::reader::PageReader;
use std::ops::{Range, RangeInclusive};
use storage::ids::{Block, Line, Tid};
use storage::page::MAX_LINES;

/// What a large scan may do to spare the cache and the disk.
#[derive(Clone, Copy)]
pub struct Manners {
    pub use_ring: bool,
    pub synchronize: bool,
}

pub struct Sequential<'a> {
    relation: Relation<'a>,
    snapshot: Snapshot<'a>,
    rows: PageRows,
    /// The position of the current page in the scan's order.
    position: Option<Block>,
    forward: bool,
    /// Without a multi-version snapshot each row is judged when it is reached: the line of the last.
    line: Line,
    stream: Stream<'a, Order<'a>>,
}

impl<'a> Sequential<'a> {
    pub fn begin(
        relation: Relation<'a>,
        snapshot: Snapshot<'a>,
        manners: Manners,
        parallel: Option<ParallelShare<'a>>,
    ) -> Self {
        let blocks = parallel.as_ref().map_or_else(|| relation.blocks(), ParallelShare::blocks);
        let large = scan::is_large(relation, blocks);
        let ring = (large && manners.use_ring).then(Ring::for_reading);
        let joined = (large && manners.synchronize && parallel.is_none())
            .then(|| scan::shared_position(relation, blocks))
            .flatten();
        let (first, synchronized) = (joined.unwrap_or(0), joined.is_some());
        let order = Order {
            relation,
            blocks,
            first,
            count: blocks,
            forward: true,
            synchronized,
            parallel,
            position: None,
        };
        let stream = Stream::sequential(relation, ring, order);
        Sequential {
            relation,
            snapshot,
            rows: PageRows::default(),
            position: None,
            forward: true,
            line: 0,
            stream,
        }
    }

    /// Starts again from the same page, so that a cursor that is rewound gives the same rows.
    pub fn restart(&mut self, may_synchronize: bool) {
        self.turn(true, None);
        self.rows.release();
        let order = self.stream.source();
        order.blocks = order.parallel.as_ref().map_or_else(|| order.relation.blocks(), ParallelShare::blocks);
        order.count = order.blocks;
        order.synchronized &= may_synchronize;
        if !may_synchronize {
            order.first = 0;
        }
        if let Some(share) = &mut order.parallel {
            share.restart();
        }
    }

    /// Narrows a scan that has not begun to some pages.
    pub fn limit_to(&mut self, blocks: Range<Block>) {
        let order = self.stream.source();
        (order.first, order.synchronized) = (blocks.start, false);
        order.count = blocks.end.min(order.blocks).saturating_sub(blocks.start);
    }

    pub fn blocks(&mut self) -> Block {
        self.stream.source().blocks
    }

    /// The page that the scan, with all its parallel parts, began at.
    pub fn first_block(&mut self) -> Block {
        let order = self.stream.source();
        order.parallel.as_ref().and_then(ParallelShare::first_block).unwrap_or(order.first)
    }

    /// Drops what was read ahead, and goes on from `position` in the given direction.
    fn turn(&mut self, forward: bool, position: Option<Block>) {
        self.stream.reset();
        let order = self.stream.source();
        (order.forward, order.position) = (forward, position);
        (self.forward, self.position) = (forward, position);
    }

    /// The next page. After the last one, the scan is ready to start from either end.
    pub fn next_page(&mut self) -> Option<Pin> {
        check_for_interrupts();
        self.rows.release();
        let next = self.stream.next_page();
        self.position = next.as_ref().map(|(_, position)| *position);
        if next.is_none() {
            self.turn(self.forward, None);
        }
        next.map(|(pin, _)| pin)
    }

    /// Puts the next visible row in the slot.
    #[inline(always)]
    pub fn next(&mut self, forward: bool, slot: &mut Slot) -> bool {
        forward && self.forward && self.rows.advance(self.relation, slot) || self.next_slowly(forward, slot)
    }

    fn next_slowly(&mut self, forward: bool, slot: &mut Slot) -> bool {
        if forward != self.forward {
            self.turn(forward, self.position);
        }
        let (relation, by_page) = (self.relation, self.snapshot.is_mvcc());
        loop {
            let found = match (by_page, forward) {
                (true, true) => self.rows.advance(relation, slot),
                (true, false) => self.rows.retreat(relation, slot),
                (false, _) => self.judge_next(slot),
            };
            if found {
                return true;
            }
            let Some(pin) = self.next_page() else { return false };
            if by_page {
                self.rows.take_visible(relation, pin, self.snapshot);
            } else {
                self.rows.hold(pin);
            }
            self.line = if forward { 0 } else { MAX_LINES + 1 };
            if !forward {
                self.rows.seek_end();
            }
        }
    }

    fn judge_next(&mut self, slot: &mut Slot) -> bool {
        let Some(pin) = self.rows.pin() else { return false };
        let locked = pin.share();
        let reader = PageReader::new(self.relation, &locked);
        let visible = |line| reader.row(line).filter(|stored| reader.sees(stored, self.snapshot));
        let found = match self.forward {
            true => (self.line + 1..=reader.page.lines()).find_map(visible),
            false => (1..self.line).rev().find_map(visible),
        };
        let Some(stored) = found else { return false };
        self.line = stored.line;
        slot.store(self.relation, locked.pin(), Extent::from(&stored));
        true
    }

    /// As [`Sequential::next`], for a scan limited to the pages of `range`.
    pub fn next_within(&mut self, range: &RangeInclusive<Tid>, forward: bool, slot: &mut Slot) -> bool {
        while self.next(forward, slot) {
            if range.contains(&slot.tid()) {
                return true;
            }
        }
        false
    }

    pub fn next_sampled_page(&mut self, sampler: Sampler) -> bool {
        self.rows.release();
        let blocks = self.blocks();
        let pin = match (blocks > 0).then(|| sampler.next_block(blocks)).flatten() {
            Some(chosen) => chosen.map(|block| Pin::read(self.relation, block, self.stream.own_ring())),
            None => self.next_page(),
        };
        let Some(pin) = pin else { return false };
        self.rows.take_visible(self.relation, pin, self.snapshot);
        true
    }

    pub fn next_sampled_row(&mut self, sampler: Sampler, slot: &mut Slot) -> bool {
        let Some(block) = self.rows.pin().map(|pin| pin.block()) else { return false };
        check_for_interrupts();
        std::iter::from_fn(|| sampler.next_line(block, self.rows.lines))
            .any(|line| self.rows.pick(self.relation, line, slot))
    }

    /// A serializable transaction that reads the whole table conflicts with any write to it.
    pub fn lock_table(&self) {
        if let Some(reads) = Reads::tracked(self.relation, self.snapshot) {
            reads.lock_table();
        }
    }
}
