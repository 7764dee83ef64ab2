//! What vacuum decides about one page: what to freeze, and what the visibility map may say.

mod eager;
mod skipping;

pub use eager::Eagerness;
pub use skipping::{Itinerary, Skip};

use crate::ids::{Line, Offset, Xid};
use crate::mvcc::freeze::{self, Cutoffs, Freeze, Oldest};
use crate::mvcc::fresh::Epoch;
use crate::mvcc::visibility::Life;
use crate::mvcc::xact::Transactions;
use crate::page::map::{ALL_FROZEN, ALL_VISIBLE, MapChange};
use crate::page::{Damage, Flag, Page, Pointer};
use crate::row::Header;
use crate::upkeep::prune::{Pruning, Survivor};

/// Judges every row and removes none, for a page that others may have pinned.
pub fn without_pruning(page: Page<'_>, xacts: &impl Transactions) -> Result<Pruning, Damage> {
    let mut survivors = Vec::with_capacity(page.lines().into());
    for stored in page.rows() {
        survivors.push(Survivor::judged(&stored?, xacts));
    }
    Ok(Pruning { survivors, next_prune_xid: page.prune_xid(), ..Pruning::default() })
}

/// How many rows are in each state. Rows still being inserted are left to their transaction to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub live: u64,
    /// Deleted, but some snapshot may still see them.
    pub recently_dead: u64,
    /// Removable, and yet left in place.
    pub missed: u64,
}

impl std::ops::AddAssign for Census {
    fn add_assign(&mut self, other: Census) {
        self.live += other.live;
        self.recently_dead += other.recently_dead;
        self.missed += other.missed;
    }
}

/// A page as it will be once a pruning, and any freezes chosen here, are carried out.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub census: Census,
    /// The lines that indexes may still point to, in order.
    pub dead_lines: Vec<Line>,
    pub freezes: Vec<(Offset, Freeze)>,
    pub oldest: Oldest,
    /// Rows that are not committed, or are or may be deleted.
    unsettled: bool,
    /// The newest inserter that is not frozen yet.
    newest_inserter: Xid,
    newest_frozen: Xid,
}

/// What bears on freezing a page, besides the ages of its rows. A frozen row cannot be the source of a delta.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Usual,
    /// Heap would log an image of the page, and freeze it meanwhile if all its rows are old enough to be seen by
    /// everyone. Such a page has not changed since the checkpoint, so it has no fresh row to lose.
    Cold,
    /// Vacuum could have skipped the page, so one with rows of this epoch can wait.
    Eager(Epoch),
}

/// What to do about a page's bits in the visibility map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marking {
    pub change: Option<MapChange>,
    /// Standby snapshots that do not see this transaction conflict with the freezes or the change.
    pub horizon: Xid,
    pub fault: Option<FalseMark>,
}

/// A claim of visibility that should never have been made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FalseMark {
    /// The map says all-visible, and the page does not.
    InMap,
    /// The page says all-visible, and has dead lines or unsettled rows.
    OnPage,
}

#[inline]
fn header_of(page: Page<'_>, survivor: &Survivor) -> Result<Header, Damage> {
    page.header_at(survivor.offset).ok_or(Damage::Pointer(survivor.line))
}

impl Survey {
    pub fn of(
        page: Page<'_>,
        pruning: &Pruning,
        cutoffs: &Cutoffs,
        xacts: &impl Transactions,
    ) -> Result<Survey, Damage> {
        let mut survey = Survey::default();
        if pruning.survivors.len() < page.lines().into() {
            let dead = (1..page.lines() + 1).filter(|&line| page.pointer(line) == Pointer::Dead);
            let left = dead.filter(|&line| pruning.pointer_after(page, line) == Pointer::Dead);
            let dying = pruning.changes.iter().filter(|change| change.1 == Pointer::Dead);
            survey.dead_lines = left.chain(dying.map(|change| change.0)).collect();
            survey.dead_lines.sort_unstable();
        }
        let mut last_inserter = Xid::INVALID;
        for survivor in &pruning.survivors {
            let header = header_of(page, survivor)?;
            survey.count(survivor.life, cutoffs);
            if header.xmin() != last_inserter || header.raw_xmax != 0 || header.multi().is_some() {
                last_inserter = header.xmin();
                survey.newest_inserter = survey.newest_inserter.newest(last_inserter);
                survey.oldest.merge(Oldest::of(&header, xacts));
            }
        }
        Ok(survey)
    }

