//! Which rows change place while a page is pruned, and how redo gets each there without an image.
//!
//! An update puts the new version in free space, and pruning leaves a hole where the old one was. Taking the
//! new version *home*, to that hole, settles it if it was borrowed and gives the page its room back. Holes that
//! remain are joined only when their room is wanted, by moving the rows that cost least.

use super::prune::Pruning;
use crate::ids::{Block, Line, Offset};
use crate::mvcc::chain::PerLine;
use crate::mvcc::fresh::Epoch;
use crate::page::space::Reserve;
use crate::page::{Damage, Form, LINE_SIZE, MAX_LINES, PAGE_HEADER_SIZE, Page, Pointer, Stored};
use crate::row::aligned;

/// About what a move takes in its record, besides any of the row's bytes.
const MOVE_SIZE: usize = 8;
/// The cost of a row that must stay.
const PINNED: usize = 1 << 20;

/// Moves are made in order, and each leaves every other row whole.
#[derive(Clone, Copy, Debug)]
pub struct Move<'a> {
    pub row: Stored<'a>,
    pub to: Offset,
    pub way: Way<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Way<'a> {
    /// Redo copies the row from here. It is fresh (R4).
    Copy(Offset),
    /// The record has the bytes that differ from this removed row, which lay at the new place (B4).
    Fold(Stored<'a>),
    /// The record has the row's body, and so settles it (B3).
    Whole,
}

/// What the page should have room for, in one piece, afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    /// Nothing, as after vacuum.
    AsItFalls,
    /// A new version of its longest row, if that is cheap.
    ForUpdate,
    /// A row of this length, which is waiting.
    ForRow(usize),
}

/// `pruning` is from [`super::prune::plan`], or removes no row.
#[inline]
pub fn plan<'a>(
    page: Page<'a>,
    block: Block,
    pruning: &Pruning,
    epoch: Epoch,
    room: Room,
) -> Result<Vec<Move<'a>>, Damage> {
    let waiting = matches!(room, Room::ForRow(_));
    let is_ready =
        || aligned(pruning.longest_removed) >= aligned(pruning.longest_kept) && page.gap() >= LINE_SIZE;
    if page.form() == Form::Heap
        || !waiting && (pruning.removed == 0 || !pruning.keeps_borrowed && is_ready())
    {
        return Ok(Vec::new());
    }
    let mut layout = Layout::after(page, block, pruning, epoch)?;
    let longest = aligned(pruning.longest_kept);
    let free: usize = layout.holes().sum();
    // A page on which most rows are being updated does better to lose one: that costs its index entries once,
    // and room for two versions then saves every other pruning.
    let wanted = match layout.is_busy(epoch) {
        true if free < Reserve::OneRow.needed(longest) => 0,
        true => 2 * longest,
        false => longest,
    };
    layout.take_home(block, pruning, wanted > 0 && !layout.holds(wanted))?;
    match room {
        // The update may never come, and leaving the page would cost it little.
        Room::ForUpdate => layout.join(wanted.min(free), longest / 2),
        Room::AsItFalls => {}
        // More such rows tend to follow, and a page that is mostly empty is cheap to join whole.
        Room::ForRow(len) => {
            layout.join(free, free / 2);
            layout.join(aligned(len), PINNED - 1);
        }
    }
    Ok(layout.moves)
}

/// A row that stays, where the moves so far have left it.
#[derive(Clone, Copy)]
struct Spot<'a> {
    row: Stored<'a>,
    start: usize,
    is_fresh: bool,
    /// It is the source of a borrowed row (B2), or has a speculative token, which no record carries.
    is_pinned: bool,
}

impl Spot<'_> {
    fn size(&self) -> usize {
        aligned(self.row.row.bytes().len())
    }

    fn cost(&self) -> usize {
        match (self.is_pinned, self.is_fresh) {
            (true, _) => PINNED,
            (_, true) => MOVE_SIZE,
            _ => MOVE_SIZE + self.size(),
        }
    }
}

struct Layout<'a> {
    page: Page<'a>,
    /// Where the line pointers end once the next row has one.
    lower: usize,
    /// In the order of their places.
    spots: Vec<Spot<'a>>,
    moves: Vec<Move<'a>>,
}

/// The line on this page that a row's raw ctid names, whatever its xmax (B2).
fn named_line(row: &Stored<'_>, block: Block) -> Option<Line> {
    let ctid = row.row.header().ctid;
    (ctid.block == block && ctid.line != row.line && (1..=MAX_LINES).contains(&ctid.line))
        .then_some(ctid.line)
}

impl<'a> Layout<'a> {
    fn after(page: Page<'a>, block: Block, pruning: &Pruning, epoch: Epoch) -> Result<Self, Damage> {
        let mut spots = Vec::with_capacity(pruning.survivors.len());
        for survivor in &pruning.survivors {
            let row = page.row(survivor.line)?.ok_or(Damage::Pointer(survivor.line))?;
            let next = named_line(&row, block).map(|line| page.row(line)).transpose()?.flatten();
            let header = row.row.header();
            let is_source = !header.is_borrowed() && next.is_some_and(|next| next.row.header().is_borrowed());
            let is_pinned = is_source || header.ctid.token().is_some();
            spots.push(Spot { row, start: row.offset.get(), is_fresh: epoch.is_fresh(&header), is_pinned });
        }
        // Later lines mostly lie lower, and the sort is quick on such runs.
        spots.sort_by_key(|spot| spot.start);
        if let Some(pair) = spots.windows(2).find(|pair| pair[0].start + pair[0].size() > pair[1].start) {
            return Err(Damage::Overlap(pair[0].row.line));
        }
        let has_line = pruning.pointers_after(page).any(|(_, pointer)| pointer == Pointer::Unused);
        let lines = (page.lines() + Line::from(!has_line)).min(MAX_LINES);
        Ok(Layout {
            page,
            lower: PAGE_HEADER_SIZE + usize::from(lines) * LINE_SIZE,
            spots,
            moves: Vec::new(),
        })
    }

