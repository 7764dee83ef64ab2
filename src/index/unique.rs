//! The uniqueness check: whether any other row that has an entry with this key still holds it.

use super::protect::Protection;
use crate::pg::btree::damaged;
use crate::pg::btree::insertion::{Insertion, Place};
use crate::pg::btree::leaf::LockedLeaf;
use crate::pg::btree::rows::{Holder, Writer};
use crate::pg::relation::Relation;
use std::ops::ControlFlow::{self, Break, Continue};
use storage::ids::{Block, Line};
use storage::leaf::page::HIGH_KEY;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// Wait for whoever may hold the key, and fail if somebody does.
    Now,
    /// Neither wait nor fail, but say if a recheck is needed.
    Deferred,
    /// As `Now`, for an entry that is in the index already.
    Recheck,
}

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Unique,
    /// Only for a deferred check.
    Doubtful,
    Wait(Writer),
    Duplicate,
    /// Only for a recheck.
    EntryMissing,
}

struct Inquiry<'a> {
    insertion: &'a Insertion<'a>,
    check: Check,
    protection: Protection<'a>,
    found_itself: bool,
}

/// `first` is the first leaf that the key could be on. Also returns whether that leaf has the key.
#[inline]
pub(super) fn judge(
    insertion: &mut Insertion,
    first: &mut LockedLeaf,
    check: Check,
    protection: Protection,
) -> (Verdict, bool) {
    let Place::Before(start) = insertion.search(first) else { unreachable!("rows are not being compared") };
    let end = insertion.known_greater(first);
    let met_the_key = start < end.unwrap_or(first.view().lines() + 1);
    let mut inquiry = Inquiry { insertion, check, protection, found_itself: false };
    let verdict = match inquiry.ask_all(first, start, end) {
        Break(Verdict::Unique) | Continue(()) if check == Check::Recheck && !inquiry.found_itself => {
            Verdict::EntryMissing
        }
        Break(verdict) => verdict,
        Continue(()) => Verdict::Unique,
    };
    (verdict, met_the_key)
}

impl Inquiry<'_> {
    /// The line `end` of the first leaf is known to have a greater key.
    #[inline]
    fn ask_all(&mut self, first: &mut LockedLeaf, start: Line, end: Option<Line>) -> ControlFlow<Verdict> {
        let mut next = self.ask_leaf(first, start, end)?;
        while let Some(block) = next {
            let mut leaf = live_sibling(first.index(), block);
            let start = *leaf.view().entries().start();
            next = self.ask_leaf(&mut leaf, start, None)?;
        }
        Continue(())
    }

    /// Continues with the right sibling, if the run of this key may go on there.
    #[inline]
    fn ask_leaf(
        &mut self,
        leaf: &mut LockedLeaf,
        start: Line,
        end: Option<Line>,
    ) -> ControlFlow<Verdict, Option<Block>> {
        for line in start..end.unwrap_or(leaf.view().lines() + 1) {
            if leaf.view().is_dead(line) {
                continue;
            }
            if self.insertion.compare(leaf, line).is_ne() {
                return Continue(None);
            }
            if self.ask_line(leaf, line)? {
                self.protection.before_hint(leaf);
                leaf.hint_dead(line);
            }
        }
        let goes_on =
            end.is_none() && !leaf.view().is_last() && self.insertion.compare(leaf, HIGH_KEY).is_eq();
        Continue(goes_on.then(|| leaf.view().links().right))
    }

    /// Continues with whether all of the line's rows are dead.
    fn ask_line(&mut self, leaf: &LockedLeaf, line: Line) -> ControlFlow<Verdict, bool> {
        let mut all_dead = true;
        for row in leaf.item(line).tuple().rows() {
            if self.check == Check::Recheck && row == self.insertion.row() {
                (self.found_itself, all_dead) = (true, false);
                continue;
            }
            match self.insertion.holder(row) {
                Holder::Dead => {}
                Holder::Gone => all_dead = false,
                _ if self.check == Check::Deferred => return Break(Verdict::Doubtful),
                Holder::Undecided(writer) => return Break(Verdict::Wait(writer)),
                Holder::Live if self.insertion.row_is_live() => return Break(Verdict::Duplicate),
                Holder::Live => return Break(Verdict::Unique),
            }
        }
        Continue(all_dead)
    }
}

/// Locks the first leaf from `block` on that vacuum is not taking out of the tree.
pub(super) fn live_sibling(index: Relation<'_>, mut block: Block) -> LockedLeaf<'_> {
    loop {
        let leaf = LockedLeaf::read(index, block);
        if leaf.view().is_live() {
            return leaf;
        }
        if leaf.view().is_last() || leaf.view().links().right == block {
            damaged(index, block, "It is no leaf, and leads to none.");
        }
        block = leaf.view().links().right;
    }
}
