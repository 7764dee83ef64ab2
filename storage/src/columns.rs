//! Finds the columns of a row without trusting its bytes.

use crate::delta::Anchor;
use crate::tuple::{HEADER_SIZE, Row, info};
use std::ops::Range;

/// How a column is stored, as `pg_attribute` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The length in bytes, or -1 for a varlena and -2 for a C string.
    pub len: i16,
    /// A power of two.
    pub align: u8,
}

/// The size of a pointer to a value in a TOAST table, with its two header bytes.
pub const EXTERNAL_SIZE: usize = 18;
const EXTERNAL_HEADER: u8 = 1;
const ON_DISK_TAG: u8 = 18;
pub(crate) const ON_DISK_HEADER: [u8; 2] = [EXTERNAL_HEADER, ON_DISK_TAG];
/// The size of a pointer to a value in memory, which only a row that is not yet stored can have.
const IN_MEMORY_SIZE: usize = 10;

/// Whether a varlena is a pointer to a value in a TOAST table.
pub fn is_on_disk(value: &[u8]) -> bool {
    value.len() == EXTERNAL_SIZE && value[..2] == ON_DISK_HEADER
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    /// Its place in the row, header included.
    At(Range<usize>),
    Null,
    /// The column was added after the row was written.
    Absent,
    /// It, or a column before it, runs past the end of the row.
    Malformed,
}

/// Steps through a row's columns in order.
pub struct Cursor<'a> {
    bytes: &'a [u8],
    stored: usize,
    /// The null bitmap and what follows it, or nothing.
    nulls: &'a [u8],
    index: usize,
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn new(row: Row<'a>) -> Cursor<'a> {
        let header = row.header();
        let nulls = if header.has(info::HAS_NULL) { row.body() } else { &[] };
        let (stored, at) = (header.columns().into(), header.data_at.into());
        Cursor { bytes: row.bytes(), stored, nulls, index: 0, at }
    }

    #[inline(always)]
    pub fn step(&mut self, layout: Layout) -> Column {
        let index = self.index;
        self.index += 1;
        if index >= self.stored {
            return Column::Absent;
        }
        if self.is_null(index) {
            return Column::Null;
        }
        let found = self.measure(layout).filter(|range| range.end <= self.bytes.len());
        self.at = found.as_ref().map_or(self.bytes.len(), |range| range.end);
        found.map_or(Column::Malformed, Column::At)
    }

    #[inline(always)]
    fn is_null(&self, index: usize) -> bool {
        self.nulls.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 0)
    }

    /// Passes a stored column and gives its start. Unlike [`Cursor::step`], it may run past the row's end.
    #[inline(always)]
    fn pass(&mut self, index: usize, layout: Layout) -> Option<usize> {
        if self.is_null(index) {
            return None;
        }
        let place = self.measure(layout)?;
        self.at = place.end;
        Some(place.start)
    }

    #[inline(always)]
    fn measure(&self, layout: Layout) -> Option<Range<usize>> {
        let mask = usize::from(layout.align.max(1)) - 1;
        let padded = (self.at + mask) & !mask;
        if let Ok(len) = usize::try_from(layout.len) {
            return Some(padded..padded + len);
        }
        if layout.len == -2 {
            let len = self.bytes.get(padded..)?.iter().position(|&byte| byte == 0)?;
            return Some(padded..padded + len + 1);
        }
        // A varlena with a one-byte header is not padded, and that byte is never zero.
        let start = if *self.bytes.get(self.at)? == 0 { padded } else { self.at };
        let len = match *self.bytes.get(start..)? {
            [EXTERNAL_HEADER, ON_DISK_TAG, ..] => EXTERNAL_SIZE,
            [EXTERNAL_HEADER, ..] => IN_MEMORY_SIZE,
            [first, ..] if first & 1 == 1 => usize::from(first >> 1),
            [a, b, c, d, ..] => {
                Some((u32::from_le_bytes([a, b, c, d]) >> 2) as usize).filter(|&len| len >= 4)?
            }
            _ => return None,
        };
        Some(start..start + len)
    }
}

/// Where the columns of two versions line up anew, as offsets into their bodies.
pub fn anchors(old: Row<'_>, new: Row<'_>, layouts: impl Iterator<Item = Layout>, out: &mut Vec<Anchor>) {
    let (mut in_old, mut in_new) = (Cursor::new(old), Cursor::new(new));
    let mut shift = 0;
    for (index, layout) in layouts.take(in_old.stored.min(in_new.stored)).enumerate() {
        if let (Some(from), Some(to)) = (in_old.pass(index, layout), in_new.pass(index, layout))
            && to.wrapping_sub(from) != shift
        {
            shift = to.wrapping_sub(from);
            out.push(Anchor { source: from - HEADER_SIZE, target: to - HEADER_SIZE });
        }
    }
}
