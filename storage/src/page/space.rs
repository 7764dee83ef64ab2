//! Where a new row goes on a page. Rows seldom move, so free space is a gap and some holes.

use crate::ids::{Line, Offset};
use crate::page::{
    Damage, Flag, Form, LINE_SIZE, MAX_LINES, MAX_ROW_SIZE, PAGE_HEADER_SIZE, PAGE_SIZE, Page, Pointer,
    SPECIAL, is_vacant,
};
use crate::row::{HEADER_SIZE, aligned};

/// What the free space map is told of an empty page: the least that satisfies any request.
pub const EMPTY_PAGE: usize = MAX_ROW_SIZE + 8;
/// A page with less free space than this is worth pruning.
pub const LITTLE_ROOM: usize = PAGE_SIZE / 10;
/// A busy page is pruned about once in so many updates, so that readers walk short chains.
const LONG_CHAIN: Line = 32;
const SMALLEST_ROW: usize = aligned(HEADER_SIZE);
/// The default reserve is kept only where it costs at most this much of a page.
const MAX_DEFAULT_RESERVE: usize = PAGE_SIZE / 4;
/// Up to this size of row, the default reserve adds at most a tenth to a table.
const SMALL_ROW: usize = aligned(500);
/// A page with this much free space takes any row that fits, whatever the reserve.
const NEARLY_EMPTY: usize = MAX_ROW_SIZE - MAX_LINES as usize / 8 * LINE_SIZE;

/// How much room inserts leave for updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reserve {
    /// Room for one more row of the size being inserted, and for a second line pointer per row.
    OneRow,
    /// What a fillfactor asks for, in percent of the page that inserts may fill.
    Fillfactor(u8),
}

impl Reserve {
    pub const NONE: Reserve = Reserve::Fillfactor(100);

    /// The bytes to leave free after inserting a row of `len` bytes.
    #[inline]
    pub fn bytes(self, len: usize) -> usize {
        match self {
            Reserve::OneRow => DEFAULT_RESERVES.get(len.div_ceil(8)).map_or(0, |&bytes| bytes.into()),
            Reserve::Fillfactor(percent) => PAGE_SIZE * usize::from(100u8.saturating_sub(percent)) / 100,
        }
    }

    /// The free bytes that a page needs to take an insert of `len` bytes.
    #[inline]
    pub fn needed(self, len: usize) -> usize {
        (aligned(len) + self.bytes(len)).min(NEARLY_EMPTY.max(aligned(len)))
    }
}

/// Whether `free` bytes are too few for a page whose next version may have `next`. A `busy` one has several to prune.
#[inline]
pub fn is_short(free: usize, next: usize, busy: bool) -> bool {
    // Below the reserve, that version would take the bytes that are kept for line pointers. A busy page keeps more,
    // in case that others have it pinned when it is due.
    free < Reserve::OneRow.bytes(next) || busy && free + next < LITTLE_ROOM
}

/// The size to be ready for where rows change their length, and the longest has `len` bytes.
#[inline]
pub fn grown(len: usize) -> usize {
    aligned(len + len / 8)
}

/// [`Reserve::OneRow`] for each aligned size of row that has one.
static DEFAULT_RESERVES: [u16; MAX_DEFAULT_RESERVE / 8] = {
    let mut reserves = [0; MAX_DEFAULT_RESERVE / 8];
    let mut index = 0;
    while index < reserves.len() {
        reserves[index] =
            default_reserve(if 8 * index < SMALLEST_ROW { SMALLEST_ROW } else { 8 * index }) as u16;
        index += 1;
    }
    reserves
};

const fn default_reserve(size: usize) -> usize {
    // An updated row keeps a redirect, and a hole cannot take a line pointer.
    let rows = PAGE_SIZE / (size + 2 * LINE_SIZE);
    let redirects = if 2 * rows < MAX_LINES as usize { rows } else { MAX_LINES as usize - rows };
    let wanted = size + (1 + redirects) * LINE_SIZE;
    // Some redirects go without room where it would make a table of small rows a tenth larger than heap.
    let on_heap = (PAGE_SIZE - PAGE_HEADER_SIZE) / (size + LINE_SIZE);
    let spare = (SPECIAL - PAGE_HEADER_SIZE).saturating_sub((10 * on_heap).div_ceil(11) * (size + LINE_SIZE));
    if size <= SMALL_ROW && spare < wanted {
        spare
    } else if wanted <= MAX_DEFAULT_RESERVE {
        wanted
    } else {
        0
    }
}

