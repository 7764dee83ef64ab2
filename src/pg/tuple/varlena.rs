//! Values of variable length in this backend's memory, and rows taken apart into such values.

use crate::pg::relation::Relation;
use crate::pg::relation::descriptor::attribute;
use crate::pg::runtime::error::{self, Code};
use crate::pg::tuple::slot::{Tuple, core_tuple};
use crate::pg::{raw, sys};
use std::ffi::c_char;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::slice;
use storage::row::varlena::{self, Form};
use storage::row::{HEADER_SIZE, Row, aligned};
use storage::toast::{Pointer, ValuePointer};

/// A value in any form: plain, short, compressed, or a pointer to one on disk or in memory.
pub struct Varlena<'a> {
    start: NonNull<u8>,
    owned: bool,
    source: PhantomData<&'a [u8]>,
}

/// A compression method, as `attcompression` names it.
#[derive(Clone, Copy)]
pub struct Compression(c_char);

impl Compression {
    /// The ID that values compressed with it carry.
    pub fn id(self) -> u32 {
        // SAFETY: it is a setting of this backend.
        let default = unsafe { raw::default_toast_compression };
        let method = if self.0 == 0 { default as u8 } else { self.0 as u8 };
        u32::from(method == b'l')
    }
}

impl Varlena<'static> {
    /// # Safety
    /// The caller gives up a palloc'd varlena.
    unsafe fn adopt(value: *mut sys::varlena) -> Varlena<'static> {
        // SAFETY: palloc never returns null.
        Varlena { start: unsafe { NonNull::new_unchecked(value.cast()) }, owned: true, source: PhantomData }
    }

    /// A value of `len` zeros, to be filled in.
    pub fn zeroed(len: usize, compressed: bool) -> Varlena<'static> {
        assert!(len < 1 << 30 && (!compressed || len >= size_of::<u32>()));
        Varlena::starting_with(&varlena::long_header(len, compressed), len)
    }

    pub fn pointer_to(pointer: Pointer) -> Varlena<'static> {
        Varlena::starting_with(&pointer.to_bytes(), 0)
    }

    fn starting_with(bytes: &[u8], zeros: usize) -> Varlena<'static> {
        // SAFETY: palloc returns aligned memory of that size, or raises an error above 1 GB.
        unsafe {
            let start = call!(palloc0(bytes.len() + zeros));
            start.copy_from(bytes.as_ptr().cast(), bytes.len());
            Varlena::adopt(start.cast())
        }
    }

    pub fn data_mut(&mut self) -> &mut [u8] {
        assert!(self.owned);
        let (_, header, size) = self.extent();
        // SAFETY: this is the value's only owner.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr().add(header), size - header) }
    }
}

impl<'a> Varlena<'a> {
    /// # Safety
    /// A varlena lies at `start` for `'a`.
    #[inline]
    pub(in crate::pg) unsafe fn bytes_at(start: *mut u8) -> &'a [u8] {
        // SAFETY: by the caller's promise.
        unsafe {
            let value = Varlena { start: NonNull::new_unchecked(start), owned: false, source: PhantomData };
            slice::from_raw_parts(start, value.extent().2)
        }
    }

    fn as_ptr(&self) -> *mut sys::varlena {
        self.start.as_ptr().cast()
    }

    /// The form, the length of the header, and that of the whole.
    #[inline]
    fn extent(&self) -> (Form, usize, usize) {
        // SAFETY: a varlena has a first byte, which says how long its header is.
        let header =
            unsafe { slice::from_raw_parts(self.start.as_ptr(), varlena::header_len(self.start.read())) };
        let (form, size) = varlena::parse(header).expect("a value is as long as its header");
        (form, header.len(), size)
    }

    /// The value with its header.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: a varlena is as long as its header says.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.extent().2) }
    }

    pub fn data(&self) -> &[u8] {
        &self.bytes()[self.extent().1..]
    }

    /// The length of a value that is not external, once it is decompressed.
    pub fn contents_len(&self) -> usize {
        self.describe(0).data_len()
    }

    /// The pointer to a value that is not external, were it stored as it is.
    pub fn describe(&self, value_id: u32) -> ValuePointer {
        match self.is_compressed() {
            true => ValuePointer::compressed(value_id, self.data()),
            false => ValuePointer::uncompressed(value_id, self.data().len()),
        }
    }

    /// Whether it only points to the value, on disk or in memory.
    pub fn is_external(&self) -> bool {
        matches!(self.extent().0, Form::OnDisk | Form::InMemory)
    }

    pub fn is_compressed(&self) -> bool {
        self.extent().0 == Form::Compressed
    }

    /// What an external value points to, which may be compressed.
    pub fn fetch(&self) -> Varlena<'static> {
        assert!(self.is_external());
        // SAFETY: for an external value, core returns a new one.
        unsafe { Varlena::adopt(call!(detoast_external_attr(self.as_ptr()))) }
    }

    /// An external or compressed value in plain form.
    pub fn expand(&self) -> Varlena<'static> {
        assert!(self.is_external() || self.is_compressed());
        // SAFETY: for such a value, core returns a new one.
        unsafe { Varlena::adopt(call!(detoast_attr(self.as_ptr()))) }
    }

    /// The first `len` bytes of the contents of a compressed value. `None` if it is corrupt.
    pub fn decompress(&self, len: usize) -> Option<Varlena<'static>> {
        assert!(self.is_compressed());
        let prefix = Some(len).filter(|&len| len < self.contents_len());
        // SAFETY: core returns a new value, and takes nothing but memory to make it.
        unsafe {
            error::unless(Code::ERRCODE_DATA_CORRUPTED, || match prefix {
                Some(len) => Varlena::adopt(call!(detoast_attr_slice(self.as_ptr(), 0, len as i32))),
                None => self.expand(),
            })
        }
    }

    /// `None` if that saves nothing.
    pub fn compress(&self, method: Compression) -> Option<Varlena<'static>> {
        assert!(!self.is_external() && !self.is_compressed());
        // SAFETY: the value is plain, and the result is null or a new one.
        unsafe {
            let result = call!(toast_compress_datum(self.as_ptr().into(), method.0));
            (!result.is_null()).then(|| Varlena::adopt(result.cast_mut_ptr()))
        }
    }
}

