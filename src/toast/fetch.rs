//! Reading a value from its chunks, through its patch if it has one.

use super::last_base;
use super::unpatch::Copies;
use crate::pg::relation::Relation;
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::tuple::varlena::{self, Varlena};
use std::ops::{Range, RangeInclusive};
use storage::ids::Tid;
use storage::row::{Header, Row};
use storage::toast::inflate::inflate;
use storage::toast::patch::{self, Patch, PatchError, Reader};
use storage::toast::{Chunk, Fault, Gather, PATCH_CHUNKS, ValuePointer};

/// Up to this length a base is decompressed by core, which is faster, in one block.
const MAX_BLOCK_LEN: usize = 1 << 20;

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

/// The chunks of a patch, put together, or only the head of one that has segments.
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
        scan(index, value_id, Some(PATCH_CHUNKS), |tid, row, chunk| Ok(patch.add(tid, row, chunk)))?;
        Ok(patch.if_any())
    }

    /// Returns whether the chunks after it are needed. One that is missing or out of place shows in the
    /// patch's checksum.
    pub fn add(&mut self, tid: Tid, row: Row<'_>, chunk: Chunk<'_>) -> bool {
        if self.tids.is_empty() {
            self.header = row.header();
        }
        self.tids.push(tid);
        if !patch::is_head(&self.bytes) {
            self.bytes.extend_from_slice(chunk.data);
        }
        !patch::is_head(&self.bytes)
    }

    /// Adds the addresses of its segments.
    pub fn find_segments(&mut self, index: &ChunkIndex, value_id: u32) -> Result<(), Fault> {
        match patch::is_head(&self.bytes) {
            true => scan(index, value_id, Some(patch::segments_from(0)), |tid, _, _| {
                self.tids.push(tid);
                Ok(true)
            }),
            false => Ok(()),
        }
    }

    fn if_any(self) -> Option<StoredPatch> {
        (!self.tids.is_empty()).then_some(self)
    }
}

/// Visits a value's chunks for as long as `visit` returns true.
fn scan(
    index: &ChunkIndex,
    value_id: u32,
    numbers: Option<RangeInclusive<i32>>,
    mut visit: impl FnMut(Tid, Row<'_>, Chunk<'_>) -> Result<bool, Fault>,
) -> Result<(), Fault> {
    let stop = index
        .scan(value_id, numbers, |tid, row| visit(tid, row, Chunk::parse(row)?)?.then_some(()).ok_or(None));
    stop.err().flatten().map_or(Ok(()), Err)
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

/// A conversion to heap gives a value both forms for a while. A reader whose snapshot sees it stored plain finds
/// all the plain chunks, and for any other the patch is still there.
fn read_slice(
    index: &ChunkIndex,
    value_id: u32,
    stored_len: usize,
    offset: usize,
    out: &mut [u8],
) -> Result<(), Unreadable> {
    let (value, slice) = (ValuePointer::uncompressed(value_id, stored_len), offset..offset + out.len());
    let mut met = StoredPatch::default();
    let Err(fault) = read_chunks(index, value, slice, &mut met, copy_to(out)) else { return Ok(()) };
    // Only a scan for the whole value, and one that nothing has cut short, has met all of a patch.
    let stored = match met.if_any() {
        Some(stored) if matches!(fault, Fault::Missing(_)) => stored,
        _ => StoredPatch::find(index, value_id)?.ok_or(fault)?,
    };
    read_patched(index, value_id, &stored, stored_len, offset, out)
}

fn copy_to(out: &mut [u8]) -> impl FnMut(usize, &[u8]) {
    |at, bytes| out[at..][..bytes.len()].copy_from_slice(bytes)
}

fn read_patched(
    index: &ChunkIndex,
    value_id: u32,
    stored: &StoredPatch,
    stored_len: usize,
    offset: usize,
    out: &mut [u8],
) -> Result<(), Unreadable> {
    let patch = Patch::parse(&stored.bytes)?;
    if patch.result_len() != stored_len {
        return Err(PatchError::WrongLength.into());
    }
    let base = patch.base();
    let in_base = |fault| Unreadable { fault, base: Some(base.value_id) };
    if out.len() == stored_len
        && !patch.has_segments()
        && base.method().is_some()
        && base.data_len() <= MAX_BLOCK_LEN
    {
        let contents = read_plain(index, base).map_err(in_base)?;
        patch.apply(contents.data(), out)?;
        last_base::offer(index.table(), patch, contents.data());
        return Ok(());
    }
    let mut reader = patch_reader(index, value_id, patch, offset, out)?;
    read_spans(index, base, &reader.spans()?, |at, bytes| reader.take(at, bytes)).map_err(in_base)?;
    Ok(reader.finish()?)
}

/// A reader that lacks only the base.
pub fn patch_reader<'a>(
    index: &ChunkIndex,
    value_id: u32,
    patch: Patch<'a>,
    offset: usize,
    out: &'a mut [u8],
) -> Result<Reader<'a>, Fault> {
    let mut reader = Reader::new(patch, offset, out)?;
    if reader.needs_segment() {
        scan(index, value_id, Some(patch::segments_from(offset)), |_, _, chunk| {
            reader.add_segment(chunk.data)?;
            Ok(reader.needs_segment())
        })?;
    }
    Ok(reader)
}

