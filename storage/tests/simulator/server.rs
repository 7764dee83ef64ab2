//! The simulated primary: its buffers, log and checkpoints, and what a crash leaves of them.

use crate::disk::{DiskPage, ZEROS};
use crate::model::Model;
use crate::redo::{Change, Entry, Named};
use crate::rng::Rng;
use crate::support::xacts::Xacts;
use crate::{BLOCKS, Breach, Counts, Setup};
use std::rc::Rc;
use wal_delta_storage::delta::Encoder;
use wal_delta_storage::ids::{Block, Lsn, Tid, Xid};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::page::{self, Page, PageBytes, PageMut, Stored};
use wal_delta_storage::wal::apply::Unlogged;
use wal_delta_storage::wal::record::Kind;

/// A page as it was when its lock was released, which is when it may be written.
struct Released {
    page: DiskPage,
    /// A checkpoint whose redo pointer is at least this writes this version or a later one.
    dirtied: Lsn,
    /// It reaches the disk only after the log up to here.
    needs: Lsn,
}

#[derive(Clone, Copy)]
struct Checkpoint {
    redo: Lsn,
    end: Lsn,
}

#[derive(Clone, Copy)]
pub struct Session {
    pub xid: Xid,
    pub speculative: Option<Tid>,
}

/// The LSN of a record is its number.
pub struct Server<'a> {
    pub setup: Setup,
    pub rng: Rng,
    pub counts: &'a mut Counts,
    pub encoder: Encoder,
    pub pages: Vec<PageBytes>,
    pub model: Model,
    pub xacts: Xacts,
    pub sessions: [Option<Session>; 3],
    pub next_xid: Xid,
    /// The redo pointer of the latest checkpoint to have begun.
    pub redo: Lsn,
    epoch: Epoch,
    start: Lsn,
    log: Vec<Entry>,
    /// The model at `start`, and after each entry.
    models: Vec<Model>,
    released: [Vec<Released>; BLOCKS],
    completed: Vec<Checkpoint>,
}

/// What recovery starts from.
pub struct Wreck {
    pub disk: Vec<DiskPage>,
    pub redo: Lsn,
    /// The entries after the redo pointer that were flushed.
    pub log: Vec<Entry>,
}

impl<'a> Server<'a> {
    pub fn new(setup: Setup, mut rng: Rng, counts: &'a mut Counts) -> Server<'a> {
        let next_xid = Xid(if rng.one_in(4) { u32::MAX - rng.below(100) as u32 } else { 1000 });
        let mut server = Server {
            setup,
            rng,
            counts,
            encoder: Encoder::default(),
            pages: Vec::new(),
            model: Model::default(),
            xacts: Xacts::default(),
            sessions: [None; 3],
            next_xid,
            redo: 0,
            epoch: Epoch::default(),
            start: 0,
            log: Vec::new(),
            models: Vec::new(),
            released: Default::default(),
            completed: Vec::new(),
        };
        server.start_up(vec![ZEROS; BLOCKS]);
        server
    }

    /// Recovery ends with a checkpoint, and shared memory starts empty.
    pub fn start_up(&mut self, pages: Vec<PageBytes>) {
        let version = |page| Released { page: DiskPage::written(page), dirtied: 0, needs: 0 };
        self.released = std::array::from_fn(|block| vec![version(&pages[block])]);
        self.pages = pages;
        (self.redo, self.epoch) = (self.start, Epoch::default());
        self.models = vec![self.model.clone()];
        self.completed = vec![Checkpoint { redo: self.start, end: self.start }];
    }

    pub fn end(&self) -> Lsn {
        self.start + self.log.len() as Lsn
    }

    pub fn page(&self, block: Block) -> Page<'_> {
        Page::new(&self.pages[block as usize]).unwrap()
    }

