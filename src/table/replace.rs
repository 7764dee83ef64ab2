//! Storing the new version of a row, already toasted, once the update has been granted.

use super::damage::{self, OrDamaged};
use super::placement::{self, Search};
use super::prune;
use super::writer::{SCRATCH, Scratch, Writer, keep_inserter_hint};
use crate::counters::{self, Event};
use crate::pg::buffer::{Exclusive, Extent, Pin};
use crate::pg::xact;
use crate::pg::xact::lock;
use crate::settings;
use crate::wal::leaving;
use crate::wal::log::{self, Change};
use storage::ids::{Block, CommandId, Line, Tid};
use storage::mvcc::visibility::Hints;
use storage::page::map::MapChange;
use storage::page::space::{Place, Reserve, Space};
use storage::page::{self, Damage, Flag, Form, PageMut, Stored};
use storage::row::columns;
use storage::row::{Row, Xmax};
use storage::wal::apply::Unlogged;
use storage::wal::record::{Basis, Kind, UpdatePlan};

#[derive(Clone, Copy)]
pub struct Replacement<'a> {
    pub row: Row<'a>,
    pub command: CommandId,
    pub old_xmax: Xmax,
    pub new_xmax: Xmax,
    /// No indexed column changes, so a version on the same page needs no index entries.
    pub may_be_heap_only: bool,
    /// What logical decoding needs, if it is to hear of the update.
    pub logical: Option<&'a [u8]>,
    /// What was learned about the old version's inserter.
    pub hints: Hints,
    /// From [`placement::reserve_of`], which may read the catalogs and so needs no lock held.
    pub reserve: Reserve,
}

#[derive(Clone, Copy)]
pub struct Replaced {
    pub tid: Tid,
    pub heap_only: bool,
}

