//! Fetching a row by its address.

use crate::pg::buffer::{Extent, Pin, Strategy};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Report, check_for_interrupts};
use crate::pg::tuple::slot::Slot;
use crate::pg::xact::lock::Reads;
use crate::pg::xact::snapshot::{Horizon, Snapshot};
use crate::table::prune;
use crate::table::reader::PageReader;
use storage::ids::{Block, Tid};
use storage::mvcc::chain::Chain;
use storage::mvcc::xact::Transactions;

/// Follows index entries. While they come in runs for one page, it keeps that page pinned. Otherwise the slot gets
/// the only pin, which spares taking and releasing a second for each row.
#[derive(Default)]
pub struct IndexFetch {
    pin: Option<Pin>,
    /// The page of the last row that was found.
    block: Option<Block>,
    /// Whether the row before it was there too.
    repeated: bool,
}

pub enum Fetched {
    /// The version at this address is in the slot.
    Row(Tid),
    Nothing,
    /// Nothing for any snapshot, so the index entry can go.
    Dead,
}

impl IndexFetch {
    pub fn release(&mut self) {
        (self.pin, self.block) = (None, None);
    }

    /// Finds a visible version in the chain that starts at `tid`, or with `resume`, after the
    /// version at `tid`. The result is [`Fetched::Dead`] only if `detect_dead` asks.
    #[inline]
    pub fn fetch(
        &mut self,
        relation: Relation,
        tid: Tid,
        snapshot: Snapshot,
        slot: &mut Slot,
        resume: bool,
        detect_dead: bool,
    ) -> Fetched {
        self.pin.take_if(|pin| pin.block() != tid.block);
        let pin = self.pin.get_or_insert_with(|| {
            let mut pin = Pin::read(relation, tid.block, Strategy::NONE);
            pin.warm(tid.line);
            prune::if_worthwhile(relation, &mut pin);
            pin
        });
        let extent = {
            let locked = pin.share();
            let reader = PageReader::new(relation, &locked);
            let chain = match resume {
                false => Some(Chain::from_root(reader.page, tid.line, &reader.xacts)),
                true => reader.row(tid.line).map(|last| Chain::after(reader.page, last, &reader.xacts)),
            };
            match chain.and_then(|chain| reader.search(chain, snapshot, Reads::tracked(relation, snapshot))) {
                Some(stored) => Extent::from(&stored),
                None if detect_dead && !resume && reader.chain_is_dead(tid.line, Horizon::of(relation)) => {
                    return Fetched::Dead;
                }
                None => return Fetched::Nothing,
            }
        };
        let same_page = self.block.replace(tid.block) == Some(tid.block);
        let in_runs = std::mem::replace(&mut self.repeated, same_page) || same_page;
        // Other snapshots come back for the rest of the chain, which must not be pruned meanwhile.
        if in_runs || !snapshot.is_mvcc() {
            slot.store(relation, pin, extent);
        } else if let Some(pin) = self.pin.take() {
            slot.store_with(relation, pin, extent);
        }
        Fetched::Row(Tid { block: tid.block, line: extent.line })
    }
}

/// Puts exactly the version at `tid` in the slot, if the snapshot sees it.
#[inline]
pub fn version(relation: Relation, tid: Tid, snapshot: Snapshot, slot: &mut Slot) -> bool {
    slot.fetch(relation, tid.block, |locked| {
        let (reader, reads) = (PageReader::new(relation, locked), Reads::tracked(relation, snapshot));
        reader.row(tid.line).filter(|row| reader.reads(row, snapshot, reads)).map(|row| Extent::from(&row))
    })
}

/// Whether the snapshot sees the row that a slot got from the table.
pub fn is_visible(relation: Relation, slot: &Slot, snapshot: Snapshot) -> bool {
    let mut pin =
        slot.pin().unwrap_or_else(|| Report::internal("slot does not hold a row of the table").raise());
    let locked = pin.share();
    let reader = PageReader::new(relation, &locked);
    reader.row(slot.tid().line).is_some_and(|stored| reader.sees(&stored, snapshot))
}

/// The last version of the row at `start` that the snapshot sees, or `start` if it sees none.
pub fn latest(relation: Relation, start: Tid, snapshot: Snapshot) -> Tid {
    let (mut latest, mut tid, mut inserter) = (start, start, None);
    while tid.block < relation.blocks() {
        check_for_interrupts();
        let mut pin = Pin::read(relation, tid.block, Strategy::NONE);
        let locked = pin.share();
        let reader = PageReader::new(relation, &locked);
        let Some(stored) = reader.row(tid.line) else { break };
        let header = stored.row.header();
        if inserter.is_some_and(|xid| xid != header.xmin()) {
            break;
        }
        let visible = reader.sees(&stored, snapshot);
        if let Some(reads) = Reads::tracked(relation, snapshot) {
            reader.note_conflict(reads, &stored, visible);
        }
        if visible {
            latest = tid;
        }
        inserter = reader.xacts.writer(&header);
        if inserter.is_none() || header.ctid == tid {
            break;
        }
        tid = header.ctid;
    }
    latest
}
