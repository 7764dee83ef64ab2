//! Estimates what a heap table's WAL would come to on wal_delta, from that WAL alone.
//!
//! Heap's page images and records carry whole rows. The estimate remembers them, so that it can put
//! each update through the real delta encoder, and tell whether an indexed column changed.

mod heap;
mod memory;
mod room;

pub use heap::{HeapBlock, HeapRecord, Manager};

use crate::delta::Encoder;
use crate::ids::{Block, Lsn};
use crate::page::space::Reserve;
use crate::page::{Page, PageBytes};
use crate::row::columns::{self, Column, Cursor, Layout};
use crate::row::{Row, aligned};
use crate::wal::record::cost_of_folding;
use heap::{Change, HeapUpdate};
use memory::{Known, Memory};

/// Core's headers in a record that names one page.
const HEADERS: usize = 44;
/// What each further page of the same table adds.
const FURTHER_PAGE: usize = 10;
const INSERT: usize = HEADERS + 3;
const INSERTED_ROW: usize = 8;
const UPDATE: usize = HEADERS + 10;
const CLEANUP: usize = HEADERS + 20;
/// A deletion or a lock.
const MARK: u64 = aligned(HEADERS + 11) as u64;

/// What the catalogs say of a heap table.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Each column, and whether a change to it means new index entries.
    pub columns: Vec<(Layout, bool)>,
    pub fillfactor: Option<u8>,
    /// On wal_delta it would log nothing for logical decoding, whatever it logs on heap.
    pub withheld: bool,
}

/// Totals over the updates whose pages were remembered, each weighted by how many it stands for.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    updates: f64,
    bytes: f64,
    prunings: f64,
    /// How many more of them would write index entries on wal_delta than did on heap.
    more_indexed: f64,
}

/// The estimate for one heap table.
#[derive(Debug, Default)]
pub struct Estimate {
    shape: Shape,
    memory: Memory,
    sample: Sample,
    updates: u64,
    indexed_updates: u64,
    /// What heap logged for the updates, images aside.
    update_bytes: u64,
    inserted_rows: u64,
    deletions: u64,
    pruning_bytes: u64,
    locks: u64,
    /// Heap logs a lock before each update that leaves its page, and wal_delta does not.
    moves: u64,
    other_bytes: u64,
}

/// What the estimates of all tables share.
#[derive(Debug, Default)]
pub struct Context {
    /// The redo pointer of the last checkpoint seen. With `wal_level = minimal` no row is ever
    /// fresh, which [`Lsn::MAX`] stands for.
    pub redo: Lsn,
    encoder: Encoder,
    encoded: Vec<u8>,
}

impl Context {
    /// The bytes that a record needs for `row`.
    fn logged_len(&mut self, row: Row<'_>, source: Option<Row<'_>>, shape: &Shape) -> usize {
        let mut anchors = Vec::new();
        if let Some(source) = source {
            columns::anchors(source, row, shape.columns.iter().map(|column| column.0), &mut anchors);
        }
        self.encoded.clear();
        let source = source.map_or(&[][..], |source| source.body());
        match self.encoder.encode(source, row.body(), &anchors, &mut self.encoded) {
            true => self.encoded.len(),
            false => row.body().len(),
        }
    }
}

impl Estimate {
    pub fn new(shape: Shape) -> Estimate {
        Estimate { shape, ..Estimate::default() }
    }

    /// For a TOAST table, whose rows are never updated and so need not be remembered.
    pub fn of_toast() -> Estimate {
        Estimate { memory: Memory::none(), ..Estimate::default() }
    }

    /// Takes in the image of a page, from any record, before the record itself. An image comes with
    /// a page's first change after a checkpoint, so none of its rows is fresh.
    pub fn add_image(&mut self, block: Block, image: &PageBytes) {
        let rows = Page::new(image).into_iter().flat_map(|page| page.rows().flatten());
        self.memory.replace_page(block, rows.map(|stored| (stored.line, stored.row.bytes())));
    }

