//! Plans the removal of dead row versions from a page.

use crate::ids::{Line, Offset, Xid};
use crate::mvcc::chain::{Chain, PerLine};
use crate::mvcc::visibility::{Hints, Judge, Life};
use crate::mvcc::xact::Transactions;
use crate::page::space::Space;
use crate::page::{Damage, MAX_LINES, Page, Pointer, Stored};
use crate::row::info2::{BORROWED, HEAP_ONLY, HOT_UPDATED};

/// A row version that stays.
#[derive(Clone, Copy, Debug)]
pub struct Survivor {
    pub line: Line,
    pub offset: Offset,
    pub len: u16,
    pub life: Life,
    pub hints: Hints,
    pub infomask2: u16,
}

impl Survivor {
    #[inline]
    pub fn judged(stored: &Stored<'_>, xacts: &impl Transactions) -> Survivor {
        let (Stored { line, offset, row }, header) = (*stored, stored.row.header());
        let mut judge = Judge::new(xacts, &header);
        let (life, len) = (judge.life(), row.bytes().len() as u16);
        Survivor { line, offset, len, life, hints: judge.hints, infomask2: header.infomask2 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pruning {
    /// New line pointers, in line order.
    pub changes: Vec<(Line, Pointer)>,
    pub survivors: Vec<Survivor>,
    /// How many row versions go.
    pub removed: u32,
    /// How many line pointers become dead, and so wait for vacuum.
    pub newly_dead: u32,
    /// The newest transaction whose deletion takes effect: older standby snapshots must go.
    pub horizon: Xid,
    /// The oldest transaction that may leave more to prune.
    pub next_prune_xid: Xid,
    /// The lengths of the longest row that goes, and of the longest that stays.
    pub longest_removed: usize,
    pub longest_kept: usize,
    pub keeps_borrowed: bool,
}

/// What becomes of a line, as far as is known.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Stays,
    /// Its insertion or update failed, so no live version comes after it. B2 needs all of these gone.
    Failed,
    /// No snapshot sees it any more.
    Dead,
    /// A chain's walk has given it a new pointer.
    Changed,
}

/// `is_past` says whether every snapshot sees a committed transaction. Without `indexed`, no index
/// can point to a line, so none needs to stay dead.
pub fn plan(
    page: Page<'_>,
    xacts: &impl Transactions,
    mut is_past: impl FnMut(Xid) -> bool,
    indexed: bool,
) -> Result<Pruning, Damage> {
    let mut pruning = Pruning::default();
    let mut verdicts: PerLine<Verdict> = [Verdict::Stays; MAX_LINES as usize + 1];
    let (mut rows, mut dead) = (Vec::with_capacity(page.lines().into()), 0);
    // Each row is judged once: a transaction may end meanwhile, and the plan must not see both.
    for stored in page.rows() {
        let row = Survivor::judged(&stored?, xacts);
        if row.life.is_dead(&mut is_past) {
            dead += 1;
            verdicts[usize::from(row.line)] = match row.life {
                Life::Deleted(xid) => {
                    // A version that goes only because a later one is dead adds nothing: its deleter committed first.
                    pruning.horizon = pruning.horizon.newest(xid);
                    Verdict::Dead
                }
                _ => Verdict::Failed,
            };
        }
        rows.push(row);
    }

    let any_dead = dead > 0;
    pruning.changes = Vec::with_capacity(2 * dead);
    let vacated = if indexed { Pointer::Dead } else { Pointer::Unused };
    if rows.len() < page.lines().into() && (any_dead || !indexed) {
        for line in 1..page.lines() + 1 {
            match page.pointer(line) {
                Pointer::Dead if !indexed => pruning.changes.push((line, Pointer::Unused)),
                Pointer::Redirect(_) if any_dead => {
                    pruning.shorten_chain(page, line, xacts, &mut verdicts, vacated)?;
                }
                _ => {}
            }
        }
    }
    if any_dead {
        for row in rows.iter().filter(|row| row.infomask2 & (HEAP_ONLY | HOT_UPDATED) == HOT_UPDATED) {
            pruning.shorten_chain(page, row.line, xacts, &mut verdicts, vacated)?;
        }
    }
    rows.retain(|row| {
        match verdicts[usize::from(row.line)] {
            Verdict::Stays => {
                pruning.keep(row);
                return true;
            }
            Verdict::Changed => {}
            _ if row.infomask2 & HEAP_ONLY != 0 => pruning.changes.push((row.line, Pointer::Unused)),
            _ => pruning.changes.push((row.line, vacated)),
        }
        pruning.removed += 1;
        pruning.longest_removed = pruning.longest_removed.max(row.len.into());
        false
    });
    pruning.survivors = rows;
    pruning.changes.sort_unstable_by_key(|change| change.0);
    pruning.newly_dead = pruning.changes.iter().filter(|change| change.1 == Pointer::Dead).count() as u32;
    Ok(pruning)
}

impl Pruning {
    /// Drops a chain's versions up to its last dead one. Those before it are dead too, even if their
    /// deleter has a later ID: it committed first.
    #[inline(always)]
    fn shorten_chain(
        &mut self,
        page: Page<'_>,
        root: Line,
        xacts: &impl Transactions,
        verdicts: &mut PerLine<Verdict>,
        vacated: Pointer,
    ) -> Result<(), Damage> {
        let (mut length, mut dead_length) = (0, 0);
        let mut chain = Chain::from_root(page, root, xacts);
        while let Some(version) = chain.next_version()? {
            length += 1;
            match verdicts[usize::from(version.line)] {
                Verdict::Dead => dead_length = length,
                Verdict::Changed => return Err(Damage::Chain(version.line)),
                Verdict::Stays | Verdict::Failed => {}
            }
        }
        if dead_length == 0 {
            return Ok(());
        }
        let mut chain = Chain::from_root(page, root, xacts);
        for _ in 0..dead_length {
            if let Some(Stored { line, .. }) = chain.next_version()? {
                verdicts[usize::from(line)] = Verdict::Changed;
                self.changes.extend((line != root).then_some((line, Pointer::Unused)));
            }
        }
        let first_kept = chain.next_version()?;
        self.changes.push((root, first_kept.map_or(vacated, |version| Pointer::Redirect(version.line))));
        Ok(())
    }

    #[inline]
    fn keep(&mut self, row: &Survivor) {
        if let Life::Deleted(xid) | Life::Deleting(xid) = row.life {
            self.next_prune_xid = self.next_prune_xid.oldest(xid);
        }
        self.longest_kept = self.longest_kept.max(row.len.into());
        self.keeps_borrowed |= row.infomask2 & BORROWED != 0;
    }

    /// What to offer to other pages' rows, given the space that the plan has left.
    ///
    /// Holes make rows of changing length leave their page more often than on heap. If only vacuum offered
    /// their room again, the table would grow by as much. The page keeps enough for its own updates.
    pub fn room_to_spare(&self, space: &Space) -> Option<usize> {
        let lost_few = self.newly_dead > 0 && self.survivors.len() > self.removed as usize;
        space
            .total()
            .checked_sub(self.longest_kept)
            .filter(|&spare| lost_few && spare >= 2 * self.longest_kept)
    }

    /// A line's pointer once the plan is carried out.
    pub fn pointer_after(&self, page: Page<'_>, line: Line) -> Pointer {
        let changed = self.changes.binary_search_by_key(&line, |change| change.0);
        changed.map_or_else(|_| page.pointer(line), |at| self.changes[at].1)
    }
}
