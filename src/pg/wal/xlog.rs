//! Writing WAL.

use crate::pg::buffer::Exclusive;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::marker::PhantomData;
use storage::ids::Lsn;
use storage::wal::record::{Kind, RESOURCE_MANAGER_ID};

#[inline(always)]
pub fn level_is_replica() -> bool {
    // SAFETY: the setting is fixed at start.
    unsafe { sys::wal_level >= sys::WalLevel::WAL_LEVEL_REPLICA as c_int }
}

#[inline(always)]
pub fn level_is_logical() -> bool {
    // SAFETY: the setting is fixed at start.
    unsafe { sys::wal_level >= sys::WalLevel::WAL_LEVEL_LOGICAL as c_int }
}

#[inline(always)]
pub fn checksums_enabled() -> bool {
    // SAFETY: it reads the control file's copy in shared memory.
    unsafe { raw::DataChecksumsEnabled() }
}

/// Whether a page may not be written for hints alone without a record.
#[inline(always)]
pub fn hints_need_wal() -> bool {
    // SAFETY: the setting is fixed at start.
    checksums_enabled() || unsafe { sys::wal_log_hints }
}

#[inline(always)]
pub fn in_recovery() -> bool {
    static ENDED: BackendLocal<bool> = BackendLocal::new(false);
    if !ENDED.get() {
        // SAFETY: it reads shared memory.
        ENDED.set(!unsafe { raw::RecoveryInProgress() });
    }
    !ENDED.get()
}

/// The latest checkpoint's redo pointer.
#[inline(always)]
pub fn redo_pointer() -> Lsn {
    // SAFETY: it reads shared memory under a spinlock.
    unsafe { raw::GetRedoRecPtr() }
}

/// The redo pointer as of this backend's last record or last call of [`redo_pointer`].
#[inline(always)]
pub fn last_seen_redo_pointer() -> Lsn {
    let (mut pointer, mut images) = (0, false);
    // SAFETY: it writes the two results.
    unsafe { raw::GetFullPageWriteInfo(&raw mut pointer, &raw mut images) };
    pointer
}

pub fn needs_flush(lsn: Lsn) -> bool {
    // SAFETY: it reads shared memory.
    unsafe { call!(XLogNeedsFlush(lsn)) }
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

/// While this lasts, any error stops the server, which then recovers from WAL.
pub struct CriticalSection(());

/// Runs `body` as a critical section.
#[inline(always)]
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

/// When a record carries an image of a page.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    Never,
    /// At the page's first change after a checkpoint, as heap's records do.
    AfterCheckpoint,
    Always,
    /// Never, and redo starts from an empty page.
    Initialises,
}

/// A page that a record names.
pub struct BlockRef<'a> {
    pub id: u8,
    pub page: &'a Exclusive<'a>,
    pub image: Image,
    /// Whether the space between `pd_lower` and `pd_upper` is unused, which a map page's is not.
    pub has_gap: bool,
    pub data: [&'a [u8]; 2],
}

/// What [`Draft::insert`] wrote.
#[derive(Clone, Copy)]
pub struct Written {
    pub end: Lsn,
    /// With the headers of any WAL pages that the record ran into.
    pub bytes: u64,
}

/// A record that is being put together. Whatever it is given must last until it is inserted.
#[must_use]
pub struct Draft<'a>(PhantomData<std::cell::Cell<&'a [u8]>>);

impl CriticalSection {
    #[inline(always)]
    pub fn begin<'a>(&self) -> Draft<'a> {
        // SAFETY: an error does not return.
        unsafe { raw::XLogBeginInsert() };
        Draft(PhantomData)
    }
}

impl<'a> Draft<'a> {
    #[inline(always)]
    pub fn add(&self, block: BlockRef<'a>) {
        let image = match block.image {
            Image::Never => sys::REGBUF_NO_IMAGE,
            Image::AfterCheckpoint => 0,
            Image::Always => sys::REGBUF_FORCE_IMAGE,
            Image::Initialises => sys::REGBUF_WILL_INIT,
        };
        let flags = image | sys::REGBUF_KEEP_DATA | if block.has_gap { sys::REGBUF_STANDARD } else { 0 };
        let add_data = |part: &[u8]| {
            if !part.is_empty() {
                // SAFETY: the block is registered, and the data outlives the draft.
                unsafe {
                    raw::XLogRegisterBufData(block.id, part.as_ptr().cast_mut().cast(), part.len() as _)
                };
            }
        };
        // SAFETY: the buffer is locked for as long as the draft lasts. An error does not return.
        unsafe { raw::XLogRegisterBuffer(block.id, block.page.pin().id(), flags as u8) };
        add_data(block.data[0]);
        add_data(block.data[1]);
    }

    #[inline(always)]
    pub fn insert(self, kind: Kind, main_data: &[u8]) -> Written {
        // SAFETY: all data outlives XLogInsert. An error does not return.
        unsafe {
            if !main_data.is_empty() {
                raw::XLogRegisterData(main_data.as_ptr().cast_mut().cast(), main_data.len() as _);
            }
            raw::XLogSetRecordFlags(sys::XLOG_INCLUDE_ORIGIN as u8);
            let end = raw::XLogInsert(RESOURCE_MANAGER_ID, kind.info());
            Written { end, bytes: end - sys::ProcLastRecPtr }
        }
    }
}
