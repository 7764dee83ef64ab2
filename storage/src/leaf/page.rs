//! The layout of core's B-tree leaves. Nothing here panics, whatever the page holds.

use crate::ids::{Block, Line, Lsn, Tid};
use crate::page::{LINE_SIZE, PAGE_HEADER_SIZE, PAGE_SIZE, PageBytes};
use serde::Serialize;
use std::ops::RangeInclusive;

/// Where the special area starts, and so where tuples end.
pub const SPECIAL: usize = PAGE_SIZE - 16;
/// A link to no page. Block 0 is the metapage.
pub const NO_PAGE: Block = 0;
/// The line of the key that bounds a leaf from above, unless the leaf is the last.
pub const HIGH_KEY: Line = 1;
pub(super) const ALIGNMENT: usize = 8;

mod at {
    pub const CHECKSUM: usize = 8;
    pub const LOWER: usize = 12;
    pub const UPPER: usize = 14;
    pub const SPECIAL: usize = 16;
    pub const SIZE_AND_LAYOUT: usize = 18;
    /// `pd_prune_xid`, which B-trees do not use.
    pub const MARK: usize = 20;
    pub const LEFT: usize = super::SPECIAL;
    pub const RIGHT: usize = LEFT + 4;
    pub const LEVEL: usize = LEFT + 8;
    pub const FLAGS: usize = LEFT + 12;
    pub const CYCLE: usize = LEFT + 14;
}

/// The bits of `btpo_flags`.
pub mod flag {
    pub const LEAF: u16 = 1;
    pub const ROOT: u16 = 1 << 1;
    pub const DELETED: u16 = 1 << 2;
    pub const HALF_DEAD: u16 = 1 << 4;
    /// A hint to vacuum: the leaves to the right did not come from the same run of splits.
    pub const SPLIT_END: u16 = 1 << 5;
    pub const HAS_GARBAGE: u16 = 1 << 6;
    /// The right sibling has no link from the parent yet.
    pub const INCOMPLETE_SPLIT: u16 = 1 << 7;
}

const CORE_LAYOUT_VERSION: u16 = 4;
const PROVED: u16 = PAGE_SIZE as u16 | CORE_LAYOUT_VERSION;
/// Every reader in core works out the special area's size from this, and so refuses the page.
const UNPROVED: u16 = PROVED + 256;

const STATE_SHIFT: u32 = 15;
const LENGTH_SHIFT: u32 = 17;
const NORMAL: u32 = 1 << STATE_SHIFT;
/// Also the mask of a line pointer's state.
pub(super) const DEAD: u32 = 3 << STATE_SHIFT;

#[inline]
fn get<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}

#[inline]
fn put<const N: usize>(page: &mut PageBytes, at: usize, value: [u8; N]) {
    if let Some(place) = page.get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
        *place = value;
    }
}

#[inline]
fn place_in(pointer: u32) -> (usize, usize) {
    ((pointer % NORMAL) as usize, (pointer >> LENGTH_SHIFT) as usize)
}

#[inline]
fn pointer_at(line: Line) -> usize {
    PAGE_HEADER_SIZE - LINE_SIZE + usize::from(line) * LINE_SIZE
}

/// The special area.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Links {
    pub left: Block,
    pub right: Block,
    pub flags: u16,
    /// The vacuum that was running when the leaf last split, or 0.
    #[serde(skip)]
    pub cycle: u16,
}

/// An entry, a posting list of entries with one key, or a high key.
#[derive(Clone, Copy)]
pub struct Tuple<'a>(&'a [u8]);

impl<'a> Tuple<'a> {
    const HEADER: usize = 8;
    const INFO_AT: usize = 6;
    const SIZE_MASK: u16 = 0x1fff;
    /// In the info word, the address is not a row's. In that address's line too, it describes a list.
    const SPECIAL_ADDRESS: u16 = 0x2000;
    const COUNT_MASK: u16 = 0x0fff;

    /// The tuple that `bytes` start with, if it has a size that core could have given it.
    #[inline]
    pub fn first_in(bytes: &'a [u8]) -> Option<Tuple<'a>> {
        let size = usize::from(u16::from_le_bytes(get(bytes, Self::INFO_AT)) & Self::SIZE_MASK);
        bytes.get(..size).filter(|_| size >= Self::HEADER && size.is_multiple_of(ALIGNMENT)).map(Tuple)
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The addresses of a posting list, unless this is none.
    #[inline]
    pub fn list(self) -> Option<&'a [[u8; 6]]> {
        let (address, info) = (Tid::from_bytes(get(self.0, 0)), get(self.0, Self::INFO_AT));
        if u16::from_le_bytes(info) & address.line & Self::SPECIAL_ADDRESS == 0 {
            return None;
        }
        self.0
            .get(address.block as usize..)?
            .as_chunks()
            .0
            .get(..usize::from(address.line & Self::COUNT_MASK))
    }

    /// The rows that it points to, in order.
    #[inline]
    pub fn rows(self) -> impl Iterator<Item = Tid> + 'a {
        self.list().unwrap_or(&self.0.as_chunks().0[..1]).iter().map(|&bytes| Tid::from_bytes(bytes))
    }
}

