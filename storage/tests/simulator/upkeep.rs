//! Hints, pruning, freezing, moving, conversion and truncation.

use crate::disk::ZEROS;
use crate::model::Slot;
use crate::redo::Entry;
use crate::server::Server;
use crate::{BLOCKS, Breach};
use wal_delta_storage::ids::{Block, MultiId, Tid, Xid};
use wal_delta_storage::mvcc::freeze::{self, Cutoffs};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::mvcc::visibility::{Judge, Life};
use wal_delta_storage::page::map::MapChange;
use wal_delta_storage::page::{Form, Page, PageMut, Pointer};
use wal_delta_storage::row::{Xmax, info};
use wal_delta_storage::upkeep::convert;
use wal_delta_storage::upkeep::moves::{self, Room, Way};
use wal_delta_storage::upkeep::prune::{self, Survivor};
use wal_delta_storage::wal::record::{CleanupPlan, Kind};
use wal_delta_storage::wal::write::Change;

impl Server<'_> {
    /// With checksums a hint waits in the buffer for the next logged change (R6).
    pub fn set_hints(&mut self, block: Block) {
        let before = self.pages[block as usize];
        for stored in Page::new(&before).unwrap().rows().map(Result::unwrap) {
            let header = stored.row.header();
            let mut judge = Judge::new(&self.xacts, &header);
            judge.life();
            PageMut(&mut self.pages[block as usize])
                .edit_header(stored.offset, |header| header.infomask |= judge.hints.0);
        }
        if !self.setup.checksums && self.pages[block as usize] != before {
            self.release(block, self.end() + 1);
        }
    }

    /// A vacuum also frees dead lines and freezes.
    pub fn prune(&mut self, block: Block, room: Room) {
        let vacuum = room == Room::AsItFalls;
        let oldest =
            self.sessions.iter().flatten().fold(self.next_xid, |xid, session| xid.oldest(session.xid));
        let epoch = self.epoch();
        let before = self.pages[block as usize];
        let page = Page::new(&before).unwrap();
        let mut pruning = prune::plan(page, &self.xacts, |xid| xid.precedes(oldest), !vacuum).unwrap();
        if self.setup.breach == Some(Breach::AbortedBorrowerStays) {
            let stays = |line| {
                page.row(line)
                    .unwrap()
                    .filter(|row| row.row.header().is_borrowed() && row.row.header().raw_xmax == 0)
            };
            for row in pruning
                .changes
                .extract_if(.., |change| stays(change.0).is_some())
                .filter_map(|change| stays(change.0))
            {
                pruning.survivors.push(Survivor::judged(&row, &self.xacts));
            }
        }
        let any_row = Epoch { first_xid: Xid(oldest.0.wrapping_sub(1 << 20)), ..epoch };
        let assumed = if self.setup.breach == Some(Breach::MoveStaleRow) { any_row } else { epoch };
        let mut moves = moves::plan(page, block, &pruning, assumed, room).unwrap();
        if self.setup.breach == Some(Breach::NeverSettle) && pruning.keeps_borrowed {
            moves.clear();
        }
        for &(line, pointer) in &pruning.changes {
            let slot = match pointer {
                Pointer::Redirect(to) => Some(Slot::Redirect(to)),
                Pointer::Dead => Some(Slot::Dead),
                _ => None,
            };
            if let Some(Slot::Row(removed)) = self.model.replace(Tid { block, line }, slot) {
                assert!(removed.is_dead(&self.xacts), "pruning removed {removed:?}");
            }
        }

        let (table_xid, multi) = (Xid(oldest.0.wrapping_sub(1 << 20)), MultiId(1));
        let cutoffs = Cutoffs {
            table_xid,
            table_multi: multi,
            must_xid: oldest,
            must_multi: multi,
            may_xid: oldest,
            may_multi: multi,
        };
        let mut freezes = Vec::new();
        for survivor in
            pruning.survivors.iter().filter(|row| row.life != Life::Aborted && vacuum && self.rng.one_in(2))
        {
            let header = page.row(survivor.line).unwrap().unwrap().row.header();
            let Some(freeze) = freeze::plan(&header, &cutoffs, &self.xacts).unwrap() else { continue };
            let version = self.model.row_mut(Tid { block, line: survivor.line });
            version.frozen |= freeze.xmin;
            version.xmax = freeze.xmax.unwrap_or(version.xmax);
            if freeze.xmax.is_some_and(|xmax| xmax.raw == 0 || xmax.is_lock_only()) {
                version.hot_updated = false;
            }
            freezes.push((survivor.offset, freeze));
            self.counts.add("rows frozen", true);
        }
        let map = if vacuum && self.rng.one_in(2) { self.mark_for(block, oldest) } else { None };
        if pruning.changes.is_empty() && freezes.is_empty() && moves.is_empty() && map.is_none() {
            return;
        }
        let mut payload = Vec::new();
        CleanupPlan {
            page,
            block,
            moves: &moves,
            pruning: &pruning,
            freezes: &freezes,
            horizon: Xid::INVALID,
            trim_lines: vacuum,
        }
        .encode(&mut payload);
        for moved in &moves {
            let what = match moved.way {
                Way::Copy(_) => "rows moved by a copy",
                Way::Fold(_) => "rows folded",
                Way::Whole => "rows moved or settled whole",
            };
            self.counts.add(what, true);
        }
        self.counts.add("pages marked in the map", map.is_some());
        let epoch = if moves.iter().any(|moved| matches!(moved.way, Way::Copy(_))) {
            epoch
        } else {
            Epoch::default()
        };
        self.write(
            Xid::INVALID,
            block,
            None,
            Change { maps: [map, None], epoch, ..Change::new(Kind::Cleanup, &payload) },
        );
    }

    /// What the map may say of a page, by the model.
    fn mark_for(&self, block: Block, oldest: Xid) -> Option<MapChange> {
        let mut mark = Some(MapChange::Frozen).filter(|_| !self.page(block).is_new());
        for (_, slot) in self.model.slots().filter(|(tid, _)| tid.block == block) {
            mark = match slot {
                Slot::Redirect(_) => mark,
                Slot::Row(row) if row.frozen && row.xmax.raw == 0 => mark,
                Slot::Row(row)
                    if row.is_committed(&self.xacts) && row.xmin.precedes(oldest) && row.xmax.raw == 0 =>
                {
                    mark.and(Some(MapChange::Visible))
                }
                _ => None,
            };
        }
        mark
    }

    /// Takes a page to heap form, or back.
    pub fn convert(&mut self, block: Block) {
        let page = self.page(block);
        let (what, image) = match page.form() {
            _ if page.is_new() || !self.setup.converts => return,
            Form::Heap => ("pages adopted", convert::adopted(&page).unwrap()),
            _ => ("pages released", Some(convert::released(&page).unwrap())),
        };
        // Adoption drops an xmax that a hint calls void, as freezing does.
        let rows = page.rows().flatten().filter(|_| page.form() == Form::Heap);
        let void: Vec<_> =
            rows.filter(|row| row.row.header().has(info::XMAX_INVALID)).map(|row| row.line).collect();
        if let Some(image) = image {
            for line in void {
                let version = self.model.row_mut(Tid { block, line });
                (version.xmax, version.hot_updated) = (Xmax::NONE, false);
            }
            self.counts.add(what, true);
            self.write(
                Xid::INVALID,
                block,
                None,
                Change { image: Some(&image), ..Change::new(Kind::Image, &[]) },
            );
        }
    }

    /// Empties the last page, if there is one, and mostly cuts it off.
    pub fn shrink(&mut self) {
        let Some(last) = (0..BLOCKS as Block).rfind(|&block| !self.page(block).is_new()) else { return };
        (0..self.sessions.len()).for_each(|session| self.end_session(session));
        let on_last = self.model.rows().map(|(tid, _)| tid).filter(|tid| tid.block == last);
        let doomed: Vec<Tid> = on_last.collect();
        self.in_session(0, |server, xid| doomed.into_iter().for_each(|tid| server.delete(xid, tid)));
        self.end_session(0);
        self.prune(last, Room::AsItFalls);
        if self.rng.one_in(4) {
            self.begin_checkpoint();
            self.complete_checkpoint();
        } else if self.model.slots().all(|(tid, _)| tid.block < last) && self.model.marks[last as usize] == 0
        {
            self.append(Entry::Truncate(last));
            self.pages[last as usize] = ZEROS;
            self.release(last, self.end());
            self.counts.add("truncations", true);
        }
    }
}
