//! A posting list as it is before an insert rewrites it in place (I3).

use super::page::{ALIGNMENT, Leaf, LeafMut, SPECIAL, Tuple};
use super::skeleton::{LINE_BITS, LINE_LIMIT, OFFSET_LIMIT};
use super::{digest, split_words};
use crate::ids::Line;
use crate::page::{LINE_SIZE, PAGE_HEADER_SIZE, PageBytes};
use crate::wal::record::RecordError;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Posting<'a> {
    pub line: Line,
    pub offset: usize,
    pub length: usize,
    /// Of the whole leaf.
    pub digest: u32,
    #[serde(skip)]
    list: &'a [u8],
}

impl<'a> Posting<'a> {
    /// The payload for the tuple at `line`, unless that is damaged.
    pub fn encode(leaf: Leaf<'_>, line: Line) -> Option<Vec<u8>> {
        let list = leaf.tuple(line).filter(|_| usize::from(line) < LINE_LIMIT)?;
        let place = usize::from(line) | (leaf.place(line).0 / ALIGNMENT) << LINE_BITS;
        let head = [place as u32, digest::of(leaf)].map(u32::to_le_bytes);
        Some([head.as_flattened(), list.bytes()].concat())
    }

    pub fn decode(payload: &'a [u8]) -> Result<Posting<'a>, RecordError> {
        let ([place, digest], list) = split_words(payload)?;
        let (line, units) = (place as usize % LINE_LIMIT, place as usize >> LINE_BITS);
        let (offset, length) = (units * ALIGNMENT, list.len());
        if units >= OFFSET_LIMIT {
            Err(RecordError::UnknownFlag)
        } else if Tuple::first_in(list).is_none_or(|tuple| tuple.bytes().len() != length) {
            Err(RecordError::Length)
        } else if line == 0 || offset < PAGE_HEADER_SIZE + line * LINE_SIZE || offset + length > SPECIAL {
            Err(RecordError::OutOfBounds)
        } else {
            Ok(Posting { line: line as Line, offset, length, digest, list })
        }
    }

    /// Core's record for the insert comes next, and reads this line and this list even on an unproved leaf.
    pub(super) fn restore(&self, page: &mut PageBytes) {
        page[self.offset..][..self.length].copy_from_slice(self.list);
        LeafMut(page).set_place(self.line, self.offset, self.length);
        if !Leaf(page).is_proved() && digest::of(Leaf(page)) == self.digest {
            LeafMut(page).set_proved(true);
        }
    }
}