    pub fn row(&self, tid: Tid) -> Stored<'_> {
        self.page(tid.block).row(tid.line).unwrap().unwrap()
    }

    pub fn begin_checkpoint(&mut self) {
        if self.end() >= self.redo + self.setup.checkpoint_distance {
            self.redo = self.end();
        }
    }

    pub fn complete_checkpoint(&mut self) {
        self.completed.push(Checkpoint { redo: self.redo, end: self.end() });
    }

    /// The shared epoch, renewed if need be.
    pub fn epoch(&mut self) -> Epoch {
        let stale = self.setup.breach == Some(Breach::XidBeforeRedo) && self.epoch.first_xid.is_valid();
        let first_xid = if stale { self.epoch.first_xid } else { self.next_xid };
        self.epoch = self.epoch.renewed(self.redo, || first_xid);
        self.epoch
    }

    /// The model already holds the entry's effect.
    pub fn append(&mut self, entry: Entry) {
        self.log.push(entry);
        self.models.push(self.model.clone());
    }

    /// Applies and logs a record, leaving its pages locked.
    pub fn log_locked(
        &mut self,
        kind: Kind,
        xid: Xid,
        payload: Vec<u8>,
        blocks: [Block; 2],
        unlogged: Unlogged,
    ) {
        let named =
            |block: Block| Named { block, init: page::is_zero(&self.pages[block as usize]), image: None };
        let old = (blocks[1] != blocks[0]).then(|| named(blocks[1]));
        let mut change = Change { kind, xid, payload, main: named(blocks[0]), old };
        if change.main.init {
            PageMut(&mut self.pages[blocks[0] as usize]).init();
        }
        if kind != Kind::Image {
            change.apply(&mut self.pages, unlogged).unwrap();
        }
        let lsn = self.end() + 1;
        for named in std::iter::once(&mut change.main).chain(&mut change.old) {
            let page = &mut self.pages[named.block as usize];
            let forced = kind == Kind::Image && self.setup.breach != Some(Breach::CompactInRedo);
            if forced || self.setup.page_images && page::lsn(page) <= self.redo {
                named.image = Some(Rc::new(*page));
            }
            PageMut(page).set_lsn(lsn);
        }
        self.counts.add(kind.name().to_str().unwrap(), true);
        self.append(Entry::Change(change));
    }

    pub fn release(&mut self, block: Block, dirtied: Lsn) {
        let version =
            Released { page: DiskPage::written(&self.pages[block as usize]), dirtied, needs: self.end() };
        self.released[block as usize].push(version);
    }

    pub fn log(&mut self, kind: Kind, xid: Xid, payload: Vec<u8>, block: Block, unlogged: Unlogged) {
        self.log_locked(kind, xid, payload, [block; 2], unlogged);
        self.release(block, self.end());
    }

    /// Loses the end of the log, and takes the model and the transactions back to match. Replay may
    /// start at an earlier checkpoint than the last, as it does from a base backup.
    pub fn crash(&mut self) -> Wreck {
        let last = self.completed[self.completed.len() - 1];
        let redo = if self.rng.one_in(4) { self.rng.pick(&self.completed).unwrap().redo } else { last.redo };
        let unflushed = if self.rng.one_in(2) { self.rng.below(12) as Lsn } else { 0 };
        let flushed = self.end().saturating_sub(unflushed).max(last.end);

        let kept = (flushed - self.start) as usize;
        for entry in self.log.split_off(kept) {
            if let Entry::Commit(xid) = entry {
                self.xacts.set(xid, Fate::Aborted);
            }
        }
        for session in std::mem::take(&mut self.sessions).into_iter().flatten() {
            self.xacts.set(session.xid, Fate::Aborted);
        }
        self.model = self.models[kept].clone();
        let log = std::mem::take(&mut self.log).split_off((redo - self.start) as usize);
        self.start = flushed;

        let disk = self.released.iter().map(|versions| {
            let first = versions.iter().rposition(|version| version.dirtied <= redo).unwrap();
            let possible = versions[first..].iter().filter(|version| version.needs <= flushed);
            DiskPage::mixed(&possible.map(|version| version.page.clone()).collect::<Vec<_>>(), &mut self.rng)
        });
        Wreck { disk: disk.collect(), redo, log }
    }
}
