//! Comparing a column's new value with its old one, to store only the difference.

use super::fetch::{self, StoredPatch};
use super::last_base;
use super::store::open_toast_table;
use crate::pg::relation::Relation;
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::sys;
use crate::pg::tuple::varlena::{Compression, Storage, Varlena};
use crate::settings;
use crate::table::writer::Writer;
use crate::wal::{epoch, leaving};
use storage::ids::Tid;
use storage::row::{Header, info};
use storage::toast::patch::{self, Patch};
use storage::toast::rebase::{self, Predecessor};
use storage::toast::{CHUNK_LEN, ValuePointer};

/// Longer values are stored plain, since comparing takes memory for several copies.
const MAX_LEN: usize = 128 << 20;

/// A way to store a new value by means of the old one.
pub struct Offer {
    pub revision: Revision,
    /// The value is unlikely to compress to less.
    pub least_plain_len: usize,
}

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
pub fn is_allowed(writer: &Writer) -> bool {
    settings::TOAST_PATCHES.get() && !writer.audience.decodes() && !leaving::is_leaving(writer.relation)
}

/// `None` if the new value is to be stored plain. That includes an old value that is damaged, so
/// that it can be overwritten.
pub fn revise(
    relation: Relation,
    old: ValuePointer,
    new: &Varlena<'_>,
    policy: (Storage, Compression),
) -> Option<Offer> {
    let new_len = new.contents_len();
    if new_len > MAX_LEN || !is_comparable(old) {
        return None;
    }
    let table = open_toast_table(relation, sys::AccessShareLock);
    let index = ChunkIndex::for_reading(table.relation());
    let mut stored = match old.method() {
        Some(_) => None,
        None => StoredPatch::find(&index, old.value_id).ok()?,
    };
    stored.iter_mut().try_for_each(|stored| stored.find_segments(&index, old.value_id)).ok()?;
    stored.as_ref().is_none_or(super::unpatch::can_build_on).then_some(())?;
    let old_patch = stored.as_ref().map(|stored| Patch::parse(&stored.bytes)).transpose().ok()?;
    let pointer = old_patch.map_or(old, |patch| patch.base());
    let least_dropped = pointer.data_len().saturating_sub(new_len);
    if !follows(pointer, policy) || !rebase::storage_is_bounded(pointer.stored_len(), 0, least_dropped) {
        return None;
    }

    let kept = old_patch.and_then(|patch| last_base::take(table.relation(), patch));
    let read = kept.is_none().then(|| fetch::read_plain(&index, pointer).ok()).flatten();
    let base = kept.as_deref().or(read.as_ref().map(Varlena::data))?;
    let expanded = new.is_compressed().then(|| new.expand());
    let target = expanded.as_ref().map_or(new.data(), Varlena::data);
    if old_patch.map_or_else(|| base == target, |patch| yields(&index, old, patch, base, target)) {
        let least_plain_len = old_patch.map_or(old.stored_len(), |patch| patch.least_plain_len());
        return Some(Offer { revision: Revision::Same, least_plain_len });
    }
    let fresh = stored.as_ref().is_some_and(|stored| is_fresh(&stored.header));
    let in_segments =
        stored.as_ref().filter(|it| patch::is_head(&it.bytes)).map_or(0, |it| it.tids.len() - 1);
    let predecessor = old_patch.map(|patch| patch.as_predecessor(fresh));
    let predecessor = predecessor.map(|it| Predecessor { len: it.len + in_segments * CHUNK_LEN, ..it });
    let patch = patch::make(pointer, base, target, predecessor)?;
    let least_plain_len = Patch::parse(&patch).ok()?.least_plain_len();
    let predecessor = stored.map(|stored| stored.tids).unwrap_or_default();
    let revision = Revision::Patch { stored: patch, result_len: target.len(), predecessor };
    Some(Offer { revision, least_plain_len })
}

/// Version 1.0 moved values only in updates, and a fresh row was written since this server started.
pub fn may_have_moved_values(row: &Header) -> bool {
    row.has(info::UPDATED) && !epoch::current().is_fresh(row)
}

/// A value that version 1.0 moved out of its row, compressed as heap would have it there, if that takes at
/// most `room` bytes. A damaged value is left where it is.
pub fn for_its_row(
    relation: Relation,
    value: ValuePointer,
    method: Compression,
    room: usize,
) -> Option<Varlena<'static>> {
    let table = is_comparable(value).then(|| open_toast_table(relation, sys::AccessShareLock))?;
    let index = ChunkIndex::for_reading(table.relation());
    if value.method().is_some() {
        return fetch::read_compressed(&index, value, value.data_len()).ok();
    }
    let stored = StoredPatch::find(&index, value.value_id).ok()??;
    Patch::parse(&stored.bytes).ok().filter(|patch| patch.least_plain_len() <= room)?;
    fetch::read(&index, value).ok()?.compress(method).filter(|value| value.bytes().len() <= room)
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

fn yields(index: &ChunkIndex, old: ValuePointer, patch: Patch<'_>, base: &[u8], target: &[u8]) -> bool {
    patch.result_len() == target.len() && {
        let mut result = Varlena::zeroed(target.len(), false);
        let reader = fetch::patch_reader(index, old.value_id, patch, 0, result.data_mut());
        reader.is_ok_and(|reader| reader.finish_with(base).is_ok()) && result.data() == target
    }
}
