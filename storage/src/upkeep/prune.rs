//! Plans the removal of dead row versions from a page.

use crate::ids::{Line, Offset, Xid};
use crate::mvcc::chain::{Chain, PerLine};
use crate::mvcc::visibility::{Hints, Judge, Life};
use crate::mvcc::xact::Transactions;
use crate::page::space::Space;
use crate::page::{Damage, MAX_LINES, Page, Pointer, Stored};

/// A row version that stays.
#[derive(Clone, Copy, Debug)]
pub struct Survivor {
    pub line: Line,
    pub offset: Offset,
    pub life: Life,
    pub hints: Hints,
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

#[derive(Clone, Copy)]
struct Verdict {
    life: Life,
    hints: Hints,
    dead: bool,
}

/// `is_past` says whether every snapshot sees a committed transaction. Without `indexed`, no index
/// can point to a line, so none needs to stay dead.
pub fn plan(
    page: Page<'_>,
    xacts: &impl Transactions,
    mut is_past: impl FnMut(Xid) -> bool,
    indexed: bool,
) -> Result<Pruning, Damage> {
    // Each row is judged once: a transaction may end meanwhile, and the plan must not see both.
    let mut verdicts: PerLine<Option<Verdict>> = [None; MAX_LINES as usize + 1];
    let mut any_dead = false;
    for stored in page.rows() {
        let stored = stored?;
        let header = stored.row.header();
        let mut judge = Judge::new(xacts, &header);
        let life = judge.life();
        let dead = life.is_dead(&mut is_past);
        any_dead |= dead;
        verdicts[usize::from(stored.line)] = Some(Verdict { life, hints: judge.hints, dead });
    }
    let mut targets: PerLine<Option<Pointer>> = [None; MAX_LINES as usize + 1];
    let vacated = if indexed { Pointer::Dead } else { Pointer::Unused };
    if any_dead || !indexed {
        for line in 1..page.lines() + 1 {
            if page.pointer(line) == Pointer::Dead && !indexed {
                targets[usize::from(line)] = Some(Pointer::Unused);
            } else if any_dead {
                shorten_chain(page, line, xacts, &verdicts, vacated, &mut targets)?;
            }
        }
    }

    let mut pruning = Pruning::default();
    pruning.survivors.reserve(usize::from(page.lines()));
    for line in 1..page.lines() + 1 {
        let mut target = targets[usize::from(line)];
        if let (Some(stored), Some(verdict)) = (page.row(line)?, verdicts[usize::from(line)]) {
            if verdict.dead && target.is_none() {
                // A failed insertion or update, which no live version comes after. B2 needs all of them gone.
                target = Some(if stored.row.header().is_heap_only() { Pointer::Unused } else { vacated });
            }
            match target {
                Some(_) => pruning.remove(&stored, verdict),
                None => pruning.keep(&stored, verdict),
            }
        }
        if let Some(pointer) = target {
            pruning.newly_dead += u32::from(pointer == Pointer::Dead);
            pruning.changes.push((line, pointer));
        }
    }
    Ok(pruning)
}

/// Drops a chain's versions up to its last dead one. Those before it are dead too, even if their
/// deleter has a later ID: it committed first.
fn shorten_chain(
    page: Page<'_>,
    root: Line,
    xacts: &impl Transactions,
    verdicts: &PerLine<Option<Verdict>>,
    vacated: Pointer,
    targets: &mut PerLine<Option<Pointer>>,
) -> Result<(), Damage> {
    let (mut length, mut dead_length) = (0, 0);
    let mut chain = Chain::from_root(page, root, xacts);
    while let Some(version) = chain.next_version()? {
        length += 1;
        if let Some(Verdict { life: Life::Deleted(_), dead: true, .. }) = verdicts[usize::from(version.line)]
        {
            dead_length = length;
        }
    }
    if dead_length == 0 {
        return Ok(());
    }
    let mut chain = Chain::from_root(page, root, xacts);
    for _ in 0..dead_length {
        if let Some(version) = chain.next_version()? {
            targets[usize::from(version.line)] = Some(Pointer::Unused);
        }
    }
    let first_kept = chain.next_version()?;
    targets[usize::from(root)] = Some(first_kept.map_or(vacated, |version| Pointer::Redirect(version.line)));
    Ok(())
}

impl Pruning {
    fn remove(&mut self, stored: &Stored<'_>, verdict: Verdict) {
        self.removed += 1;
        self.longest_removed = self.longest_removed.max(stored.row.bytes().len());
        // A version that goes only because a later one is dead adds nothing: its deleter committed first.
        if let Verdict { life: Life::Deleted(xid), dead: true, .. } = verdict {
            self.horizon = self.horizon.newest(xid);
        }
    }

    #[inline]
    fn keep(&mut self, stored: &Stored<'_>, Verdict { life, hints, .. }: Verdict) {
        if let Life::Deleted(xid) | Life::Deleting(xid) = life {
            self.next_prune_xid = self.next_prune_xid.oldest(xid);
        }
        self.longest_kept = self.longest_kept.max(stored.row.bytes().len());
        self.keeps_borrowed |= stored.row.header().is_borrowed();
        self.survivors.push(Survivor { line: stored.line, offset: stored.offset, life, hints });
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

    /// The line pointers once the plan is carried out.
    pub fn pointers_after<'a>(&'a self, page: Page<'a>) -> impl Iterator<Item = (Line, Pointer)> + 'a {
        let mut changes = self.changes.iter().peekable();
        (1..page.lines() + 1).map(move |line| {
            changes.next_if(|change| change.0 == line).copied().unwrap_or_else(|| (line, page.pointer(line)))
        })
    }
}
