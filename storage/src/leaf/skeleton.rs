//! What a torn leaf may lack: its bounds, its links and the order of its lines.
//!
//! Tuples lie end to end and know their own size. Those that a build, split or vacuum laid down are in
//! line order from the end of the page, so only the lines of the ones below them are logged.

use super::page::{ALIGNMENT, Leaf, LeafMut, Links, SPECIAL, Tuple, flag};
use super::protect::BARE;
use super::{digest, split_words};
use crate::ids::Line;
use crate::page::{LINE_SIZE, PAGE_HEADER_SIZE, PAGE_SIZE, PageBytes};
use crate::wal::record::RecordError;
use serde::Serialize;

pub(super) const LINE_BITS: usize = 9;
/// More than a leaf can have, since no key takes under 16 bytes.
pub(super) const LINE_LIMIT: usize = 1 << LINE_BITS;
/// An offset is logged in units of [`ALIGNMENT`].
pub(super) const OFFSET_LIMIT: usize = PAGE_SIZE / ALIGNMENT;

/// Where the fields of the first word start. The line count is lowest, and the top two bits are unused.
const UNORDERED_SHIFT: u32 = 9;
const UPPER_SHIFT: u32 = 18;
const FLAG_BITS: [(u16, u32); 2] = [(flag::ROOT, 1 << 28), (flag::INCOMPLETE_SPLIT, 1 << 29)];
const UNUSED_SHIFT: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Skeleton<'a> {
    pub lines: Line,
    /// How many tuples, from the lowest up, have their line logged.
    pub unordered: Line,
    pub upper: usize,
    #[serde(flatten)]
    pub links: Links,
    pub digest: u32,
    #[serde(skip)]
    order: &'a [u8],
}

impl<'a> Skeleton<'a> {
    /// The payload for a leaf, unless redo could not rebuild the leaf from one.
    pub fn encode(leaf: Leaf<'_>) -> Option<Vec<u8>> {
        let lines = usize::from(leaf.lines());
        if !leaf.is_live() || !leaf.is_proved() || !leaf.has_sound_header() || lines >= LINE_LIMIT {
            return None;
        }
        let order = unordered_lines(leaf)?;
        let unordered = order.len();

        let links = leaf.links();
        let flags: u32 = FLAG_BITS.iter().filter(|(flag, _)| links.flags & flag != 0).map(|bit| bit.1).sum();
        let shape = lines | unordered << UNORDERED_SHIFT | (leaf.upper() / ALIGNMENT) << UPPER_SHIFT;
        let head = [shape as u32 | flags, links.left, links.right, digest::of(leaf)].map(u32::to_le_bytes);
        let mut payload = vec![0; size_of_val(&head) + (unordered * LINE_BITS).div_ceil(8)];
        let (fixed, packed) = payload.split_at_mut(size_of_val(&head));
        fixed.copy_from_slice(head.as_flattened());
        for (bit, &line) in (0..).step_by(LINE_BITS).zip(&order) {
            let [low, high] = (line << (bit % 8)).to_le_bytes();
            packed[bit / 8] |= low;
            packed[bit / 8 + 1] = high;
        }
        Some(payload)
    }

    pub fn decode(payload: &'a [u8]) -> Result<Skeleton<'a>, RecordError> {
        let ([shape, left, right, digest], order) = split_words(payload)?;
        if shape >> UNUSED_SHIFT != 0 {
            return Err(RecordError::UnknownFlag);
        }
        let field = |shift: u32, limit: usize| (shape >> shift) as usize % limit;
        let (lines, unordered) = (field(0, LINE_LIMIT), field(UNORDERED_SHIFT, LINE_LIMIT));
        let upper = field(UPPER_SHIFT, OFFSET_LIMIT) * ALIGNMENT;
        if order.len() != (unordered * LINE_BITS).div_ceil(8) {
            return Err(RecordError::Length);
        }
        let flags: u16 = FLAG_BITS.iter().filter(|(_, bit)| shape & bit != 0).map(|flag| flag.0).sum();
        let links = Links { left, right, flags: flags | flag::LEAF, cycle: 0 };
        let skeleton =
            Skeleton { lines: lines as Line, unordered: unordered as Line, upper, links, digest, order };
        let fits = (PAGE_HEADER_SIZE + lines * LINE_SIZE..=SPECIAL).contains(&upper)
            && skeleton.logged_lines().all(|line| (1..=skeleton.lines).contains(&line));
        if fits { Ok(skeleton) } else { Err(RecordError::OutOfBounds) }
    }

    fn logged_lines(&self) -> impl Iterator<Item = Line> {
        (0..usize::from(self.unordered) * LINE_BITS).step_by(LINE_BITS).map(|bit| {
            let pair = [self.order[bit / 8], self.order[bit / 8 + 1]];
            (Line::from_le_bytes(pair) >> (bit % 8)) % LINE_LIMIT as Line
        })
    }

    /// Trusts nothing on the page but its tuple area, and that only if the digest then holds (I4, I5).
    /// Where it does not, the lines still follow the tuples, so that a posting list can yet prove them.
    pub(super) fn rebuild(&self, page: &mut PageBytes) {
        let mut leaf = LeafMut(page);
        leaf.frame(self.lines, self.upper, self.links);
        leaf.set_mark(BARE);
        let mut offset = self.upper;
        let mut take_next_tuple = |line| {
            let length = Tuple::first_in(&leaf.0[offset..SPECIAL]).map_or(0, |tuple| tuple.bytes().len());
            leaf.set_place(line, offset, length);
            offset += length;
        };
        let mut placed = [false; LINE_LIMIT];
        for line in self.logged_lines() {
            placed[usize::from(line)] = true;
            take_next_tuple(line);
        }
        (1..self.lines + 1).rev().filter(|&line| !placed[usize::from(line)]).for_each(take_next_tuple);
        let proved = digest::of(Leaf(leaf.0)) == self.digest;
        leaf.set_proved(proved);
    }
}

/// The lines of the tuples below those that are in order, lowest first. `None` unless the tuples fill their area,
/// one to a line.
fn unordered_lines(leaf: Leaf<'_>) -> Option<Vec<Line>> {
    let (mut line_at, mut unordered, mut ordered_from) = ([0; OFFSET_LIMIT], 0, SPECIAL);
    for (line, (offset, length)) in (1..).zip(leaf.places()) {
        if !leaf.has_tuple(offset, length) {
            return None;
        }
        // No branch, since the processor could not foresee it.
        let in_order = offset + length == ordered_from;
        ordered_from = std::hint::select_unpredictable(in_order, offset, ordered_from);
        (line_at[offset / ALIGNMENT], unordered) = (line, unordered + usize::from(!in_order));
    }
    let (mut order, mut next) = (Vec::with_capacity(unordered), leaf.upper());
    for _ in 0..unordered {
        let line = line_at.get(next / ALIGNMENT).copied().filter(|&line| line != 0)?;
        let (offset, length) = leaf.place(line);
        order.push(line);
        next = (offset == next).then_some(offset + length)?;
    }
    (next == ordered_from).then_some(order)
}