    #[inline]
    fn count(&mut self, life: Life, cutoffs: &Cutoffs) {
        self.unsettled |= life != Life::Live;
        match life {
            Life::Live | Life::Deleting(_) => self.census.live += 1,
            Life::Inserting => {}
            _ if life.is_dead(|xid| xid.precedes(cutoffs.may_xid)) => self.census.missed += 1,
            Life::Aborted | Life::Deleted(_) => self.census.recently_dead += 1,
        }
    }

    pub fn must_freeze(&self, cutoffs: &Cutoffs) -> bool {
        self.oldest.precedes(cutoffs.must_xid, cutoffs.must_multi)
    }

    fn is_due(&self, occasion: Occasion, cutoffs: &Cutoffs) -> bool {
        let all_precede = |xid: Xid| self.newest_inserter.precedes(xid);
        match occasion {
            Occasion::Cold if !self.unsettled && all_precede(cutoffs.may_xid) => !self.oldest.is_none(),
            Occasion::Eager(epoch) if epoch.first_xid.is_normal() && !all_precede(epoch.first_xid) => false,
            _ => self.must_freeze(cutoffs),
        }
    }

    /// Freezes all that may be frozen, or nothing. The pruning must have left no dead row.
    pub fn freeze_if_due(
        &mut self,
        page: Page<'_>,
        pruning: &Pruning,
        occasion: Occasion,
        cutoffs: &Cutoffs,
        xacts: &impl Transactions,
    ) -> Result<(), Damage> {
        if !self.is_due(occasion, cutoffs) {
            return Ok(());
        }
        self.oldest = Oldest::default();
        self.freezes.reserve(pruning.survivors.len());
        for survivor in &pruning.survivors {
            let mut header = header_of(page, survivor)?;
            let plan = freeze::plan(&header, cutoffs, xacts);
            if let Some(freeze) = plan.map_err(|_| Damage::Transaction(survivor.line))? {
                if freeze.xmin {
                    self.newest_frozen = self.newest_frozen.newest(header.xmin());
                }
                freeze.apply(&mut header);
                self.freezes.push((survivor.offset, freeze));
            }
            self.oldest.merge(Oldest::of(&header, xacts));
        }
        Ok(())
    }

    /// `bits` is what the map says of the page now.
    pub fn marking(&self, page: Page<'_>, bits: u8, cutoffs: &Cutoffs) -> Marking {
        let (flagged, in_map) = (page.has(Flag::AllVisible), bits & ALL_VISIBLE != 0);
        let settled = !self.unsettled && self.dead_lines.is_empty();
        let fault = match (flagged, settled) {
            (false, _) if bits != 0 => Some(FalseMark::InMap),
            (true, false) => Some(FalseMark::OnPage),
            _ => None,
        };
        let mut marking =
            Marking { change: fault.map(|_| MapChange::Clear), horizon: self.newest_frozen, fault };
        // The cutoff can move back, so a marked page that fails this test stays marked.
        if settled && self.newest_inserter.precedes(cutoffs.may_xid) {
            let frozen = self.oldest.is_none();
            if !flagged || !in_map {
                marking.horizon = self.newest_inserter;
            }
            if !flagged || !in_map || frozen != (bits & ALL_FROZEN != 0) {
                marking.change = Some(if frozen { MapChange::Frozen } else { MapChange::Visible });
            }
        }
        marking
    }
}