    pub fn add_record(&mut self, record: &HeapRecord<'_>, context: &mut Context) {
        match record.change() {
            Some(Change::Insert(rows)) => {
                let mut bytes = INSERT;
                for (tid, row) in rows {
                    let logged = Row::new(&row).map_or(0, |row| context.logged_len(row, None, &self.shape));
                    bytes += INSERTED_ROW + logged;
                    self.inserted_rows += 1;
                    self.memory.put(tid, Known::whole(row, record.lsn));
                }
                self.other_bytes += aligned(bytes) as u64;
            }
            Some(Change::Update(update)) => self.add_update(record, &update, context),
            Some(Change::Delete { tid, identity }) => {
                self.memory.take(tid);
                self.deletions += 1;
                self.other_bytes += MARK + if self.shape.withheld { 0 } else { identity as u64 };
            }
            Some(Change::Lock) => self.locks += 1,
            Some(Change::Prune) => self.pruning_bytes += record.bytes,
            // Vacuum, freezing and the map cost about the same on both.
            None => self.other_bytes += record.bytes,
        }
    }

    fn add_update(&mut self, record: &HeapRecord<'_>, update: &HeapUpdate<'_>, context: &mut Context) {
        let moved = update.old.block != update.new.block;
        self.updates += 1;
        self.indexed_updates += u64::from(!update.heap_only);
        self.update_bytes += record.bytes;
        self.moves += u64::from(moved);

        let old = self.memory.take(update.old);
        let Some(mut new) = update.new_version(old.as_ref(), record.lsn) else { return };
        let old_len = old.as_ref().unwrap_or(&new).row.len();
        // Whoever converts a table is told to reset a fillfactor of 100.
        let reserve = self
            .shape
            .fillfactor
            .filter(|&percent| percent != 100)
            .map_or(Reserve::OneRow, Reserve::Fillfactor);
        if let Some(room) = self.memory.room(update.old.block, old_len, reserve) {
            let outcome = room.update(record.xid, old_len, new.row.len());
            let keeps_entries =
                update.heap_only || moved && old.as_ref().is_some_and(|old| self.same_in_indexes(old, &new));
            let pages = if outcome.stays { 0 } else { FURTHER_PAGE };
            let (len, fold) = self.new_version_len(update, old.as_ref(), &new, outcome.stays, context);
            let bytes = UPDATE + pages + len;
            new.folded = fold.is_some();
            let weight = self.memory.weight();
            self.sample.updates += weight;
            self.sample.bytes += weight * aligned(bytes) as f64;
            self.sample.prunings += weight * f64::from(outcome.prunes);
            // Vacuum makes the folds that no reader's pruning does.
            self.sample.bytes += weight * fold.filter(|_| outcome.prunes).unwrap_or(0) as f64;
            self.sample.more_indexed +=
                weight * (f64::from(update.heap_only) - f64::from(outcome.stays && keeps_entries));
        }
        self.memory.put(update.new, new);
    }

    /// The bytes that the update logs for the row, and those of its fold if it borrows.
    fn new_version_len(
        &self,
        update: &HeapUpdate<'_>,
        old: Option<&Known>,
        new: &Known,
        stays: bool,
        context: &mut Context,
    ) -> (usize, Option<usize>) {
        let Some(row) = Row::new(&new.row) else { return (0, None) };
        let decoded = update.logical && !self.shape.withheld;
        let whole = if new.complete { context.logged_len(row, None, &self.shape) } else { row.body().len() };
        let Some((old, source)) = old.filter(|_| !decoded).and_then(|old| Some((old, Row::new(&old.row)?)))
        else {
            let identity = update.identity.as_deref().filter(|_| decoded).and_then(Row::new);
            return (
                whole + identity.map_or(0, |identity| context.logged_len(identity, Some(row), &self.shape)),
                None,
            );
        };
        let recent = old.written > context.redo;
        let lot = recent.then_some(self.updates as u32);
        let fold = cost_of_folding(source.body(), row.body(), whole, lot).filter(|_| stays);
        match fold {
            _ if recent && !old.folded => (context.logged_len(row, Some(source), &self.shape), None),
            Some(_) => (context.logged_len(row, Some(source), &self.shape), fold),
            None => (whole, None),
        }
    }

