//! Writing and deleting the chunks of values.

use super::fetch::{StoredForm, StoredPatch};
use crate::pg::buffer::{Exclusive, Pin, Strategy};
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Report, check_for_interrupts};
use crate::pg::runtime::stats;
use crate::pg::sys;
use crate::pg::xact::Xacts;
use crate::table::insert::InsertOptions;
use crate::table::replace::Replacement;
use crate::table::writer::{Deletion, Writer};
use std::convert::Infallible;
use storage::ids::Tid;
use storage::mvcc::visibility::{Hints, Judge};
use storage::mvcc::xact::Fate;
use storage::page::space::Reserve;
use storage::row::{Row, Xmax};
use storage::toast::patch::Patch;
use storage::toast::{CHUNK_ROW_LEN, Chunk, FIRST_PATCH_CHUNK, Pointer};

/// How many chunk rows are built at a time. It is a whole number of pages.
const BATCH: usize = 32;

pub fn open_toast_table(owner: Relation, mode: u32) -> OpenTable {
    let oid = owner.toast_table().unwrap_or_else(|| {
        let message = format!("table \"{}\" has an out-of-line value but no TOAST table", owner.name());
        Report::new(Code::ERRCODE_DATA_CORRUPTED, message).raise()
    });
    OpenTable::open(oid, mode)
}

/// A table's TOAST table, open for changes. The rows that own the values are new, or locked.
pub struct Store {
    index: ChunkIndex,
    writer: Writer,
    options: InsertOptions,
    inherited: Option<sys::Oid>,
    _table: OpenTable,
}

impl Store {
    /// `options` are those of the owning row.
    pub fn open(owner: Relation, options: &InsertOptions) -> Store {
        let table = open_toast_table(owner, sys::RowExclusiveLock).keep_lock();
        Store {
            index: ChunkIndex::for_writing(table.relation()),
            writer: Writer::begin(table.relation()),
            options: InsertOptions {
                bulk: None,
                set_map: false,
                token: None,
                keep_headers: false,
                ..*options
            },
            inherited: owner.inherited_toast_table(),
            _table: table,
        }
    }

    /// The table that pointers to the new values name.
    pub fn table_oid(&self) -> u32 {
        self.inherited.unwrap_or(self.writer.relation.oid()).into()
    }

    /// Stores a value as it is, and returns its ID. In a rewrite a value keeps the ID of its `origin`,
    /// so that the versions of a row that share it go on doing so.
    pub fn add(&self, stored: &[u8], origin: Option<Pointer>) -> u32 {
        let kept = origin.filter(|origin| Some(origin.table.into()) == self.inherited);
        let value_id = kept.map_or_else(|| self.new_value_id(), |origin| origin.value.value_id);
        if kept.is_none() || !self.index.has_value(value_id) {
            self.insert(Chunk::split(value_id, 0, stored));
        }
        value_id
    }

    /// In a rewrite: copies a value as it is stored, with its base, so that `pointer` stays valid.
    pub fn carry_over(&self, pointer: Pointer) {
        let value_id = pointer.value.value_id;
        if self.index.has_value(value_id) {
            return;
        }
        let old_table = OpenTable::open(self.table_oid().into(), sys::AccessShareLock);
        let stored = StoredForm::read(&ChunkIndex::for_reading(old_table.relation()), pointer.value)
            .unwrap_or_else(|unreadable| unreadable.raise(old_table.relation(), value_id));
        if !self.index.has_value(stored.plain_id) {
            self.insert(Chunk::split(stored.plain_id, 0, stored.plain.data()));
        }
        if let Some(patch) = &stored.patch {
            self.insert(Chunk::split(value_id, FIRST_PATCH_CHUNK, patch));
        }
    }

    /// Stores a patch and returns its ID. Each chunk is an update of the predecessor's chunk in the same
    /// position, and so is logged as a delta against it.
    pub fn add_patch(&self, patch: &[u8], predecessor: &[Tid]) -> u32 {
        let value_id = self.new_value_id();
        let mut chunks = Chunk::split(value_id, FIRST_PATCH_CHUNK, patch);
        for &tid in predecessor {
            match chunks.next() {
                Some(chunk) => self.replace(tid, &chunk),
                None => self.delete_chunk(tid),
            }
        }
        self.insert(chunks);
        value_id
    }

    /// Deletes a value, with its base if it is a patch. A damaged patch cannot be trusted to name its
    /// own base, so that is left for the next rewrite to drop.
    pub fn delete(&self, value_id: u32, speculative: bool) {
        let patch = self.delete_chunks(value_id, speculative);
        if let Ok(patch) = Patch::parse(&patch.bytes) {
            self.delete_chunks(patch.base().value_id, speculative);
        }
    }

