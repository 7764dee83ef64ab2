//! Carrying out pruning, freezing and compaction on one page.

use super::damage::{self, OrDamaged};
use super::flushed;
use super::hints::{self, HintWriter};
use crate::counters::{self, Event};
use crate::pg::buffer::{Exclusive, Pin};
use crate::pg::relation::Relation;
use crate::pg::runtime::stats;
use crate::pg::wal::xlog;
use crate::pg::xact::Xacts;
use crate::pg::xact::snapshot::Horizon;
use crate::settings;
use crate::wal::epoch;
use crate::wal::log::{self, Change};
use storage::ids::{Offset, Xid};
use storage::mvcc::freeze::Freeze;
use storage::mvcc::fresh::Epoch;
use storage::page::map::MapChange;
use storage::page::space::{LITTLE_ROOM, Space};
use storage::page::{Flag, PageMut};
use storage::upkeep::prune::{self, Pruning};
use storage::upkeep::rebuild;
use storage::upkeep::relocate;
use storage::wal::record::{CleanupPlan, Kind};

/// What to do to a page. Removing rows needs a cleanup lock; the rest, an exclusive one.
#[derive(Clone, Copy)]
pub struct Cleanup<'a> {
    pub pruning: &'a Pruning,
    pub freezes: &'a [(Offset, Freeze)],
    pub map: Option<MapChange>,
    /// The newest transaction that the freezes or the map take to be visible to all.
    pub horizon: Xid,
    /// Whether to drop unused line pointers from the end.
    pub trim_lines: bool,
    /// Whether the survivors' hints are worth a record of their own where they need one.
    pub log_for_hints: bool,
}

impl Cleanup<'_> {
    /// Also writes the survivors' hints, and the page's next reason to be pruned.
    pub fn carry_out(&self, relation: Relation, locked: &mut Exclusive<'_>) {
        self.carry_out_in(Epoch::default(), relation, locked);
    }

    /// `epoch` is the one in which a row that moves was found fresh.
    fn carry_out_in(&self, epoch: Epoch, relation: Relation, locked: &mut Exclusive<'_>) {
        let Cleanup { pruning, freezes, map, horizon, trim_lines, log_for_hints } = *self;
        let hinted = || pruning.survivors.iter().filter(|survivor| survivor.hints.0 != 0);
        let page = damage::checked(relation, locked);
        let changes = !pruning.changes.is_empty() || !freezes.is_empty() || map.is_some();
        if changes || log_for_hints && hints::need_a_record(relation) && hinted().next().is_some() {
            flushed::note_pruning(relation, page, pruning);
            let mut payload = Vec::with_capacity(16 + 2 * (pruning.changes.len() + freezes.len()));
            CleanupPlan { page, pruning, freezes, horizon, trim_lines }.encode(&mut payload);
            let change = Change { maps: [map, None], epoch, ..Change::new(Kind::Cleanup, &payload) };
            log::log_and_apply(relation, locked, None, &change);
            // The record follows the commits that the hints tell of, and the page follows the record.
            hinted().for_each(|survivor| locked.add_hints(survivor.offset, survivor.hints.0));
        } else if page.is_new() {
            return;
        } else {
            let writer = HintWriter::new(relation, locked);
            for survivor in hinted() {
                if let Ok(Some(stored)) = page.row(survivor.line) {
                    writer.offer(survivor.offset, &stored.row.header(), survivor.hints);
                }
            }
        }
        PageMut(locked.bytes_mut()).set_prune_xid(pruning.next_prune_xid);
    }
}

/// Joins the holes of a page under a cleanup lock, if its free space and mean row make that `worthwhile`.
/// Returns its free space.
pub fn compact_if(
    relation: Relation,
    locked: &mut Exclusive<'_>,
    worthwhile: impl FnOnce(&Space, usize) -> bool,
) -> Space {
    let (page, block) = (damage::checked(relation, locked), locked.block());
    let space = Space::of(&page).or_damaged(relation, block);
    if !space.has_holes() || !page.mean_row_len().is_some_and(|len| worthwhile(&space, len)) {
        return space;
    }
    let image = rebuild::compacted(&page).or_damaged(relation, block);
    log::log_and_apply(
        relation,
        locked,
        None,
        &Change { image: Some(&image), ..Change::new(Kind::Image, &[]) },
    );
    counters::note(Event::Compaction);
    Space::of(&damage::checked(relation, locked)).or_damaged(relation, block)
}

/// Prunes a page that a reader has just pinned, if it is short of room and nobody else has it.
#[inline(always)]
pub fn if_worthwhile(relation: Relation, pin: &mut Pin) {
    if let Some(oldest) = pin.prune_hint() {
        if_anything_is_dead(relation, pin, oldest);
    }
}

fn if_anything_is_dead(relation: Relation, pin: &mut Pin, oldest: Xid) {
    if oldest.is_valid() && may_prune(relation) && Horizon::of(relation).is_past(oldest) {
        attempt(relation, pin, false);
    }
}

/// Prunes a page in order to make its hints last. Returns whether it did.
pub fn for_hints(relation: Relation, pin: &mut Pin) -> bool {
    hints::need_a_record(relation) && may_prune(relation) && attempt(relation, pin, true)
}

fn may_prune(relation: Relation) -> bool {
    !xlog::in_recovery() && log::can_change(relation)
}

fn attempt(relation: Relation, pin: &mut Pin, log_for_hints: bool) -> bool {
    let epoch = epoch::current();
    let Some(mut locked) = pin.try_cleanup() else { return false };
    let (page, horizon) = (damage::checked(relation, &locked), Horizon::of(relation));
    let mut pruning = prune::plan(page, &Xacts::default(), |xid| horizon.is_past(xid), true)
        .or_damaged(relation, locked.block());
    if settings::DELTAS.get() {
        pruning.relocate(relocate::plan(page, &pruning, epoch));
    }
    let cleanup = Cleanup {
        pruning: &pruning,
        freezes: &[],
        map: None,
        horizon: Xid::INVALID,
        trim_lines: false,
        log_for_hints,
    };
    cleanup.carry_out_in(epoch, relation, &mut locked);

    let space = compact_if(relation, &mut locked, Space::is_stuck);
    let crowded = pruning.next_prune_xid.is_valid() && space.total() < LITTLE_ROOM;
    PageMut(locked.bytes_mut()).set_flag(Flag::Crowded, crowded);
    super::placement::remember(relation, &mut locked, space);
    drop(locked);
    if pruning.removed > pruning.newly_dead {
        stats::count_reclaimed(relation, pruning.removed - pruning.newly_dead);
    }
    true
}