    /// The free bytes before the spot at `index`, or after the last.
    fn hole(&self, index: usize) -> std::ops::Range<usize> {
        let start = index
            .checked_sub(1)
            .map_or(aligned(self.lower), |at| self.spots[at].start + self.spots[at].size());
        start..self.spots.get(index).map_or(self.page.end(), |spot| spot.start)
    }

    fn holes(&self) -> impl Iterator<Item = usize> {
        (0..=self.spots.len()).map(|index| self.hole(index).len())
    }

    fn is_busy(&self, epoch: Epoch) -> bool {
        let headers = self.spots.iter().map(|spot| spot.row.row.header());
        2 * headers.filter(|header| header.is_heap_only() && epoch.is_recent(header)).count()
            > self.spots.len()
    }

    fn lacks_line(&self) -> bool {
        self.spots.first().is_some_and(|lowest| lowest.start < self.lower)
    }

    fn holds(&self, size: usize) -> bool {
        !self.lacks_line() && self.holes().any(|hole| hole >= size)
    }

    fn is_free(&self, start: usize, size: usize) -> bool {
        let hole = self.hole(self.spots.partition_point(|spot| spot.start < start));
        hole.start <= start && start + size <= hole.end
    }

    /// Moves the spot at `index`, by a copy if it is fresh and otherwise as `way` says.
    fn make(&mut self, index: usize, to: usize, way: Way<'a>) {
        let mut spot = self.spots.remove(index);
        let way = if spot.is_fresh { Way::Copy(Offset::from_bytes(spot.start)) } else { way };
        self.moves.push(Move { row: spot.row, to: Offset::from_bytes(to), way });
        spot.start = to;
        self.spots.insert(self.spots.partition_point(|other| other.start < to), spot);
    }

    /// Settles each borrowed row whose source goes (B2). With `all`, other new versions go home too.
    fn take_home(&mut self, block: Block, pruning: &Pruning, all: bool) -> Result<(), Damage> {
        let mut earlier: PerLine<Line> = [0; MAX_LINES as usize + 1];
        for &(line, _) in &pruning.changes {
            if let Some(next) = self.page.row(line)?.and_then(|removed| named_line(&removed, block)) {
                earlier[usize::from(next)] = line;
            }
        }
        let page = self.page;
        for survivor in pruning.survivors.iter().filter(|survivor| earlier[usize::from(survivor.line)] != 0) {
            let Some(index) = self.spots.iter().position(|spot| spot.row.line == survivor.line) else {
                continue;
            };
            let spot = self.spots[index];
            let must = spot.row.row.header().is_borrowed();
            if !must && (!all || spot.is_pinned) {
                continue;
            }
            // The earliest version has the place that the row had when the page was last in order.
            let before = |row: &Stored<'a>| page.row(earlier[usize::from(row.line)]).ok()?;
            let home = std::iter::successors(before(&spot.row), before)
                .take(pruning.changes.len())
                .filter(|home| {
                    !home.row.header().is_borrowed() && self.is_free(home.offset.get(), spot.size())
                })
                .last();
            // A row that has changed its size folds dearly, and its next version will not fit there anyway.
            match home.filter(|home| must || spot.is_fresh || aligned(home.row.bytes().len()) == spot.size())
            {
                Some(home) => self.make(index, home.offset.get(), Way::Fold(home)),
                None if must => self.make(index, spot.start, Way::Whole),
                None => {}
            }
        }
        Ok(())
    }

    /// Makes a hole of `size` bytes, for at most `budget` bytes of WAL.
    fn join(&mut self, size: usize, budget: usize) {
        // With no room for a line pointer no hole is of any use, so that is worth a row.
        if self.lacks_line() && !self.spots[0].is_pinned {
            let fitting = (1..=self.spots.len())
                .map(|index| self.hole(index))
                .filter(|hole| hole.len() >= self.spots[0].size());
            if let Some(hole) = fitting.min_by_key(|hole| hole.len()) {
                self.make(0, hole.end - self.spots[0].size(), Way::Whole);
            }
        }
        let Some((_, first, last)) = self.cheapest_run(size).filter(|run| run.0 <= budget) else { return };
        for index in (first..last).rev() {
            let to = self.hole(index + 1).end - self.spots[index].size();
            if to != self.spots[index].start {
                self.make(index, to, Way::Whole);
            }
        }
    }

    /// The cost and the range of the cheapest spots in a row that have `size` free bytes around them.
    fn cheapest_run(&self, size: usize) -> Option<(usize, usize, usize)> {
        let (mut first, mut free, mut cost, mut best) = (0, 0, 0, None::<(usize, usize, usize)>);
        // Only a run from the gap on makes room for a line pointer, which takes a unit of it.
        let (from_gap, size) =
            (self.lacks_line(), size + if self.lacks_line() { aligned(LINE_SIZE) } else { 0 });
        for (last, hole) in self.holes().enumerate() {
            free += hole;
            while !from_gap && first < last && free - self.hole(first).len() >= size {
                (free, cost) = (free - self.hole(first).len(), cost - self.spots[first].cost());
                first += 1;
            }
            if free >= size && best.is_none_or(|(least, ..)| cost < least) {
                best = Some((cost, first, last));
            }
            cost += self.spots.get(last).map_or(0, Spot::cost);
        }
        best
    }
}
