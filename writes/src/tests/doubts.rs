//! What is left out, and each doubt that brings back the original call.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use rustix::fs::Advice;
use tempfile::TempDir;

use super::{Call, SEGMENT_NAME, bytes_of, create, scratch, wal_page, write_limited};
use crate::interpose::wal_delta_writes_active;
use crate::segment::{CHUNK, PAGE, chunks_stand_alone};
use crate::writer::{LastWrite, Writer};

const WHOLE: Option<Range<usize>> = Some(0..PAGE);
const FIRST_HALF: Option<Range<usize>> = Some(0..CHUNK);
const SECOND_HALF: Option<Range<usize>> = Some(CHUNK..PAGE);

/// A backend that has written the first page of a segment, so that its next commit would be trimmed.
struct Backend {
    directory: TempDir,
    file: File,
    server: &'static LastWrite,
    writer: Writer<'static>,
}

impl Backend {
    fn having_written(used: usize) -> Self {
        let directory = scratch();
        let file = create(&directory.path().join(SEGMENT_NAME), &[0; 4 * PAGE]);
        let server = Box::leak(Box::default());
        let backend = Self { directory, file, server, writer: Writer::new(server) };
        assert_eq!(backend.commit(used), WHOLE);
        backend
    }

    fn path(&self) -> PathBuf {
        self.directory.path().join(SEGMENT_NAME)
    }

    fn write(&self, data: &[u8], offset: usize) -> Option<Range<usize>> {
        let call = write_limited(&self.writer, &self.file, data, offset, usize::MAX);
        assert_eq!(call.returned, data.len().cast_signed());
        call.asked
    }

    fn commit(&self, used: usize) -> Option<Range<usize>> {
        self.write(&wal_page(0, used, 7), 0)
    }

    fn another_process(&self) -> Self {
        let file = self.file.try_clone().unwrap();
        Self { directory: scratch(), file, server: self.server, writer: Writer::new(self.server) }
    }

    /// Commits to a kernel that writes nothing and returns `result`.
    fn commit_returning(&self, used: usize, result: isize) -> (isize, usize) {
        let mut asked = 0;
        let returned =
            self.writer.pwrite(self.file.as_fd(), bytes_of(&wal_page(0, used, 7)), 0, |part, _| {
                asked = part.len();
                result
            });
        (returned, asked)
    }
}

#[test]
fn only_changed_halves_are_written() {
    let backend = Backend::having_written(100);
    assert_eq!(backend.commit(300), FIRST_HALF);
    assert_eq!(backend.commit(CHUNK + 100), WHOLE);
    assert_eq!(backend.commit(CHUNK + 300), SECOND_HALF);
    assert_eq!(backend.commit(CHUNK + 300), None);
}

#[test]
fn a_new_page_is_written_whole_though_the_cache_has_its_zeros() {
    let backend = Backend::having_written(CHUNK + 100);
    let pages = [wal_page(0, PAGE, 7), wal_page(PAGE, 100, 7)].concat();
    assert_eq!(backend.write(&pages, 0), Some(CHUNK..2 * PAGE));
    assert_eq!(backend.write(&wal_page(PAGE, 300, 7), PAGE), Some(PAGE..PAGE + CHUNK));
}

#[test]
fn a_process_trusts_other_processes_after_its_own_first_write() {
    let first = Backend::having_written(100);
    let second = first.another_process();
    assert_eq!(second.commit(200), WHOLE);
    first.write(&wal_page(PAGE, 100, 7), PAGE);
    assert_eq!(second.write(&wal_page(PAGE, 200, 7), PAGE), Some(PAGE..PAGE + CHUNK));
}

#[test]
fn synchronous_direct_appending_and_one_way_descriptors() {
    let cases = [
        (true, true, libc::O_SYNC),
        (true, true, libc::O_DSYNC),
        (true, true, libc::O_DIRECT),
        (true, true, libc::O_APPEND),
        (true, false, 0),
        (false, true, 0),
    ];
    for (read, write, flags) in cases {
        let mut backend = Backend::having_written(100);
        backend.file =
            File::options().read(read).write(write).custom_flags(flags).open(backend.path()).unwrap();
        assert_eq!(backend.commit_returning(200, -1), (-1, PAGE), "flags {flags:#o}");
    }
}