impl Drop for Varlena<'_> {
    fn drop(&mut self) {
        if self.owned && !std::thread::panicking() {
            // SAFETY: this is its only owner.
            unsafe { raw::pfree(self.start.as_ptr().cast()) };
        }
    }
}

/// How many of a compressed value's stored bytes are sure to hold the first `prefix` of its contents.
pub fn stored_prefix(value: ValuePointer, prefix: usize) -> usize {
    let stored_len = value.stored_len();
    if value.method() != Some(storage::toast::inflate::PGLZ) || prefix >= value.data_len() {
        return stored_len;
    }
    // SAFETY: it only calculates.
    let compressed = unsafe { raw::pglz_maximum_compressed_size(prefix as i32, stored_len as i32) };
    stored_len.min(size_of::<u32>() + compressed as usize)
}

/// What the toaster may do to a column's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Plain,
    /// Compress, and move out only as a last resort.
    Main,
    /// Move out, but not compress.
    External,
    Extended,
}

/// Each column's value, and whether it is null. [`core_tuple`] explains `stored`.
pub(in crate::pg) fn deform(relation: Relation, row: Row<'_>, stored: bool) -> (Vec<sys::Datum>, Vec<bool>) {
    let (descriptor, count) = (relation.descriptor(), relation.layouts().len());
    let mut tuple = core_tuple(relation, row, stored);
    let (mut datums, mut nulls) = (vec![sys::Datum::null(); count], vec![false; count]);
    // SAFETY: the row has the relation's descriptor, and both arrays have a place for each column.
    unsafe { call!(heap_deform_tuple(&raw mut tuple, descriptor, datums.as_mut_ptr(), nulls.as_mut_ptr())) };
    (datums, nulls)
}

/// The columns of a row, of which those of variable length can be replaced.
pub struct Fields<'a> {
    relation: Relation<'a>,
    datums: Vec<sys::Datum>,
    nulls: Vec<bool>,
    varlenas: Vec<Option<Varlena<'a>>>,
}

impl<'a> Fields<'a> {
    pub fn of(relation: Relation<'a>, tuple: &'a Tuple) -> Fields<'a> {
        let (datums, nulls) = deform(relation, tuple.row(), false);
        let varlenas = relation.layouts().zip(datums.iter().zip(&nulls)).map(|(layout, (datum, &null))| {
            let start = NonNull::new(datum.cast_mut_ptr()).filter(|_| layout.len == -1 && !null)?;
            Some(Varlena { start, owned: false, source: PhantomData })
        });
        Fields { relation, varlenas: varlenas.collect(), datums, nulls }
    }

    /// Makes dropped columns null.
    pub fn without_dropped(mut self) -> Fields<'a> {
        for index in 0..self.nulls.len() {
            // SAFETY: the relation has that column.
            if unsafe { attribute(self.relation.descriptor(), index) }.attisdropped {
                (self.nulls[index], self.varlenas[index]) = (true, None);
            }
        }
        self
    }

    /// `None` if the column is null, or of fixed length.
    pub fn get(&self, index: usize) -> Option<&Varlena<'a>> {
        self.varlenas[index].as_ref()
    }

    /// Returns the former value, which there must be.
    pub fn replace(&mut self, index: usize, value: Varlena<'a>) -> Varlena<'a> {
        self.datums[index] = value.as_ptr().into();
        self.varlenas[index].replace(value).expect("the column holds a varlena")
    }

    pub fn policy(&self, index: usize) -> (Storage, Compression) {
        assert!(index < self.datums.len());
        // SAFETY: the relation has that column.
        let column = unsafe { attribute(self.relation.descriptor(), index) };
        let storage = match column.attstorage as u8 {
            sys::TYPSTORAGE_MAIN => Storage::Main,
            sys::TYPSTORAGE_EXTERNAL => Storage::External,
            sys::TYPSTORAGE_EXTENDED => Storage::Extended,
            _ => Storage::Plain,
        };
        (storage, Compression(column.attcompression))
    }

    /// The bytes before the first column.
    pub fn header_len(&self) -> usize {
        aligned(HEADER_SIZE + if self.nulls.contains(&true) { self.nulls.len().div_ceil(8) } else { 0 })
    }

    /// The length of the row that the columns would make now.
    pub fn row_len(&self) -> usize {
        let (datums, nulls) = (self.datums.as_ptr().cast_mut(), self.nulls.as_ptr().cast_mut());
        // SAFETY: the arrays match the descriptor, and core only reads them.
        let data = unsafe { call!(heap_compute_data_size(self.relation.descriptor(), datums, nulls)) };
        self.header_len() + data
    }

    pub fn to_tuple(&self) -> Tuple {
        let (datums, nulls) = (self.datums.as_ptr().cast_mut(), self.nulls.as_ptr().cast_mut());
        // SAFETY: as above; the result is a single new chunk.
        unsafe { Tuple::from_raw(call!(heap_form_tuple(self.relation.descriptor(), datums, nulls)), true) }
    }
}
