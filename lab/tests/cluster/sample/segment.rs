//! Taking a WAL segment apart into records, and putting one together again.
//!
//! Records have the same framing on PostgreSQL 15 to 18, but a segment belongs to one major and one cluster.
//! So the sample keeps bare records, and the test appends them to the WAL of whichever server it has.

use crate::support::PAGE_SIZE;

const LONG_PAGE_HEADER: usize = 40;
const SHORT_PAGE_HEADER: usize = 24;
const PAGE_FLAGS: usize = 2;
const PAGE_TIMELINE: usize = 4;
const PAGE_ADDRESS: usize = 8;
const PAGE_REMAINDER: usize = 16;
const STARTS_WITH_CONTINUATION: u16 = 1;

const RECORD_HEADER: usize = 24;
const RECORD_PREVIOUS: usize = 8;
const RECORD_INFO: usize = 16;
const RECORD_RESOURCE_MANAGER: usize = 17;
const RECORD_CHECKSUM: usize = 20;
const RECORD_ALIGNMENT: usize = 8;

/// One record, with its header and its padding.
#[derive(Clone)]
pub struct Record(pub Vec<u8>);

impl Record {
    /// The records that lie end to end in `bytes`, up to the first whose length is zero.
    pub fn split(mut bytes: &[u8]) -> Vec<Self> {
        let mut records = Vec::new();
        while let Some(length) = bytes.first_chunk().map(|it| u32::from_le_bytes(*it)).filter(|&it| it > 0) {
            let (record, rest) = bytes.split_at((length as usize).next_multiple_of(RECORD_ALIGNMENT));
            records.push(Self(record.to_vec()));
            bytes = rest;
        }
        records
    }

    pub fn resource_manager(&self) -> u8 {
        self.0[RECORD_RESOURCE_MANAGER]
    }

    pub fn kind(&self) -> u8 {
        self.0[RECORD_INFO] >> 4
    }

    /// Whether its first block is in this file of the database `postgres`.
    pub fn starts_with_block_of(&self, file: u32) -> bool {
        let name = [1663, 5, file].map(u32::to_le_bytes).concat();
        // After the block's header, and that of an uncompressed image if there is one.
        [4, 9].iter().any(|at| self.0.get(RECORD_HEADER + at..).is_some_and(|rest| rest.starts_with(&name)))
    }

    fn length(&self) -> usize {
        u32::from_le_bytes(*self.0.first_chunk().expect("a record header")) as usize
    }

    fn link_to(&mut self, previous: u64) {
        put(&mut self.0, RECORD_PREVIOUS, previous.to_le_bytes());
        let body = crc32c::crc32c(&self.0[RECORD_HEADER..self.length()]);
        let checksum = crc32c::crc32c_append(body, &self.0[..RECORD_CHECKSUM]);
        put(&mut self.0, RECORD_CHECKSUM, checksum.to_le_bytes());
    }
}

/// The records of a segment that was never recycled and starts with a whole record.
pub fn records(segment: &[u8]) -> Vec<Record> {
    let bodies = segment.chunks(PAGE_SIZE).enumerate().map(|(number, page)| match number {
        0 => &page[LONG_PAGE_HEADER..],
        _ => &page[SHORT_PAGE_HEADER..],
    });
    Record::split(&bodies.collect::<Vec<_>>().concat())
}

/// Such a segment with `more` after its last record.
pub fn append(segment: &[u8], more: Vec<Record>) -> Vec<u8> {
    let start = u64::from_le_bytes(*segment[PAGE_ADDRESS..].first_chunk().expect("a page header"));
    let mut output = segment[..LONG_PAGE_HEADER].to_vec();
    let open_page = |output: &mut Vec<u8>, remainder: usize| {
        if output.len().is_multiple_of(PAGE_SIZE) {
            let mut header = [0; SHORT_PAGE_HEADER];
            header[..PAGE_FLAGS].copy_from_slice(&segment[..PAGE_FLAGS]);
            header[PAGE_TIMELINE..PAGE_ADDRESS].copy_from_slice(&segment[PAGE_TIMELINE..PAGE_ADDRESS]);
            put(
                &mut header,
                PAGE_FLAGS,
                if remainder > 0 { STARTS_WITH_CONTINUATION } else { 0 }.to_le_bytes(),
            );
            put(&mut header, PAGE_ADDRESS, (start + output.len() as u64).to_le_bytes());
            put(&mut header, PAGE_REMAINDER, (remainder as u32).to_le_bytes());
            output.extend(header);
        }
    };

    let mut previous = None;
    for mut record in records(segment).into_iter().chain(more) {
        open_page(&mut output, 0);
        if let Some(previous) = previous.replace(start + output.len() as u64) {
            record.link_to(previous);
        }
        for (number, word) in record.0.chunks(RECORD_ALIGNMENT).enumerate() {
            open_page(&mut output, record.length() - number * RECORD_ALIGNMENT);
            output.extend(word);
        }
    }
    assert!(output.len() <= segment.len(), "the records fit in one segment");
    output.resize(segment.len(), 0);
    output
}

fn put<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&value);
}
