//! Out-of-line values: the pointer that a row holds, and the chunk rows of the TOAST table.

pub mod inflate;
pub mod patch;
pub mod rebase;

use crate::page::{LINE_SIZE, PAGE_HEADER_SIZE, SPECIAL};
use crate::row::columns::{Column, Cursor, Layout};
use crate::row::varlena::{self, EXTERNAL_SIZE, Form, LONG_HEADER_LEN, ON_DISK_HEADER, is_on_disk};
use crate::row::{HEADER_SIZE, Header, Row, aligned, info};
use crate::toast::patch::PatchError;
use std::ops::{Range, RangeInclusive};

/// The bytes in a full chunk, as on heap.
pub const CHUNK_LEN: usize = 1996;
/// The length of the row that holds a full chunk. The toaster shrinks any row that is longer.
pub const CHUNK_ROW_LEN: usize = aligned(HEADER_SIZE) + 8 + LONG_HEADER_LEN + CHUNK_LEN;
/// The `chunk_seq` of a patch's first chunk. No plain value has nearly so many.
pub const FIRST_PATCH_CHUNK: i32 = 1 << 30;
pub const PATCH_CHUNKS: RangeInclusive<i32> = FIRST_PATCH_CHUNK..=i32::MAX;
/// The bits of `va_extinfo` below the compression method.
const STORED_LEN_BITS: u32 = 30;
/// In the pointer to an uncompressed value, whose method bits core ignores: the value is known to belong
/// out of line. Version 1.0 never set it.
const SETTLED: u32 = 1 << STORED_LEN_BITS;

const _: () = assert!(PAGE_HEADER_SIZE + 4 * (LINE_SIZE + CHUNK_ROW_LEN) <= SPECIAL);

/// A TOAST pointer, less the TOAST table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValuePointer {
    /// `va_valueid`.
    pub value_id: u32,
    /// `va_rawsize`, which counts a varlena header.
    pub raw_size: u32,
    /// `va_extinfo`.
    pub ext_info: u32,
}

impl ValuePointer {
    /// For a value that is read back uncompressed, be it stored so or as a patch.
    pub fn uncompressed(value_id: u32, len: usize) -> ValuePointer {
        ValuePointer { value_id, raw_size: (len + LONG_HEADER_LEN) as u32, ext_info: SETTLED | len as u32 }
    }

    /// For the contents of a compressed varlena, which start with its raw length and its method.
    pub fn compressed(value_id: u32, stored: &[u8]) -> ValuePointer {
        let info = stored.first_chunk().map_or(0, |word| u32::from_le_bytes(*word));
        let method = info >> STORED_LEN_BITS << STORED_LEN_BITS;
        let raw_size = info - method + LONG_HEADER_LEN as u32;
        ValuePointer { value_id, raw_size, ext_info: method | stored.len() as u32 }
    }

    /// The bytes in the value's chunks, unless it is a patch.
    pub fn stored_len(self) -> usize {
        (self.ext_info & ((1 << STORED_LEN_BITS) - 1)) as usize
    }

    /// The value's length once it is decompressed.
    pub fn data_len(self) -> usize {
        (self.raw_size as usize).saturating_sub(LONG_HEADER_LEN)
    }

    /// Whether any value could have these sizes.
    pub fn is_plausible(self) -> bool {
        self.raw_size < 1 << STORED_LEN_BITS && (1..=self.data_len()).contains(&self.stored_len())
    }

    /// Core's ID of the compression method, if the value is compressed.
    pub fn method(self) -> Option<u32> {
        (self.stored_len() < self.data_len()).then_some(self.ext_info >> STORED_LEN_BITS)
    }

    /// Whether the value may be one that version 1.0 moved out of a row with `room` bytes for it.
    /// The pointer to a patch does not tell how well the value compresses.
    pub fn may_belong_in(self, room: usize) -> bool {
        match self.method() {
            Some(_) => LONG_HEADER_LEN + self.stored_len() <= room,
            None => self.ext_info & SETTLED == 0,
        }
    }
}

/// What a row holds in place of an out-of-line value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub value: ValuePointer,
    /// The OID of the TOAST table.
    pub table: u32,
}

impl Pointer {
    /// `None` if the varlena is of another kind.
    #[inline]
    pub fn parse(varlena: &[u8]) -> Option<Pointer> {
        let words = is_on_disk(varlena).then(|| varlena[ON_DISK_HEADER.len()..].as_chunks().0)?;
        let [raw_size, ext_info, value_id, table] = std::array::from_fn(|at| u32::from_le_bytes(words[at]));
        Some(Pointer { value: ValuePointer { value_id, raw_size, ext_info }, table })
    }

    pub fn to_bytes(self) -> [u8; EXTERNAL_SIZE] {
        let ValuePointer { value_id, raw_size, ext_info } = self.value;
        let mut bytes = [0; EXTERNAL_SIZE];
        let (header, fields) = bytes.split_at_mut(ON_DISK_HEADER.len());
        header.copy_from_slice(&ON_DISK_HEADER);
        fields
            .copy_from_slice([raw_size, ext_info, value_id, self.table].map(u32::to_le_bytes).as_flattened());
        bytes
    }
}

