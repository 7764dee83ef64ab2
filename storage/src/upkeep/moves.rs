//! Which rows change place while a page is pruned, and how redo gets each there without an image.
//!
//! An update puts the new version in free space, and pruning leaves a hole where the old one was. Taking the
//! new version *home*, to that hole, settles it if it was borrowed and gives the page its room back. Holes that
//! remain are joined only when their room is wanted, by moving the rows that cost least.

use super::prune::{Pruning, Survivor};
use crate::ids::{Block, Line, Offset};
use crate::mvcc::chain::PerLine;
use crate::mvcc::fresh::Epoch;
use crate::page::space::{Reserve, grown};
use crate::page::{Damage, Form, LINE_SIZE, MAX_LINES, PAGE_HEADER_SIZE, Page, Pointer, Stored};
use crate::row::{aligned, info2};
use std::ops::Range;

/// About what a move takes in its record, besides any of the row's bytes.
const MOVE_SIZE: usize = 8;
/// A page of this many rows can spare one, and its table stays within a tenth of heap's size.
const MANY_ROWS: usize = 16;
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
    let free = layout.free();
    // A page on which most rows are being updated does better to lose one: that costs its index entries once,
    // and room for two versions then saves every other pruning. Going home is cheap enough for a third.
    let (wanted, useful) = match is_busy(page, pruning, epoch) {
        true if free >= Reserve::OneRow.needed(longest).max(2 * longest) => (2 * longest, 3 * longest),
        true if pruning.survivors.len() >= MANY_ROWS => (0, 0),
        _ => (longest, longest),
    };
    let resized = layout.take_home(pruning, useful > 0 && !layout.holds(useful))?;
    match room {
        // Rows that change their length keep making holes, and would keep leaving the page.
        Room::ForUpdate if resized && free >= 2 * longest => layout.join(grown(longest), longest)?,
        // The update may never come, and leaving the page would cost it little.
        Room::ForUpdate => layout.join(wanted.min(free), longest / 2)?,
        Room::AsItFalls => {}
        // More such rows tend to follow, and a page that is mostly empty is cheap to join whole.
        Room::ForRow(len) => {
            layout.join(free, free / 2)?;
            layout.join(aligned(len), PINNED - 1)?;
        }
    }
    Ok(layout.moves)
}

/// Whether most rows have been updated since the checkpoint.
fn is_busy(page: Page<'_>, pruning: &Pruning, epoch: Epoch) -> bool {
    let updated = || pruning.survivors.iter().filter(|row| row.infomask2 & info2::HEAP_ONLY != 0);
    let is_recent = |row: &&Survivor| page.header_at(row.offset).is_some_and(|row| epoch.is_recent(&row));
    let half = pruning.survivors.len() / 2;
    updated().count() > half && updated().filter(is_recent).nth(half).is_some()
}

/// A row that stays, where the moves so far have left it.
#[derive(Clone, Copy)]
struct Spot {
    start: u16,
    size: u16,
    line: Line,
}

impl Spot {
    fn start(self) -> usize {
        self.start.into()
    }

    fn size(self) -> usize {
        self.size.into()
    }

    fn end(self) -> usize {
        self.start() + self.size()
    }
}

