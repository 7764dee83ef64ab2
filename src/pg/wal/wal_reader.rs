//! Reading this server's own WAL files.

use crate::pg::runtime::error::{Code, Report, check_for_interrupts};
use crate::pg::wal::redo::{Decoded, DecodedBlock};
use crate::pg::wal::xlog;
use crate::pg::{raw, sys};
use std::collections::HashSet;
use std::ffi::{CStr, c_char};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use storage::estimate::Manager;
use storage::ids::Lsn;
use storage::page::{PAGE_SIZE, PageBytes};

pub fn segment_size() -> u64 {
    // SAFETY: it is fixed at start.
    unsafe { sys::wal_segment_size as u64 }
}

/// How far WAL can be read. This session's own records are flushed first, so that it can see them.
pub fn readable_end() -> Lsn {
    if xlog::in_recovery() {
        return xlog::replayed_position();
    }
    // SAFETY: both positions are the ends of records, or zero.
    unsafe {
        call!(XLogFlush(sys::XactLastRecEnd.max(sys::XactLastCommitEnd)));
        raw::GetFlushRecPtr(ptr::null_mut())
    }
}

/// How far WAL has been handed out, which may be beyond what can be read.
pub fn inserted_end() -> Lsn {
    // SAFETY: it reads shared memory under a spinlock.
    if xlog::in_recovery() { xlog::replayed_position() } else { unsafe { raw::GetXLogInsertRecPtr() } }
}

/// The start of the unbroken run of segments in `pg_wal` that leads up to `end`.
pub fn oldest_available(end: Lsn) -> Lsn {
    let present: HashSet<Lsn> = segments().map(|(start, _)| start).collect();
    let last = end.saturating_sub(1) / segment_size();
    let run =
        (1..=last).rev().map(|segment| segment * segment_size()).take_while(|start| present.contains(start));
    run.last().unwrap_or(end)
}

/// Whether `pg_wal` has the page of WAL in which a record would end at `lsn`. A recycled segment has the name
/// of a later one, but each page says where it belongs.
pub fn holds(lsn: Lsn) -> bool {
    let page = lsn.saturating_sub(1) / u64::from(sys::XLOG_BLCKSZ) * u64::from(sys::XLOG_BLCKSZ);
    let address_at =
        page % segment_size() + std::mem::offset_of!(sys::XLogPageHeaderData, xlp_pageaddr) as u64;
    segments().filter(|(start, _)| *start == page - page % segment_size()).any(|(_, path)| {
        let mut address = [0; size_of::<Lsn>()];
        let read = File::open(path).and_then(|file| file.read_exact_at(&mut address, address_at));
        read.is_ok() && Lsn::from_le_bytes(address) == page
    })
}

/// The files in `pg_wal`, each with the position that its name gives it.
fn segments() -> impl Iterator<Item = (Lsn, PathBuf)> {
    let entries = std::fs::read_dir("pg_wal").unwrap_or_else(|error| {
        Report::new(Code::ERRCODE_IO_ERROR, format!("could not open directory \"pg_wal\": {error}")).raise()
    });
    entries.flatten().filter_map(|entry| Some((segment_start(entry.file_name().to_str()?)?, entry.path())))
}

/// A segment's name is its timeline, the high half of its position, and its number within that.
fn segment_start(name: &str) -> Option<Lsn> {
    let field = |range| u64::from_str_radix(name.get(range)?, 16).ok();
    (name.len() == 24).then(|| (field(8..16)? << 32).checked_add(field(16..24)? * segment_size()))?
}

/// A position as `pg_lsn` prints it.
pub fn lsn_text(lsn: Lsn) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}

/// Visits the records that start within `range`, holding one at a time. The range must be
/// available, and need not start at a record.
pub fn for_each_record(range: Range<Lsn>, mut visit: impl FnMut(&Decoded)) {
    if range.is_empty() {
        return;
    }
    let reader = Reader::new();
    let state = reader.0.as_ptr();
    // SAFETY: the reader is valid, and keeps each record until it reads the next.
    unsafe {
        if call!(XLogFindNextRecord(state, range.start)) == 0 {
            return reader.expect_end(range.start, ptr::null());
        }
        let position = || (*state).EndRecPtr;
        while position() < range.end {
            check_for_interrupts();
            let mut reason = ptr::null_mut();
            if call!(XLogReadRecord(state, &raw mut reason)).is_null() {
                return reader.expect_end(position(), reason);
            }
            if (*state).ReadRecPtr < range.end {
                visit(&Decoded::from_raw(state));
            }
        }
    }
}

