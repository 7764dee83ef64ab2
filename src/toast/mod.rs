//! Compressing large values and storing them out of line, plain or as patches.
//! `docs/design.md` explains it.

mod check;
mod fetch;
mod last_base;
mod plan;
mod revise;
mod store;
mod unpatch;

pub use check::{check_values, is_readable};
pub use fetch::fetch_slice;
pub use plan::plan;
pub use unpatch::{delete_patches, is_patched, store_plain};

use crate::pg::relation::Relation;
use crate::table::insert::InsertOptions;
use crate::table::writer::Writer;
use storage::ids::CommandId;
use storage::row::varlena::{self, EXTERNAL_SIZE, Form};
use storage::row::{Row, info};
use storage::toast::{self, CHUNK_ROW_LEN, Pointer};
use store::Store;

/// Whether a table can have a row that is too wide to be stored as it is.
pub fn needs_table(relation: Relation) -> bool {
    relation.widest_toastable_row().is_some_and(|size| size > CHUNK_ROW_LEN)
}

/// Whether storing `new`, in place of `old` if given, is any work for the toaster.
#[inline]
pub fn is_needed(relation: Relation, new: Row<'_>, old: Option<Row<'_>>) -> bool {
    let external = |row: Row<'_>| row.header().has(info::HAS_EXTERNAL);
    (new.bytes().len() > CHUNK_ROW_LEN || external(new) || old.is_some_and(external))
        && !relation.is_toast()
        && !old.is_some_and(|old| only_passes_on_pointers(relation, new, old))
}

/// The usual update of a row with large values: it leaves them alone.
#[inline(never)]
fn only_passes_on_pointers(relation: Relation, new: Row<'_>, old: Row<'_>) -> bool {
    let Some(spare) = relation.toast_target().checked_sub(new.bytes().len()) else { return false };
    let is_external =
        |bytes: &&[u8]| matches!(varlena::parse(bytes), Some((Form::OnDisk | Form::InMemory, _)));
    let externals = |row| toast::varlenas(row, relation.layouts()).map(|value| value.filter(is_external));
    let stays =
        |bytes| Pointer::parse(bytes).is_some_and(|it| !it.value.may_belong_in(spare + EXTERNAL_SIZE));
    externals(new).zip(externals(old)).all(|(new, old)| new == old && new.is_none_or(stays))
}

/// Deletes a row's out-of-line values, or takes them back with their speculative insertion.
pub fn delete_values(writer: &Writer, row: Row<'_>, command: CommandId, speculative: bool) {
    Store::with(writer, &InsertOptions { command, ..InsertOptions::default() }, |store| {
        for (_, pointer) in toast::pointers(row, writer.relation.layouts()) {
            store.delete(pointer.value.value_id, speculative);
        }
    });
}
