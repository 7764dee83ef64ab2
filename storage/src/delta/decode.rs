//! Rebuilds a target. No branch here depends on the source's content.

use std::ops::Range;

use super::DeltaError;
use super::format::{
    Content, FEW, GROUP, Head, Input, MARKED, Marked, Operation, Parser, starts_with_short_jump,
};

/// Fills `out`, which has the target's length. `source` may go on past the bytes that the encoder saw.
pub fn decode(source: &[u8], delta: &[u8], out: &mut [u8]) -> Result<(), DeltaError> {
    // `out` shrinks to what is left of the target, and `from` is the place in the source that faces its start.
    let (mut input, mut out, mut from) = (Input(delta), out, 0isize);
    while let Some(head) = input.head(out.len())? {
        let (Head::Source { len, .. } | Head::Literal(len) | Head::Masked(len) | Head::Fill(len)) = head;
        let part = out.split_off_mut(..len).ok_or(DeltaError::PastTarget)?;
        match head {
            Head::Source { step, .. } => {
                from = from.checked_add(step).ok_or(DeltaError::Overflow)?;
                copy(source, from, part)?;
            }
            Head::Literal(_) => part.copy_from_slice(input.take(len)?),
            Head::Fill(_) => part.fill(input.byte()?),
            Head::Masked(_) => {
                copy(source, from, part)?;
                input.0 = overlay_whole(input.0, part)?;
            }
        }
        from = from.checked_add_unsigned(len).ok_or(DeltaError::Overflow)?;
        if starts_with_short_jump(input.0).is_some() {
            (input.0, out, from) = short_jumps(source, input.0, out, from);
        }
    }
    copy(source, from, out)
}

#[inline]
fn copy(source: &[u8], from: isize, out: &mut [u8]) -> Result<(), DeltaError> {
    if !out.is_empty() {
        // A negative place becomes one past the end of any source.
        let facing = source.get(from.cast_unsigned()..).and_then(|rest| rest.get(..out.len()));
        out.copy_from_slice(facing.ok_or(DeltaError::OutsideSource)?);
    }
    Ok(())
}

/// Carries out the short jumps at the start of `delta`, of which a row has one for each column that moved. Each
/// copies a whole group, whose excess the next operations overwrite.
///
/// Without it, nulling fifty of a hundred columns takes 17% more instructions.
#[inline(never)]
fn short_jumps<'d, 'o>(
    source: &[u8],
    mut delta: &'d [u8],
    out: &'o mut [u8],
    mut from: isize,
) -> (&'d [u8], &'o mut [u8], isize) {
    let mut at = 0;
    if let (Some(last_from), Some(last_at)) = (source.len().checked_sub(GROUP), out.len().checked_sub(GROUP))
    {
        while let Some((len, step)) = starts_with_short_jump(delta) {
            let start = from.wrapping_add(step).cast_unsigned();
            if start > last_from || at > last_at {
                break;
            }
            out[at..at + GROUP].copy_from_slice(&source[start..start + GROUP]);
            (delta, at, from) = (&delta[2..], at + len, (start + len).cast_signed());
        }
    }
    (delta, &mut out[at..], from)
}

/// Writes the marked bytes of a whole operation, and returns the rest of the delta.
#[inline(never)]
fn overlay_whole<'a>(mut delta: &'a [u8], out: &mut [u8]) -> Result<&'a [u8], DeltaError> {
    let (groups, rest) = out.as_chunks_mut::<GROUP>();
    for group in groups {
        if let Some(&[mask, first, second]) = delta.first_chunk()
            && let Marked { size, few: true, places } = &MARKED[usize::from(mask)]
        {
            // Where only one byte is marked, it overwrites the other.
            group[places[1] as usize] = second;
            group[places[0] as usize] = first;
            // The remainder is the size itself, and spares the slice its check.
            delta = &delta[usize::from(*size) % (FEW + 2)..];
        } else {
            delta = overlay_group(delta, group)?;
        }
    }
    if rest.is_empty() { Ok(delta) } else { overlay_group(delta, rest) }
}

#[inline]
fn overlay_group<'a>(delta: &'a [u8], group: &mut [u8]) -> Result<&'a [u8], DeltaError> {
    let mut input = Input(delta);
    let mut mask = input.byte()?;
    while mask != 0 {
        *group.get_mut(mask.trailing_zeros() as usize).ok_or(DeltaError::StrayMark)? = input.byte()?;
        mask &= mask - 1;
    }
    Ok(input.0)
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
