//! The new table of a rewrite, which takes the old one's rows in any order.

use super::batch::Batch;
use super::links::{Links, Waiting};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::xact::Xacts;
use crate::table::damage;
use crate::table::writer::Writer;
use crate::wal::logical::Audience;
use storage::ids::Tid;
use storage::page::Damage;
use storage::row::Row;
use storage::upkeep::rewrite::{self, Limits, Version};

pub struct Destination<'a> {
    old: Relation<'a>,
    limits: Limits,
    xacts: Xacts,
    writer: Writer<'a>,
    batch: Batch<'a>,
    links: Links,
}

impl<'a> Destination<'a> {
    pub fn new(old: Relation<'a>, new: Relation<'a>, limits: Limits) -> Self {
        let writer = Writer::for_audience(new, Audience::Nobody);
        let (xacts, batch, links) = (Xacts::default(), Batch::new(old, writer), Links::default());
        Destination { old, limits, xacts, writer, batch, links }
    }

    /// `row` was at `tid` in the old table.
    pub fn add(&mut self, row: Row<'_>, tid: Tid) {
        let mut carried = rewrite::carry(&row.header(), tid, &self.limits, &self.xacts)
            .unwrap_or_else(|_| damage::raise(self.old, tid.block, Damage::Transaction(tid.line)));
        if let Some(address) = carried.successor.and_then(|successor| self.links.take_address(successor)) {
            carried.link_to(address);
        }
        match carried.successor {
            None => self.batch.push(row, carried),
            Some(successor) => {
                if let Some(rival) = self.links.hold(successor, row, carried) {
                    self.release(rival);
                }
            }
        }
        while self.batch.is_full() {
            self.store_batch();
        }
        if self.links.is_full() {
            self.store_all();
            self.links.spill_addresses();
        }
    }

    /// The row at `tid` is dead, and so is any earlier version, however late its deleter's ID.
    /// Returns whether there was still time to leave one out.
    pub fn forget_predecessor(&mut self, row: Row<'_>, tid: Tid) -> bool {
        self.links.take_waiting(Version { tid, xmin: row.header().xmin().0 }).is_some()
    }

    pub fn finish(mut self) {
        self.store_all();
        self.links.mend(&self.writer);
        self.batch.end();
    }

    fn release(&mut self, waiting: Waiting) {
        self.batch.push(Row::new(&waiting.row).expect("it was a row"), waiting.carried);
    }

    /// The rows that have been waiting for these start the next batch.
    fn store_batch(&mut self) {
        check_for_interrupts();
        for (row, tid) in self.batch.store() {
            if let Some(predecessor) = self.links.stored(&row, tid) {
                self.release(predecessor);
            }
        }
    }

    /// Stores the waiting rows too: linked where that is possible by now, and otherwise not.
    fn store_all(&mut self) {
        loop {
            while !self.batch.is_empty() {
                self.store_batch();
            }
            while !self.batch.is_full()
                && let Some(waiting) = self.links.take_any_waiting()
            {
                self.release(waiting);
            }
            if self.batch.is_empty() {
                return;
            }
        }
    }
}
