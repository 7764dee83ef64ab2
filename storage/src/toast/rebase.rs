//! When a TOAST value gets a new base instead of another patch.
//!
//! Patches are cumulative, so each one carries its predecessor's edits again. What that costs in WAL is
//! *rent*, which a new base ends. The rule is to pay rent until it adds up to the price of a base. For a patch
//! that grows steadily this is the best moment, and for one that stops growing it costs at most twice the best.

use crate::toast::CHUNK_LEN;

/// The WAL for one more chunk row, apart from its bytes: its insert, its index entry, its later delete and
/// prune, and what an edit pushes into it from the chunk before.
const CHUNK_COST: usize = 240;

/// The patch that the old version of the value is stored as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predecessor {
    /// Its stored length.
    pub len: usize,
    /// From its header.
    pub rent_paid: u32,
    /// The new patch can be logged as a delta against it.
    pub fresh: bool,
}

/// Leave to write a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// The longest stored patch that is worth writing.
    pub max_len: usize,
    /// For the new patch's header.
    pub rent_paid: u32,
}

/// Decides, before any diff, whether a base that is stored in `base_stored_len` bytes may take another patch.
/// There is no predecessor if the old version is the base itself.
pub fn allowance(base_stored_len: usize, predecessor: Option<Predecessor>) -> Option<Allowance> {
    let rent_paid = predecessor.map_or(0, |patch| rent(patch).saturating_add(patch.rent_paid as usize));
    let price = base_stored_len.saturating_add(base_stored_len.div_ceil(CHUNK_LEN) * CHUNK_COST);
    // A longer patch would save little now, and its rent would force a new base within a few updates.
    let max_len = base_stored_len / 2;
    (rent_paid < price).then_some(Allowance { max_len, rent_paid: u32::try_from(rent_paid).ok()? })
}

fn rent(patch: Predecessor) -> usize {
    let extra_chunks = patch.len.saturating_sub(1) / CHUNK_LEN;
    (extra_chunks * CHUNK_COST).saturating_add(if patch.fresh { 0 } else { patch.len })
}

/// Whether a base and its patch take less than twice the space of the value stored plain. `dropped` counts the
/// base's uncompressed bytes that the value no longer holds.
///
/// Compressing the value to find out would cost more than the rest of the update. So this assumes the worst:
/// that the dropped bytes had not compressed at all, and that the new ones would compress to nothing.
pub fn storage_is_bounded(base_stored_len: usize, patch_len: usize, dropped: usize) -> bool {
    patch_len.saturating_add(dropped.saturating_mul(2)) < base_stored_len
}
