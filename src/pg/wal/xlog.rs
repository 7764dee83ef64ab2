//! Writing WAL.

use crate::pg::buffer::Frame;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use storage::ids::Lsn;
use storage::wal::record::RESOURCE_MANAGER_ID;
use storage::wal::write::{BlockRef, Blocks, Image};

#[inline]
pub fn level_is_replica() -> bool {
    // SAFETY: the setting is fixed at start.
    unsafe { sys::wal_level >= sys::WalLevel::WAL_LEVEL_REPLICA as c_int }
}

#[inline]
pub fn level_is_logical() -> bool {
    // SAFETY: the setting is fixed at start.
    unsafe { sys::wal_level >= sys::WalLevel::WAL_LEVEL_LOGICAL as c_int }
}

#[inline]
pub fn checksums_enabled() -> bool {
    // SAFETY: it reads the control file's copy in shared memory.
    unsafe { raw::DataChecksumsEnabled() }
}

/// Whether a page may not be written for hints alone without a record.
#[inline]
pub fn hints_need_wal() -> bool {
    // SAFETY: the setting is fixed at start.
    checksums_enabled() || unsafe { sys::wal_log_hints }
}

#[inline]
pub fn in_recovery() -> bool {
    static ENDED: BackendLocal<bool> = BackendLocal::new(false);
    if !ENDED.get() {
        // SAFETY: it reads shared memory.
        ENDED.set(!unsafe { raw::RecoveryInProgress() });
    }
    !ENDED.get()
}

/// The latest checkpoint's redo pointer.
#[inline]
pub fn redo_pointer() -> Lsn {
    // SAFETY: it reads shared memory under a spinlock.
    unsafe { raw::GetRedoRecPtr() }
}

/// The redo pointer as of this backend's last record or last call of [`redo_pointer`].
#[inline]
pub fn last_seen_redo_pointer() -> Lsn {
    let (mut pointer, mut images) = (0, false);
    // SAFETY: it writes the two results.
    unsafe { raw::GetFullPageWriteInfo(&raw mut pointer, &raw mut images) };
    pointer
}

pub fn needs_flush(lsn: Lsn) -> bool {
    // SAFETY: it reads shared memory.
    unsafe { raw::XLogNeedsFlush(lsn) }
}

/// Waits until the WAL is on disk up to `lsn`.
pub fn flush(lsn: Lsn) {
    // SAFETY: core raises an error for a position past the end of WAL.
    unsafe { call!(XLogFlush(lsn)) };
}

/// The end of the last record that a standby has finished replaying.
pub fn replayed_position() -> Lsn {
    // SAFETY: it reads shared memory under a spinlock.
    unsafe { raw::GetXLogReplayRecPtr(std::ptr::null_mut()) }
}

/// The end of the record that a standby is replaying, or has replayed last.
pub fn replay_position() -> Lsn {
    // SAFETY: it reads shared memory under a spinlock.
    unsafe { raw::GetCurrentReplayRecPtr(std::ptr::null_mut()) }
}

/// Whether a standby has asked for WAL from another server, which it does once it has replayed all its own.
pub fn has_begun_streaming() -> bool {
    // SAFETY: it reads shared memory under a spinlock.
    unsafe { raw::GetWalRcvFlushRecPtr(std::ptr::null_mut(), std::ptr::null_mut()) != 0 }
}

/// While this lasts, any error stops the server, which then recovers from WAL.
pub struct CriticalSection(());

/// Runs `body` as a critical section.
#[inline]
pub fn critical<R>(body: impl FnOnce(&CriticalSection) -> R) -> R {
    // SAFETY: these are START_CRIT_SECTION and END_CRIT_SECTION. An unwind leaves the count raised.
    unsafe {
        let count = &raw mut sys::CritSectionCount;
        count.write_volatile(count.read_volatile() + 1);
        let result = body(&CriticalSection(()));
        count.write_volatile(count.read_volatile() - 1);
        result
    }
}

/// What [`CriticalSection::insert`] wrote.
#[derive(Clone, Copy)]
pub struct Written {
    pub end: Lsn,
    /// With the headers of any WAL pages that the record ran into.
    pub bytes: u64,
}

impl CriticalSection {
    /// Logs a record. A block's ID is its place in `blocks`.
    #[inline(always)]
    pub fn insert(&self, info: u8, blocks: &Blocks<'_, Frame<'_>>, main_data: &[u8]) -> Written {
        // SAFETY: core keeps pointers to the pages and the data only until XLogInsert returns, and the pages
        // are locked. It checks the IDs and lengths. An error does not return.
        unsafe {
            raw::XLogBeginInsert();
            // The compiler would keep a loop, though most places are known to be empty.
            register(0, &blocks[0]);
            register(1, &blocks[1]);
            register(2, &blocks[2]);
            register(3, &blocks[3]);
            if !main_data.is_empty() {
                raw::XLogRegisterData(main_data.as_ptr().cast_mut().cast(), main_data.len() as _);
            }
            raw::XLogSetRecordFlags(sys::XLOG_INCLUDE_ORIGIN as u8);
            let end = raw::XLogInsert(RESOURCE_MANAGER_ID, info);
            Written { end, bytes: end - sys::ProcLastRecPtr }
        }
    }
}

/// # Safety
/// A record has been begun, and the block outlives its insertion.
#[inline(always)]
unsafe fn register(id: u8, block: &Option<BlockRef<'_, Frame<'_>>>) {
    let Some(block) = block else { return };
    // SAFETY: the page is locked, and the caller keeps the data.
    unsafe {
        raw::XLogRegisterBuffer(id, block.buffer.id(), flags_of(block));
        for part in block.data {
            if !part.is_empty() {
                raw::XLogRegisterBufData(id, part.as_ptr().cast_mut().cast(), part.len() as _);
            }
        }
    }
}

#[inline]
fn flags_of<B>(block: &BlockRef<'_, B>) -> u8 {
    let image = match block.image {
        Image::Never => sys::REGBUF_NO_IMAGE,
        Image::AfterCheckpoint => 0,
        Image::Always => sys::REGBUF_FORCE_IMAGE,
        Image::Initialises => sys::REGBUF_WILL_INIT,
    };
    (image | sys::REGBUF_KEEP_DATA | if block.has_gap { sys::REGBUF_STANDARD } else { 0 }) as u8
}
