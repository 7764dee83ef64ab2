//! One page, changed by writing a record and applying it, as the extension does.

use super::xacts::Xacts;
use wal_delta_storage::delta::Encoder;
use wal_delta_storage::ids::{Block, Line, Tid, Xid};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::page::space::Space;
use wal_delta_storage::page::{Editor, Form, PAGE_SIZE, Page, PageBytes, PageMut, Pointer, Stored};
use wal_delta_storage::row::{HEADER_SIZE, Header, Xmax};
use wal_delta_storage::upkeep::moves::{self, Room};
use wal_delta_storage::upkeep::prune::{self, Pruning};
use wal_delta_storage::wal::apply::{Origin, apply};
use wal_delta_storage::wal::record::{
    Basis, CleanupPlan, InsertFlags, InsertWriter, Kind, Link, Mark, Record, UpdatePlan,
};

pub const BLOCK: Block = 7;

/// The header to insert a row of three columns with.
pub fn header(xid: u32) -> Header {
    Header { raw_xmin: Xid(xid), ctid: Tid::INVALID, ..Header::with_shape(3, 0) }
}

/// Bytes with no runs, which differ from one seed to the next.
pub fn noise(seed: u32, len: usize) -> Vec<u8> {
    let mut state = u64::from(seed);
    let next = || {
        state = state.wrapping_mul(0x2545_f491_4f6c_dd1d).wrapping_add(0x9e37_79b9_7f4a_7c15);
        (state >> 56) as u8
    };
    std::iter::repeat_with(next).take(len).collect()
}

#[derive(Clone, Debug)]
pub struct Sheet {
    /// Says which rows pruning may copy. By default, none.
    pub epoch: Epoch,
    pub bytes: Box<PageBytes>,
    /// Every record so far, with its transaction.
    pub log: Vec<(Kind, Xid, Vec<u8>)>,
}

impl Sheet {
    pub fn new() -> Sheet {
        let mut bytes = Box::new([0; PAGE_SIZE]);
        PageMut(&mut bytes).init(Form::Current);
        Sheet { epoch: Epoch::default(), bytes, log: Vec::new() }
    }

    /// For a change behind the records' back that the digest should follow.
    pub fn change(&mut self, change: impl FnOnce(&mut Editor<'_>)) {
        let mut page = Editor::new(&mut self.bytes);
        change(&mut page);
        page.finish();
    }

    pub fn page(&self) -> Page<'_> {
        Page::new(&self.bytes).unwrap()
    }

    pub fn row(&self, line: Line) -> Stored<'_> {
        self.page().row(line).unwrap().unwrap()
    }

    pub fn pointers(&self) -> Vec<Pointer> {
        (1..=self.page().lines()).map(|line| self.page().pointer(line)).collect()
    }

    /// Changes a header behind the back of the records and the digest.
    pub fn edit(&mut self, line: Line, edit: impl FnOnce(&mut Header)) {
        let offset = self.row(line).offset;
        PageMut(&mut self.bytes).edit_header(offset, edit).unwrap();
    }

    /// Writes a line pointer as PostgreSQL lays it out.
    pub fn set_pointer(&mut self, line: Line, state: u32, offset: u32, len: u32) {
        let at = 20 + 4 * usize::from(line);
        self.bytes[at..at + 4].copy_from_slice(&(offset | state << 15 | len << 17).to_le_bytes());
    }

    pub fn last_payload(&self) -> &[u8] {
        &self.log.last().unwrap().2
    }

    pub fn apply(&mut self, kind: Kind, xid: u32, payload: Vec<u8>) {
        let mut page = Editor::new(&mut self.bytes);
        let origin = Origin { xid: Xid(xid), block: BLOCK, ..Origin::default() };
        apply(&Record::decode(kind, &payload).unwrap(), origin, &mut page, None).unwrap();
        page.finish();
        self.log.push((kind, Xid(xid), payload));
    }

    pub fn insert(&mut self, xid: u32, body: &[u8]) -> Option<Line> {
        self.insert_as(xid, InsertFlags::default(), &header(xid), body)
    }

    pub fn insert_as(&mut self, xid: u32, flags: InsertFlags, header: &Header, body: &[u8]) -> Option<Line> {
        let (page, mut payload) = (self.page(), Vec::new());
        let place = Space::of(&page).unwrap().take(&page, HEADER_SIZE + body.len())?;
        let mut writer = InsertWriter::new(&mut payload, BLOCK, Xid(xid), flags);
        writer.push(place, header, body, &mut Encoder::default());
        writer.finish();
        self.apply(Kind::Insert, xid, payload);
        Some(place.line)
    }

    /// A heap-only update of a fresh row.
    pub fn update(&mut self, xid: u32, line: Line, body: &[u8]) -> Option<Line> {
        self.update_as(xid, line, body, |_| {})
    }

    pub fn update_as(
        &mut self,
        xid: u32,
        line: Line,
        body: &[u8],
        adjust: impl FnOnce(&mut UpdatePlan<'_>),
    ) -> Option<Line> {
        let (page, mut payload) = (self.page(), Vec::new());
        let place = Space::of(&page).unwrap().take(&page, HEADER_SIZE + body.len())?;
        let mut plan = UpdatePlan {
            xid: Xid(xid),
            old: self.row(line),
            old_xmax: Xmax::writer(Xid(xid), false),
            basis: Basis::Fresh,
            anchors: &[],
            block: BLOCK,
            place,
            header: header(xid),
            body,
            new_xmax: Xmax::NONE,
            heap_only: true,
            decoded: false,
        };
        adjust(&mut plan);
        let kind = plan.encode(&mut Encoder::default(), &mut payload);
        self.apply(kind, xid, payload);
        Some(place.line)
    }

    pub fn mark(&mut self, kind: Kind, line: Line, xmax: Xmax, link: Link) {
        let mut payload = Vec::new();
        Mark { line, offset: self.row(line).offset, xmax, link, decoded: false }.encode(&mut payload);
        self.apply(kind, xmax.raw, payload);
    }

    pub fn delete(&mut self, xid: u32, line: Line) {
        self.mark(Kind::Delete, line, Xmax::writer(Xid(xid), true), Link::Own);
    }

    /// Removes what transactions before `oldest` have deleted. Without indexes it also trims the lines.
    pub fn prune(&mut self, xacts: &Xacts, oldest: u32, indexed: bool) -> Pruning {
        self.prune_for(Room::ForUpdate, xacts, oldest, indexed)
    }

    pub fn prune_for(&mut self, room: Room, xacts: &Xacts, oldest: u32, indexed: bool) -> Pruning {
        let (page, mut payload) = (self.page(), Vec::new());
        let pruning = prune::plan(page, xacts, |xid| xid.precedes(Xid(oldest)), indexed).unwrap();
        let moves = &moves::plan(page, BLOCK, &pruning, self.epoch, room).unwrap();
        CleanupPlan {
            page,
            block: BLOCK,
            pruning: &pruning,
            freezes: &[],
            moves,
            horizon: Xid::INVALID,
            trim_lines: !indexed,
        }
        .encode(&mut payload);
        self.apply(Kind::Cleanup, 0, payload);
        assert_eq!(self.page().check_digest(), Ok(()));
        pruning
    }
}