    /// Whether every indexed column is known to be unchanged.
    fn same_in_indexes(&self, old: &Known, new: &Known) -> bool {
        let (Some(old_row), Some(new_row)) = (Row::new(&old.row), Row::new(&new.row)) else { return false };
        let (mut in_old, mut in_new) = (Cursor::new(old_row), Cursor::new(new_row));
        old.complete
            && self.shape.columns.iter().all(|&(layout, indexed)| {
                match (in_old.step(layout), in_new.step(layout)) {
                    _ if !indexed => true,
                    (Column::At(before), Column::At(after)) => old.row[before] == new.row[after],
                    (before, after) => before == after,
                }
            })
    }

    /// Scales a total of the sample up to all updates.
    fn over_all_updates(&self, total: f64) -> Option<f64> {
        (self.sample.updates > 0.0).then(|| total / self.sample.updates * self.updates as f64)
    }

    /// The bytes of the table's own records on wal_delta.
    pub fn table_bytes(&self) -> u64 {
        let updates = self.over_all_updates(self.sample.bytes).unwrap_or(self.update_bytes as f64);
        // The model takes every page to be full, so heap's own pruning is the bound on one that is not.
        let on_heap = self.pruning_bytes as f64;
        let of_deletions = on_heap * (self.deletions + 1) as f64 / (self.deletions + 1 + self.updates) as f64;
        let of_updates = self.over_all_updates(self.sample.prunings * CLEANUP as f64).unwrap_or(on_heap);
        let locks = self.locks.saturating_sub(self.moves) * MARK;
        (updates + on_heap.min(of_deletions + of_updates)).round() as u64 + locks + self.other_bytes
    }

    /// What the WAL of one of the table's indexes would come to.
    pub fn index_bytes(&self, index: IndexWal) -> u64 {
        let entries = (self.inserted_rows + self.indexed_updates).max(1) as f64;
        let factor =
            (1.0 + self.over_all_updates(self.sample.more_indexed).unwrap_or(0.0) / entries).max(0.0);
        (index.record_bytes as f64 * factor + index.image_bytes as f64 * index.image_factor(factor)).round()
            as u64
    }

    /// Whether a fillfactor of 100 sends updates to other pages, and so into the indexes.
    pub fn lacks_room(&self) -> bool {
        self.shape.fillfactor == Some(100) && self.moves > 0
    }

    /// About how many bytes the remembered rows take.
    pub fn memory_used(&self) -> usize {
        self.memory.used()
    }

    /// Forgets about half the pages for good. Updates on the others then count double.
    pub fn halve_memory(&mut self) {
        self.memory.halve();
    }
}

/// The WAL of one index, apart from what building it wrote.
#[derive(Clone, Copy, Debug, Default)]
pub struct IndexWal {
    pub records: u64,
    pub record_bytes: u64,
    pub images: u64,
    pub image_bytes: u64,
}

impl IndexWal {
    /// How images grow if records grow by `factor`: less, the more records share a page already.
    ///
    /// Records that fall at random, x to a page on average, touch 1 - e^-x of the pages. That gives
    /// x from the records per image. One more record is assumed, so that a handful of them, each on a
    /// page of its own, do not suggest an endless index.
    fn image_factor(self, factor: f64) -> f64 {
        let touched = |per_page: f64| -(-per_page).exp_m1();
        let per_image = ((self.records + 1) as f64 / self.images.max(1) as f64).max(1.0);
        let per_page = (0..200).fold(per_image, |per_page, _| per_image * touched(per_page));
        touched(per_page * factor) / touched(per_page)
    }
}
