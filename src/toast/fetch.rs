//! Reading a value from its chunks, through its patch if it has one.

use crate::pg::relation::Relation;
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::tuple::varlena::{self, Varlena};
use std::ops::Range;
use storage::ids::Tid;
use storage::row::{Header, Row};
use storage::toast::patch::{Patch, PatchError};
use storage::toast::{Chunk, Fault, Gather, PATCH_CHUNKS, ValuePointer};

/// Why a value cannot be read.
#[derive(Clone, Copy)]
pub struct Unreadable {
    fault: Fault,
    /// The value ID of the base, if the fault is in that.
    base: Option<u32>,
}

impl<F: Into<Fault>> From<F> for Unreadable {
    fn from(fault: F) -> Unreadable {
        Unreadable { fault: fault.into(), base: None }
    }
}

impl Unreadable {
    pub fn describe(self, table: Relation, value_id: u32) -> String {
        let (fault, table) = (self.fault, table.name());
        match (fault, self.base) {
            (_, Some(base)) => format!("{fault} for base {base} of toast value {value_id} in {table}"),
            (Fault::Patch(_), _) => format!("invalid toast value {value_id} in {table}: {fault}"),
            _ => format!("{fault} for toast value {value_id} in {table}"),
        }
    }

    pub fn raise(self, table: Relation, value_id: u32) -> ! {
        Report::new(Code::ERRCODE_DATA_CORRUPTED, self.describe(table, value_id)).raise()
    }
}

/// The chunks of a patch, put together.
#[derive(Default)]
pub struct StoredPatch {
    pub bytes: Vec<u8>,
    pub tids: Vec<Tid>,
    /// Of the first chunk. One transaction wrote them all.
    pub header: Header,
}

impl StoredPatch {
    /// `None` if the value is not stored as a patch.
    pub fn find(index: &ChunkIndex, value_id: u32) -> Result<Option<StoredPatch>, Fault> {
        let mut patch = StoredPatch::default();
        index.scan(value_id, Some(PATCH_CHUNKS), |tid, row| {
            Chunk::parse(row).map(|chunk| patch.add(tid, row, chunk))
        })?;
        Ok(patch.if_any())
    }

    /// A chunk that is missing or out of place shows in the patch's checksum.
    pub fn add(&mut self, tid: Tid, row: Row<'_>, chunk: Chunk<'_>) {
        if self.tids.is_empty() {
            self.header = row.header();
        }
        self.tids.push(tid);
        self.bytes.extend_from_slice(chunk.data);
    }

    fn if_any(self) -> Option<StoredPatch> {
        (!self.tids.is_empty()).then_some(self)
    }
}

/// Fills `out` from `offset` on, for a value whose pointer says that it has `stored_len` bytes.
pub fn fetch_slice(table: Relation, value_id: u32, stored_len: usize, offset: usize, out: &mut [u8]) {
    if let Err(unreadable) = read_slice(&ChunkIndex::for_reading(table), value_id, stored_len, offset, out) {
        unreadable.raise(table, value_id);
    }
}

/// The contents of a value whose pointer is plausible.
pub fn read(index: &ChunkIndex, value: ValuePointer) -> Result<Varlena<'static>, Unreadable> {
    if value.method().is_some() {
        return Ok(read_plain(index, value)?);
    }
    let mut contents = Varlena::zeroed(value.stored_len(), false);
    read_slice(index, value.value_id, value.stored_len(), 0, contents.data_mut()).map(|()| contents)
}

fn read_slice(
    index: &ChunkIndex,
    value_id: u32,
    stored_len: usize,
    offset: usize,
    out: &mut [u8],
) -> Result<(), Unreadable> {
    let (mut plain, mut patch) = (Gather::new(stored_len, offset, out), StoredPatch::default());
    index.scan(value_id, plain.wanted(), |tid, row| match Chunk::parse(row)? {
        chunk if chunk.is_of_patch() && !plain.has_begun() => {
            patch.add(tid, row, chunk);
            Ok(())
        }
        chunk => plain.add(chunk),
    })?;
    let look_further = plain.wanted().is_some() && !plain.has_begun();
    match if look_further { StoredPatch::find(index, value_id)? } else { patch.if_any() } {
        Some(stored) => apply(index, &Patch::parse(&stored.bytes)?, stored_len, offset, out),
        None => Ok(plain.finish()?),
    }
}

fn apply(
    index: &ChunkIndex,
    patch: &Patch<'_>,
    len: usize,
    offset: usize,
    out: &mut [u8],
) -> Result<(), Unreadable> {
    if patch.result_len() != len {
        return Err(PatchError::WrongLength.into());
    }
    let base = patch.base();
    let in_base = |fault| Unreadable { fault, base: Some(base.value_id) };
    if out.len() == len {
        return Ok(patch.apply(read_plain(index, base).map_err(in_base)?.data(), out)?);
    }
    let mut span = patch.base_span(offset..offset + out.len())?;
    if base.method().is_some() {
        span.start = 0;
    }
    let part = read_span(index, base, span.clone()).map_err(in_base)?;
    Ok(patch.apply_slice(part.data(), span.start, offset, out)?)
}

/// The contents of a value that is not a patch.
pub fn read_plain(index: &ChunkIndex, value: ValuePointer) -> Result<Varlena<'static>, Fault> {
    read_span(index, value, 0..value.data_len())
}

/// Part of those contents. If the value is compressed, the part starts at 0.
fn read_span(index: &ChunkIndex, value: ValuePointer, span: Range<usize>) -> Result<Varlena<'static>, Fault> {
    let Some(method) = value.method().filter(|_| !span.is_empty()) else {
        return read_stored(index, value, span, false);
    };
    let prefix = Some(span.end).filter(|&end| end < value.data_len());
    let needed =
        prefix.map_or(value.stored_len(), |len| varlena::stored_prefix(method, value.stored_len(), len));
    let stored = read_stored(index, value, 0..needed, true)?;
    let claimed = ValuePointer::compressed(value.value_id, stored.data());
    if (claimed.raw_size, claimed.method()) != (value.raw_size, Some(method)) {
        return Err(Fault::Compression);
    }
    stored.decompress(prefix).filter(|contents| contents.data().len() == span.end).ok_or(Fault::Compression)
}

/// Part of the chunks of a value that is not a patch, as they are stored.
pub fn read_stored(
    index: &ChunkIndex,
    value: ValuePointer,
    range: Range<usize>,
    compressed: bool,
) -> Result<Varlena<'static>, Fault> {
    if compressed && range.len() < size_of::<u32>() {
        return Err(Fault::Compression);
    }
    let mut stored = Varlena::zeroed(range.len(), compressed);
    if !range.is_empty() {
        let mut gather = Gather::new(value.stored_len(), range.start, stored.data_mut());
        index.scan(value.value_id, gather.wanted(), |_, row| gather.add(Chunk::parse(row)?))?;
        gather.finish()?;
    }
    Ok(stored)
}