struct Reader(NonNull<sys::XLogReaderState>);

impl Reader {
    fn new() -> Reader {
        let mut routines = sys::XLogReaderRoutine {
            page_read: Some(raw::read_local_xlog_page_no_wait),
            segment_open: Some(raw::wal_segment_open),
            segment_close: Some(raw::wal_segment_close),
        };
        // SAFETY: core copies the routines, and the private data is what `page_read` expects.
        let state = unsafe {
            let private = call!(palloc0(size_of::<sys::ReadLocalXLogPageNoWaitPrivate>()));
            call!(XLogReaderAllocate(sys::wal_segment_size, ptr::null(), &raw mut routines, private))
        };
        let failed = || Report::new(Code::ERRCODE_OUT_OF_MEMORY, "out of memory").raise();
        Reader(NonNull::new(state).unwrap_or_else(failed))
    }

    /// After a failed read, raises an error unless the cause was the end of WAL.
    ///
    /// # Safety
    /// `reason` is null or terminated.
    unsafe fn expect_end(&self, at: Lsn, reason: *const c_char) {
        // SAFETY: the private data is what `new` made; the rest is the caller's promise.
        unsafe {
            if (*self.0.as_ref().private_data.cast::<sys::ReadLocalXLogPageNoWaitPrivate>()).end_of_wal {
                return;
            }
            let report =
                Report::new(Code::ERRCODE_DATA_CORRUPTED, format!("could not read WAL at {}", lsn_text(at)));
            if reason.is_null() { report } else { report.detail(CStr::from_ptr(reason).to_bytes()) }.raise()
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // SAFETY: it closes a file and frees memory. No abort would close the file.
        unsafe { raw::XLogReaderFree(self.0.as_ptr()) };
    }
}

impl Decoded<'_> {
    pub fn start(self) -> Lsn {
        self.record().lsn
    }

    pub fn manager(self) -> u8 {
        self.record().header.xl_rmid
    }

    /// Its size in WAL, with the padding that follows it.
    pub fn size(self) -> u64 {
        u64::from(self.record().header.xl_tot_len).next_multiple_of(8)
    }

    pub fn blocks(&self) -> impl Iterator<Item = DecodedBlock<'_>> {
        (0..=self.record().max_block_id).filter_map(|id| self.block(id as u8))
    }

    /// Which of heap's two resource managers wrote it, if either did.
    pub fn heap_manager(self) -> Option<Manager> {
        match u32::from(self.manager()) {
            sys::RmgrIds::RM_HEAP_ID => Some(Manager::Heap),
            sys::RmgrIds::RM_HEAP2_ID => Some(Manager::Heap2),
            _ => None,
        }
    }

    fn is_of_core(self, kinds: [u32; 2]) -> bool {
        u32::from(self.manager()) == sys::RmgrIds::RM_XLOG_ID
            && kinds.contains(&(u32::from(self.info()) & sys::XLR_RMGR_INFO_MASK))
    }

    /// The redo pointer, if this is a checkpoint's record.
    pub fn checkpoint_redo(self) -> Option<Lsn> {
        let is_checkpoint = self.is_of_core([raw::XLOG_CHECKPOINT_ONLINE, raw::XLOG_CHECKPOINT_SHUTDOWN]);
        self.main_data().first_chunk().filter(|_| is_checkpoint).map(|&redo| Lsn::from_le_bytes(redo))
    }

    /// Whether it logs pages that were written whole, as by an index build or a rewrite.
    pub fn logs_new_pages(self) -> bool {
        self.is_of_core([raw::XLOG_FPI; 2])
    }
}

impl DecodedBlock<'_> {
    pub fn id(self) -> u8 {
        self.id
    }

    /// The tablespace, database and file number.
    pub fn file(self) -> (u32, u32, u32) {
        crate::pg::relation::files::numbers(self.locator())
    }

    pub fn fork(self) -> sys::ForkNumber::Type {
        self.block.forknum
    }

    /// As in the names of files.
    pub fn fork_name(self) -> &'static str {
        ["main", "fsm", "vm"].get(self.fork() as usize).unwrap_or(&"init")
    }

    /// The page, if redo would restore it from an image.
    pub fn image(self) -> Option<Box<PageBytes>> {
        let mut page = self.has_image_to_apply().then(|| Box::new([0; PAGE_SIZE]))?;
        self.restore_image(&mut page);
        Some(page)
    }

    /// The bytes that its image takes in WAL, if it has one.
    pub fn image_size(self) -> u64 {
        if self.block.has_image { self.block.bimg_len.into() } else { 0 }
    }
}
