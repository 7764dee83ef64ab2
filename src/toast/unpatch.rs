//! Storing a patched value plain under its own ID, and living with what that leaves until it is pruned: the
//! deleted patch beside the plain chunks, and the plain chunks of attempts that failed.

use super::fetch::{self, StoredPatch};
use super::store::Store;
use crate::pg::relation::Relation;
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::xact::Xacts;
use crate::table::insert::InsertOptions;
use crate::table::writer::Writer;
use crate::wal::logical::Audience;
use storage::ids::CommandId;
use storage::mvcc::visibility::{Judge, Life};
use storage::mvcc::xact::Fate;
use storage::row::{Header, Row};
use storage::toast::{Chunk, PATCH_CHUNKS, ValuePointer};

fn life(chunk: &Header) -> Life {
    Judge::new(&Xacts::default(), chunk).life()
}

/// Whether the value has a patch that no committed transaction has deleted.
pub fn is_patched(index: &ChunkIndex, value: ValuePointer) -> bool {
    let first = |_, row: Row<'_>| Err(life(&row.header()));
    value.method().is_none()
        && matches!(
            index.scan(value.value_id, Some(PATCH_CHUNKS), first),
            Err(Life::Live | Life::Deleting(_))
        )
}

/// The row that owns the value is locked. Logical decoding hears of nothing, since the value is the same.
pub fn store_plain(table: Relation, index: &ChunkIndex, value: ValuePointer, command: CommandId) {
    let contents = fetch::read(index, value)
        .unwrap_or_else(|unreadable| unreadable.raise(index.table(), value.value_id));
    let options = InsertOptions { command, ..InsertOptions::default() };
    Store::with(&Writer::for_audience(table, Audience::Nobody), &options, |store| {
        store.delete(value.value_id, false);
        store.add_as(value.value_id, &contents);
    });
}

/// For patches that no current row names, and so no writer can reach. Their bases do heap no harm.
pub fn delete_patches(table: Relation, ids: impl IntoIterator<Item = u32>, command: CommandId) {
    let options = InsertOptions { command, ..InsertOptions::default() };
    Store::with(&Writer::for_audience(table, Audience::Nobody), &options, |store| {
        ids.into_iter().for_each(|value_id| drop(store.delete_chunks(value_id, false)));
    });
}

/// Whether a chunk under the ID of a live value is such a leftover, and so is not to be deleted with it.
pub fn is_leftover(row: Row<'_>, of_patch: bool) -> bool {
    match life(&row.header()) {
        Life::Aborted => true,
        Life::Deleted(_) => of_patch,
        _ => false,
    }
}

/// A new patch must not build on one that is being deleted, together with its base.
pub fn can_build_on(patch: &StoredPatch) -> bool {
    matches!(life(&patch.header), Life::Live | Life::Inserting)
}

/// Tells the plain chunks that a failed attempt has doubled. Each copy has the same bytes.
#[derive(Default)]
pub struct Copies(Option<(i32, Header)>);

impl Copies {
    /// The chunks come in order.
    pub fn repeats(&mut self, row: Row<'_>, chunk: Chunk<'_>) -> bool {
        let has_failed = |header: &Header| Judge::new(&Xacts::default(), header).inserter() == Fate::Aborted;
        let earlier = self.0.replace((chunk.number, row.header()));
        earlier.is_some_and(|(number, earlier)| {
            number == chunk.number && (has_failed(&earlier) || has_failed(&row.header()))
        })
    }
}
