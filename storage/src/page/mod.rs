//! The layout of a table page, behind a checked view for readers and plain setters for `apply`.

pub mod digest;
pub mod map;
pub mod space;

use crate::ids::{Line, Lsn, Offset, Xid};
use crate::row::{HEADER_SIZE, Header, Row, aligned};
use serde::Serialize;

pub const PAGE_SIZE: usize = 8192;
pub const PAGE_HEADER_SIZE: usize = 24;
pub const LINE_SIZE: usize = 4;
/// Where the special area starts, and so where rows end.
pub const SPECIAL: usize = PAGE_SIZE - 8;
/// Heap's limit, which bitmap scans and index methods rely on.
pub const MAX_LINES: Line = 291;
pub const MAX_ROW_SIZE: usize = SPECIAL - aligned(PAGE_HEADER_SIZE + LINE_SIZE);
pub const MAGIC: u16 = u16::from_le_bytes(*b"WD");
pub const VERSION: u8 = 1;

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
const CORE_LAYOUT_VERSION: u16 = 4;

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
    #[error("the page has format version {0}, and this library reads version {VERSION}")]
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
    #[inline(always)]
    pub(crate) fn from_word(word: u32) -> Pointer {
        let (offset, len) = ((word & 0x7fff) as u16, (word >> 17) as u16);
        match word >> 15 & 3 {
            0 => Pointer::Unused,
            1 => Pointer::Row { offset, len },
            2 => Pointer::Redirect(offset),
            _ => Pointer::Dead,
        }
    }

    #[inline(always)]
    fn to_word(self) -> u32 {
        match self {
            Pointer::Unused => 0,
            Pointer::Row { offset, len } => u32::from(offset) | 1 << 15 | u32::from(len) << 17,
            Pointer::Redirect(to) => u32::from(to) | 2 << 15,
            Pointer::Dead => 3 << 15,
        }
    }
}

#[inline(always)]
pub(crate) fn get_u16(bytes: &PageBytes, at: usize) -> u16 {
    u16::from_le_bytes(bytes[at..at + 2].as_chunks().0[0])
}

#[inline(always)]
fn get_u32(bytes: &PageBytes, at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].as_chunks().0[0])
}

/// The LSN in the header of any PostgreSQL page.
#[inline(always)]
pub fn lsn(bytes: &PageBytes) -> Lsn {
    u64::from(get_u32(bytes, 0)) << 32 | u64::from(get_u32(bytes, 4))
}

/// The checksum stored in the header of any PostgreSQL page.
pub fn stored_checksum(bytes: &PageBytes) -> u16 {
    get_u16(bytes, at::CHECKSUM)
}

#[inline(always)]
pub fn has_flag(bytes: &PageBytes, flag: Flag) -> bool {
    get_u16(bytes, at::FLAGS) & flag as u16 != 0
}

pub fn is_zero(bytes: &PageBytes) -> bool {
    get_u16(bytes, at::UPPER) == 0 && *bytes == [0; PAGE_SIZE]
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
}

impl<'a> Page<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a PageBytes) -> Result<Page<'a>, Damage> {
        let (lower, upper) = (usize::from(get_u16(bytes, at::LOWER)), get_u16(bytes, at::UPPER));
        // Rotating takes a remainder to the top, where it fails the comparison.
        let lines = (lower.wrapping_sub(PAGE_HEADER_SIZE) as u32).rotate_right(LINE_SIZE.ilog2());
        let sound = get_u32(bytes, at::MAGIC) << 8 == (u32::from(MAGIC) | u32::from(VERSION) << 16) << 8
            && usize::from(get_u16(bytes, at::SPECIAL)) == SPECIAL
            && lines <= u32::from(MAX_LINES)
            && usize::from(upper.rotate_right(3)) <= SPECIAL / 8
            && lower <= usize::from(upper);
        if !sound {
            return match Self::unusual(bytes) {
                None => Ok(Page { bytes, lines: 0, upper: SPECIAL as u16 }),
                Some(damage) => Err(damage),
            };
        }
        Ok(Page { bytes, lines: lines as Line, upper })
    }

    #[cold]
    fn unusual(bytes: &PageBytes) -> Option<Damage> {
        match (get_u16(bytes, at::MAGIC), bytes[at::VERSION]) {
            _ if is_zero(bytes) => None,
            (MAGIC, VERSION) => Some(Damage::Header),
            (MAGIC, version) => Some(Damage::Version(version)),
            (magic, _) => Some(Damage::Magic(magic)),
        }
    }

    pub fn bytes(&self) -> &'a PageBytes {
        self.bytes
    }

    /// Whether the page is all zeros, so that its first change must initialise it.
    #[inline(always)]
    pub fn is_new(&self) -> bool {
        get_u16(self.bytes, at::UPPER) == 0
    }

    /// How many line pointers there are.
    #[inline(always)]
    pub fn lines(&self) -> Line {
        self.lines
    }

    /// No row starts before this.
    #[inline(always)]
    pub fn upper(&self) -> usize {
        usize::from(self.upper)
    }

    /// The free bytes between the line pointers and the rows.
    #[inline(always)]
    pub fn gap(&self) -> usize {
        self.upper() - PAGE_HEADER_SIZE - usize::from(self.lines) * LINE_SIZE
    }

    #[inline(always)]
    pub fn has(&self, flag: Flag) -> bool {
        has_flag(self.bytes, flag)
    }

    /// A hint: the oldest transaction whose end may leave something to prune.
    #[inline(always)]
    pub fn prune_xid(&self) -> Xid {
        Xid(get_u32(self.bytes, at::PRUNE_XID))
    }

    #[inline(always)]
    pub fn digest(&self) -> u16 {
        get_u16(self.bytes, at::DIGEST)
    }

    /// A hint: the first line pointer that may be free.
    #[inline(always)]
    pub fn insert_hint(&self) -> Line {
        get_u16(self.bytes, at::INSERT_HINT)
    }

    #[inline(always)]
    pub fn is_repaired(&self) -> bool {
        self.bytes[at::LOCAL_FLAGS] & REPAIRED != 0
    }

    /// A line past the end is unused: vacuum shortens the array.
    #[inline(always)]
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
            && let Some(bytes) = self.bytes[..SPECIAL].get(start..start + usize::from(len))
            && let Some(row) = Row::new(bytes)
        {
            return Ok(Some(Stored { line, offset: Offset::from_bytes(start), row }));
        }
        Err(Damage::Pointer(line))
    }

    #[inline(always)]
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

    /// The average length of the rows, if there are any.
    pub fn mean_row_len(&self) -> Option<usize> {
        let (bytes, rows) =
            (1..self.lines + 1).fold((0, 0), |(bytes, rows), line| match self.pointer(line) {
                Pointer::Row { len, .. } => (bytes + usize::from(len), rows + 1),
                _ => (bytes, rows),
            });
        usize::checked_div(bytes, rows)
    }

    /// The digest that the stored rows add up to.
    pub fn computed_digest(&self) -> Result<u16, Damage> {
        let mut sum = 0u16;
        for stored in self.rows() {
            sum = sum.wrapping_add(digest::of_stored(&stored?));
        }
        Ok(sum)
    }

    pub fn check_digest(&self) -> Result<(), Damage> {
        if self.computed_digest()? == self.digest() { Ok(()) } else { Err(Damage::Digest) }
    }
}

