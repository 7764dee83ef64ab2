//! Changes to rows. Each states its intent to the model, then goes through the real writers.

use crate::model::{Role, Version};
use crate::server::Server;
use crate::{BLOCKS, Breach};
use wal_delta_storage::ids::{Block, CommandId, Tid, Xid};
use wal_delta_storage::mvcc::locking::{Claim, Request, claim, inherited_xmax, xmax_with};
use wal_delta_storage::mvcc::xact::{Holder, LockMode};
use wal_delta_storage::page::map::MapChange;
use wal_delta_storage::page::space::{Reserve, Space};
use wal_delta_storage::page::{Flag, Page};
use wal_delta_storage::row::{Command, HEADER_SIZE, Header, Xmax, info};
use wal_delta_storage::upkeep::moves::Room;
use wal_delta_storage::wal::apply::Unlogged;
use wal_delta_storage::wal::record::{
    Basis, InsertFlags, InsertWriter, Kind, Link, Mark, Settle, UpdatePlan,
};
use wal_delta_storage::wal::write::Change;

/// Later than every command that has written.
const COMMAND: CommandId = 1000;

impl Server<'_> {
    fn unlogged(&mut self) -> Unlogged {
        let id = self.rng.below(COMMAND as usize) as CommandId;
        Unlogged { inserting: id, deleting: Command { id, combo: false }, token: None }
    }

    fn unsettle(&self, block: Block) -> Option<MapChange> {
        self.page(block).has(Flag::AllVisible).then_some(MapChange::Clear)
    }

    /// A page with room, or else the first that does not exist yet.
    fn page_for(&mut self, len: usize, reserve: Reserve) -> Option<Block> {
        let existing =
            (0..BLOCKS).rposition(|block| !self.page(block as Block).is_new()).map_or(0, |last| last + 1);
        let first = self.rng.below(existing);
        if Space::of(&self.page(first as Block)).unwrap().is_in_pieces(len, reserve) {
            self.prune(first as Block, Room::ForRow(len));
        }
        let blocks = (first..existing).chain(0..first).chain(existing..BLOCKS).map(|block| block as Block);
        blocks.into_iter().find(|&block| Space::of(&self.page(block)).unwrap().admits(len, reserve))
    }

    /// Inserts as many of the rows as one page takes, and returns where the first went.
    pub fn insert(&mut self, xid: Xid, rows: &[(Vec<u8>, Role)], flags: InsertFlags) -> Option<Tid> {
        let block = self.page_for(HEADER_SIZE + rows[0].0.len(), Reserve::OneRow)?;
        let unlogged = Unlogged { token: flags.speculative.then_some(xid.0), ..self.unlogged() };
        let (page, lsn) = (Page::new(&self.pages[block as usize]).unwrap(), self.end() + 1);
        let (mut space, mut payload, mut first) = (Space::of(&page).unwrap(), Vec::new(), None);
        let mut writer = InsertWriter::new(&mut payload, block, xid, flags);
        let header =
            Header { raw_xmin: xid, ctid: Tid::INVALID, ..Header::with_shape(4, info::HAS_VARWIDTH) };
        for (body, role) in rows {
            let Some(place) = space.take(&page, HEADER_SIZE + body.len()) else { break };
            writer.push(place, &header, body, &mut self.encoder);
            let tid = Tid { block, line: place.line };
            let next = (!flags.speculative).then_some(tid);
            self.model.add(tid, Version { next, ..Version::new(tid, xid, body, role.clone(), lsn) });
            first.get_or_insert(tid);
        }
        writer.finish();
        let maps = [self.unsettle(block), None];
        self.write(xid, block, None, Change { unlogged, maps, ..Change::new(Kind::Insert, &payload) });
        first
    }

    pub fn settle(&mut self, xid: Xid, tid: Tid, stands: bool) {
        let mut payload = Vec::new();
        Settle { line: tid.line, offset: self.row(tid).offset, decoded: false }.encode(&mut payload);
        let version = self.model.row_mut(tid);
        (version.next, version.xmin) = (Some(tid), if stands { xid } else { Xid::INVALID });
        self.write(
            xid,
            tid.block,
            None,
            Change::new(if stands { Kind::Confirm } else { Kind::Abandon }, &payload),
        );
    }

    /// The row's new xmax and the holds that stay, if the row can be had without waiting.
    fn acquire(&self, tid: Tid, hold: Holder) -> Option<(Xmax, Vec<Holder>)> {
        let request = Request { mode: hold.mode, writes: hold.writes, command: COMMAND };
        let (Claim::Granted { others }, _) = claim(&self.row(tid).row.header(), request, &self.xacts) else {
            return None;
        };
        Some((xmax_with(&others, hold, &self.xacts), others))
    }

    /// Locks the row, or deletes it if the hold writes.
    pub fn mark(&mut self, tid: Tid, hold: Holder) {
        let Some((xmax, others)) = self.acquire(tid, hold) else { return };
        let link = match () {
            () if others.iter().any(|held| held.writes) => Link::Keep,
            () if hold.writes && self.rng.one_in(8) => Link::Moved,
            () => Link::Own,
        };
        let version = self.model.row_mut(tid);
        version.xmax = xmax;
        if link != Link::Keep {
            version.next = Some(if link == Link::Moved { Tid::MOVED } else { tid });
            (version.deleter, version.hot_updated) = (hold.writes.then_some(hold.xid), false);
        }
        let (mut payload, unlogged) = (Vec::new(), self.unlogged());
        Mark { line: tid.line, offset: self.row(tid).offset, xmax, link, decoded: false }
            .encode(&mut payload);
        let (kind, map) = match hold.writes {
            true => (Kind::Delete, self.unsettle(tid.block)),
            false => (Kind::Lock, self.unsettle(tid.block).and(Some(MapChange::Thaw))),
        };
        self.write(
            hold.xid,
            tid.block,
            None,
            Change { unlogged, maps: [map, None], ..Change::new(kind, &payload) },
        );
    }

    pub fn delete(&mut self, xid: Xid, tid: Tid) {
        self.mark(tid, Holder { xid, mode: LockMode::Exclusive, writes: true });
    }

    /// Returns the kind of record, if the row could be had and there was room.
    pub fn update(&mut self, xid: Xid, old: Tid, body: &[u8], role: Role) -> Option<Kind> {
        let same_key = matches!(role, Role::Plain) && !self.rng.one_in(5);
        let mode = if same_key { LockMode::NoKeyExclusive } else { LockMode::Exclusive };
        let (old_xmax, others) = self.acquire(old, Holder { xid, mode, writes: true })?;
        let new_xmax = inherited_xmax(&others, &self.xacts);
        let len = HEADER_SIZE + body.len();
        let stays = !self.rng.one_in(4) && Space::of(&self.page(old.block)).unwrap().fits(len);
        let block = if stays { old.block } else { self.page_for(len, Reserve::NONE)? };
        let heap_only = same_key && block == old.block;

        let epoch = self.epoch();
        let page = Page::new(&self.pages[block as usize]).unwrap();
        let stored = Page::new(&self.pages[old.block as usize]).unwrap().row(old.line).unwrap().unwrap();
        let forms = (self.page(old.block).form(), (block != old.block).then(|| page.form()));
        let header = stored.row.header();
        let basis = match (Basis::of(epoch, &header, forms), self.setup.breach) {
            (_, Some(Breach::StaleSource)) => Basis::Fresh,
            (Basis::Nothing, Some(Breach::BorrowedSource)) if forms.1.is_none() => {
                Basis::Lent { recent: false }
            }
            (Basis::Nothing, Some(Breach::BorrowAcrossPages)) if !header.is_borrowed() => {
                Basis::Lent { recent: false }
            }
            (Basis::Lent { recent: true }, Some(Breach::FreshFolded)) => Basis::Fresh,
            (basis, _) => basis,
        };
        let place = Space::of(&page).unwrap().take(&page, len).unwrap();
        let plan = UpdatePlan {
            xid,
            old: stored,
            old_xmax,
            basis,
            anchors: &[],
            block,
            place,
            header: stored.row.header(),
            body,
            new_xmax,
            heap_only,
            decoded: false,
        };
        let mut payload = Vec::new();
        let kind = plan.encode(&mut self.encoder, &mut payload);

        let (new, lsn) = (Tid { block, line: place.line }, self.end() + 1);
        self.model.add(new, Version { xmax: new_xmax, heap_only, ..Version::new(new, xid, body, role, lsn) });
        let version = self.model.row_mut(old);
        (version.xmax, version.deleter) = (old_xmax, Some(xid));
        (version.next, version.hot_updated) = (Some(new), heap_only);

        let left = Some(old.block).filter(|&left| left != block);
        let (unlogged, maps) =
            (self.unlogged(), [self.unsettle(block), left.and_then(|left| self.unsettle(left))]);
        self.write(xid, block, left, Change { unlogged, maps, epoch, body, ..Change::new(kind, &payload) });
        self.counts.add("rows borrowed", self.row(new).row.header().is_borrowed());
        self.counts.add("deltas across pages", kind == Kind::Delta && left.is_some());
        Some(kind)
    }
}