/// The place given to a new row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: Line,
    pub offset: Offset,
    /// The line is a new last one.
    pub last_line: bool,
    /// No row lies before this one.
    pub lowest: bool,
}

/// The places of equal rows that follow one another at the top of the gap.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub(crate) line: Line,
    pub(crate) upper: usize,
    pub(crate) len: usize,
    pub(crate) count: usize,
}

impl Run {
    #[inline]
    pub fn places(self) -> impl ExactSizeIterator<Item = Place> + DoubleEndedIterator {
        (0..self.count).map(move |index| Place {
            line: self.line + index as Line,
            offset: Offset::from_bytes(self.upper - (index + 1) * aligned(self.len)),
            last_line: true,
            lowest: true,
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Hole {
    start: u16,
    len: u16,
}

/// The free space of one page. It stays true while rows are added only through [`Space::take`].
#[derive(Clone, Debug, Default)]
pub struct Space {
    lines: Line,
    /// The line that the next row gets. Past `lines`, it is a new one.
    next_line: Line,
    /// Where the gap ends.
    upper: usize,
    holes: Vec<Hole>,
    hole_bytes: usize,
    largest_taken: usize,
}

impl Space {
    pub const NONE: Space =
        Space { lines: 0, next_line: 0, upper: 0, holes: Vec::new(), hole_bytes: 0, largest_taken: 0 };

    /// Trusts the page's hints, which can only hide free space.
    #[inline(always)]
    pub fn of(page: &Page<'_>) -> Result<Space, Damage> {
        if is_vacant(page.bytes()) {
            // The next record initialises the page.
            return Ok(Space { next_line: 1, upper: SPECIAL, ..Space::default() });
        }
        let mut space = Space { lines: page.lines(), upper: page.upper(), ..Space::default() };
        space.seek_line(page, page.insert_hint().max(1));
        if page.has(Flag::Holes) {
            space.find_holes(page)?;
        }
        Ok(space)
    }

    /// The space of a vacant page depends on its first row, which has `len` bytes.
    #[inline]
    pub fn for_row(self, len: usize) -> Space {
        if self.lines == 0 { Space { upper: Form::for_row(len).end(), ..self } } else { self }
    }

    /// Ignores the hints, and so checks every line pointer.
    pub fn exact(page: &Page<'_>) -> Result<Space, Damage> {
        let mut space = Space { lines: page.lines(), upper: page.upper(), ..Space::default() };
        space.seek_line(page, 1);
        space.find_holes(page)?;
        Ok(space)
    }

    #[inline]
    fn seek_line(&mut self, page: &Page<'_>, first: Line) {
        self.next_line = first.min(self.lines + 1);
        while self.next_line <= self.lines && page.pointer(self.next_line) != Pointer::Unused {
            self.next_line += 1;
        }
    }

    /// Rows are disjoint exactly if their starts and ends alternate, so two bitmaps sort them.
    fn find_holes(&mut self, page: &Page<'_>) -> Result<(), Damage> {
        const WORDS: usize = PAGE_SIZE / 8 / 64 + 1;
        let (mut starts, mut ends) = ([0u64; WORDS], [0u64; WORDS]);
        let mut used = 0;
        for line in 1..page.lines() + 1 {
            let Pointer::Row { offset, len } = page.pointer(line) else { continue };
            let (start, size) = (usize::from(offset), aligned(usize::from(len)));
            if start < page.upper() || start % 8 != 0 || size < SMALLEST_ROW || start + size > page.end() {
                return Err(Damage::Pointer(line));
            }
            let (first, past) = (start / 8, (start + size) / 8);
            starts[first / 64] |= 1 << (first % 64);
            ends[past / 64] |= 1 << (past % 64);
            used += size;
        }
        // The gap and the special area count as rows, so that holes next to them are found too.
        ends[self.upper / 8 / 64] |= 1 << (self.upper / 8 % 64);
        starts[page.end() / 8 / 64] |= 1 << (page.end() / 8 % 64);
        let mut free = 0;
        for word in 0..WORDS {
            (starts[word], ends[word]) = (starts[word] & !ends[word], ends[word] & !starts[word]);
        }
        for (end, next) in set_bits(&ends).zip(set_bits(&starts)) {
            let len = next.checked_sub(end).ok_or_else(|| overlap(page))? * 8;
            free += len;
            if len >= SMALLEST_ROW {
                self.holes.push(Hole { start: (end * 8) as u16, len: len as u16 });
                self.hole_bytes += len;
            }
        }
        if used + free == page.end() - self.upper { Ok(()) } else { Err(overlap(page)) }
    }

    /// The room between the line pointers, the next row's included, and the rows.
    #[inline]
    fn gap(&self) -> Option<usize> {
        let lines = self.lines.max(self.next_line);
        let lower = PAGE_HEADER_SIZE + usize::from(lines) * LINE_SIZE;
        self.upper.checked_sub(lower).filter(|_| lines <= MAX_LINES)
    }

    pub fn has_holes(&self) -> bool {
        !self.holes.is_empty()
    }

    /// The first free line pointer.
    pub fn next_line(&self) -> Line {
        self.next_line
    }

    /// All the bytes that rows could use.
    #[inline]
    pub fn total(&self) -> usize {
        self.gap().map_or(0, |gap| gap + self.hole_bytes)
    }

    /// The size of the largest row that fits.
    pub fn largest(&self) -> usize {
        let hole = self.holes.iter().map(|hole| usize::from(hole.len)).max().unwrap_or(0);
        self.gap().map_or(0, |gap| hole.max(gap / 8 * 8))
    }

    #[inline]
    pub fn fits(&self, len: usize) -> bool {
        let size = aligned(len);
        self.gap().is_some_and(|gap| gap >= size || self.holes.iter().rev().any(|hole| hole.holds(size)))
    }

    /// Whether an insert of `len` bytes fits and leaves the reserve.
    #[inline]
    pub fn admits(&self, len: usize, reserve: Reserve) -> bool {
        self.total() >= reserve.needed(len) && self.fits(len)
    }

    /// As [`Space::admits`], with a default reserve that holds [`Space::next_version_len`].
    #[inline(always)]
    pub fn admits_on(&self, page: &Page<'_>, len: usize, reserve: Reserve) -> bool {
        // Whatever the rows, no default reserve is larger than this.
        let ample = 3 * aligned(len) + usize::from(MAX_LINES / 2 + 1) * LINE_SIZE;
        match reserve {
            Reserve::OneRow if self.total() >= ample => self.fits(len),
            Reserve::OneRow => {
                self.admits(len, reserve)
                    && self.total() >= aligned(len) + reserve.bytes(self.next_version_len(page, len))
            }
            Reserve::Fillfactor(_) => self.admits(len, reserve),
        }
    }

    /// The size of update that the page should be ready for, given one of its rows: that of its
    /// largest row, up to twice `len`. The rows are not looked at while any such size would fit.
    #[inline]
    fn next_version_len(&self, page: &Page<'_>, len: usize) -> usize {
        if self.total() >= 2 * aligned(len) + Reserve::OneRow.bytes(len) {
            return len;
        }
        self.longest_version(page, len)
    }

    #[inline]
    fn longest_version(&self, page: &Page<'_>, len: usize) -> usize {
        page.longest_row_len().max(self.largest_taken).clamp(len, 2 * len)
    }

    /// What to tell the free space map, which is asked for [`Reserve::needed`] bytes. Holes count
    /// in full, since an insert that finds the room in pieces joins them.
    pub fn advertised(&self) -> usize {
        match self.gap() {
            // Joining makes room for a line pointer too.
            None if self.next_line <= MAX_LINES => self.hole_bytes.saturating_sub(aligned(LINE_SIZE)),
            _ if self.total() >= MAX_ROW_SIZE => EMPTY_PAGE,
            _ => self.total(),
        }
    }

    /// Whether the page would admit a row of `len` bytes only once its holes were joined.
    #[inline]
    pub fn is_in_pieces(&self, len: usize, reserve: Reserve) -> bool {
        self.has_holes() && !self.fits(len) && self.advertised() >= reserve.needed(len)
    }

    /// Whether the page should be pruned as soon as it can be, now that an update has taken `line` and changed a
    /// row's length from `before` to `len`. Each pruning costs a record, so a page with one dead version and room
    /// for the next is left alone.
    #[inline]
    pub fn is_crowded(&self, page: &Page<'_>, line: Line, [before, len]: [usize; 2]) -> bool {
        let mut next = self.next_version_len(page, len);
        if before != len && self.gap().is_none_or(|gap| gap < LITTLE_ROOM) {
            next = next.max(grown(page.longest_row_len()).min(LITTLE_ROOM));
        }
        let busy = before != len || page.prune_xid().is_valid();
        !self.fits(next) || is_short(self.total(), next, busy) || busy && line.is_multiple_of(LONG_CHAIN)
    }

    /// Gives a row of `len` bytes the smallest hole that holds it, or else the top of the gap.
    #[inline(always)]
    pub fn take(&mut self, page: &Page<'_>, len: usize) -> Option<Place> {
        let (size, gap) = (aligned(len), self.gap()?);
        let start = match self.take_hole(size) {
            Some(start) => start,
            None => {
                self.upper -= Some(size).filter(|&size| size <= gap)?;
                self.upper
            }
        };
        self.largest_taken = self.largest_taken.max(len);
        let line = self.next_line;
        let last_line = line > self.lines;
        self.lines = self.lines.max(line);
        if last_line {
            self.next_line += 1;
        } else {
            self.seek_line(page, line + 1);
        }
        Some(Place { line, offset: Offset::from_bytes(start), last_line, lowest: start == self.upper })
    }

    /// The places that [`Space::admits_on`] and [`Space::take`] would give to rows of `len` bytes, one by one. There
    /// are none on a page with a hole or a free line.
    pub fn run(&self, page: &Page<'_>, len: usize, reserve: Reserve) -> Run {
        let size = aligned(len);
        let kept = reserve.bytes(len).max(reserve.bytes(self.longest_version(page, len)));
        let gap = self.gap().filter(|_| self.holes.is_empty() && self.next_line > self.lines).unwrap_or(0);
        // The gap already allows for the first row's line pointer.
        let fitting = (gap + LINE_SIZE).saturating_sub(kept) / (size + LINE_SIZE);
        let count = fitting.min(MAX_LINES.saturating_sub(self.lines).into());
        Run { line: self.next_line, upper: self.upper, len, count }
    }

    /// Takes the places of a run that this space has just given.
    pub fn take_run(&mut self, run: Run) {
        if let Some(last) = run.places().next_back() {
            (self.lines, self.next_line, self.upper) = (last.line, last.line + 1, last.offset.get());
            self.largest_taken = self.largest_taken.max(run.len);
        }
    }

    #[inline]
    fn take_hole(&mut self, size: usize) -> Option<usize> {
        let mut best: Option<(usize, u16)> = None;
        for (index, hole) in self.holes.iter().enumerate().rev() {
            if hole.holds(size) && best.is_none_or(|(_, len)| hole.len < len) {
                best = Some((index, hole.len));
                if usize::from(hole.len) == size {
                    break;
                }
            }
        }
        let index = best?.0;
        let hole = &mut self.holes[index];
        hole.len -= size as u16;
        self.hole_bytes -= size;
        let start = usize::from(hole.start + hole.len);
        if !hole.holds(SMALLEST_ROW) {
            self.hole_bytes -= usize::from(self.holes.swap_remove(index).len);
        }
        Some(start)
    }
}

impl Hole {
    #[inline]
    fn holds(self, size: usize) -> bool {
        usize::from(self.len) >= size
    }
}

fn set_bits(words: &[u64]) -> impl Iterator<Item = usize> {
    words.iter().enumerate().flat_map(|(index, &word)| {
        let nonzero = |word: u64| (word != 0).then_some(word);
        std::iter::successors(nonzero(word), move |&rest| nonzero(rest & (rest - 1)))
            .map(move |rest| index * 64 + rest.trailing_zeros() as usize)
    })
}

/// Names a row that shares bytes with an earlier one.
#[cold]
fn overlap(page: &Page<'_>) -> Damage {
    let extent = |line| match page.pointer(line) {
        Pointer::Row { offset, len } => usize::from(offset)..usize::from(offset) + usize::from(len),
        _ => 0..0,
    };
    let clash = |a: Line, b: Line| extent(a).start < extent(b).end && extent(b).start < extent(a).end;
    let line = (1..=page.lines()).find(|&line| (1..line).any(|earlier| clash(earlier, line)));
    line.map_or(Damage::Header, Damage::Overlap)
}
