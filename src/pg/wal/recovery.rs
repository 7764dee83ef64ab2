//! What only the startup process may do with the record that it replays.

use super::redo::{Decoded, DecodedBlock};
use super::xlog;
use crate::pg::buffer::Pin;
use crate::pg::xact::to_core;
use crate::pg::{raw, sys};
use storage::ids::{Block, Xid};
use storage::page::{self, PageBytes};
use storage::wal::Buffer;
use storage::wal::repair::Found;
use storage::wal::replay::Reference;

/// The record that is being replayed.
#[derive(Clone, Copy)]
pub struct Replaying<'a>(Decoded<'a>);

/// One of its blocks.
#[derive(Clone, Copy)]
pub struct ReplayedBlock<'a> {
    block: DecodedBlock<'a>,
}

impl<'a> Replaying<'a> {
    /// # Safety
    /// Core has called a resource manager's redo with `reader`, and that call lasts for `'a`.
    pub unsafe fn from_raw(reader: *mut sys::XLogReaderState) -> Replaying<'a> {
        // SAFETY: such a reader has a record.
        Replaying(unsafe { Decoded::from_raw(reader) })
    }

    pub fn record(&self) -> &Decoded<'a> {
        &self.0
    }

    #[inline]
    pub fn block(&self, id: u8) -> Option<ReplayedBlock<'_>> {
        Some(ReplayedBlock { block: self.0.block(id)? })
    }
}

impl<'a> ReplayedBlock<'a> {
    #[inline]
    pub fn reference(self) -> Reference<'a> {
        let DecodedBlock { id, block, .. } = self.block;
        Reference {
            id,
            block: self.block.number(),
            data: self.block.data(),
            initialises: block.flags & sys::BKPBLOCK_WILL_INIT as u8 != 0,
            has_image: self.block.has_image_to_apply(),
        }
    }

    pub fn restore_image(self, buffer: &mut RedoBuffer) {
        self.block.restore_image(buffer.bytes_mut());
    }

    pub fn is_map(self) -> bool {
        self.block.block.forknum == sys::ForkNumber::VISIBILITYMAP_FORKNUM
    }

    /// Locks the block's buffer, extending the file if need be. A buffer that was not in the pool
    /// comes back zeroed, since an ordinary read would stop recovery at a torn page.
    pub fn lock(self, cleanup: bool) -> RedoBuffer {
        use sys::ReadBufferMode::{RBM_ZERO_AND_CLEANUP_LOCK, RBM_ZERO_AND_LOCK};
        let mode = if cleanup { RBM_ZERO_AND_CLEANUP_LOCK } else { RBM_ZERO_AND_LOCK };
        let (file, fork, number) = (self.block.locator(), self.block.block.forknum, self.block.number());
        // SAFETY: in these modes the buffer always comes back pinned and locked.
        RedoBuffer(unsafe { Pin::from_raw(call!(XLogReadBufferExtended(file, fork, number, mode, 0))) })
    }

    /// Reads the block as heap's redo does, and locks it if it lacks the record.
    pub fn lock_unless_done(self, cleanup: bool) -> Option<RedoBuffer> {
        let (reader, mode, mut buffer) = (self.block.record.0.as_ptr(), sys::ReadBufferMode::RBM_NORMAL, 0);
        // SAFETY: the record has the block. Any buffer comes back pinned and locked.
        unsafe {
            let action =
                call!(XLogReadBufferForRedoExtended(reader, self.block.id, mode, cleanup, &raw mut buffer));
            let locked = (buffer != 0).then(|| RedoBuffer(Pin::from_raw(buffer)));
            locked.filter(|_| action == sys::XLogRedoAction::BLK_NEEDS_REDO)
        }
    }

    /// Fills the buffer with the block as it is on disk, whatever that holds.
    pub fn read(self, buffer: &mut RedoBuffer) -> Found {
        let (page, number) = (buffer.0.page_ptr(), self.block.number());
        // SAFETY: a buffer is aligned and has room for a page. A block that does not exist raises an error.
        unsafe {
            let file = call!(smgropen(self.block.locator(), -1));
            call!(smgrread(file, self.block.block.forknum, number, page.cast()));
        }
        if page::is_zero(buffer.bytes()) {
            return Found::Missing;
        }
        if !xlog::checksums_enabled() {
            return Found::Unchecked;
        }
        // SAFETY: the page is locked exclusively; core zeroes its checksum field for a moment.
        let checksum = unsafe { raw::pg_checksum_page(page.cast(), number) };
        if checksum == page::stored_checksum(buffer.bytes()) { Found::Sound } else { Found::BadChecksum }
    }

    /// The block and its file, in the form that core's messages give them.
    pub fn name(self) -> String {
        let (tablespace, database, file) = self.block.file();
        format!("block {} of relation {tablespace}/{database}/{file}", self.block.number())
    }

    /// Makes backends look again at how long the file's forks are.
    pub fn announce_growth(self) {
        #[cfg(feature = "pg15")]
        let file = sys::RelFileNodeBackend { node: self.block.locator(), backend: -1 };
        #[cfg(not(feature = "pg15"))]
        let file = sys::RelFileLocatorBackend { locator: self.block.locator(), backend: -1 };
        // SAFETY: it only sends a message.
        unsafe { call!(CacheInvalidateSmgr(file)) };
    }

    pub fn record_free_space(self, free: usize) {
        // SAFETY: recovery is in progress.
        unsafe { call!(XLogRecordPageWithFreeSpace(self.block.locator(), self.block.number(), free)) };
    }

    /// Waits for, or cancels, the standby queries that do not see `horizon` yet.
    pub fn resolve_conflicts(self, horizon: Xid) {
        // SAFETY: this is the startup process.
        unsafe {
            if sys::standbyState >= sys::HotStandbyState::STANDBY_SNAPSHOT_PENDING {
                #[cfg(feature = "pg15")]
                call!(ResolveRecoveryConflictWithSnapshot(to_core(horizon), self.block.locator()));
                #[cfg(not(feature = "pg15"))]
                call!(ResolveRecoveryConflictWithSnapshot(to_core(horizon), false, self.block.locator()));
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

impl Buffer for RedoBuffer {
    #[inline]
    fn block(&self) -> Block {
        self.0.block()
    }

    #[inline]
    fn bytes(&self) -> &PageBytes {
        // SAFETY: the buffer is locked exclusively, and locking it again would never return.
        unsafe { &*self.0.page_ptr().cast() }
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut PageBytes {
        // SAFETY: as for `bytes`.
        unsafe { &mut *self.0.page_ptr().cast() }
    }

    #[inline]
    fn mark_dirty(&mut self) {
        // SAFETY: the buffer is locked exclusively.
        unsafe { self.0.mark_dirty() };
    }
}

/// Whether replay has passed the point from which every page should be as the primary had it.
pub fn reached_consistency() -> bool {
    // SAFETY: it is process state.
    unsafe { sys::reachedConsistency }
}
