//! Reads heap's WAL records, whose layout is the same from PostgreSQL 15 to 18. Any bytes are safe.

use super::memory::Known;
use crate::ids::{Block, Line, Lsn, Tid, Xid};
use crate::page::{Page, PageBytes};
use crate::row::{HEADER_SIZE, Header, Row};

const OPERATION: u8 = 0x70;
const INITIALISES_PAGE: u8 = 0x80;

/// The flags of an update.
const HAS_WHOLE_ROW: u8 = 1 << 4;
const SHARES_PREFIX: u8 = 1 << 5;
const SHARES_SUFFIX: u8 = 1 << 6;

/// The fixed part of a record's main data. What follows it is the old row's replica identity.
const UPDATE_SIZE: usize = 14;
const DELETE_SIZE: usize = 8;

/// Heap has two resource managers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Heap,
    Heap2,
}

#[derive(Clone, Copy, Debug)]
pub struct HeapBlock<'a> {
    pub number: Block,
    /// Empty if there is an image, unless logical decoding needs it.
    pub data: &'a [u8],
    /// The page after the change.
    pub image: Option<&'a PageBytes>,
}

#[derive(Clone, Copy, Debug)]
pub struct HeapRecord<'a> {
    pub manager: Manager,
    pub info: u8,
    pub lsn: Lsn,
    pub xid: Xid,
    /// Its size in WAL, without its images.
    pub bytes: u64,
    pub main_data: &'a [u8],
    pub first: HeapBlock<'a>,
    /// For an update that leaves its page, the old one.
    pub second: Option<Block>,
}

pub enum Change<'a> {
    Insert(Vec<(Tid, Vec<u8>)>),
    Update(HeapUpdate<'a>),
    /// `identity` is the size of what logical decoding needs.
    Delete {
        tid: Tid,
        identity: usize,
    },
    Lock,
    Prune,
}

pub struct HeapUpdate<'a> {
    pub old: Tid,
    pub new: Tid,
    pub heap_only: bool,
    /// Logical decoding reads the record.
    pub logical: bool,
    /// The old version's replica identity, as a row.
    pub identity: Option<Vec<u8>>,
    flags: u8,
    block: HeapBlock<'a>,
}

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// A row from what a record has of it: five bytes of its header, then its body.
fn logged_row(data: &[u8]) -> Option<Vec<u8>> {
    let (&[.., data_at], body) = data.split_first_chunk::<5>()?;
    let header =
        Header { infomask2: u16_at(data, 0)?, infomask: u16_at(data, 2)?, data_at, ..Header::default() };
    let mut head = [0; HEADER_SIZE];
    header.write(&mut head);
    Some([&head, body].concat())
}

fn row_at(image: &PageBytes, line: Line) -> Option<&[u8]> {
    Some(Page::new(image).ok()?.row(line).ok()??.row.bytes())
}

impl<'a> HeapRecord<'a> {
    /// `None` for a record of another kind, or a malformed one.
    pub(super) fn change(&self) -> Option<Change<'a>> {
        match (self.manager, self.info & OPERATION) {
            (Manager::Heap, 0x00) => self.insert(),
            (Manager::Heap, 0x10) => {
                let identity = self.main_data.len().checked_sub(DELETE_SIZE)?;
                Some(Change::Delete { tid: self.tid_at(4)?, identity })
            }
            (Manager::Heap, 0x20) => self.update(false),
            (Manager::Heap, 0x40) => self.update(true),
            (Manager::Heap | Manager::Heap2, 0x60) => Some(Change::Lock),
            (Manager::Heap2, 0x10) => Some(Change::Prune),
            (Manager::Heap2, 0x50) => self.multi_insert(),
            _ => None,
        }
    }

    /// The row on the first page whose line number is at this place in the main data.
    fn tid_at(&self, at: usize) -> Option<Tid> {
        Some(Tid { block: self.first.number, line: u16_at(self.main_data, at)? })
    }

    fn insert(&self) -> Option<Change<'a>> {
        let tid = self.tid_at(0)?;
        let row = match self.first.image {
            Some(image) => row_at(image, tid.line)?.to_vec(),
            None => logged_row(self.first.data)?,
        };
        Some(Change::Insert(vec![(tid, row)]))
    }

    fn multi_insert(&self) -> Option<Change<'a>> {
        let mut at = 0;
        let mut row = |index: u16| {
            let tid = match self.info & INITIALISES_PAGE {
                0 => self.tid_at(4 + 2 * usize::from(index))?,
                _ => Tid { block: self.first.number, line: index + 1 },
            };
            if let Some(image) = self.first.image {
                return Some((tid, row_at(image, tid.line)?.to_vec()));
            }
            // Each row starts at an even offset, with the length of its body.
            let end = at + 7 + usize::from(u16_at(self.first.data, at)?);
            let row = logged_row(self.first.data.get(at + 2..end)?)?;
            at = end.next_multiple_of(2);
            Some((tid, row))
        };
        (0..u16_at(self.main_data, 2)?).map(&mut row).collect::<Option<_>>().map(Change::Insert)
    }

    fn update(&self, heap_only: bool) -> Option<Change<'a>> {
        let flags = *self.main_data.get(7)?;
        Some(Change::Update(HeapUpdate {
            old: Tid { block: self.second.unwrap_or(self.first.number), ..self.tid_at(4)? },
            new: self.tid_at(12)?,
            heap_only,
            logical: flags & HAS_WHOLE_ROW != 0,
            identity: logged_row(self.main_data.get(UPDATE_SIZE..)?),
            flags,
            block: self.first,
        }))
    }
}

impl HeapUpdate<'_> {
    /// Heap leaves out the column data that the two versions share at either end.
    pub(super) fn new_version(&self, old: Option<&Known>, written: Lsn) -> Option<Known> {
        if let Some(image) = self.block.image {
            return Some(Known::whole(row_at(image, self.new.line)?.to_vec(), written));
        }
        let mut data = self.block.data;
        let mut shared = |flag: u8| match self.flags & flag {
            0 => Some(0),
            _ => u16_at(data.split_off(..2)?, 0).map(usize::from),
        };
        let (prefix, suffix) = (shared(SHARES_PREFIX)?, shared(SHARES_SUFFIX)?);
        let logged = logged_row(data)?;
        let (head, middle) = logged.split_at(Row::new(&logged)?.header().data_at.into());

        let columns = old
            .and_then(|old| old.row.get(Row::new(&old.row)?.header().data_at.into()..))
            .filter(|columns| columns.len() >= prefix.max(suffix));
        let complete = prefix + suffix == 0 || columns.is_some() && old.is_some_and(|old| old.complete);
        let zeros = vec![0; if columns.is_some() { 0 } else { prefix.max(suffix) }];
        let columns = columns.unwrap_or(&zeros);
        let row = [head, &columns[..prefix], middle, &columns[columns.len() - suffix..]].concat();
        Some(Known { row, complete, written, folded: false })
    }
}
