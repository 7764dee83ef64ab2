//! Matching each updated row with its next version, whichever of the two is copied first.
//!
//! A row waits in memory until its successor has an address. When memory runs out, such rows are
//! stored unlinked, both ends of each open link go to a sort, and the links are mended at the end.

use crate::pg::buffer::{Pin, Strategy};
use crate::pg::maintain::rewrite::{ByteSort, memory_limit};
use crate::pg::runtime::error::check_for_interrupts;
use crate::table::writer::Writer;
use crate::wal::log::Change;
use std::collections::BTreeMap;
use storage::ids::Tid;
use storage::row::Row;
use storage::upkeep::rewrite::{Carried, LinkEnd, Version};
use storage::wal::record::{Kind, Link, Mark};

/// About what an entry of either map takes, with its share of the tree.
const ENTRY_SIZE: usize = 160;

pub struct Waiting {
    pub row: Vec<u8>,
    pub carried: Carried,
}

#[derive(Default)]
pub struct Links {
    /// Rows that are not stored yet, by their successors.
    waiting: BTreeMap<Version, Waiting>,
    waiting_bytes: usize,
    /// Where the rows are that no predecessor has asked for yet.
    arrived: BTreeMap<Version, Tid>,
    open_ends: Option<ByteSort<{ LinkEnd::SIZE }>>,
}

impl Links {
    pub fn take_address(&mut self, successor: Version) -> Option<Tid> {
        self.arrived.remove(&successor)
    }

    /// In a damaged table two rows may have one successor. Then the earlier one is returned.
    pub fn hold(&mut self, successor: Version, row: Row<'_>, carried: Carried) -> Option<Waiting> {
        let rival = self.take_waiting(successor);
        self.waiting_bytes += row.bytes().len();
        self.waiting.insert(successor, Waiting { row: row.bytes().to_vec(), carried });
        rival
    }

    pub fn take_waiting(&mut self, successor: Version) -> Option<Waiting> {
        self.waiting.remove(&successor).inspect(|waiting| self.waiting_bytes -= waiting.row.len())
    }

    pub fn take_any_waiting(&mut self) -> Option<Waiting> {
        self.take_waiting(*self.waiting.first_key_value()?.0)
    }

    /// Notes where a row was stored, and returns its predecessor if that has been waiting for this.
    pub fn stored(&mut self, row: &Carried, tid: Tid) -> Option<Waiting> {
        if let Some(successor) = row.successor {
            self.leave_open(LinkEnd { successor, is_origin: true, stored_at: tid });
        }
        let name = row.name?;
        let mut predecessor = self.take_waiting(name);
        match &mut predecessor {
            Some(waiting) => waiting.carried.link_to(tid),
            None => drop(self.arrived.insert(name, tid)),
        }
        predecessor
    }

    /// Half of the memory is for the maps, and half for the sort.
    pub fn is_full(&self) -> bool {
        (self.waiting.len() + self.arrived.len()) * ENTRY_SIZE + self.waiting_bytes > memory_limit() / 2
    }

    pub fn spill_addresses(&mut self) {
        for (successor, stored_at) in std::mem::take(&mut self.arrived) {
            self.leave_open(LinkEnd { successor, is_origin: false, stored_at });
        }
    }

    fn leave_open(&mut self, end: LinkEnd) {
        self.open_ends.get_or_insert_with(|| ByteSort::begin(memory_limit() / 2)).put(end.to_bytes());
    }

    /// Every row is stored. One whose successor never came is left looking deleted: that was dead,
    /// so nobody sees this one either.
    pub fn mend(mut self, writer: &Writer) {
        if self.open_ends.is_some() {
            self.spill_addresses();
        }
        let mut target = None;
        for end in self.open_ends.into_iter().flat_map(ByteSort::into_sorted).map(LinkEnd::from_bytes) {
            check_for_interrupts();
            match target {
                _ if !end.is_origin => target = Some(end),
                Some(target) if target.successor == end.successor => {
                    link(writer, end.stored_at, target.stored_at)
                }
                _ => {}
            }
        }
    }
}

fn link(writer: &Writer, from: Tid, to: Tid) {
    let mut pin = Pin::read(writer.relation, from.block, Strategy::NONE);
    let mut locked = pin.exclusive();
    let (_, stored) = writer.row(&locked, from.line);
    let (offset, xmax) = (stored.offset, stored.row.header().xmax());
    let mark = Mark { line: from.line, offset, xmax, link: Link::To(to), decoded: false };
    writer.mark(&mut locked, &mark, &Change::new(Kind::Lock, &[]));
}
