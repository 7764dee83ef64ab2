//! Rebuilds a target. No branch here depends on the source's content.

use std::ops::Range;

use super::DeltaError;
use super::format::{Content, GROUP, Operation, Parser};

/// Fills `out`, which has the target's length. `source` may go on past the bytes that the encoder saw.
pub fn decode(source: &[u8], delta: &[u8], out: &mut [u8]) -> Result<(), DeltaError> {
    let mut parser = Parser::new(delta, out.len());
    while let Some(operation) = parser.next_operation()? {
        let out = &mut out[operation.at..][..operation.len];
        if let Some(read) = reads(&operation)? {
            out.copy_from_slice(source.get(read).ok_or(DeltaError::OutsideSource)?);
        }
        match operation.content {
            Content::Source => {}
            Content::Literal(bytes) => out.copy_from_slice(bytes),
            Content::Fill(byte) => out.fill(byte),
            Content::Masked(groups) => overlay(groups, 0, out),
        }
    }
    Ok(())
}

/// How many bytes of the source do not reach the target. It errs high where masked copies overlap.
pub(crate) fn unused_source(delta: &[u8], source_len: usize, target_len: usize) -> Result<usize, DeltaError> {
    let (mut ranges, mut unused) = (Vec::new(), 0);
    let mut parser = Parser::new(delta, target_len);
    while let Some(operation) = parser.next_operation()? {
        ranges.extend(reads(&operation)?);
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

/// The source bytes that an operation reads.
#[inline]
fn reads(operation: &Operation) -> Result<Option<Range<usize>>, DeltaError> {
    let (Content::Source | Content::Masked(_), 1..) = (operation.content, operation.len) else {
        return Ok(None);
    };
    let facing = |at: usize| at.checked_add_signed(operation.shift).ok_or(DeltaError::OutsideSource);
    Ok(Some(facing(operation.at)?..facing(operation.at + operation.len)?))
}

/// Writes the marked bytes that fall in `out`, which starts `skipped` bytes into the operation.
pub(super) fn overlay(groups: &[u8], skipped: usize, out: &mut [u8]) {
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