/// Written out because the compiler leaves a call per row in the adapters that would do the same.
struct Rows<'a> {
    page: Page<'a>,
    line: Line,
}

impl<'a> Iterator for Rows<'a> {
    type Item = Result<Stored<'a>, Damage>;

    #[inline(always)]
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

/// Writes fields of a page, whatever it holds.
pub struct PageMut<'a>(pub &'a mut PageBytes);

impl PageMut<'_> {
    #[inline(always)]
    pub(crate) fn put_u16(&mut self, at: usize, value: u16) {
        self.0[at..at + 2].copy_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn put_u32(&mut self, at: usize, value: u32) {
        self.0[at..at + 4].copy_from_slice(&value.to_le_bytes());
    }

    /// Makes an empty page of core's kind, whose special area starts at `special`.
    pub(crate) fn init_plain(&mut self, special: usize) {
        self.0.fill(0);
        self.set_line_count(0);
        self.set_upper(special);
        self.put_u16(at::SPECIAL, special as u16);
        self.put_u16(at::SIZE_AND_LAYOUT, PAGE_SIZE as u16 | CORE_LAYOUT_VERSION);
    }

    /// Makes an empty table page.
    pub fn init(&mut self) {
        self.init_plain(SPECIAL);
        self.put_u16(at::MAGIC, MAGIC);
        self.0[at::VERSION] = VERSION;
        self.set_insert_hint(1);
    }

    #[inline(always)]
    pub fn set_lsn(&mut self, lsn: Lsn) {
        self.put_u32(0, (lsn >> 32) as u32);
        self.put_u32(4, lsn as u32);
    }

    #[inline(always)]
    pub fn set_flag(&mut self, flag: Flag, on: bool) {
        let others = get_u16(self.0, at::FLAGS) & !(flag as u16);
        self.put_u16(at::FLAGS, others | if on { flag as u16 } else { 0 });
    }

    #[inline(always)]
    pub fn set_prune_xid(&mut self, xid: Xid) {
        self.put_u32(at::PRUNE_XID, xid.0);
    }

    /// Notes that there will be something to prune once `xid` is past.
    #[inline(always)]
    pub(crate) fn expect_pruning(&mut self, xid: Xid) {
        self.set_prune_xid(Xid(get_u32(self.0, at::PRUNE_XID)).oldest(xid));
    }

    #[inline(always)]
    pub(crate) fn set_line_count(&mut self, lines: Line) {
        self.put_u16(at::LOWER, (PAGE_HEADER_SIZE + usize::from(lines) * LINE_SIZE) as u16);
    }

    #[inline(always)]
    pub(crate) fn set_upper(&mut self, upper: usize) {
        self.put_u16(at::UPPER, upper as u16);
    }

    #[inline(always)]
    pub(crate) fn set_digest(&mut self, digest: u16) {
        self.put_u16(at::DIGEST, digest);
    }

    #[inline(always)]
    pub fn set_insert_hint(&mut self, line: Line) {
        self.put_u16(at::INSERT_HINT, line);
    }

    /// The caller has checked that `line` is from 1 to [`MAX_LINES`].
    #[inline(always)]
    pub(crate) fn set_pointer(&mut self, line: Line, pointer: Pointer) {
        self.put_u32(PAGE_HEADER_SIZE + usize::from(line - 1) * LINE_SIZE, pointer.to_word());
    }

    /// Changes the header at `offset`. Returns `None` if a header there would pass the rows' end.
    #[inline(always)]
    pub fn edit_header(&mut self, offset: Offset, edit: impl FnOnce(&mut Header)) -> Option<()> {
        let bytes = self.0[..SPECIAL].get_mut(offset.get()..)?.first_chunk_mut::<HEADER_SIZE>()?;
        let mut header = Header::from_bytes(bytes);
        edit(&mut header);
        header.write(bytes);
        Some(())
    }
}
