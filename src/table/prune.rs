//! Carrying out pruning, freezing and the moving of rows on one page.

use super::damage::{self, OrDamaged};
use super::hints::{self, HintWriter};
use super::{flushed, placement};
use crate::counters::{self, Counter, Event};
use crate::pg::buffer::{Exclusive, Pin, maps};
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
use storage::upkeep::moves::{self, Move, Room, Way};
use storage::upkeep::prune::{self, Pruning};
use storage::wal::record::{CleanupPlan, Kind};

/// What to do to a page. Removing or moving rows needs a cleanup lock; the rest, an exclusive one.
#[derive(Clone, Copy)]
pub struct Cleanup<'a> {
    pub pruning: &'a Pruning,
    pub freezes: &'a [(Offset, Freeze)],
    pub map: Option<MapChange>,
    /// The newest transaction that the freezes or the map take to be visible to all.
    pub horizon: Xid,
    /// Vacuum asks for none, and drops unused line pointers from the end.
    pub room: Room,
    /// Whether the survivors' hints are worth a record of their own where they need one.
    pub log_for_hints: bool,
}

impl Cleanup<'_> {
    /// Also writes the survivors' hints, and the page's next reason to be pruned.
    pub fn carry_out(&self, relation: Relation, locked: &mut Exclusive<'_>) {
        let Cleanup { pruning, freezes, map, horizon, room, log_for_hints } = *self;
        let hinted = || pruning.survivors.iter().filter(|survivor| survivor.hints.0 != 0);
        let (page, block) = (damage::checked(relation, locked), locked.block());
        let epoch = if settings::DELTAS.get() { epoch::current() } else { Epoch::default() };
        let moves = &moves::plan(page, block, pruning, epoch, room).or_damaged(relation, block);
        let (moved, changes) =
            (!moves.is_empty(), !pruning.changes.is_empty() || !freezes.is_empty() || map.is_some());
        if moved || changes || log_for_hints && hints::need_a_record(relation) && hinted().next().is_some() {
            flushed::note_pruning(relation, page, pruning);
            count(moves);
            let mut payload = Vec::with_capacity(64 + 2 * (pruning.changes.len() + freezes.len()));
            let trim_lines = room == Room::AsItFalls;
            CleanupPlan { page, block, pruning, freezes, moves, horizon, trim_lines }.encode(&mut payload);
            let change = Change { maps: [map, None], epoch, ..Change::new(Kind::Cleanup, &payload) };
            log::log_and_apply(relation, locked, None, &change);
            // R6: the record follows the commits that the hints tell of, and the page follows the record.
            let page = damage::checked(relation, locked);
            for survivor in hinted() {
                let place = moved.then(|| page.row(survivor.line).ok().flatten()).flatten();
                locked.add_hints(place.map_or(survivor.offset, |row| row.offset), survivor.hints.0);
            }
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

fn count(moves: &[Move<'_>]) {
    let folds = moves.iter().filter(|moved| matches!(moved.way, Way::Fold(_))).count();
    counters::add(Counter::Event(Event::Fold), folds as u64);
    counters::add(Counter::Event(Event::Compaction), u64::from(folds < moves.len()));
}

/// Prunes a page that a reader has just pinned, if it is short of room and nobody else has it.
#[inline]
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

/// Prunes a page unless someone else has it. Returns whether it did.
pub fn at_once(relation: Relation, pin: &mut Pin) -> bool {
    attempt(relation, pin, false)
}

fn may_prune(relation: Relation) -> bool {
    !xlog::in_recovery() && log::can_change(relation)
}

fn attempt(relation: Relation, pin: &mut Pin, log_for_hints: bool) -> bool {
    let Some(mut locked) = pin.try_cleanup() else { return false };
    let (space, pruning) = under_cleanup_lock(relation, &mut locked, Room::ForUpdate, log_for_hints);
    let (block, spare) = (locked.block(), pruning.room_to_spare(&space));
    placement::remember(relation, &mut locked, space);
    drop(locked);
    if let Some(free) = spare {
        maps::record_free_space(relation, block, free);
        maps::publish_free_space(relation, block..block + 1);
    }
    true
}

/// Prunes a page and joins its holes for a row of `len` bytes, unless anything else has it pinned.
#[cold]
pub fn make_room(relation: Relation, locked: &mut Exclusive<'_>, len: usize) -> Option<Space> {
    locked.is_cleanup_lock().then(|| under_cleanup_lock(relation, locked, Room::ForRow(len), false).0)
}

fn under_cleanup_lock(
    relation: Relation,
    locked: &mut Exclusive<'_>,
    room: Room,
    log_for_hints: bool,
) -> (Space, Pruning) {
    let (page, block, horizon) = (damage::checked(relation, locked), locked.block(), Horizon::of(relation));
    let pruning =
        prune::plan(page, &Xacts::default(), |xid| horizon.is_past(xid), true).or_damaged(relation, block);
    Cleanup { pruning: &pruning, freezes: &[], map: None, horizon: Xid::INVALID, room, log_for_hints }
        .carry_out(relation, locked);

    let space = Space::of(&damage::checked(relation, locked)).or_damaged(relation, block);
    let crowded = pruning.next_prune_xid.is_valid() && space.total() < LITTLE_ROOM;
    PageMut(locked.bytes_mut()).set_flag(Flag::Crowded, crowded);
    if pruning.removed > pruning.newly_dead {
        stats::count_reclaimed(relation, pruning.removed - pruning.newly_dead);
    }
    (space, pruning)
}
