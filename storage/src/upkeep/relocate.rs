//! Moving one fresh row while a page is pruned, to join its place to the gap.
//!
//! An update puts the new version in the gap, and pruning leaves a hole where the old one was. A
//! larger neighbour would then fit in neither. Moving the new version back into the hole undoes
//! that, and needs no image: redo has just written the row, so it can copy it.

use crate::ids::{Line, Offset};
use crate::mvcc::fresh::Epoch;
use crate::page::{Form, LINE_SIZE, PAGE_HEADER_SIZE, Page, Pointer, SPECIAL};
use crate::row::aligned;
use crate::upkeep::prune::Pruning;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Move {
    pub line: Line,
    pub from: Offset,
    pub to: Offset,
    pub len: u16,
}

/// A move that makes the gap hold the page's largest row, if pruning alone does not.
pub fn plan(page: Page<'_>, pruning: &Pruning, epoch: Epoch) -> Option<Move> {
    if pruning.removed == 0 || page.form() == Form::Heap {
        return None;
    }
    let extent = |line| match page.pointer(line) {
        Pointer::Row { offset, len } => Some((usize::from(offset), aligned(len.into()))),
        _ => None,
    };
    let rows = || pruning.survivors.iter().filter_map(|survivor| extent(survivor.line));
    let largest = rows().map(|(_, size)| size).max()?;
    let lower = PAGE_HEADER_SIZE + (usize::from(page.lines()) + 1) * LINE_SIZE;
    let lowest = pruning.survivors.iter().min_by_key(|survivor| survivor.offset)?;
    let gap = lowest.offset.get().checked_sub(lower);
    // Where all rows have one size, a hole is as good as the gap.
    if gap.is_some_and(|gap| gap >= largest || rows().all(|(_, size)| size == largest)) {
        return None;
    }
    let row = page.row(lowest.line).ok()??.row;
    if !epoch.is_fresh(&row.header()) || is_hot(page, pruning, epoch) {
        return None;
    }

    let mut sorted: Vec<_> = rows().chain([(SPECIAL, 0)]).collect();
    sorted.sort_unstable();
    // Each hole as its size and its end. Rows that overlap leave the page as it is.
    let holes =
        sorted.windows(2).map(|pair| Some((pair[1].0.checked_sub(pair[0].0 + pair[0].1)?, pair[1].0)));
    let holes: Vec<_> = holes.collect::<Option<_>>()?;
    let size = aligned(row.bytes().len());
    let to = holes.iter().filter(|&&(room, _)| room >= size).min()?.1 - size;
    let upper = to.min(sorted[1].0);
    (upper >= lower + largest).then(|| Move {
        line: lowest.line,
        from: lowest.offset,
        to: Offset::from_bytes(to),
        len: row.bytes().len() as u16,
    })
}

/// Whether most rows have been updated since the checkpoint. Such a page does better to lose a row:
/// that costs its index entries once, and the room then saves many prunings.
fn is_hot(page: Page<'_>, pruning: &Pruning, epoch: Epoch) -> bool {
    let headers =
        pruning.survivors.iter().filter_map(|survivor| Some(page.row(survivor.line).ok()??.row.header()));
    2 * headers.filter(|header| header.is_heap_only() && epoch.is_fresh(header)).count()
        > pruning.survivors.len()
}

impl Pruning {
    /// Adds a move to the plan.
    pub fn relocate(&mut self, relocation: Option<Move>) {
        self.relocation = relocation;
        if let Some(Move { line, to, .. }) = relocation {
            self.survivors
                .iter_mut()
                .filter(|survivor| survivor.line == line)
                .for_each(|moved| moved.offset = to);
        }
    }
}
