//! A WAL record, as a reader has decoded it.

use crate::pg::relation::files::Locator;
use crate::pg::runtime::error::Report;
use crate::pg::sys;
use crate::pg::xact::from_core;
use std::marker::PhantomData;
use std::ptr::NonNull;
use storage::ids::{Block, Lsn, Xid};
use storage::page::PageBytes;

/// The record that a WAL reader has decoded last.
#[derive(Clone, Copy)]
pub struct Decoded<'a>(pub(super) NonNull<sys::XLogReaderState>, PhantomData<&'a sys::XLogReaderState>);

/// One of a record's block references.
#[derive(Clone, Copy)]
pub struct DecodedBlock<'a> {
    pub(super) record: Decoded<'a>,
    pub(in crate::pg) id: u8,
    pub(in crate::pg) block: &'a sys::DecodedBkpBlock,
}

/// # Safety
/// `data` has `len` bytes that live for `'a`, unless `len` is 0.
unsafe fn bytes<'a>(data: *const std::ffi::c_char, len: usize) -> &'a [u8] {
    // SAFETY: by the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data.cast(), len) } }
}

impl<'a> Decoded<'a> {
    /// # Safety
    /// `reader` has a decoded record, and keeps it for `'a`.
    pub unsafe fn from_raw(reader: *mut sys::XLogReaderState) -> Decoded<'a> {
        // SAFETY: a valid reader is not null.
        Decoded(unsafe { NonNull::new_unchecked(reader) }, PhantomData)
    }

    #[inline]
    pub(in crate::pg) fn record(&self) -> &sys::DecodedXLogRecord {
        // SAFETY: the reader has a record.
        unsafe { &*self.0.as_ref().record }
    }

    pub fn info(self) -> u8 {
        self.record().header.xl_info
    }

    pub fn xid(self) -> Xid {
        from_core(self.record().header.xl_xid)
    }

    pub fn end(self) -> Lsn {
        self.record().next_lsn
    }

    pub fn main_data(&self) -> &[u8] {
        let record = self.record();
        // SAFETY: the record keeps its data.
        unsafe { bytes(record.main_data, record.main_data_len as usize) }
    }

    #[inline]
    pub fn block(&self, id: u8) -> Option<DecodedBlock<'_>> {
        let record = self.record();
        // SAFETY: the record has an entry for each ID up to its highest.
        let blocks = unsafe { record.blocks.as_slice((record.max_block_id + 1) as usize) };
        blocks.get(usize::from(id)).filter(|block| block.in_use).map(|block| DecodedBlock {
            record: *self,
            id,
            block,
        })
    }
}

impl<'a> DecodedBlock<'a> {
    pub fn number(self) -> Block {
        self.block.blkno
    }

    pub fn locator(self) -> Locator {
        #[cfg(feature = "pg15")]
        return self.block.rnode;
        #[cfg(not(feature = "pg15"))]
        return self.block.rlocator;
    }

    pub fn data(self) -> &'a [u8] {
        // SAFETY: the record keeps its data.
        unsafe { bytes(self.block.data, if self.block.has_data { self.block.data_len.into() } else { 0 }) }
    }

    /// An image that is there only for `wal_consistency_checking` does not count.
    pub fn has_image_to_apply(self) -> bool {
        self.block.has_image && self.block.apply_image
    }

    pub fn restore_image(self, page: &mut PageBytes) {
        // SAFETY: the page has room for the image, and core refuses a block that has none.
        if !unsafe { call!(RestoreBlockImage(self.record.0.as_ptr(), self.id, page.as_mut_ptr().cast())) } {
            Report::internal(format!("could not restore the image of block {}", self.number())).raise();
        }
    }
}
