//! Finds the columns of a row without trusting its bytes.

mod anchors;

pub use anchors::{AnchorMemory, anchors, may_have_moved};

use crate::row::varlena::{self, Form};
use crate::row::{Header, Row, info};
use crate::word;
use std::ops::Range;

/// How a column is stored, as `pg_attribute` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The length in bytes, or -1 for a varlena and -2 for a C string.
    pub len: i16,
    /// 1, 2, 4 or 8.
    pub align: u8,
}

impl Layout {
    /// The first place from `at` on that has the column's alignment.
    #[inline]
    pub(crate) fn padded(self, at: usize) -> usize {
        let mask = usize::from(self.align.wrapping_sub(1) % 8);
        (at + mask) & !mask
    }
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
    #[inline]
    pub fn new(row: Row<'a>) -> Cursor<'a> {
        let header = row.header();
        let nulls = if header.has(info::HAS_NULL) { row.body() } else { &[] };
        let (stored, at) = (header.columns().into(), header.data_at.into());
        Cursor { bytes: row.bytes(), stored, nulls, index: 0, at }
    }

    #[inline]
    pub fn step(&mut self, layout: Layout) -> Column {
        let index = self.index;
        self.index += 1;
        if index >= self.stored {
            return Column::Absent;
        }
        if self.is_null(index) {
            return Column::Null;
        }
        let found = measure(self.bytes, self.at, layout).filter(|range| range.end <= self.bytes.len());
        self.at = found.as_ref().map_or(self.bytes.len(), |range| range.end);
        found.map_or(Column::Malformed, Column::At)
    }

    #[inline]
    fn is_null(&self, index: usize) -> bool {
        self.nulls.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 0)
    }

    /// Bit `i` is set unless column `first + i` is null. `first` is a multiple of eight.
    #[cold]
    #[inline(never)]
    fn present(&self, first: usize) -> u64 {
        if first / 8 < self.nulls.len() { word::at(first / 8, self.nulls) } else { u64::MAX }
    }
}

/// The place of the column that follows `at`.
#[inline]
fn measure(row: &[u8], at: usize, layout: Layout) -> Option<Range<usize>> {
    match usize::try_from(layout.len) {
        Ok(len) => Some(layout.padded(at)..layout.padded(at) + len),
        Err(_) => match row.get(at..=at).and_then(varlena::parse) {
            Some((_, len)) if layout.len == -1 => Some(at..at + len),
            _ => measure_other(row, at, layout),
        },
    }
}

/// [`measure`] for all that vary in length but a short varlena.
#[cold]
#[inline(never)]
fn measure_other(row: &[u8], at: usize, layout: Layout) -> Option<Range<usize>> {
    let padded = layout.padded(at);
    if layout.len != -1 {
        let len = row.get(padded..)?.iter().position(|&byte| byte == 0)?;
        return Some(padded..padded + len + 1);
    }
    // A varlena with a one-byte header is not padded, and that byte is never zero.
    let start = if *row.get(at)? == 0 { padded } else { at };
    varlena::parse(row.get(start..)?).map(|(_, len)| start..start + len)
}

/// How a row fails to be one of a table's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("the row's header does not describe the table's columns")]
    Shape,
    #[error("column {0} is malformed")]
    Column(usize),
}

/// Only a row that passes may be taken apart by code that trusts it. A `stored` one points to no memory.
pub fn check(
    row: Row<'_>,
    layouts: impl ExactSizeIterator<Item = Layout>,
    stored: bool,
) -> Result<(), Misfit> {
    let (header, mut cursor) = (row.header(), Cursor::new(row));
    let count = header.columns();
    if usize::from(count) > layouts.len()
        || header.data_at != Header::with_shape(count, header.infomask).data_at
    {
        return Err(Misfit::Shape);
    }
    let malformed = layouts.take(count.into()).position(|layout| match cursor.step(layout) {
        Column::At(range) if layout.len == -1 => match varlena::parse(&row.bytes()[range]) {
            Some((Form::InMemory, _)) if stored => true,
            Some((Form::InMemory | Form::OnDisk, _)) => !header.has(info::HAS_EXTERNAL),
            _ => false,
        },
        column => column == Column::Malformed,
    });
    malformed.map_or(Ok(()), |index| Err(Misfit::Column(index + 1)))
}