#[test]
fn a_cache_miss() {
    // A miss starts a read, and a fast device can finish it before the kernel looks again. That is a hit.
    let missed = (0..20).any(|_| {
        let backend = Backend::having_written(100);
        backend.file.sync_all().unwrap();
        rustix::fs::fadvise(&backend.file, 0, None, Advice::DontNeed).unwrap();
        backend.commit(200) == WHOLE
    });
    assert!(missed);
}

#[test]
fn a_short_read() {
    let backend = Backend::having_written(100);
    backend.file.set_len(PAGE as u64 - 1).unwrap();
    assert_eq!(backend.commit(200), WHOLE);
}

#[test]
fn a_larger_file_system_block_or_memory_page() {
    assert!(chunks_stand_alone(4096, 4096) && chunks_stand_alone(1024, 4096));
    for (block, page) in [(8192, 4096), (128 << 10, 4096), (4096, 64 << 10), (0, 4096)] {
        assert!(!chunks_stand_alone(block, page), "{block} {page}");
    }
}

#[test]
fn a_segment_being_created_and_files_of_other_names() {
    for name in ["xlogtemp.4242", "16384", "00000001000000000000002A.partial", "00000001000000000000002a"] {
        let backend = Backend::having_written(100);
        std::fs::rename(backend.path(), backend.directory.path().join(name)).unwrap();
        assert_eq!(backend.commit(200), WHOLE, "{name}");
    }
}

#[test]
fn a_removed_segment() {
    let backend = Backend::having_written(100);
    std::fs::remove_file(backend.path()).unwrap();
    assert_eq!(backend.commit(200), WHOLE);
}

#[test]
fn a_descriptor_that_was_closed_and_reused() {
    for name in ["00000001000000000000002B", "16384"] {
        let mut backend = Backend::having_written(100);
        let lookalike = create(&backend.directory.path().join(name), &wal_page(0, 100, 7));
        let mut same_number = OwnedFd::from(backend.file);
        rustix::io::dup2(&lookalike, &mut same_number).unwrap();
        backend.file = same_number.into();
        assert_eq!(backend.commit(200), WHOLE, "{name}");
    }
}

#[test]
fn bytes_that_are_not_whole_wal_pages() {
    let misplaced = wal_page(PAGE, 100, 7);
    let streamed = wal_page(0, 100, 7)[..CHUNK + 8].to_vec();
    for data in [vec![0; PAGE], misplaced, streamed, vec![]] {
        let backend = Backend::having_written(100);
        assert_eq!(backend.write(&data, 0), Some(0..data.len()));
    }
}

#[test]
fn any_program_but_the_server() {
    // This program has the library's constructor and its pwrite.
    assert_eq!(wal_delta_writes_active(), 0);
}

#[test]
fn a_short_write_counts_the_chunk_that_was_left_out() {
    let backend = Backend::having_written(CHUNK + 100);
    let call = write_limited(&backend.writer, &backend.file, &wal_page(0, CHUNK + 200, 7), 0, 10);
    assert_eq!(call, Call { returned: CHUNK.cast_signed() + 10, asked: SECOND_HALF });
    assert_eq!(backend.commit(CHUNK + 300), WHOLE);
}

#[test]
fn a_failure_reaches_the_caller_and_the_retry_is_whole() {
    for result in [-1, 0] {
        let backend = Backend::having_written(CHUNK + 100);
        assert_eq!(backend.commit_returning(CHUNK + 200, result), (result, CHUNK));
        assert_eq!(backend.commit(CHUNK + 200), WHOLE);
    }
}

#[test]
fn errno_is_the_original_calls_alone() {
    let backend = Backend::having_written(100);
    let (_, pipe) = std::io::pipe().unwrap();
    let path_only = File::options().read(true).custom_flags(libc::O_PATH).open(backend.path()).unwrap();
    for fd in [backend.file.as_fd(), pipe.as_fd(), path_only.as_fd()] {
        errno::set_errno(errno::Errno(libc::EDOM));
        backend.writer.pwrite(fd, bytes_of(&wal_page(0, 200, 7)), 0, |_, _| {
            assert_eq!(errno::errno().0, libc::EDOM);
            errno::set_errno(errno::Errno(libc::ENOSPC));
            -1
        });
        assert_eq!(errno::errno().0, libc::ENOSPC);
    }
}
