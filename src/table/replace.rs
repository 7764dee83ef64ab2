//! Storing the new version of a row, already toasted, once the update has been granted.

use super::damage;
use super::placement::{self, Search};
use super::writer::{SCRATCH, Scratch, Writer, keep_inserter_hint};
use crate::counters::{self, Event};
use crate::pg::buffer::Exclusive;
use crate::pg::xact;
use crate::pg::xact::lock;
use crate::settings;
use crate::wal::log::{self, Change};
use storage::ids::{CommandId, Line, Tid};
use storage::mvcc::visibility::Hints;
use storage::page::space::{Reserve, Space};
use storage::page::{Flag, Form, Page, PageMut, Stored};
use storage::row::columns;
use storage::row::{Row, Xmax};
use storage::wal::apply::Unlogged;
use storage::wal::record::{Kind, UpdatePlan};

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
        let (relation, len, old_block) = (self.relation, new.row.bytes().len(), locked.block());
        placement::check_size(len);
        let (page, old) = self.row(&locked, line);
        let (decided_on, space) =
            (old.row.header().xmax(), placement::space_of(relation, &page, locked.block()));
        if space.fits(len) {
            return self.store(&mut locked, None, space, line, new);
        }
        let free_on_old_page = space.largest();
        PageMut(locked.bytes_mut()).set_flag(Flag::Crowded, true);
        placement::remember(relation, &mut locked, space);

        // Pages are locked in block order, so the usual next page can be tried with this one still locked.
        let search = Search { relation, reserve: new.reserve, bulk: None, reuse_space: true };
        if relation.target_block().is_some_and(|block| block > old_block)
            && let Some(mut pin) = search.at_hand()
        {
            let mut next = pin.exclusive();
            let space = placement::space_of(relation, &damage::checked(relation, &next), next.block());
            if space.admits(len, new.reserve) {
                return self.store(&mut next, Some(&mut locked), space, line, new);
            }
        }
        let old_pin = locked.unlock();
        let mut pin = search.first(len, 1);
        loop {
            let mut free = free_on_old_page;
            if pin.block() != old_block {
                // Pages are locked in block order.
                let (mut locked, mut old_locked) = if pin.block() < old_block {
                    (pin.exclusive(), old_pin.exclusive())
                } else {
                    let first = old_pin.exclusive();
                    (pin.exclusive(), first)
                };
                let space =
                    placement::space_of(relation, &damage::checked(relation, &locked), locked.block());
                if space.admits(len, new.reserve) {
                    relation.set_target_block(locked.block());
                    let unchanged = self.row(&old_locked, line).1.row.header().xmax() == decided_on;
                    return unchanged
                        .then(|| self.store(&mut locked, Some(&mut old_locked), space, line, new))
                        .flatten();
                }
                free = Search::on_offer(&space, len);
            }
            pin = search.after(pin.block(), free, len, 1);
        }
    }

    /// `locked` is the page that gets the new version, and has room for it.
    fn store(
        &self,
        locked: &mut Exclusive<'_>,
        mut old_locked: Option<&mut Exclusive<'_>>,
        mut space: Space,
        line: Line,
        new: &Replacement<'_>,
    ) -> Option<Replaced> {
        let (relation, block, len) = (self.relation, locked.block(), new.row.bytes().len());
        let old_block = old_locked.as_ref().map_or(block, |old| old.block());
        lock::announce_write(relation, Some(Tid { block: old_block, line }));
        let heap_only = new.may_be_heap_only && old_locked.is_none();

        let (place, old_offset, crowded) = SCRATCH.reuse(
            #[inline(always)]
            |Scratch { payload, anchors, encoder }| {
                let (old_page, old) = match old_locked.as_deref() {
                    Some(old_locked) => self.row(old_locked, line),
                    None => self.row(locked, line),
                };
                let page = if old_locked.is_some() { damage::checked(relation, locked) } else { old_page };
                let resized = old.row.bytes().len() != len;
                let place = space.take(&page, len, resized && !relation.is_toast())?;
                let crowded = old_locked.is_none()
                    && space.is_crowded(
                        space.next_version_len(&page, len),
                        place.line,
                        resized || page.prune_xid().is_valid(),
                    );

                let whole = self.reason_for_whole_row(&old, [old_page, page], new);
                let delta = whole.is_none().then(|| match columns::may_have_moved(old.row, new.row) {
                    true => anchors.between(relation.file_number(), old.row, new.row, relation.layouts()),
                    false => &[],
                });
                let plan = UpdatePlan {
                    xid: self.xid,
                    old,
                    old_xmax: new.old_xmax,
                    delta,
                    block,
                    place,
                    header: new.row.header(),
                    body: new.row.body(),
                    new_xmax: new.new_xmax,
                    heap_only,
                    decoded: new.logical.is_some(),
                };
                let kind = plan.encode(encoder, payload);
                if kind == Kind::Update && relation.needs_wal() {
                    counters::note(whole.unwrap_or(Event::WholeNoGain));
                }
                let deleting = xact::deleting_command(&old.row.header(), new.command);
                let change = Change {
                    maps: [
                        self.unsettle(&page, block),
                        old_locked.as_ref().and_then(|_| self.unsettle(&old_page, old_block)),
                    ],
                    logical: self.audience.main_data(new.logical),
                    unlogged: Unlogged { inserting: new.command, deleting, token: None },
                    epoch: self.epoch,
                    body: new.row.body(),
                    ..Change::new(kind, payload)
                };
                let old_offset = old.offset;
                log::log_and_apply(relation, locked, old_locked.as_deref_mut(), &change);
                Some((place, old_offset, crowded))
            },
        )?;

        match old_locked {
            Some(old_locked) => keep_inserter_hint(old_locked, old_offset, new.hints),
            None => keep_inserter_hint(locked, old_offset, new.hints),
        }
        if crowded {
            PageMut(locked.bytes_mut()).set_flag(Flag::Crowded, true);
        }
        placement::remember(relation, locked, space);
        Some(Replaced { tid: Tid { block, line: place.line }, heap_only })
    }

    #[inline]
    fn reason_for_whole_row(
        &self,
        old: &Stored<'_>,
        pages: [Page<'_>; 2],
        new: &Replacement<'_>,
    ) -> Option<Event> {
        if new.logical.is_some() {
            Some(Event::WholeLogical)
        } else if !settings::DELTAS.get() {
            Some(Event::WholeDisabled)
        } else {
            let has_digest = pages.iter().all(|page| page.form() != Form::Heap);
            (!self.is_fresh(old) || !has_digest || !self.relation.needs_wal()).then_some(Event::WholeStale)
        }
    }

    /// Whether the row's next version could be logged as a delta.
    #[inline]
    pub fn is_fresh(&self, row: &Stored<'_>) -> bool {
        self.epoch.is_fresh(&row.row.header())
    }
}
