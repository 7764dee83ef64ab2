//! The oracle: what each line should hold, kept from the intent of each change and never from a record.

use crate::support::xacts::Xacts;
use std::collections::BTreeMap;
use std::rc::Rc;
use wal_delta_storage::ids::{Block, Line, Lsn, Tid, Xid};
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::page::map::{ALL_FROZEN, ALL_VISIBLE, MapChange};
use wal_delta_storage::row::Xmax;

#[derive(Clone, Debug)]
pub enum Role {
    Plain,
    /// A TOAST value of one chunk, whose ID is given.
    Base(u32),
    /// A patch, with the value that it must give.
    Patch(Rc<[u8]>),
}

#[derive(Clone, Debug)]
pub struct Version {
    pub body: Rc<[u8]>,
    pub role: Role,
    pub xmin: Xid,
    pub frozen: bool,
    pub xmax: Xmax,
    pub deleter: Option<Xid>,
    /// `None` while a speculative insertion is undecided: only the primary has its token.
    pub next: Option<Tid>,
    pub heap_only: bool,
    pub hot_updated: bool,
    /// The record that added it.
    pub written: Lsn,
}

impl Version {
    pub fn new(tid: Tid, xmin: Xid, body: &[u8], role: Role, written: Lsn) -> Version {
        Version {
            body: body.into(),
            role,
            xmin,
            frozen: false,
            xmax: Xmax::NONE,
            deleter: None,
            next: Some(tid),
            heap_only: false,
            hot_updated: false,
            written,
        }
    }

    fn inserter(&self, xacts: &Xacts) -> Fate {
        if self.xmin.is_valid() { xacts.fate_of(self.xmin) } else { Fate::Aborted }
    }

    pub fn is_dead(&self, xacts: &Xacts) -> bool {
        self.inserter(xacts) == Fate::Aborted
            || self.deleter.is_some_and(|xid| xacts.fate_of(xid) == Fate::Committed)
    }

    pub fn is_committed(&self, xacts: &Xacts) -> bool {
        self.inserter(xacts) == Fate::Committed && !self.is_dead(xacts)
    }
}

#[derive(Clone, Debug)]
pub enum Slot {
    Row(Rc<Version>),
    Redirect(Line),
    Dead,
}

/// Cheap to copy, since one is kept for each point at which a crash may cut the log.
#[derive(Clone, Default)]
pub struct Model {
    pages: Vec<Rc<BTreeMap<Line, Slot>>>,
    /// The most that the visibility map may say of each page.
    pub marks: [u8; crate::BLOCKS],
}

impl Model {
    pub fn slot(&self, tid: Tid) -> Option<&Slot> {
        self.pages.get(tid.block as usize)?.get(&tid.line)
    }

    pub fn slots(&self) -> impl Iterator<Item = (Tid, &Slot)> {
        let pages = (0 as Block..).zip(&self.pages);
        pages.flat_map(|(block, page)| page.iter().map(move |(&line, slot)| (Tid { block, line }, slot)))
    }

    pub fn rows(&self) -> impl Iterator<Item = (Tid, &Rc<Version>)> {
        self.slots().filter_map(|(tid, slot)| if let Slot::Row(row) = slot { Some((tid, row)) } else { None })
    }

    /// The committed row that holds a TOAST base.
    pub fn base(&self, id: u32, xacts: &Xacts) -> Option<(Tid, &Rc<Version>)> {
        self.rows()
            .find(|(_, row)| matches!(row.role, Role::Base(own) if own == id) && row.is_committed(xacts))
    }

    pub fn mark(&mut self, block: Block, change: MapChange) {
        let marks = &mut self.marks[block as usize];
        *marks = match change {
            MapChange::Clear => 0,
            MapChange::Visible => ALL_VISIBLE,
            MapChange::Thaw => *marks & ALL_VISIBLE,
            MapChange::Frozen => ALL_VISIBLE | ALL_FROZEN,
        };
    }

    fn page_mut(&mut self, block: Block) -> &mut BTreeMap<Line, Slot> {
        let block = block as usize;
        self.pages.resize_with(self.pages.len().max(block + 1), Rc::default);
        Rc::make_mut(&mut self.pages[block])
    }

    pub fn add(&mut self, tid: Tid, version: Version) {
        assert!(self.replace(tid, Some(Slot::Row(version.into()))).is_none(), "line {tid} was in use");
    }

    pub fn replace(&mut self, tid: Tid, slot: Option<Slot>) -> Option<Slot> {
        let page = self.page_mut(tid.block);
        match slot {
            Some(slot) => page.insert(tid.line, slot),
            None => page.remove(&tid.line),
        }
    }

    pub fn row_mut(&mut self, tid: Tid) -> &mut Version {
        let Some(Slot::Row(row)) = self.page_mut(tid.block).get_mut(&tid.line) else {
            panic!("no row at {tid}")
        };
        Rc::make_mut(row)
    }
}
