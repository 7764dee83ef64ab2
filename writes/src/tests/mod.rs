//! Tests on real files, with the original `pwrite` replaced by one that takes notes.

mod doubts;
mod equivalence;

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::TempDir;

use crate::bytes::Bytes;
use crate::segment::PAGE;
use crate::writer::Writer;

const SEGMENT_NAME: &str = "00000001000000000000002A";
const HEADER_LEN: usize = 16;

/// Beside the test program, because `/tmp` may be a tmpfs, which refuses `RWF_NOWAIT` and `O_DIRECT`.
fn scratch() -> TempDir {
    TempDir::new_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

fn create(path: &Path, contents: &[u8]) -> File {
    std::fs::write(path, contents).unwrap();
    File::options().read(true).write(true).open(path).unwrap()
}

/// The WAL page for `offset`, with records up to byte `used` and zeros after them.
fn wal_page(offset: usize, used: usize, fill: u8) -> Vec<u8> {
    let mut page = vec![0; PAGE];
    page[..used].fill(fill);
    page[..2].copy_from_slice(&0xD110_u16.to_ne_bytes());
    page[8..HEADER_LEN].copy_from_slice(&(0x2A00_0000 + offset as u64).to_ne_bytes());
    page
}

/// What a call returned, and the range of the file that it asked the kernel to write.
#[derive(Debug, PartialEq)]
struct Call {
    returned: isize,
    asked: Option<Range<usize>>,
}

/// Writes through `writer` to a kernel that takes at most `limit` bytes.
fn write_limited(writer: &Writer, file: &File, data: &[u8], offset: usize, limit: usize) -> Call {
    let mut asked = None;
    let returned = writer.pwrite(file.as_fd(), bytes_of(data), offset as u64, |part, at| {
        let start = part.as_ptr().addr() - data.as_ptr().addr();
        asked = Some(at as usize..at as usize + part.len());
        file.write_at(&data[start..][..part.len().min(limit)], at).map_or(-1, usize::cast_signed)
    });
    Call { returned, asked }
}

fn bytes_of(data: &[u8]) -> Bytes<'_> {
    // SAFETY: the result borrows the slice.
    unsafe { Bytes::new(data.as_ptr(), data.len()) }
}
