//! Telling a buffered write of WAL pages from every other write.

use std::ffi::CStr;
use std::io::{IoSliceMut, Write};
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::{AtFlags, CWD, FileType, OFlags, StatxFlags};
use rustix::io::ReadWriteFlags;

use crate::bytes::Bytes;

/// The unit that is written or left out.
pub const CHUNK: usize = 4096;
/// PostgreSQL's `XLOG_BLCKSZ`.
pub const PAGE: usize = 8192;

/// The high byte of `XLOG_PAGE_MAGIC`; the low byte changes with every major version.
const MAGIC_FAMILY: u8 = 0xD1;
/// Every `wal_segment_size` is a multiple of this.
const SMALLEST_SEGMENT: u64 = 1 << 20;
const SEGMENT_NAME_LEN: usize = 24;

/// Whether `bytes` are whole WAL pages that belong at `offset` in a segment.
///
/// This makes no system call, so writes to tables and temporary files cost nothing more.
pub fn holds_wal_pages(bytes: Bytes, offset: u64) -> bool {
    if bytes.len() == 0 || !bytes.len().is_multiple_of(PAGE) || !offset.is_multiple_of(PAGE as u64) {
        return false;
    }
    // XLogPageHeaderData: xlp_magic, xlp_info, xlp_tli, xlp_pageaddr.
    let [magic_0, magic_1, _, _, _, _, _, _, address @ ..] = bytes.head::<16>();
    let [family, _version] = u16::from_ne_bytes([magic_0, magic_1]).to_be_bytes();
    family == MAGIC_FAMILY && u64::from_ne_bytes(address) % SMALLEST_SEGMENT == offset % SMALLEST_SEGMENT
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// An open WAL segment whose writes go to the page cache and are made durable by a later `fsync`.
pub struct Segment<'fd> {
    fd: BorrowedFd<'fd>,
    pub id: FileId,
}

impl<'fd> Segment<'fd> {
    /// Asks the kernel afresh every time, so a descriptor that was closed and reused cannot mislead.
    pub fn recognise(fd: BorrowedFd<'fd>) -> Option<Self> {
        // Not fstat: asking for a file's times makes Linux 6.13 and later dirty its inode at the next write.
        let wanted = StatxFlags::TYPE | StatxFlags::INO;
        let stat = rustix::fs::statx(fd, c"", AtFlags::EMPTY_PATH, wanted).ok()?;
        let suitable = StatxFlags::from_bits_retain(stat.stx_mask).contains(wanted)
            && FileType::from_raw_mode(stat.stx_mode.into()).is_file()
            && chunks_stand_alone(stat.stx_blksize as usize, rustix::param::page_size())
            && is_buffered(rustix::fs::fcntl_getfl(fd).ok()?)
            && has_segment_name(fd)?;
        let device = rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor);
        suitable.then_some(Self { fd, id: FileId { device, inode: stat.stx_ino } })
    }

    /// The page at `offset`, if the page cache holds all of it.
    pub fn cached_page(&self, offset: u64) -> Option<[u8; PAGE]> {
        let mut page = [0; PAGE];
        let read =
            rustix::io::preadv2(self.fd, &mut [IoSliceMut::new(&mut page)], offset, ReadWriteFlags::NOWAIT);
        (read == Ok(PAGE)).then_some(page)
    }
}

/// Writing part of a file-system block or of a memory page saves nothing, and can force a read.
pub fn chunks_stand_alone(file_system_block: usize, memory_page: usize) -> bool {
    CHUNK.is_multiple_of(file_system_block) && CHUNK.is_multiple_of(memory_page)
}

fn is_buffered(flags: OFlags) -> bool {
    // O_SYNC includes the bit of O_DSYNC.
    flags & OFlags::ACCMODE == OFlags::RDWR
        && !flags.intersects(OFlags::SYNC | OFlags::DIRECT | OFlags::APPEND)
}

/// Only the name counts, because `pg_wal` may be a link to a directory of any name. A segment that is being
/// created is still called `xlogtemp.PID`.
fn has_segment_name(fd: BorrowedFd) -> Option<bool> {
    // On the stack: the server is in a critical section, where running out of memory would end it.
    let mut link = [0; 32];
    let mut path = [0; libc::PATH_MAX as usize];
    write!(&mut link[..], "/proc/self/fd/{}", fd.as_raw_fd()).ok()?;
    let len = rustix::fs::readlinkat_raw(CWD, CStr::from_bytes_until_nul(&link).ok()?, &mut path[..]).ok()?;
    let name = path[..len].rsplit(|&byte| byte == b'/').next()?;
    Some(name.len() == SEGMENT_NAME_LEN && name.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F')))
}
