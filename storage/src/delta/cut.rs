//! Cuts a delta into short ones, each of which makes a part of the target without the others.

use std::ops::Range;

use super::DeltaError;
use super::format::{COPY, Content, FILL, GROUP, JUMP, LITERAL, MASKED, Operation, Parser, put_signed};

/// A jump and the head of the next operation, for a value of up to 1 GB.
const MAX_HEADS: usize = 12;

/// A part of the target, and a delta from the whole source to it.
type Part = (Range<usize>, Vec<u8>);

/// No delta is longer than `max_len`.
pub(crate) fn cut(delta: &[u8], target_len: usize, max_len: usize) -> Result<Vec<Part>, DeltaError> {
    let (mut parts, mut parser) = (Vec::new(), Parser::new(delta, target_len));
    let (mut start, mut shift, mut part) = (0, 0, Vec::new());
    while let Some(mut operation) = parser.next_operation()? {
        while operation.len > 0 {
            if part.len() + MAX_HEADS + 1 + GROUP > max_len {
                parts.push((start..operation.at, std::mem::take(&mut part)));
                (start, shift) = (operation.at, 0);
            }
            let room = max_len - part.len() - MAX_HEADS;
            let wanted = operation.shift + start as isize;
            let step = match operation.content {
                Content::Source | Content::Masked(_) => wanted - std::mem::replace(&mut shift, wanted),
                Content::Literal(_) | Content::Fill(_) => 0,
            };
            let len = put_front(&mut operation, step, room, &mut part);
            (operation.at, operation.len) = (operation.at + len, operation.len - len);
        }
    }
    parts.push((start..target_len, part));
    Ok(parts)
}

/// Writes as much of an operation as has `room` for its bytes, and takes those off it. Returns its length.
fn put_front(operation: &mut Operation<'_>, step: isize, room: usize, out: &mut Vec<u8>) -> usize {
    let mut len = operation.len;
    if step != 0 {
        JUMP.put(if matches!(operation.content, Content::Source) { len } else { 0 }, out);
        put_signed(step, out);
    }
    match &mut operation.content {
        Content::Source if step == 0 => COPY.put(len, out),
        Content::Source => {}
        Content::Fill(byte) => {
            FILL.put(len, out);
            out.push(*byte);
        }
        Content::Literal(bytes) => {
            len = len.min(room);
            LITERAL.put(len, out);
            out.extend_from_slice(&bytes[..len]);
            *bytes = &bytes[len..];
        }
        Content::Masked(groups) => {
            let (mut size, mut count) = (0, 0);
            while size < groups.len() && size + 1 + GROUP <= room {
                (size, count) = (size + 1 + groups[size].count_ones() as usize, count + 1);
            }
            len = len.min(count * GROUP);
            MASKED.put(len, out);
            out.extend_from_slice(&groups[..size]);
            *groups = &groups[size..];
        }
    }
    len
}
