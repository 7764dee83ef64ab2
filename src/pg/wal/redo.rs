//! Reading WAL records, and the buffers that redo changes.

use crate::pg::buffer::Pin;
use crate::pg::relation::files::Locator;
use crate::pg::runtime::error::Report;
use crate::pg::wal::xlog;
use crate::pg::xact::{from_core, to_core};
use crate::pg::{raw, sys};
use std::ptr::NonNull;
use storage::ids::{Block, Lsn, Xid};
use storage::page::{self, PageBytes};

/// The record that a WAL reader has decoded last.
#[derive(Clone, Copy)]
pub struct Decoded(NonNull<sys::XLogReaderState>);

/// One of a record's block references.
#[derive(Clone, Copy)]
pub struct DecodedBlock<'a> {
    record: Decoded,
    pub(in crate::pg) id: u8,
    pub(in crate::pg) block: &'a sys::DecodedBkpBlock,
}

/// # Safety
/// `data` has `len` bytes that live for `'a`, unless `len` is 0.
unsafe fn bytes<'a>(data: *const std::ffi::c_char, len: usize) -> &'a [u8] {
    // SAFETY: by the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data.cast(), len) } }
}

impl Decoded {
    /// # Safety
    /// `reader` has a decoded record, and keeps it while the result is used.
    pub unsafe fn from_raw(reader: *mut sys::XLogReaderState) -> Decoded {
        // SAFETY: a valid reader is not null.
        Decoded(unsafe { NonNull::new_unchecked(reader) })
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

    pub fn is_initialised(self) -> bool {
        self.block.flags & sys::BKPBLOCK_WILL_INIT as u8 != 0
    }

    /// An image that is there only for `wal_consistency_checking` does not count.
    pub fn has_image_to_apply(self) -> bool {
        self.block.has_image && self.block.apply_image
    }

    /// Locks the block's buffer, extending the file if need be. A buffer that was not in the pool
    /// comes back zeroed, since an ordinary read would stop recovery at a torn page.
    pub fn lock(self, cleanup: bool) -> RedoBuffer {
        use sys::ReadBufferMode::{RBM_ZERO_AND_CLEANUP_LOCK, RBM_ZERO_AND_LOCK};
        let mode = if cleanup { RBM_ZERO_AND_CLEANUP_LOCK } else { RBM_ZERO_AND_LOCK };
        // SAFETY: in these modes the buffer always comes back pinned and locked.
        unsafe {
            let pin = Pin::from_raw(call!(XLogReadBufferExtended(
                self.locator(),
                self.block.forknum,
                self.number(),
                mode,
                0
            )));
            RedoBuffer(pin)
        }
    }

    pub fn restore_image(self, page: &mut PageBytes) {
        // SAFETY: the block has an image, and the page has room for it.
        if !unsafe { call!(RestoreBlockImage(self.record.0.as_ptr(), self.id, page.as_mut_ptr().cast())) } {
            Report::internal(format!("could not restore the image of block {}", self.number())).raise();
        }
    }

    /// Reads the block as it is on disk, with no check. `page` must be a buffer's.
    pub fn read_unchecked(self, page: &mut PageBytes) {
        // SAFETY: locking the buffer has made the block exist.
        unsafe {
            let file = call!(smgropen(self.locator(), -1));
            call!(smgrread(file, self.block.forknum, self.number(), page.as_mut_ptr().cast()));
        }
    }

    /// True also where the cluster has no checksums. `page` must be a buffer's.
    pub fn checksum_holds(self, page: &mut PageBytes) -> bool {
        // SAFETY: the page is aligned; core zeroes its checksum field for a moment.
        !xlog::checksums_enabled()
            || unsafe { raw::pg_checksum_page(page.as_mut_ptr().cast(), self.number()) }
                == page::stored_checksum(page)
    }

    /// The file, in the form that core's messages give it.
    pub fn file_name(self) -> String {
        let (tablespace, database, file) = crate::pg::relation::files::numbers(self.locator());
        format!("{tablespace}/{database}/{file}")
    }

    /// Makes backends look again at how long the file's forks are.
    pub fn announce_growth(self) {
        #[cfg(feature = "pg15")]
        let file = sys::RelFileNodeBackend { node: self.locator(), backend: -1 };
        #[cfg(not(feature = "pg15"))]
        let file = sys::RelFileLocatorBackend { locator: self.locator(), backend: -1 };
        // SAFETY: it only sends a message.
        unsafe { call!(CacheInvalidateSmgr(file)) };
    }

    pub fn record_free_space(self, free: usize) {
        // SAFETY: recovery is in progress.
        unsafe { call!(XLogRecordPageWithFreeSpace(self.locator(), self.number(), free)) };
    }

    /// Waits for, or cancels, the standby queries that do not see `horizon` yet.
    pub fn resolve_conflicts(self, horizon: Xid) {
        // SAFETY: this is the startup process, and it holds no buffer lock.
        unsafe {
            if sys::standbyState >= sys::HotStandbyState::STANDBY_SNAPSHOT_PENDING {
                #[cfg(feature = "pg15")]
                call!(ResolveRecoveryConflictWithSnapshot(to_core(horizon), self.locator()));
                #[cfg(not(feature = "pg15"))]
                call!(ResolveRecoveryConflictWithSnapshot(to_core(horizon), false, self.locator()));
            }
        }
    }
}

/// A buffer that redo has locked exclusively. Dropping it unlocks it.
pub struct RedoBuffer(Pin);

impl Drop for RedoBuffer {
    fn drop(&mut self) {
        // SAFETY: the buffer came locked.
        drop(unsafe { self.0.already_exclusive() });
    }
}

impl RedoBuffer {
    #[inline]
    pub fn page(&mut self) -> &mut PageBytes {
        // SAFETY: the buffer is locked exclusively.
        unsafe { &mut *self.0.page_ptr().cast() }
    }

    pub fn mark_dirty(&self) {
        // SAFETY: the buffer is locked exclusively.
        unsafe { raw::MarkBufferDirty(self.0.id()) };
    }
}

/// Whether replay has passed the point from which every page should be as the primary had it.
pub fn reached_consistency() -> bool {
    // SAFETY: it is the startup process's own state.
    unsafe { sys::reachedConsistency }
}
