//! Comparing a column's new value with its old one, to store only the difference.

use super::fetch::{self, StoredPatch};
use super::store::open_toast_table;
use crate::pg::relation::Relation;
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::sys;
use crate::pg::tuple::varlena::{Compression, Storage, Varlena};
use crate::settings;
use crate::wal::{epoch, logical};
use storage::ids::Tid;
use storage::row::{Header, Row, info};
use storage::toast::patch::{self, Patch};
use storage::toast::rebase;
use storage::toast::{self, Pointer, ValuePointer};

/// Longer values are stored plain, since comparing takes memory for several copies.
const MAX_LEN: usize = 128 << 20;

pub enum Revision {
    /// The old pointer serves.
    Same,
    Patch {
        stored: Vec<u8>,
        result_len: usize,
        /// The chunks of the old value, unless that is the base.
        predecessor: Vec<Tid>,
    },
}

/// Logical decoding knows only the chunks that an update inserts, and takes them for the whole value.
pub fn is_allowed(relation: Relation) -> bool {
    settings::TOAST_PATCHES.get() && !logical::is_decoded(relation)
}

/// `None` if the new value is to be stored plain. That includes an old value that is damaged, so
/// that it can be overwritten.
pub fn revise(
    relation: Relation,
    old: ValuePointer,
    new: &Varlena<'_>,
    policy: (Storage, Compression),
) -> Option<Revision> {
    let new_len = new.contents_len();
    if new_len > MAX_LEN || !is_comparable(old) {
        return None;
    }
    let table = open_toast_table(relation, sys::AccessShareLock);
    let index = ChunkIndex::for_reading(table.relation());
    let stored = match old.method() {
        Some(_) => None,
        None => StoredPatch::find(&index, old.value_id).ok()?,
    };
    let old_patch = stored.as_ref().map(|stored| Patch::parse(&stored.bytes)).transpose().ok()?;
    let pointer = old_patch.map_or(old, |patch| patch.base());
    let least_dropped = pointer.data_len().saturating_sub(new_len);
    if !follows(pointer, policy) || !rebase::storage_is_bounded(pointer.stored_len(), 0, least_dropped) {
        return None;
    }

    let base = fetch::read_plain(&index, pointer).ok()?;
    let expanded = new.is_compressed().then(|| new.expand());
    let (base, target) = (base.data(), expanded.as_ref().map_or(new.data(), Varlena::data));
    if old_patch.map_or_else(|| base == target, |patch| yields(&patch, base, target)) {
        return Some(Revision::Same);
    }
    let fresh = stored.as_ref().is_some_and(|stored| is_fresh(&stored.header));
    let predecessor = old_patch.map(|patch| patch.as_predecessor(fresh));
    Some(Revision::Patch {
        stored: patch::make(pointer, base, target, predecessor)?,
        result_len: target.len(),
        predecessor: stored.map(|stored| stored.tids).unwrap_or_default(),
    })
}

/// Whether a value that would fit its row once compressed had better become a base. Compression spreads
/// a small edit over the rest of the value, and after a checkpoint the row is logged whole.
///
/// Reading is slower out of line, so a row's first update moves nothing: it may be the only one.
pub fn is_better_outside(
    relation: Relation,
    old_row: Row<'_>,
    column: usize,
    new: &Varlena<'_>,
    compressed: &Varlena<'_>,
) -> bool {
    let header = old_row.header();
    if !header.has(info::UPDATED) || !relation.needs_wal() {
        return false;
    }
    let Some(old) = toast::varlenas(old_row, relation.layouts()).nth(column).flatten() else { return false };
    let whole = compressed.bytes();
    let delta = is_fresh(&header).then(|| patch::diff(old, whole, whole.len())).flatten();
    rebase::longest_edit_to_move_out(delta.map_or(whole.len(), |delta| delta.len())).is_some_and(|limit| {
        contents(relation, old).is_some_and(|old| patch::diff(old.data(), new.data(), limit).is_some())
    })
}

/// Of a value that is compressed or out of line.
fn contents(relation: Relation, value: &[u8]) -> Option<Varlena<'static>> {
    let Some(Pointer { value, .. }) = Pointer::parse(value) else {
        return Varlena::if_compressed(value)?.decompress(None);
    };
    let table = is_comparable(value).then(|| open_toast_table(relation, sys::AccessShareLock))?;
    fetch::read(&ChunkIndex::for_reading(table.relation()), value).ok()
}

fn is_comparable(old: ValuePointer) -> bool {
    old.is_plausible() && old.data_len() <= MAX_LEN
}

/// Whether a row's successor can be logged as a delta against it.
fn is_fresh(row: &Header) -> bool {
    settings::DELTAS.get() && epoch::current().is_fresh(row)
}

/// Writing a value again is how a change of the column's compression or storage is made to take effect.
fn follows(base: ValuePointer, (storage, compression): (Storage, Compression)) -> bool {
    base.method().is_none_or(|method| storage != Storage::External && method == compression.id())
}

fn yields(patch: &Patch<'_>, base: &[u8], target: &[u8]) -> bool {
    patch.result_len() == target.len() && {
        let mut result = Varlena::zeroed(target.len(), false);
        patch.apply(base, result.data_mut()).is_ok() && result.data() == target
    }
}
