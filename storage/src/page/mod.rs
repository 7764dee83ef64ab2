//! The layout of a table page, behind a checked view.

pub mod digest;
mod edit;
pub mod map;
pub mod space;

pub use edit::{Editor, PageMut};

use crate::ids::{Line, Lsn, Offset, Xid};
use crate::row::{Header, Row, aligned};
use serde::Serialize;

pub const PAGE_SIZE: usize = 8192;
pub const PAGE_HEADER_SIZE: usize = 24;
pub const LINE_SIZE: usize = 4;
/// Where the special area starts, and so where rows end.
pub const SPECIAL: usize = PAGE_SIZE - 8;
/// Heap's limit, which bitmap scans and index methods rely on.
pub const MAX_LINES: Line = 291;
pub const MAX_ROW_SIZE: usize = SPECIAL - aligned(PAGE_HEADER_SIZE + LINE_SIZE);
/// Heap's limit. A row that is longer than [`MAX_ROW_SIZE`] has a page in heap form to itself.
pub const LARGEST_ROW: usize = PAGE_SIZE - aligned(PAGE_HEADER_SIZE + LINE_SIZE);
pub const MAGIC: u16 = u16::from_le_bytes(*b"WD");
pub const VERSION: u8 = 2;

pub type PageBytes = [u8; PAGE_SIZE];

/// Where each field of the header and the special area lies.
pub(crate) mod at {
    pub const CHECKSUM: usize = 8;
    pub const FLAGS: usize = 10;
    pub const LOWER: usize = 12;
    pub const UPPER: usize = 14;
    pub const SPECIAL: usize = 16;
    pub const SIZE_AND_LAYOUT: usize = 18;
    pub const PRUNE_XID: usize = 20;
    pub const MAGIC: usize = super::SPECIAL;
    pub const VERSION: usize = MAGIC + 2;
    pub const LOCAL_FLAGS: usize = MAGIC + 3;
    pub const DIGEST: usize = MAGIC + 4;
    pub const INSERT_HINT: usize = MAGIC + 6;
}

/// Where the byte with [`REPAIRED`] lies, for the reader that clears it under a share lock.
pub const LOCAL_FLAGS_AT: usize = at::LOCAL_FLAGS;
/// Redo has written to this page without knowing that the rest of it was sound.
pub const REPAIRED: u8 = 1;
/// The page was repaired in format version 1, so its rows' update and lock fields were never proved.
pub const PARTLY_PROVED: u8 = 2;

/// How a page is laid out, and so what protects it in a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// As heap leaves it, with no special area. Page images protect it.
    Heap,
    /// Format version 1, whose digest covers only what never changes in a row.
    First,
    #[default]
    Current,
}

impl Form {
    /// The form of a page whose header is sound.
    #[inline]
    pub fn of(bytes: &PageBytes) -> Form {
        match (usize::from(get_u16(bytes, at::SPECIAL)), bytes[at::VERSION]) {
            (PAGE_SIZE, _) => Form::Heap,
            (_, 1) => Form::First,
            _ => Form::Current,
        }
    }

    /// The form of a vacant page that is given a row of `len` bytes.
    #[inline]
    pub fn for_row(len: usize) -> Form {
        if len > MAX_ROW_SIZE { Form::Heap } else { Form::Current }
    }

    /// Where the rows end.
    #[inline]
    pub fn end(self) -> usize {
        if self == Form::Heap { PAGE_SIZE } else { SPECIAL }
    }
}

/// The bits of the header's `pd_flags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// A hint: there may be free space among the rows.
    Holes = 1,
    /// A hint: the next update may find no room, so pruning is worth its record.
    Crowded = 2,
    AllVisible = 4,
}

/// What is wrong with a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the magic number is {0:#06x}, so this is not a wal_delta page")]
    Magic(u16),
    #[error("the page has format version {0}, and this library reads versions 1 to {VERSION}")]
    Version(u8),
    #[error("the page header is invalid")]
    Header,
    #[error("line pointer {0} is invalid")]
    Pointer(Line),
    #[error("the row at line {0} overlaps another")]
    Overlap(Line),
    #[error("the update chain through line {0} is broken")]
    Chain(Line),
    #[error("the row at line {0} has an impossible transaction ID")]
    Transaction(Line),
    #[error("the rows do not match the page's digest")]
    Digest,
}

impl Damage {
    pub fn line(self) -> Option<Line> {
        match self {
            Damage::Pointer(line) | Damage::Overlap(line) | Damage::Chain(line) => Some(line),
            Damage::Transaction(line) => Some(line),
            Damage::Magic(_) | Damage::Version(_) | Damage::Header | Damage::Digest => None,
        }
    }
}

/// A line pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pointer {
    Unused,
    Row {
        offset: u16,
        len: u16,
    },
    /// The start of a chain whose first versions are gone.
    Redirect(Line),
    /// No row, but indexes may still point here.
    Dead,
}

