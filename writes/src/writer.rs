//! Choosing the part of a write that has to be made.
//!
//! Equal bytes in the page cache are not enough to leave a chunk out: after a failed `fsync`, Linux keeps
//! pages that look clean and never reached the disk. So a chunk is left out only if, as well, the server has
//! written it since it last started or crashed. Then the chunk is durable or dirty, or else the next `fsync`
//! fails and stops the server.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::bytes::Bytes;
use crate::segment::{CHUNK, FileId, PAGE, Segment, holds_wal_pages};

/// Where a complete write of WAL pages ended. All zero means nowhere.
///
/// The fields need no lock of their own, because the server writes WAL only under `WALWriteLock`.
#[derive(Default)]
pub struct LastWrite {
    device: AtomicU64,
    inode: AtomicU64,
    end: AtomicU64,
}

impl LastWrite {
    fn file(&self) -> FileId {
        FileId { device: self.device.load(SeqCst), inode: self.inode.load(SeqCst) }
    }

    /// Returns the end if it is in `file`, and forgets it.
    fn take_end(&self, file: FileId) -> Option<u64> {
        let end = self.end.swap(0, SeqCst);
        (self.file() == file).then_some(end)
    }

    fn set(&self, file: FileId, end: u64) {
        self.device.store(file.device, SeqCst);
        self.inode.store(file.inode, SeqCst);
        self.end.store(end, SeqCst);
    }
}

/// One server process's view of the WAL writes.
pub struct Writer<'a> {
    /// Shared by all of the server's processes. It lives in the postmaster, so it outlasts a crash.
    server: &'a LastWrite,
    /// No process that writes WAL outlasts a crash. Once this is set, `server` is newer than the last one.
    process: LastWrite,
}

impl<'a> Writer<'a> {
    pub fn new(server: &'a LastWrite) -> Self {
        Self { server, process: LastWrite::default() }
    }

    /// Does what `original(bytes, offset)` would, calling it at most once. Nothing else here sets `errno`.
    pub fn pwrite(
        &self,
        fd: BorrowedFd,
        bytes: Bytes,
        offset: u64,
        original: impl FnOnce(Bytes, u64) -> isize,
    ) -> isize {
        let Some(segment) = holds_wal_pages(bytes, offset).then(|| Segment::recognise(fd)).flatten() else {
            return original(bytes, offset);
        };
        let repeats_last_page = self.server.take_end(segment.id) == Some(offset + PAGE as u64);
        let trusted = repeats_last_page && self.process.file() == segment.id;
        let needed = match trusted.then(|| segment.cached_page(offset)).flatten() {
            Some(cached) => changed_range(bytes, &cached),
            None => 0..bytes.len(),
        };

        if !needed.is_empty() {
            let written = original(bytes.part(needed.clone()), offset + needed.start as u64);
            if written <= 0 {
                return written;
            }
            if written.unsigned_abs() < needed.len() {
                return needed.start.cast_signed() + written;
            }
        }
        let end = offset + bytes.len() as u64;
        self.server.set(segment.id, end);
        self.process.set(segment.id, end);
        bytes.len().cast_signed()
    }
}

/// `bytes` without the leading and trailing chunks that equal those of `first_page`.
fn changed_range(bytes: Bytes, first_page: &[u8; PAGE]) -> Range<usize> {
    let unchanged =
        |at| first_page.get(at..at + CHUNK).is_some_and(|old| bytes.part(at..at + CHUNK).equals(old));
    let mut range = 0..bytes.len();
    while !range.is_empty() && unchanged(range.start) {
        range.start += CHUNK;
    }
    while !range.is_empty() && unchanged(range.end - CHUNK) {
        range.end -= CHUNK;
    }
    range
}