/// Gives `take` the contents of a value that is not a patch, piece by piece: the spans, or if it is
/// compressed, all up to their end.
fn read_spans(
    index: &ChunkIndex,
    value: ValuePointer,
    spans: &[Range<usize>],
    mut take: impl FnMut(usize, &[u8]),
) -> Result<(), Fault> {
    match (value.method(), spans.last().map_or(0, |last| last.end)) {
        (None, _) | (_, 0) => spans.iter().try_for_each(|span| {
            read_chunks(index, value, span.clone(), &mut StoredPatch::default(), |at, bytes| {
                take(span.start + at, bytes)
            })
        }),
        (_, len @ ..=MAX_BLOCK_LEN) => decompress(index, value, len).map(|contents| take(0, contents.data())),
        (Some(method), len) => {
            let stored = read_compressed(index, value, len)?;
            inflate(method, &stored.data()[size_of::<u32>()..], len, take).ok_or(Fault::Compression)
        }
    }
}

/// The contents of a value that is not a patch.
pub fn read_plain(index: &ChunkIndex, value: ValuePointer) -> Result<Varlena<'static>, Fault> {
    match value.method() {
        Some(_) => decompress(index, value, value.data_len()),
        None => read_stored(index, value, value.data_len()),
    }
}

fn decompress(index: &ChunkIndex, value: ValuePointer, len: usize) -> Result<Varlena<'static>, Fault> {
    let contents = read_compressed(index, value, len)?.decompress(len);
    contents.filter(|contents| contents.data().len() == len).ok_or(Fault::Compression)
}

/// As much of a compressed value as holds the first `len` bytes of its contents.
pub fn read_compressed(
    index: &ChunkIndex,
    value: ValuePointer,
    len: usize,
) -> Result<Varlena<'static>, Fault> {
    let needed = Some(varlena::stored_prefix(value, len)).filter(|&needed| needed >= size_of::<u32>());
    let stored = read_stored(index, value, needed.ok_or(Fault::Compression)?)?;
    let claimed = ValuePointer::compressed(value.value_id, stored.data());
    let agrees = (claimed.raw_size, claimed.method()) == (value.raw_size, value.method());
    agrees.then_some(stored).ok_or(Fault::Compression)
}

/// The first `len` bytes of a value's chunks.
fn read_stored(index: &ChunkIndex, value: ValuePointer, len: usize) -> Result<Varlena<'static>, Fault> {
    let mut stored = Varlena::zeroed(len, value.method().is_some());
    read_chunks(index, value, 0..len, &mut StoredPatch::default(), copy_to(stored.data_mut()))?;
    Ok(stored)
}

/// Gives `take` a slice of the plain chunks, and `patch` any others that the scan comes to.
fn read_chunks(
    index: &ChunkIndex,
    value: ValuePointer,
    slice: Range<usize>,
    patch: &mut StoredPatch,
    mut take: impl FnMut(usize, &[u8]),
) -> Result<(), Fault> {
    if slice.is_empty() {
        return Ok(());
    }
    let (mut gather, mut copies) = (Gather::new(value.stored_len(), slice), Copies::default());
    scan(index, value.value_id, gather.wanted(), |tid, row, chunk| {
        if chunk.is_of_patch() {
            return Ok(patch.add(tid, row, chunk));
        }
        if !copies.repeats(row, chunk) {
            let (at, bytes) = gather.add(chunk)?;
            take(at, bytes);
        }
        Ok(true)
    })?;
    gather.finish()
}