impl Pointer {
    #[inline]
    pub fn from_word(word: u32) -> Pointer {
        let (offset, len) = ((word & 0x7fff) as u16, (word >> 17) as u16);
        match word >> 15 & 3 {
            0 => Pointer::Unused,
            1 => Pointer::Row { offset, len },
            2 => Pointer::Redirect(offset),
            _ => Pointer::Dead,
        }
    }

    #[inline]
    pub(crate) fn to_word(self) -> u32 {
        match self {
            Pointer::Unused => 0,
            Pointer::Row { offset, len } => u32::from(offset) | 1 << 15 | u32::from(len) << 17,
            Pointer::Redirect(to) => u32::from(to) | 2 << 15,
            Pointer::Dead => 3 << 15,
        }
    }
}

#[inline]
pub(crate) fn get_u16(bytes: &PageBytes, at: usize) -> u16 {
    u16::from_le_bytes(bytes[at..at + 2].as_chunks().0[0])
}

#[inline]
fn get_u32(bytes: &PageBytes, at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].as_chunks().0[0])
}

/// The LSN in the header of any PostgreSQL page.
#[inline]
pub fn lsn(bytes: &PageBytes) -> Lsn {
    u64::from(get_u32(bytes, 0)) << 32 | u64::from(get_u32(bytes, 4))
}

/// The checksum stored in the header of any PostgreSQL page.
pub fn stored_checksum(bytes: &PageBytes) -> u16 {
    get_u16(bytes, at::CHECKSUM)
}

#[inline]
pub fn has_flag(bytes: &PageBytes, flag: Flag) -> bool {
    get_u16(bytes, at::FLAGS) & flag as u16 != 0
}

pub fn is_zero(bytes: &PageBytes) -> bool {
    get_u16(bytes, at::UPPER) == 0 && *bytes == [0; PAGE_SIZE]
}

/// Whether no line is in use. Another server may have such a page as zeros, or not at all.
#[inline]
pub fn is_vacant(bytes: &PageBytes) -> bool {
    !(1..SPECIAL).contains(&get_u16(bytes, at::UPPER).into()) && has_only_unused_lines(bytes)
}

#[inline(never)]
fn has_only_unused_lines(bytes: &PageBytes) -> bool {
    Page::new(bytes).is_ok_and(|page| (1..=page.lines).all(|line| page.pointer(line) == Pointer::Unused))
}

/// A row with its place on the page.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a> {
    pub line: Line,
    pub offset: Offset,
    pub row: Row<'a>,
}

/// A page whose header is sound. A page of zeros, which extending a file leaves, is an empty one.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    bytes: &'a PageBytes,
    lines: Line,
    upper: u16,
    /// Where the rows end.
    end: u16,
}