    fn delete_chunks(&self, value_id: u32, speculative: bool) -> StoredPatch {
        let mut patch = StoredPatch::default();
        let Ok(()) = self.index.scan::<Infallible>(value_id, None, |tid, row| {
            if let Some(chunk) = Chunk::parse(row).ok().filter(Chunk::is_of_patch) {
                patch.add(tid, row, chunk);
            }
            if speculative {
                self.writer.settle(tid, false);
                stats::count_delete(self.writer.relation);
            } else {
                self.delete_chunk(tid);
            }
            Ok(())
        });
        patch
    }

    /// In a rewrite, an ID is also taken if a value that is yet to be carried over has it.
    fn new_value_id(&self) -> u32 {
        let Some(inherited) = self.inherited else { return self.index.new_value_id() };
        let old_table = OpenTable::open(inherited, sys::AccessShareLock);
        let old_index = ChunkIndex::for_reading(old_table.relation());
        loop {
            let value_id = self.index.new_value_id();
            if !old_index.has_value(value_id) {
                return value_id;
            }
        }
    }

    fn insert<'a>(&self, mut chunks: impl Iterator<Item = Chunk<'a>>) {
        let mut bytes = Vec::new();
        loop {
            let batch: Vec<_> = chunks.by_ref().take(BATCH).collect();
            if batch.is_empty() {
                return;
            }
            check_for_interrupts();
            bytes.clear();
            bytes.reserve(batch.len() * CHUNK_ROW_LEN);
            batch.iter().for_each(|chunk| chunk.write(&mut bytes));
            let rows: Vec<_> = bytes.chunks(CHUNK_ROW_LEN).map(chunk_row).collect();
            let mut tids = [Tid::INVALID; BATCH];
            self.writer.insert_all(&rows, &self.options, &mut tids);
            batch.iter().zip(tids).for_each(|(chunk, tid)| self.index.insert(chunk, tid));
            stats::count_inserts(self.writer.relation, batch.len());
        }
    }

    fn replace(&self, old: Tid, chunk: &Chunk<'_>) {
        let mut bytes = Vec::with_capacity(CHUNK_ROW_LEN);
        chunk.write(&mut bytes);
        let pin = Pin::read(self.writer.relation, old.block, Strategy::NONE);
        let replaced = loop {
            let (locked, hints) = self.claim(&pin, old);
            let new = Replacement {
                row: chunk_row(&bytes),
                command: self.options.command,
                old_xmax: Xmax::writer(self.writer.xid, true),
                new_xmax: Xmax::NONE,
                may_be_heap_only: false,
                logical: None,
                hints,
                reserve: Reserve::NONE,
            };
            if let Some(replaced) = self.writer.replace(locked, old.line, &new) {
                break replaced;
            }
        };
        self.index.insert(chunk, replaced.tid);
        stats::count_update(self.writer.relation, false, replaced.tid.block != old.block);
    }

    fn delete_chunk(&self, tid: Tid) {
        let pin = Pin::read(self.writer.relation, tid.block, Strategy::NONE);
        let (mut locked, hints) = self.claim(&pin, tid);
        let deletion = Deletion {
            xmax: Xmax::writer(self.writer.xid, true),
            command: self.options.command,
            moved_to_another_partition: false,
            logical: None,
            hints,
        };
        self.writer.delete(&mut locked, tid.line, &deletion);
        drop(locked);
        stats::count_delete(self.writer.relation);
    }

    /// The lock on the owning row keeps others off its chunks, so there is nobody to wait for.
    fn claim<'p>(&self, pin: &'p Pin, tid: Tid) -> (Exclusive<'p>, Hints) {
        let locked = pin.exclusive();
        let (header, xacts) = (self.writer.row(&locked, tid.line).1.row.header(), Xacts::default());
        let mut judge = Judge::new(&xacts, &header);
        let refusal = match (judge.inserter(), judge.deleter()) {
            (Fate::Committed | Fate::Mine, None) => return (locked, judge.hints),
            (_, None) => "attempted to delete invisible tuple",
            (_, Some((_, Fate::Mine))) => "tuple already updated by self",
            (_, Some(_)) => "tuple concurrently deleted",
        };
        Report::internal(refusal).raise()
    }
}

fn chunk_row(bytes: &[u8]) -> Row<'_> {
    Row::new(bytes).expect("a chunk row has a header")
}
