//! The chunks of a patch. A long one is a head and *segments*, each of which makes one part of the result, and
//! is numbered by where that part ends. So the TOAST table's index leads to the segments of any range.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use super::{CHECKSUM_LEN, Patch, PatchError, SEGMENTED, seal, unseal};
use crate::delta;
use crate::toast::{CHUNK_LEN, FIRST_PATCH_CHUNK};

/// A patch of up to two pages is read whole. Its head would cost each update another chunk.
const MAX_WHOLE_LEN: usize = 8 * CHUNK_LEN;
const BOUNDS_LEN: usize = 8;

/// A chunk's number and its data.
type Numbered<'a> = (i32, Cow<'a, [u8]>);

/// The chunks that hold a patch from [`super::make`].
pub fn chunks(stored: &[u8]) -> Result<Vec<Numbered<'_>>, PatchError> {
    if stored.len() <= MAX_WHOLE_LEN {
        return Ok((FIRST_PATCH_CHUNK..).zip(stored.chunks(CHUNK_LEN).map(Cow::from)).collect());
    }
    let patch = Patch::parse(stored)?;
    let mut chunks =
        vec![(FIRST_PATCH_CHUNK, Patch { version: SEGMENTED, delta: &[], ..patch }.encode().into())];
    for (part, delta) in delta::cut(patch.delta, patch.result_len(), CHUNK_LEN - BOUNDS_LEN - CHECKSUM_LEN)? {
        let bounds = [part.start, part.end].map(|at| (at as u32).to_le_bytes());
        chunks.push((
            FIRST_PATCH_CHUNK + part.end as i32,
            seal([bounds.as_flattened(), &delta].concat()).into(),
        ));
    }
    Ok(chunks)
}

/// Whether a patch's first chunk is followed by segments.
pub fn is_head(first_chunk: &[u8]) -> bool {
    first_chunk.first() == Some(&SEGMENTED)
}

/// The chunk numbers of the segments that make the result from `offset` on.
pub fn segments_from(offset: usize) -> RangeInclusive<i32> {
    FIRST_PATCH_CHUNK + offset as i32 + 1..=i32::MAX
}

pub(super) fn parse(segment: &[u8]) -> Result<(Range<usize>, &[u8]), PatchError> {
    let (bounds, delta) = unseal(segment)?.split_at_checked(BOUNDS_LEN).ok_or(PatchError::Truncated)?;
    let [start, end] = std::array::from_fn(|at| u32::from_le_bytes(bounds.as_chunks().0[at]) as usize);
    Ok((start..end, delta))
}
