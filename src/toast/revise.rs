//! Comparing a column's new value with its old one, to store only the difference.

use super::fetch::{self, StoredPatch};
use super::store::open_toast_table;
use crate::pg::relation::Relation;
use crate::pg::sys;
use crate::pg::toast::ChunkIndex;
use crate::pg::varlena::{Compression, Storage, Varlena};
use crate::settings;
use crate::wal::{epoch, logical};
use storage::ids::Tid;
use storage::patch::{self, Patch};
use storage::rebase;
use storage::toast::ValuePointer;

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
    if new_len.max(old.data_len()) > MAX_LEN || !old.is_plausible() {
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
    let is_fresh = |stored: &StoredPatch| settings::DELTAS.get() && epoch::current().is_fresh(&stored.header);
    let predecessor = old_patch.map(|patch| patch.as_predecessor(stored.as_ref().is_some_and(is_fresh)));
    Some(Revision::Patch {
        stored: patch::make(pointer, base, target, predecessor)?,
        result_len: target.len(),
        predecessor: stored.map(|stored| stored.tids).unwrap_or_default(),
    })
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
