//! The simulated primary: its buffers, log and checkpoints, and what a crash leaves of them.

use crate::disk::{DiskPage, ZEROS};
use crate::model::Model;
use crate::redo::Entry;
use crate::rng::Rng;
use crate::support::xacts::Xacts;
use crate::{Breach, Counts, MAP, Setup};
use wal_delta_storage::delta::Encoder;
use wal_delta_storage::ids::{Block, Lsn, Tid, Xid};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::page::{self, Flag, Page, PageBytes, Stored};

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
    /// The table's pages, and then its map page.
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
    released: [Vec<Released>; MAP + 1],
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
        server.start_up(vec![ZEROS; MAP + 1]);
        server
    }

    /// Recovery ends with a checkpoint, and shared memory starts empty. Some of the time the log and the pages
    /// from before are kept, as after a promotion, so that a later replay may start among them.
    pub fn start_up(&mut self, pages: Vec<PageBytes>) {
        let end = self.end();
        if self.completed.is_empty() || self.rng.one_in(3) {
            (self.start, self.log, self.models) = (end, Vec::new(), vec![self.model.clone()]);
            (self.released, self.completed) = Default::default();
        }
        self.pages = pages;
        (0..=MAP).for_each(|index| self.release(index as Block, end));
        (self.redo, self.epoch) = (end, Epoch::default());
        self.complete_checkpoint();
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

    pub fn release(&mut self, block: Block, dirtied: Lsn) {
        let version =
            Released { page: DiskPage::written(&self.pages[block as usize]), dirtied, needs: self.end() };
        self.released[block as usize].push(version);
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
        self.models.truncate(kept + 1);
        self.released.iter_mut().for_each(|versions| versions.retain(|version| version.needs <= flushed));
        let log = self.log[(redo - self.start) as usize..].to_vec();

        let disk = self.released.iter().enumerate().map(|(index, versions)| {
            let first = versions.iter().rposition(|version| version.dirtied <= redo).unwrap();
            let mut possible: Vec<_> = versions[first..].iter().map(|version| version.page.clone()).collect();
            // After pg_rewind, a page that was vacant at the fork may be one that was cut off and added again.
            let oldest = &possible[0].bytes;
            if index != MAP
                && page::is_vacant(oldest)
                && !page::has_flag(oldest, Flag::AllVisible)
                && self.rng.one_in(2)
            {
                self.counts.add("vacant pages lost", !page::is_zero(oldest));
                possible[0] = DiskPage::written(&ZEROS);
                // No server has both those zeros and the versions before them.
                if !page::is_zero(&versions[first].page.bytes) {
                    self.completed.clear();
                }
            }
            DiskPage::mixed(&possible, &mut self.rng)
        });
        Wreck { disk: disk.collect(), redo, log }
    }
}