impl<'a> Page<'a> {
    #[inline]
    pub fn new(bytes: &'a PageBytes) -> Result<Page<'a>, Damage> {
        let current = get_u32(bytes, at::MAGIC) << 8 == (u32::from(MAGIC) | u32::from(VERSION) << 16) << 8;
        match Self::ending_at(SPECIAL, bytes) {
            Some(page) if current => Ok(page),
            _ => Self::unusual(bytes),
        }
    }

    /// A page of the current version that needs no proof, as nearly all are.
    #[inline]
    pub fn settled(bytes: &'a PageBytes) -> Option<Page<'a>> {
        let ([low, high], mask) = (MAGIC.to_le_bytes(), u32::from_le_bytes([!0, !0, !0, REPAIRED]));
        if get_u32(bytes, at::MAGIC) & mask != u32::from_le_bytes([low, high, VERSION, 0]) {
            return None;
        }
        Self::ending_at(SPECIAL, bytes)
    }

    #[inline]
    fn ending_at(end: usize, bytes: &'a PageBytes) -> Option<Page<'a>> {
        let (lower, upper) = (usize::from(get_u16(bytes, at::LOWER)), get_u16(bytes, at::UPPER));
        // Rotating takes a remainder to the top, where it fails the comparison.
        let lines = (lower.wrapping_sub(PAGE_HEADER_SIZE) as u32).rotate_right(LINE_SIZE.ilog2());
        let sound = usize::from(get_u16(bytes, at::SPECIAL)) == end
            && lines <= u32::from(MAX_LINES)
            && usize::from(upper.rotate_right(3)) <= end / 8
            && lower <= usize::from(upper);
        sound.then_some(Page { bytes, lines: lines as Line, upper, end: end as u16 })
    }

    #[cold]
    fn unusual(bytes: &'a PageBytes) -> Result<Page<'a>, Damage> {
        let (magic, version) = (get_u16(bytes, at::MAGIC), bytes[at::VERSION]);
        if let Some(page) = Self::ending_at(PAGE_SIZE, bytes) {
            // Heap may have anything in its last bytes, but not the digest of the rows before them.
            let own = Page { end: SPECIAL as u16, ..page };
            let is_own = magic == MAGIC && own.upper < own.end && digest::of_page(own) == Ok(own.digest());
            return if is_own { Err(Damage::Header) } else { Ok(page) };
        }
        match (magic, version) {
            _ if is_zero(bytes) => Ok(Page { bytes, lines: 0, upper: SPECIAL as u16, end: SPECIAL as u16 }),
            (MAGIC, 1..=VERSION) => Self::ending_at(SPECIAL, bytes).ok_or(Damage::Header),
            (MAGIC, _) => Err(Damage::Version(version)),
            _ => Err(Damage::Magic(magic)),
        }
    }

    pub fn bytes(&self) -> &'a PageBytes {
        self.bytes
    }

    #[inline]
    pub fn form(&self) -> Form {
        Form::of(self.bytes)
    }

    /// Where the rows end.
    #[inline]
    pub fn end(&self) -> usize {
        usize::from(self.end)
    }

    /// Whether the page is all zeros.
    #[inline]
    pub fn is_new(&self) -> bool {
        get_u16(self.bytes, at::UPPER) == 0
    }

    /// How many line pointers there are.
    #[inline]
    pub fn lines(&self) -> Line {
        self.lines
    }

    /// No row starts before this.
    #[inline]
    pub fn upper(&self) -> usize {
        usize::from(self.upper)
    }

    /// The free bytes between the line pointers and the rows.
    #[inline]
    pub fn gap(&self) -> usize {
        self.upper() - PAGE_HEADER_SIZE - usize::from(self.lines) * LINE_SIZE
    }

    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        has_flag(self.bytes, flag)
    }

    /// A hint: the oldest transaction whose end may leave something to prune.
    #[inline]
    pub fn prune_xid(&self) -> Xid {
        Xid(get_u32(self.bytes, at::PRUNE_XID))
    }

    #[inline]
    pub fn digest(&self) -> u16 {
        if self.end() == SPECIAL { get_u16(self.bytes, at::DIGEST) } else { 0 }
    }

    /// A hint: the first line pointer that may be free.
    #[inline]
    pub fn insert_hint(&self) -> Line {
        if self.end() == SPECIAL { get_u16(self.bytes, at::INSERT_HINT) } else { 1 }
    }

    /// [`REPAIRED`] and [`PARTLY_PROVED`], which no record writes.
    #[inline]
    pub fn local_flags(&self) -> u8 {
        if self.end() == SPECIAL { self.bytes[at::LOCAL_FLAGS] } else { 0 }
    }

    #[inline]
    pub fn is_repaired(&self) -> bool {
        self.local_flags() & REPAIRED != 0
    }

    /// A line past the end is unused: vacuum shortens the array.
    #[inline]
    pub fn pointer(&self, line: Line) -> Pointer {
        if line == 0 || line > self.lines {
            return Pointer::Unused;
        }
        Pointer::from_word(get_u32(self.bytes, PAGE_HEADER_SIZE + usize::from(line - 1) * LINE_SIZE))
    }

    /// The row at a line, if it has one.
    #[inline(always)]
    pub fn row(&self, line: Line) -> Result<Option<Stored<'a>>, Damage> {
        let Pointer::Row { offset, len } = self.pointer(line) else { return Ok(None) };
        let start = usize::from(offset);
        if offset >= self.upper
            && offset.is_multiple_of(8)
            && let Some(bytes) = self.bytes.get(start..start + usize::from(len))
            && start + bytes.len() <= self.end()
            && let Some(row) = Row::new(bytes)
        {
            return Ok(Some(Stored { line, offset: Offset::from_bytes(start), row }));
        }
        Err(Damage::Pointer(line))
    }

    /// The header of a row that has been found before.
    #[inline]
    pub(crate) fn header_at(&self, offset: Offset) -> Option<Header> {
        self.bytes[offset.get()..].first_chunk().map(Header::from_bytes)
    }

    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = Result<Stored<'a>, Damage>> + use<'a> {
        Rows { page: *self, line: 0 }
    }

    /// The length of the longest row, or 0. Line pointers without a row have no length.
    pub fn longest_row_len(&self) -> usize {
        let pointers = self.bytes[PAGE_HEADER_SIZE..].as_chunks::<LINE_SIZE>().0.iter();
        // Signed, because baseline x86-64 can compare only those several at a time.
        let lens = pointers.take(self.lines.into()).map(|word| (u32::from_le_bytes(*word) >> 17) as i16);
        lens.fold(0, i16::max) as usize
    }

    /// A page in heap form has no digest, and passes.
    pub fn check_digest(&self) -> Result<(), Damage> {
        let computed = match self.form() {
            _ if self.is_new() => return Ok(()),
            Form::Heap => return Ok(()),
            Form::First => digest::of_first_format(*self)?,
            Form::Current => digest::of_page(*self)?,
        };
        if computed == self.digest() { Ok(()) } else { Err(Damage::Digest) }
    }
}

/// Written out because the compiler leaves a call per row in the adapters that would do the same.
struct Rows<'a> {
    page: Page<'a>,
    line: Line,
}

impl<'a> Iterator for Rows<'a> {
    type Item = Result<Stored<'a>, Damage>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while self.line < self.page.lines {
            self.line += 1;
            if let Some(found) = self.page.row(self.line).transpose() {
                return Some(found);
            }
        }
        None
    }
}
