//! TOAST patches: a large value stored as a delta against an unchanged base. `docs/format.md` has the format.
//!
//! Bases and results are uncompressed, and have no varlena header.

mod checksum;
mod reader;
mod segments;

pub use reader::Reader;
pub use segments::{chunks, is_head, segments_from};

use crate::delta::{self, DeltaError, Encoder};
use crate::row::varlena::LONG_HEADER_LEN;
use crate::toast::ValuePointer;
use crate::toast::rebase::{self, Predecessor};
use checksum::checksum;

/// The versions: a header with its delta, and a header that [`segments`] follow.
const WHOLE: u8 = 1;
const SEGMENTED: u8 = 2;
const HEADER_FIELDS: usize = 6;
const HEADER_LEN: usize = 1 + 4 * HEADER_FIELDS;
const CHECKSUM_LEN: usize = 4;
/// A stored patch's bytes besides its delta.
pub const OVERHEAD: usize = HEADER_LEN + CHECKSUM_LEN;
/// No varlena is longer.
const MAX_VALUE_LEN: usize = (1 << 30) - 1 - LONG_HEADER_LEN;

/// Why a patch cannot be read or applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchError {
    #[error("patch is shorter than its header")]
    Truncated,
    #[error("patch has unknown format version {0}")]
    UnknownVersion(u8),
    #[error("patch does not match its checksum")]
    Damaged,
    #[error("patch has a different length than expected")]
    WrongLength,
    #[error("patch was made for a different base")]
    WrongBase,
    #[error("patch has no segment for byte {0}")]
    MissingSegment(usize),
    #[error(transparent)]
    Delta(#[from] DeltaError),
}

/// A delta of at most `limit` bytes from `base` to `target`. It stops as soon as the limit is out of reach.
pub fn diff(base: &[u8], target: &[u8], limit: usize) -> Option<Vec<u8>> {
    let mut delta = Vec::new();
    Encoder::default().encode_within(base, target, &[], limit, &mut delta).then_some(delta)
}

/// The patch to store for `target`, or `None` if `target` should be stored plain, as a new base.
///
/// `base` is the value that `pointer` names. There is no predecessor if the old version is the base itself.
pub fn make(
    pointer: ValuePointer,
    base: &[u8],
    target: &[u8],
    predecessor: Option<Predecessor>,
) -> Option<Vec<u8>> {
    let allowance = rebase::allowance(pointer.stored_len(), predecessor)?;
    let delta = diff(base, target, allowance.max_len.checked_sub(OVERHEAD)?)?;
    let dropped = delta::unused_source(&delta, base.len(), target.len()).ok()?;
    if !rebase::storage_is_bounded(pointer.stored_len(), OVERHEAD + delta.len(), dropped) {
        return None;
    }
    Patch::new(pointer, base, target.len(), allowance.rent_paid, &delta).ok().map(|patch| patch.encode())
}

/// The patch that changes nothing in `base`, the value that `pointer` names.
pub fn identity(pointer: ValuePointer, base: &[u8]) -> Result<Vec<u8>, PatchError> {
    Patch::new(pointer, base, base.len(), 0, &[]).map(|patch| patch.encode())
}

fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(checksum(&bytes).to_le_bytes());
    bytes
}

fn unseal(sealed: &[u8]) -> Result<&[u8], PatchError> {
    let (bytes, sum) = sealed.split_last_chunk().ok_or(PatchError::Truncated)?;
    if checksum(bytes) == u32::from_le_bytes(*sum) { Ok(bytes) } else { Err(PatchError::Damaged) }
}

/// A view of a stored patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch<'a> {
    version: u8,
    base: ValuePointer,
    base_checksum: u32,
    result_len: u32,
    rent_paid: u32,
    delta: &'a [u8],
}

impl<'a> Patch<'a> {
    /// Wraps a delta that [`diff`] made from `base`, the value that `pointer` names.
    pub fn new(
        pointer: ValuePointer,
        base: &[u8],
        result_len: usize,
        rent_paid: u32,
        delta: &'a [u8],
    ) -> Result<Self, PatchError> {
        if base.len() != pointer.data_len() {
            return Err(PatchError::WrongBase);
        }
        if base.len().max(result_len) > MAX_VALUE_LEN {
            return Err(PatchError::WrongLength);
        }
        Ok(Self {
            version: WHOLE,
            base: pointer,
            base_checksum: checksum(base),
            result_len: result_len as u32,
            rent_paid,
            delta,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let ValuePointer { value_id, raw_size, ext_info } = self.base;
        let fields: [u32; HEADER_FIELDS] =
            [value_id, raw_size, ext_info, self.base_checksum, self.result_len, self.rent_paid];
        let mut stored = Vec::with_capacity(OVERHEAD + self.delta.len());
        stored.push(self.version);
        stored.extend(fields.into_iter().flat_map(u32::to_le_bytes));
        stored.extend_from_slice(self.delta);
        seal(stored)
    }

    /// Verifies the patch's checksum, so its sizes can be trusted before the base is fetched.
    pub fn parse(stored: &'a [u8]) -> Result<Self, PatchError> {
        let version = *stored.first().ok_or(PatchError::Truncated)?;
        if ![WHOLE, SEGMENTED].contains(&version) {
            return Err(PatchError::UnknownVersion(version));
        }
        let (header, delta) = unseal(stored)?.split_at_checked(HEADER_LEN).ok_or(PatchError::Truncated)?;
        let [value_id, raw_size, ext_info, base_checksum, result_len, rent_paid] =
            std::array::from_fn(|field| u32::from_le_bytes(header[1..].as_chunks().0[field]));
        let base = ValuePointer { value_id, raw_size, ext_info };
        if base.data_len().max(result_len as usize) > MAX_VALUE_LEN {
            return Err(PatchError::WrongLength);
        }
        Ok(Self { version, base, base_checksum, result_len, rent_paid, delta })
    }

    pub fn base(&self) -> ValuePointer {
        self.base
    }

    pub fn base_checksum(&self) -> u32 {
        self.base_checksum
    }

    pub fn result_len(&self) -> usize {
        self.result_len as usize
    }

    /// The fewest bytes that the result is likely to take if it is stored plain.
    pub fn least_plain_len(&self) -> usize {
        if self.has_segments() {
            // No patch is made that drops more.
            return self.base.stored_len() / 2;
        }
        let dropped = delta::unused_source(self.delta, self.base.data_len(), self.result_len());
        self.base.stored_len().saturating_sub(dropped.unwrap_or_default())
    }

    /// This patch, as the predecessor of the next.
    pub fn as_predecessor(&self, fresh: bool) -> Predecessor {
        Predecessor { len: OVERHEAD + self.delta.len(), rent_paid: self.rent_paid, fresh }
    }

    pub fn has_segments(&self) -> bool {
        self.version == SEGMENTED
    }

    /// Fills `out`, which has the result's length, with less work than a [`Reader`]. The patch has no segments.
    pub fn apply(&self, base: &[u8], out: &mut [u8]) -> Result<(), PatchError> {
        if out.len() != self.result_len() || self.has_segments() {
            return Err(PatchError::WrongLength);
        }
        if base.len() != self.base.data_len() || checksum(base) != self.base_checksum {
            return Err(PatchError::WrongBase);
        }
        Ok(delta::decode(base, self.delta, out)?)
    }
}
