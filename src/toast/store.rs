//! Writing and deleting the chunks of values.

use super::fetch::StoredPatch;
use crate::pg::buffer::{Exclusive, Pin, Strategy};
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Report, check_for_interrupts};
use crate::pg::runtime::stats;
use crate::pg::sys;
use crate::pg::tuple::varlena::Varlena;
use crate::pg::xact::Xacts;
use crate::settings;
use crate::table::insert::InsertOptions;
use crate::table::replace::Replacement;
use crate::table::writer::{Deletion, Writer};
use std::convert::Infallible;
use std::ops::RangeInclusive;
use storage::ids::Tid;
use storage::mvcc::visibility::{Hints, Judge};
use storage::mvcc::xact::Fate;
use storage::page::space::Reserve;
use storage::row::{Row, Xmax};
use storage::toast::patch::{self, Patch};
use storage::toast::{CHUNK_ROW_LEN, Chunk, FIRST_PATCH_CHUNK, PATCH_CHUNKS, Pointer, ValuePointer};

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
pub struct Store<'a> {
    index: ChunkIndex<'a>,
    writer: Writer<'a>,
    options: InsertOptions<'a>,
    inherited: Option<sys::Oid>,
}

impl Store<'_> {
    /// `options` are those of the owning row.
    pub fn with<R>(owner: &Writer, options: &InsertOptions, body: impl FnOnce(&Store) -> R) -> R {
        let table = open_toast_table(owner.relation, sys::RowExclusiveLock).keep_lock();
        body(&Store {
            index: ChunkIndex::for_writing(table.relation()),
            writer: Writer::for_audience(table.relation(), owner.audience.of_chunks()),
            options: InsertOptions {
                bulk: None,
                set_map: false,
                token: None,
                keep_headers: false,
                as_images: false,
                ..*options
            },
            inherited: owner.relation.inherited_toast_table(),
        })
    }

    /// The table that pointers to the new values name.
    pub fn table_oid(&self) -> u32 {
        self.inherited.unwrap_or(self.writer.relation.oid()).into()
    }

    /// Stores a value as it is. In a rewrite it keeps the ID of its `origin`, which other versions of its row
    /// share, and which a variable in any session may still hold.
    pub fn add(&self, value: &Varlena<'_>, origin: Option<Pointer>) -> ValuePointer {
        let Some(origin) = origin.filter(|origin| Some(origin.table.into()) == self.inherited) else {
            return self.add_as(self.new_value_id(), value);
        };
        let value_id = origin.value.value_id;
        if self.index.has_chunks(value_id, None) {
            let deleted = |stored: &StoredPatch| stored.header.xmax() != Xmax::NONE;
            let forward = StoredPatch::find(&self.index, value_id).ok().flatten().filter(deleted);
            let base = forward.and_then(|stored| Some(Patch::parse(&stored.bytes).ok()?.base()));
            base.unwrap_or(origin.value)
        } else if value.is_compressed() == origin.value.method().is_some() {
            self.add_as(value_id, value)
        } else {
            self.add_behind(value_id, value)
        }
    }

    pub(super) fn add_as(&self, value_id: u32, value: &Varlena<'_>) -> ValuePointer {
        self.insert(Chunk::split(value_id, 0, value.data()));
        value.describe(value_id)
    }

    /// An ID keeps its form for good: pointers to `value_id` describe uncompressed bytes. So the compressed
    /// value becomes a base, and the ID goes to a patch that changes nothing.
    ///
    /// A value that was patched stays so. The row of any other points to the base, as on heap, and the patch is
    /// deleted at once: it lasts for as long as a snapshot from before the rewrite does.
    fn add_behind(&self, value_id: u32, compressed: &Varlena<'_>) -> ValuePointer {
        let base = self.add_as(self.new_value_id(), compressed);
        let patch = patch::identity(base, compressed.expand().data()).expect("the base is this value");
        self.insert(Chunk::split(value_id, FIRST_PATCH_CHUNK, &patch));
        if settings::TOAST_PATCHES.get() && self.in_old_table(value_id, Some(PATCH_CHUNKS)) {
            return ValuePointer::uncompressed(value_id, base.data_len());
        }
        self.delete_chunks(value_id, false);
        base
    }

    /// Stores a patch and returns its ID. Each chunk is an update of the predecessor's chunk in the same
    /// position, and so is logged as a delta against it.
    pub fn add_patch(&self, patch: &[u8], predecessor: &[Tid]) -> u32 {
        let value_id = self.new_value_id();
        let chunks = patch::chunks(patch).expect("the patch was just made");
        let mut chunks = chunks.iter().map(|(number, data)| Chunk { value_id, number: *number, data });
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

    pub(super) fn delete_chunks(&self, value_id: u32, speculative: bool) -> StoredPatch {
        let mut patch = StoredPatch::default();
        let Ok(()) = self.index.scan::<Infallible>(value_id, None, |tid, row| {
            let of_patch = Chunk::parse(row).ok().filter(Chunk::is_of_patch);
            if super::unpatch::is_leftover(row, of_patch.is_some()) {
                return Ok(());
            }
            if let Some(chunk) = of_patch {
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
        loop {
            let value_id = self.index.new_value_id();
            if !self.in_old_table(value_id, None) {
                return value_id;
            }
        }
    }

    /// Whether this is a rewrite, and the table that it replaces has any such chunk.
    fn in_old_table(&self, value_id: u32, numbers: Option<RangeInclusive<i32>>) -> bool {
        self.inherited.is_some_and(|oid| {
            let table = OpenTable::open(oid, sys::AccessShareLock);
            ChunkIndex::for_reading(table.relation()).has_chunks(value_id, numbers)
        })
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
            let place = |chunk: &Chunk<'_>| {
                let start = bytes.len();
                chunk.write(&mut bytes);
                start..bytes.len()
            };
            let places: Vec<_> = batch.iter().map(place).collect();
            let rows: Vec<_> = places.into_iter().map(|place| chunk_row(&bytes[place])).collect();
            let mut tids = [Tid::INVALID; BATCH];
            self.writer.insert_all(&rows, &self.options, &mut tids);
            batch.iter().zip(tids).for_each(|(chunk, tid)| self.index.insert(chunk, tid));
            stats::count_inserts(self.writer.relation, batch.len());
        }
    }

    fn replace(&self, old: Tid, chunk: &Chunk<'_>) {
        let mut bytes = Vec::with_capacity(CHUNK_ROW_LEN);
        chunk.write(&mut bytes);
        let mut pin = Pin::read(self.writer.relation, old.block, Strategy::NONE);
        let replaced = loop {
            let (locked, hints) = self.claim(&mut pin, old);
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
        let mut pin = Pin::read(self.writer.relation, tid.block, Strategy::NONE);
        let (mut locked, hints) = self.claim(&mut pin, tid);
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
    fn claim<'p>(&self, pin: &'p mut Pin, tid: Tid) -> (Exclusive<'p>, Hints) {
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