impl Writer<'_> {
    /// Replaces the row at `line`. If its page has no room, the lock is given up while another page
    /// is found. Should someone lock or change the row meanwhile, the result is `None`, and the
    /// update must be decided again. That spares every such update a record that locks the row.
    pub fn replace(&self, mut locked: Exclusive<'_>, line: Line, new: &Replacement<'_>) -> Option<Replaced> {
        let (relation, len) = (self.relation, new.row.bytes().len());
        placement::check_size(len);
        let (page, old) = self.row(&locked, line);
        let (old, space) = (Extent::from(&old), placement::space_of(relation, &page, locked.block()));
        if space.fits(len) {
            return self.store_at_home(&mut locked, space, old, new);
        }
        let free_on_old_page = space.advertised();
        PageMut(locked.bytes_mut()).set_flag(Flag::Crowded, true);
        placement::remember(relation, &mut locked, space);

        // Pages are locked in block order, so the usual next page can be tried with this one still locked.
        let search = Search { relation, reserve: new.reserve, bulk: None, reuse_space: true };
        if relation.target_block().is_some_and(|block| block > locked.block())
            && let Some(mut pin) = search.at_hand()
        {
            let mut next = pin.exclusive();
            let space = placement::space_of(relation, &damage::checked(relation, &next), next.block());
            if space.admits(len, new.reserve) {
                return self.store_elsewhere(&mut next, &mut locked, space, old, new);
            }
        }
        let decided_on = self.row(&locked, line).1.row.header().xmax();
        let old_pin = locked.unlock();
        let (mut pin, mut refusals) = (search.first(len, 1), 0);
        loop {
            let mut free = free_on_old_page;
            if pin.block() != old_pin.block() {
                let (mut locked, mut old_locked) = lock_in_order(&mut pin, old_pin);
                let mut space =
                    placement::space_of(relation, &damage::checked(relation, &locked), locked.block())
                        .for_row(len);
                if space.is_in_pieces(len, new.reserve) {
                    space = prune::make_room(relation, &mut locked, len).unwrap_or(space);
                }
                if space.admits(len, new.reserve) {
                    relation.set_target_block(locked.block());
                    let (_, old) = self.row(&old_locked, line);
                    let (unchanged, old) = (old.row.header().xmax() == decided_on, Extent::from(&old));
                    return unchanged
                        .then(|| self.store_elsewhere(&mut locked, &mut old_locked, space, old, new))?;
                }
                free = space.advertised();
            }
            refusals += 1;
            pin = search.after(pin.block(), free, len, 1, refusals);
        }
    }

    #[inline(never)]
    fn store_at_home(
        &self,
        locked: &mut Exclusive<'_>,
        space: Space,
        old: Extent,
        new: &Replacement<'_>,
    ) -> Option<Replaced> {
        self.store(locked, None, space, old, new)
    }

    #[inline(never)]
    fn store_elsewhere(
        &self,
        locked: &mut Exclusive<'_>,
        home: &mut Exclusive<'_>,
        space: Space,
        old: Extent,
        new: &Replacement<'_>,
    ) -> Option<Replaced> {
        self.store(locked, Some(home), space, old, new)
    }

    /// `locked` is the page that gets the new version, and has room for it. Each caller keeps only its own steps.
    #[inline(always)]
    fn store(
        &self,
        locked: &mut Exclusive<'_>,
        mut old_locked: Option<&mut Exclusive<'_>>,
        mut space: Space,
        old: Extent,
        new: &Replacement<'_>,
    ) -> Option<Replaced> {
        let (relation, block, len) = (self.relation, locked.block(), new.row.bytes().len());
        let (page, leaves) = (damage::checked(relation, locked), old_locked.is_some());
        let home = old_locked.as_deref().unwrap_or(locked);
        let old = home.row_at(old).ok_or(Damage::Pointer(old.line)).or_damaged(relation, home.block());
        lock::announce_write(relation, Some(Tid { block: home.block(), line: old.line }));

        let place = space.take(&page, len)?;
        let crowded = !leaves && space.is_crowded(&page, place.line, [old.row.bytes().len(), len]);
        let (old_offset, heap_only) = (old.offset, new.may_be_heap_only && !leaves);
        let basis = self.basis(&old, (Form::of(home.bytes()), leaves.then(|| page.form())), new);
        let deleting = xact::deleting_command(&old.row.header(), new.command);
        let unsettles_home = leaves && page::has_flag(home.bytes(), Flag::AllVisible);
        let maps = [self.unsettle(&page, block), unsettles_home.then_some(MapChange::Clear)];

        let mut scratch = SCRATCH.take().unwrap_or_default();
        let kind = self.encode(&mut scratch, old, (block, place), basis, heap_only, new);
        let change = Change {
            maps,
            logical: self.audience.main_data(new.logical),
            unlogged: Unlogged { inserting: new.command, deleting, token: None },
            epoch: self.epoch,
            form_if_vacant: Form::for_row(len),
            body: new.row.body(),
            ..Change::new(kind, &scratch.payload)
        };
        log::log_and_apply(relation, locked, old_locked.as_deref_mut(), &change);
        SCRATCH.set(Some(scratch));

        keep_inserter_hint(old_locked.as_deref().unwrap_or(locked), old_offset, new.hints);
        if crowded {
            PageMut(locked.bytes_mut()).set_flag(Flag::Crowded, true);
        }
        placement::remember(relation, locked, space);
        Some(Replaced { tid: Tid { block, line: place.line }, heap_only })
    }

    /// R2 and B1.
    #[inline]
    fn basis(&self, old: &Stored<'_>, forms: (Form, Option<Form>), new: &Replacement<'_>) -> Basis {
        match Basis::of(self.epoch, &old.row.header(), forms) {
            // Even a fresh row's successor may go to a vacant page, which would get no digest.
            _ if leaving::is_leaving(self.relation) || Form::for_row(new.row.bytes().len()) == Form::Heap => {
                Basis::Nothing
            }
            _ if new.logical.is_some() || !settings::DELTAS.get() || !self.relation.needs_wal() => {
                Basis::Nothing
            }
            basis => basis,
        }
    }

    #[inline(always)]
    fn encode(
        &self,
        scratch: &mut Scratch,
        old: Stored<'_>,
        (block, place): (Block, Place),
        basis: Basis,
        heap_only: bool,
        new: &Replacement<'_>,
    ) -> Kind {
        let Scratch { payload, anchors, encoder } = scratch;
        let anchors = match basis == Basis::Fresh && columns::may_have_moved(old.row, new.row) {
            true => anchors.between(self.relation.file_number(), old.row, new.row, self.relation.layouts()),
            false => &[],
        };
        let Replacement { row, old_xmax, new_xmax, logical, .. } = *new;
        let (xid, header, body, decoded) = (self.xid, row.header(), row.body(), logical.is_some());
        let plan = UpdatePlan {
            xid,
            old,
            old_xmax,
            basis,
            anchors,
            block,
            place,
            header,
            body,
            new_xmax,
            heap_only,
            decoded,
        };
        let kind = plan.encode(encoder, payload);
        match (kind, basis) {
            (Kind::Delta, Basis::Fresh) => {}
            (Kind::Delta, _) => counters::note(Event::Borrowed),
            _ if !self.relation.needs_wal() => {}
            _ if decoded => counters::note(Event::WholeLogical),
            _ if !settings::DELTAS.get() => counters::note(Event::WholeDisabled),
            (_, Basis::Fresh) => counters::note(Event::WholeNoGain),
            _ => counters::note(Event::WholeStale),
        }
        kind
    }
}

/// Pages are locked in block order.
fn lock_in_order<'a>(a: &'a mut Pin, b: &'a mut Pin) -> (Exclusive<'a>, Exclusive<'a>) {
    if a.block() < b.block() {
        (a.exclusive(), b.exclusive())
    } else {
        let first = b.exclusive();
        (a.exclusive(), first)
    }
}
