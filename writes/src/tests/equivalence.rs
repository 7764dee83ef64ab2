//! Any history leaves the same bytes with the library as without it, in the file and on the disk.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use proptest::prelude::*;

use super::{HEADER_LEN, SEGMENT_NAME, create, scratch, wal_page, write_limited};
use crate::segment::{CHUNK, PAGE};
use crate::writer::{LastWrite, Writer};

const PAGES: usize = 4;
const PROCESSES: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    /// Whole pages, `advance` pages on from the last one written. The kernel takes `limit` bytes at a time.
    Wal {
        process: usize,
        advance: usize,
        pages: usize,
        used: usize,
        fill: u8,
        limit: usize,
    },
    /// Bytes at any place, as the WAL receiver writes them.
    Stream {
        process: usize,
        offset: usize,
        len: usize,
        fill: u8,
    },
    Sync,
    /// The dirty chunks turn clean without reaching the disk, and the server replaces its processes.
    FailedSync,
}

fn step() -> impl Strategy<Value = Step> {
    // Few distinct contents, so that equal chunks are common, whoever wrote them.
    let used = prop::sample::select(vec![HEADER_LEN, 100, 200, CHUNK, CHUNK + 100, CHUNK + 200, PAGE]);
    let advance = prop_oneof![4 => Just(0), 1 => 0..PAGES];
    let pages = prop_oneof![4 => Just(1), 1 => 1..=PAGES];
    let limit = prop_oneof![9 => Just(usize::MAX), 1 => 1000..2 * PAGE];
    let wal = (0..PROCESSES, advance, pages, used, 0..2_u8, limit).prop_map(
        |(process, advance, pages, used, fill, limit)| Step::Wal {
            process,
            advance,
            pages,
            used,
            fill,
            limit,
        },
    );
    let stream = (0..PROCESSES, 0..(PAGES - 1) * PAGE, 1..PAGE, 0..2_u8)
        .prop_map(|(process, offset, len, fill)| Step::Stream { process, offset, len, fill });
    prop_oneof![12 => wal, 1 => stream, 3 => Just(Step::Sync), 2 => Just(Step::FailedSync)]
}

/// The device below a page cache.
struct Disk {
    bytes: Vec<u8>,
    dirty_chunks: BTreeSet<usize>,
}

impl Disk {
    fn dirty(&mut self, range: Range<usize>) {
        self.dirty_chunks.extend(range.start / CHUNK..range.end.div_ceil(CHUNK));
    }

    fn sync(&mut self, cache: &[u8]) {
        for chunk in std::mem::take(&mut self.dirty_chunks) {
            let range = chunk * CHUNK..(chunk + 1) * CHUNK;
            self.bytes[range.clone()].copy_from_slice(&cache[range]);
        }
    }
}

/// A real file written through the library, and a model of one written without it.
struct Twins {
    file: File,
    disk: Disk,
    plain_file: Vec<u8>,
    plain_disk: Disk,
}

impl Twins {
    /// Repeats short writes, as the server does.
    fn write(&mut self, writer: &Writer, data: &[u8], offset: usize, limit: usize) {
        self.plain_file[offset..][..data.len()].copy_from_slice(data);
        self.plain_disk.dirty(offset..offset + data.len());
        let mut done = 0;
        while done < data.len() {
            let call = write_limited(writer, &self.file, &data[done..], offset + done, limit);
            if let Some(asked) = call.asked {
                self.disk.dirty(asked.start..asked.start + asked.len().min(limit));
            }
            done += usize::try_from(call.returned).unwrap();
        }
        assert_eq!(done, data.len());
    }

    fn contents(&self) -> Vec<u8> {
        let mut contents = vec![0; self.file.metadata().unwrap().len() as usize];
        self.file.read_exact_at(&mut contents, 0).unwrap();
        contents
    }
}

proptest! {
    #[test]
    fn file_and_disk_end_as_without_the_library(
        recycled in any::<bool>(),
        steps in prop::collection::vec(step(), 1..80),
    ) {
        let directory = scratch();
        let old = vec![if recycled { 0xEE } else { 0 }; PAGES * PAGE];
        let disk = || Disk { bytes: old.clone(), dirty_chunks: BTreeSet::new() };
        let file = create(&directory.path().join(SEGMENT_NAME), &old);
        let mut twins = Twins { file, disk: disk(), plain_file: old.clone(), plain_disk: disk() };
        let server = LastWrite::default();
        let start_processes = || [(); PROCESSES].map(|()| Writer::new(&server));
        let mut writers = start_processes();
        let mut last_page = 0;

        for step in steps.into_iter().chain([Step::Sync]) {
            match step {
                Step::Wal { process, advance, pages, used, fill, limit } => {
                    let first = (last_page + advance) % PAGES;
                    last_page = (first + pages).min(PAGES) - 1;
                    let page = |n| wal_page(n * PAGE, if n == last_page { used } else { PAGE }, fill);
                    let data: Vec<u8> = (first..=last_page).flat_map(page).collect();
                    twins.write(&writers[process], &data, first * PAGE, limit);
                }
                Step::Stream { process, offset, len, fill } => {
                    twins.write(&writers[process], &vec![fill; len], offset, usize::MAX);
                }
                Step::Sync => {
                    twins.disk.sync(&twins.contents());
                    twins.plain_disk.sync(&twins.plain_file);
                    prop_assert!(twins.disk.bytes == twins.plain_disk.bytes, "the disks differ");
                }
                Step::FailedSync => {
                    twins.disk.dirty_chunks.clear();
                    twins.plain_disk.dirty_chunks.clear();
                    writers = start_processes();
                }
            }
            prop_assert!(twins.contents() == twins.plain_file, "the files differ");
        }
    }
}