#[derive(Clone, Copy)]
pub struct Leaf<'a>(pub &'a PageBytes);

impl<'a> Leaf<'a> {
    #[inline]
    fn u16(self, at: usize) -> u16 {
        u16::from_le_bytes(get(self.0, at))
    }

    #[inline]
    fn u32(self, at: usize) -> u32 {
        u32::from_le_bytes(get(self.0, at))
    }

    #[inline]
    pub fn lsn(self) -> Lsn {
        Lsn::from(self.u32(0)) << 32 | Lsn::from(self.u32(4))
    }

    #[inline]
    fn lower(self) -> usize {
        usize::from(self.u16(at::LOWER)).clamp(PAGE_HEADER_SIZE, self.upper())
    }

    #[inline]
    pub(super) fn upper(self) -> usize {
        usize::from(self.u16(at::UPPER)).clamp(PAGE_HEADER_SIZE, SPECIAL)
    }

    /// Whether core could add a tuple by this header.
    #[inline]
    pub fn has_sound_header(self) -> bool {
        [at::LOWER, at::UPPER, at::SPECIAL].map(|at| usize::from(self.u16(at)))
            == [pointer_at(self.lines() + 1), self.upper() / ALIGNMENT * ALIGNMENT, SPECIAL]
    }

    /// False if redo rebuilt the leaf and its digest has not matched since (I5).
    #[inline]
    pub fn is_proved(self) -> bool {
        self.u16(at::SIZE_AND_LAYOUT) != UNPROVED
    }

    /// Not 0 if the leaf has had a skeleton, and no image since that [`super::protect`] knows of.
    #[inline]
    pub fn mark(self) -> u32 {
        self.u32(at::MARK)
    }

    #[inline]
    pub fn is_bare(self) -> bool {
        self.mark() != 0
    }

    #[inline]
    pub fn links(self) -> Links {
        Links {
            left: self.u32(at::LEFT),
            right: self.u32(at::RIGHT),
            flags: self.u16(at::FLAGS),
            cycle: self.u16(at::CYCLE),
        }
    }

    /// Whether the page is a leaf, and not on its way out of the tree.
    #[inline]
    pub fn is_live(self) -> bool {
        self.links().flags & (flag::LEAF | flag::DELETED | flag::HALF_DEAD) == flag::LEAF
    }

    #[inline]
    pub fn is_last(self) -> bool {
        self.links().right == NO_PAGE
    }

    /// How many line pointers there are, with the high key's.
    #[inline]
    pub fn lines(self) -> Line {
        ((self.lower() - PAGE_HEADER_SIZE) / LINE_SIZE) as Line
    }

    /// The lines that point to rows.
    #[inline]
    pub fn entries(self) -> RangeInclusive<Line> {
        HIGH_KEY + Line::from(!self.is_last())..=self.lines()
    }

    #[inline]
    pub fn has_room_for(self, size: usize) -> bool {
        self.lower() + LINE_SIZE + size <= self.upper()
    }

    #[inline]
    pub(super) fn pointers(self) -> &'a [u8] {
        &self.0[PAGE_HEADER_SIZE..pointer_at(self.lines() + 1)]
    }

    #[inline]
    pub fn tuple_area(self) -> &'a [u8] {
        &self.0[self.upper()..SPECIAL]
    }

    /// The offset and length in a line pointer.
    #[inline]
    pub(super) fn place(self, line: Line) -> (usize, usize) {
        place_in(self.u32(pointer_at(line)))
    }

    /// Those of every line.
    #[inline]
    pub(super) fn places(self) -> impl Iterator<Item = (usize, usize)> {
        self.pointers().as_chunks().0.iter().map(|&pointer| place_in(u32::from_le_bytes(pointer)))
    }

    /// Whether the bytes at `offset` could start a tuple of `length` bytes.
    #[inline]
    pub(super) fn has_tuple(self, offset: usize, length: usize) -> bool {
        offset < SPECIAL
            && usize::from(self.u16(offset + Tuple::INFO_AT) & Tuple::SIZE_MASK) == length
            && length != 0
            && length.is_multiple_of(ALIGNMENT)
    }

    /// Whether a hint says that no snapshot sees any of the line's rows.
    #[inline]
    pub fn is_dead(self, line: Line) -> bool {
        self.u32(pointer_at(line)) & DEAD == DEAD
    }

    /// `None` if there is no such line, or it is damaged.
    #[inline]
    pub fn tuple(self, line: Line) -> Option<Tuple<'a>> {
        let (offset, length) = self.place(line);
        let sound = (1..=self.lines()).contains(&line) && offset >= self.upper() && offset % ALIGNMENT == 0;
        Tuple::first_in(self.0[..SPECIAL].get(offset..)?).filter(|tuple| sound && tuple.0.len() == length)
    }
}