/// For each column, its bytes if it is a varlena that the row holds.
#[inline]
pub fn varlenas(row: Row<'_>, layouts: impl Iterator<Item = Layout>) -> impl Iterator<Item = Option<&[u8]>> {
    let mut cursor = Cursor::new(row);
    layouts.map(move |layout| match cursor.step(layout) {
        Column::At(range) if layout.len == -1 => Some(&row.bytes()[range]),
        _ => None,
    })
}

/// A row's pointers, each with the index of its column.
pub fn pointers(
    row: Row<'_>,
    layouts: impl Iterator<Item = Layout>,
) -> impl Iterator<Item = (usize, Pointer)> {
    varlenas(row, layouts).enumerate().filter_map(|(index, value)| Some((index, Pointer::parse(value?)?)))
}

/// Why a value cannot be read. Where heap has the same fault, these are its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("missing chunk number {0}")]
    Missing(i32),
    #[error("unexpected chunk number {found} (expected {expected})")]
    OutOfOrder { found: i32, expected: i32 },
    #[error("unexpected chunk number {found} (out of range {first}..{last})")]
    OutOfRange { found: i32, first: i32, last: i32 },
    #[error("unexpected chunk size {found} (expected {expected}) in chunk {number} of {count}")]
    WrongSize { found: usize, expected: usize, number: i32, count: usize },
    #[error("found toasted toast chunk")]
    Toasted,
    #[error("malformed chunk")]
    Malformed,
    #[error("compressed data is corrupt")]
    Compression,
    #[error(transparent)]
    Patch(#[from] PatchError),
}

/// One row of a TOAST table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk<'a> {
    pub value_id: u32,
    pub number: i32,
    pub data: &'a [u8],
}

impl<'a> Chunk<'a> {
    /// Cuts stored bytes into chunks, numbered from `first`.
    pub fn split(value_id: u32, first: i32, stored: &'a [u8]) -> impl Iterator<Item = Chunk<'a>> {
        stored.chunks(CHUNK_LEN).zip(first..).map(move |(data, number)| Chunk { value_id, number, data })
    }

    #[inline]
    pub fn parse(row: Row<'a>) -> Result<Chunk<'a>, Fault> {
        let columns = &row.bytes()[row.header().data_at.into()..];
        let (words, value) = columns.split_at_checked(8).ok_or(Fault::Malformed)?;
        let [value_id, number] = std::array::from_fn(|at| u32::from_le_bytes(words.as_chunks().0[at]));
        match varlena::parse(value) {
            Some((Form::Plain, size)) if size == value.len() => {
                Ok(Chunk { value_id, number: number as i32, data: &value[LONG_HEADER_LEN..] })
            }
            Some((Form::Compressed, _)) => Err(Fault::Toasted),
            _ => Err(Fault::Malformed),
        }
    }

    /// Appends the chunk's row, which has no transaction yet.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut head = [0; HEADER_SIZE];
        Header::with_shape(3, info::HAS_VARWIDTH).write(&mut head);
        out.extend(head);
        out.extend([0; aligned(HEADER_SIZE) - HEADER_SIZE]);
        out.extend([self.value_id, self.number as u32].map(u32::to_le_bytes).as_flattened());
        out.extend(varlena::long_header(self.data.len(), false));
        out.extend_from_slice(self.data);
    }

    pub fn is_of_patch(&self) -> bool {
        self.number >= FIRST_PATCH_CHUNK
    }
}

/// Checks the chunks of a slice of a plain value, which must come in order.
pub struct Gather {
    stored_len: usize,
    slice: Range<usize>,
    wanted: RangeInclusive<i32>,
    next: i32,
}

impl Gather {
    /// The slice is not empty, and ends within the value.
    pub fn new(stored_len: usize, slice: Range<usize>) -> Gather {
        let [first, last] = [slice.start, slice.end.saturating_sub(1)].map(|at| (at / CHUNK_LEN) as i32);
        Gather { stored_len, slice, wanted: first..=last, next: first }
    }

    /// The chunks to look for. `None` stands for all that the value has, so that a stray one shows.
    pub fn wanted(&self) -> Option<RangeInclusive<i32>> {
        let count = self.stored_len.div_ceil(CHUNK_LEN) as i32;
        Some(self.wanted.clone()).filter(|wanted| *wanted != (0..=count - 1))
    }

    /// Returns the chunk's part of the slice, and where that lies in the slice.
    #[inline]
    pub fn add<'a>(&mut self, chunk: Chunk<'a>) -> Result<(usize, &'a [u8]), Fault> {
        let (number, first, last) = (chunk.number, *self.wanted.start(), *self.wanted.end());
        if number != self.next {
            return Err(Fault::OutOfOrder { found: number, expected: self.next });
        }
        if number > last {
            return Err(Fault::OutOfRange { found: number, first, last });
        }
        let start = number as usize * CHUNK_LEN;
        let (found, expected) = (chunk.data.len(), CHUNK_LEN.min(self.stored_len - start));
        if found != expected {
            return Err(Fault::WrongSize {
                found,
                expected,
                number,
                count: self.stored_len.div_ceil(CHUNK_LEN),
            });
        }
        let (from, to) = (start.max(self.slice.start), (start + found).min(self.slice.end));
        self.next += 1;
        Ok((from - self.slice.start, &chunk.data[from - start..to - start]))
    }

    pub fn finish(self) -> Result<(), Fault> {
        if self.next > *self.wanted.end() { Ok(()) } else { Err(Fault::Missing(self.next)) }
    }
}