struct Layout<'a> {
    page: Page<'a>,
    block: Block,
    epoch: Epoch,
    /// Where the line pointers end once the next row has one.
    lower: usize,
    /// In the order of their places.
    spots: Vec<Spot>,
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
        let spot = |&Survivor { line, offset, len, .. }: &Survivor| Spot {
            start: offset.get() as u16,
            size: aligned(len.into()) as u16,
            line,
        };
        // Later lines mostly lie lower, and the sort is quick on such runs.
        let mut spots: Vec<Spot> = pruning.survivors.iter().rev().map(spot).collect();
        spots.sort_by_key(|spot| spot.start);
        if let Some(pair) = spots.windows(2).find(|pair| pair[0].end() > pair[1].start()) {
            return Err(Damage::Overlap(pair[0].line));
        }
        let has_line = pruning.changes.iter().any(|change| change.1 == Pointer::Unused)
            || (1..page.lines() + 1).any(|line| page.pointer(line) == Pointer::Unused);
        let lines = (page.lines() + Line::from(!has_line)).min(MAX_LINES);
        let lower = PAGE_HEADER_SIZE + usize::from(lines) * LINE_SIZE;
        Ok(Layout { page, block, epoch, lower, spots, moves: Vec::with_capacity(pruning.removed as usize) })
    }

    /// The row of the spot at `index`, at the place that it had before any move.
    fn row(&self, index: usize) -> Result<Stored<'a>, Damage> {
        let line = self.spots[index].line;
        self.page.row(line)?.ok_or(Damage::Pointer(line))
    }

    /// Whether it is the source of a borrowed row (B2), or has a speculative token, which no record carries.
    fn is_pinned(&self, row: &Stored<'_>) -> Result<bool, Damage> {
        let next = named_line(row, self.block).map(|line| self.page.row(line)).transpose()?.flatten();
        let header = row.row.header();
        let is_source = !header.is_borrowed() && next.is_some_and(|next| next.row.header().is_borrowed());
        Ok(is_source || header.ctid.token().is_some())
    }

    /// The bytes of WAL that it takes to move the spot at `index`.
    fn cost(&self, index: usize) -> Result<usize, Damage> {
        let row = self.row(index)?;
        Ok(match (self.is_pinned(&row)?, self.epoch.is_fresh(&row.row.header())) {
            (true, _) => PINNED,
            (_, true) => MOVE_SIZE,
            _ => MOVE_SIZE + self.spots[index].size(),
        })
    }

    /// The free bytes before the spot at `index`, or after the last.
    fn hole(&self, index: usize) -> Range<usize> {
        let start = index.checked_sub(1).map_or(aligned(self.lower), |at| self.spots[at].end());
        start..self.spots.get(index).map_or(self.page.end(), |spot| spot.start())
    }

    fn holes(&self) -> impl Iterator<Item = usize> {
        (0..self.spots.len() + 1).map(|index| self.hole(index).len())
    }

    fn free(&self) -> usize {
        let used: usize = self.spots.iter().map(|spot| spot.size()).sum();
        let gap = self.hole(0);
        self.page.end() - gap.start.min(gap.end) - used
    }

    fn lacks_line(&self) -> bool {
        self.spots.first().is_some_and(|lowest| lowest.start() < self.lower)
    }

    fn holds(&self, size: usize) -> bool {
        !self.lacks_line() && self.holes().any(|hole| hole >= size)
    }

    fn is_free(&self, start: usize, size: usize) -> bool {
        let hole = self.hole(self.spots.partition_point(|spot| spot.start() < start));
        hole.start <= start && start + size <= hole.end
    }

    /// Moves the spot at `index`, by a copy if it is fresh and otherwise as `way` says.
    fn make(&mut self, index: usize, to: usize, way: Way<'a>) -> Result<(), Damage> {
        let (row, spot) = (self.row(index)?, self.spots.remove(index));
        let is_fresh = self.epoch.is_fresh(&row.row.header());
        let way = if is_fresh { Way::Copy(Offset::from_bytes(spot.start())) } else { way };
        self.moves.push(Move { row, to: Offset::from_bytes(to), way });
        self.spots.insert(
            self.spots.partition_point(|other| other.start() < to),
            Spot { start: to as u16, ..spot },
        );
        Ok(())
    }

    /// Settles each borrowed row whose source goes (B2). With `all`, other new versions go home too.
    /// Returns whether any differs in size from the version before it.
    fn take_home(&mut self, pruning: &Pruning, all: bool) -> Result<bool, Damage> {
        let mut resized = false;
        let (page, mut earlier): (_, PerLine<Line>) = (self.page, [0; MAX_LINES as usize + 1]);
        for &(line, _) in &pruning.changes {
            if let Some(next) = page.row(line)?.and_then(|removed| named_line(&removed, self.block)) {
                earlier[usize::from(next)] = line;
            }
        }
        for survivor in pruning.survivors.iter().filter(|survivor| earlier[usize::from(survivor.line)] != 0) {
            let Some(index) = self.spots.iter().position(|spot| spot.line == survivor.line) else { continue };
            let (spot, row) = (self.spots[index], self.row(index)?);
            let before = |row: &Stored<'a>| page.row(earlier[usize::from(row.line)]).ok()?;
            resized |= before(&row).is_some_and(|old| aligned(old.row.bytes().len()) != spot.size());
            let must = row.row.header().is_borrowed();
            if !must && (!all || self.is_pinned(&row)?) {
                continue;
            }
            // The earliest version has the place that the row had when the page was last in order.
            let home = std::iter::successors(before(&row), before)
                .take(pruning.changes.len())
                .filter(|home| {
                    !home.row.header().is_borrowed() && self.is_free(home.offset.get(), spot.size())
                })
                .last();
            // A row that has changed its size folds dearly, and its next version will not fit there anyway.
            let is_fresh = self.epoch.is_fresh(&row.row.header());
            match home.filter(|home| must || is_fresh || aligned(home.row.bytes().len()) == spot.size()) {
                Some(home) => self.make(index, home.offset.get(), Way::Fold(home))?,
                None if must => self.make(index, spot.start(), Way::Whole)?,
                None => {}
            }
        }
        Ok(resized)
    }

    /// Makes a hole of `size` bytes, for at most `budget` bytes of WAL.
    fn join(&mut self, size: usize, budget: usize) -> Result<(), Damage> {
        // With no room for a line pointer no hole is of any use, so that is worth a row.
        if self.lacks_line() && self.cost(0)? != PINNED {
            let fitting = (1..=self.spots.len())
                .map(|index| self.hole(index))
                .filter(|hole| hole.len() >= self.spots[0].size());
            if let Some(hole) = fitting.min_by_key(|hole| hole.len()) {
                self.make(0, hole.end - self.spots[0].size(), Way::Whole)?;
            }
        }
        if self.holds(size) {
            return Ok(());
        }
        let costs = (0..self.spots.len()).map(|index| self.cost(index)).collect::<Result<Vec<_>, _>>()?;
        let run = self.cheapest_run(size, &costs).filter(|run| run.0 <= budget);
        for index in run.map_or(0..0, |run| run.1).rev() {
            let to = self.hole(index + 1).end - self.spots[index].size();
            if to != self.spots[index].start() {
                self.make(index, to, Way::Whole)?;
            }
        }
        Ok(())
    }

    /// The cost and the range of the cheapest spots in a row that have `size` free bytes around them.
    fn cheapest_run(&self, size: usize, costs: &[usize]) -> Option<(usize, Range<usize>)> {
        let (mut first, mut free, mut cost, mut best) = (0, 0, 0, None::<(usize, Range<usize>)>);
        // Only a run from the gap on makes room for a line pointer, which takes a unit of it.
        let (from_gap, size) =
            (self.lacks_line(), size + if self.lacks_line() { aligned(LINE_SIZE) } else { 0 });
        for (last, hole) in self.holes().enumerate() {
            free += hole;
            while !from_gap && first < last && free - self.hole(first).len() >= size {
                (free, cost) = (free - self.hole(first).len(), cost - costs[first]);
                first += 1;
            }
            if free >= size && best.as_ref().is_none_or(|(least, _)| cost < *least) {
                best = Some((cost, first..last));
            }
            cost += costs.get(last).unwrap_or(&0);
        }
        best
    }
}