pub struct LeafMut<'a>(pub &'a mut PageBytes);

impl LeafMut<'_> {
    /// Writes the whole header but the LSN, and the special area. The rest is left as it is.
    pub(super) fn frame(&mut self, lines: Line, upper: usize, links: Links) {
        put(self.0, at::CHECKSUM, [0; PAGE_HEADER_SIZE - at::CHECKSUM]);
        self.set_bounds(lines, upper);
        put(self.0, at::SPECIAL, (SPECIAL as u16).to_le_bytes());
        self.set_proved(true);
        self.set_links(links);
    }

    #[inline]
    fn set_bounds(&mut self, lines: Line, upper: usize) {
        put(self.0, at::LOWER, (pointer_at(lines + 1) as u16).to_le_bytes());
        put(self.0, at::UPPER, (upper as u16).to_le_bytes());
    }

    /// Makes a leaf of these tuples, laid out as core's redo of a split lays them. False if they do not fit.
    #[must_use]
    pub fn build<'t>(&mut self, links: Links, tuples: impl IntoIterator<Item = Tuple<'t>>) -> bool {
        self.0.fill(0);
        self.frame(0, SPECIAL, links);
        (1..).zip(tuples).all(|(line, tuple)| self.insert(line, tuple))
    }

    /// Puts a tuple below the others, and its pointer at `line`. False, with no change, if that cannot be.
    #[inline]
    #[must_use]
    pub fn insert(&mut self, line: Line, tuple: Tuple<'_>) -> bool {
        let (leaf, size) = (Leaf(self.0), tuple.0.len());
        let (lines, lower, upper) = (leaf.lines(), leaf.lower(), leaf.upper());
        if !leaf.has_room_for(size) || !(1..=lines + 1).contains(&line) {
            return false;
        }
        self.0.copy_within(pointer_at(line)..lower, pointer_at(line + 1));
        self.0[upper - size..upper].copy_from_slice(tuple.0);
        self.set_place(line, upper - size, size);
        self.set_bounds(lines + 1, upper - size);
        true
    }

    /// Overwrites a tuple with one of the same size. False, with no change, if that cannot be.
    #[must_use]
    pub fn replace(&mut self, line: Line, tuple: Tuple<'_>) -> bool {
        let (offset, length) = Leaf(self.0).place(line);
        let place = self.0.get_mut(offset..offset + length).filter(|_| length == tuple.0.len());
        place.map(|place| place.copy_from_slice(tuple.0)).is_some()
    }

    #[inline]
    pub(super) fn set_place(&mut self, line: Line, offset: usize, length: usize) {
        put(
            self.0,
            pointer_at(line),
            (offset as u32 | NORMAL | (length as u32) << LENGTH_SHIFT).to_le_bytes(),
        );
    }

    pub fn set_dead(&mut self, line: Line) {
        let leaf = Leaf(self.0);
        let (pointer, flags) = (leaf.u32(pointer_at(line)), leaf.links().flags);
        put(self.0, pointer_at(line), (pointer | DEAD).to_le_bytes());
        put(self.0, at::FLAGS, (flags | flag::HAS_GARBAGE).to_le_bytes());
    }

    pub fn set_links(&mut self, links: Links) {
        put(self.0, at::LEFT, links.left.to_le_bytes());
        put(self.0, at::RIGHT, links.right.to_le_bytes());
        put(self.0, at::LEVEL, [0; 4]);
        put(self.0, at::FLAGS, links.flags.to_le_bytes());
        put(self.0, at::CYCLE, links.cycle.to_le_bytes());
    }

    pub(super) fn set_proved(&mut self, proved: bool) {
        put(self.0, at::SIZE_AND_LAYOUT, if proved { PROVED } else { UNPROVED }.to_le_bytes());
    }

    pub fn set_mark(&mut self, mark: u32) {
        put(self.0, at::MARK, mark.to_le_bytes());
    }

    #[inline]
    pub fn set_lsn(&mut self, lsn: Lsn) {
        put(self.0, 0, lsn.rotate_left(32).to_le_bytes());
    }
}
