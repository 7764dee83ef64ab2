//! Rebuilds a target, or a window of it. No branch here depends on the source's content.

use std::ops::Range;

use super::DeltaError;
use super::format::{Content, GROUP, Operation, Parser};

/// Fills `out`, which has the target's length. `source` may go on past the bytes that the encoder saw.
pub fn decode(source: &[u8], delta: &[u8], out: &mut [u8]) -> Result<(), DeltaError> {
    decode_window(source, 0, delta, out.len(), 0, out)
}

/// Fills `out` with the target's bytes from `offset` on, given the source's bytes from `source_offset` on.
#[inline(always)]
pub(crate) fn decode_window(
    source: &[u8],
    source_offset: usize,
    delta: &[u8],
    target_len: usize,
    offset: usize,
    out: &mut [u8],
) -> Result<(), DeltaError> {
    let end = offset.checked_add(out.len()).filter(|&end| end <= target_len).ok_or(DeltaError::PastTarget)?;
    let mut parser = Parser::new(delta, target_len);
    while let Some(operation) = parser.next_operation()? {
        let Some(part) = overlap(&operation, &(offset..end)) else { continue };
        let skipped = part.start - operation.at;
        let out = &mut out[part.start - offset..part.end - offset];
        let facing = || {
            let start = part.start.checked_add_signed(operation.shift)?.checked_sub(source_offset)?;
            source.get(start..)?.get(..part.len())
        };
        match operation.content {
            Content::Source => out.copy_from_slice(facing().ok_or(DeltaError::OutsideSource)?),
            Content::Literal(bytes) => out.copy_from_slice(&bytes[skipped..][..part.len()]),
            Content::Fill(byte) => out.fill(byte),
            Content::Masked(groups) => {
                out.copy_from_slice(facing().ok_or(DeltaError::OutsideSource)?);
                overlay(groups, skipped, out);
            }
        }
    }
    Ok(())
}

/// The smallest range of the source that holds all that `window` of the target is made from.
pub(crate) fn source_span(
    delta: &[u8],
    target_len: usize,
    window: Range<usize>,
) -> Result<Range<usize>, DeltaError> {
    let mut span: Option<Range<usize>> = None;
    let mut parser = Parser::new(delta, target_len);
    while let Some(operation) = parser.next_operation()? {
        if let Some(read) = reads(&operation, &window)? {
            let so_far = span.unwrap_or(read.clone());
            span = Some(so_far.start.min(read.start)..so_far.end.max(read.end));
        }
    }
    Ok(span.unwrap_or_default())
}

/// How many bytes of the source do not reach the target. It errs high where masked copies overlap.
pub(crate) fn unused_source(delta: &[u8], source_len: usize, target_len: usize) -> Result<usize, DeltaError> {
    let (mut ranges, mut unused) = (Vec::new(), 0);
    let mut parser = Parser::new(delta, target_len);
    while let Some(operation) = parser.next_operation()? {
        ranges.extend(reads(&operation, &(0..target_len))?);
        if let Content::Masked(groups) = operation.content {
            unused += groups.len() - operation.len.div_ceil(GROUP);
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);
    let mut covered = 0;
    for range in ranges {
        unused += range.start.saturating_sub(covered);
        covered = covered.max(range.end);
    }
    Ok(unused + source_len.saturating_sub(covered))
}

/// The source bytes that an operation reads for `window` of the target.
fn reads(operation: &Operation, window: &Range<usize>) -> Result<Option<Range<usize>>, DeltaError> {
    let (Content::Source | Content::Masked(_), Some(part)) = (operation.content, overlap(operation, window))
    else {
        return Ok(None);
    };
    let facing = |at: usize| at.checked_add_signed(operation.shift).ok_or(DeltaError::OutsideSource);
    Ok(Some(facing(part.start)?..facing(part.end)?))
}

fn overlap(operation: &Operation, window: &Range<usize>) -> Option<Range<usize>> {
    let part = operation.at.max(window.start)..(operation.at + operation.len).min(window.end);
    (!part.is_empty()).then_some(part)
}

/// Writes the marked bytes that fall in `out`, which starts `skipped` bytes into the operation.
fn overlay(groups: &[u8], skipped: usize, out: &mut [u8]) {
    let mut bytes = groups.iter().copied();
    let mut group_start = 0;
    while let Some(mut mask) = bytes.next() {
        while mask != 0 {
            let position = (group_start + mask.trailing_zeros() as usize).wrapping_sub(skipped);
            if let (Some(byte), Some(slot)) = (bytes.next(), out.get_mut(position)) {
                *slot = byte;
            }
            mask &= mask - 1;
        }
        group_start += GROUP;
    }
}
