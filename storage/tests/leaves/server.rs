//! A server with one leaf: its changes, its log, its checkpoints and what it has written to disk.

use crate::model::{Entry, LINKS, Operation, page_of};
use fastrand::Rng;
use wal_delta_storage::ids::{Line, Lsn};
use wal_delta_storage::leaf::page::LeafMut;
use wal_delta_storage::leaf::protect::{self, Change, Conditions, Journal};
use wal_delta_storage::leaf::{Kind, Leaf};
use wal_delta_storage::page::PageBytes;

/// A rule broken on purpose, to show that the simulation would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    /// I1: another writer makes the leaf bare between the look at it and a move of its tuples.
    LockGivenUp,
    /// I2: tuples move with no image.
    NoImage,
    /// I2: a checkpoint clears the mark.
    MarkForgotten,
    /// I3: a posting list is rewritten and not logged.
    NoList,
    /// I3: its record takes no image when a checkpoint has overtaken the skeleton.
    ListWithoutImage,
    /// I4: redo believes the leaf's LSN.
    SkipByLsn,
    /// I4: redo never lowers it.
    LsnKept,
}

impl Breach {
    pub const ALL: [Breach; 7] = [
        Breach::LockGivenUp,
        Breach::NoImage,
        Breach::MarkForgotten,
        Breach::NoList,
        Breach::ListWithoutImage,
        Breach::SkipByLsn,
        Breach::LsnKept,
    ];
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub torn: u64,
    pub rebuilt: u64,
    pub unproved: u64,
    pub proved_by_list: u64,
    pub images: u64,
}

#[derive(Clone)]
pub enum Logged {
    /// Any record that has an image to apply.
    Image(Box<PageBytes>),
    Ours(Kind, Vec<u8>),
    Core(Operation),
}

/// Where replay may start, and the first version that the disk may then hold.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    pub redo: Lsn,
    pub version: usize,
}

pub struct Server<'a> {
    pub rng: Rng,
    pub breach: Option<Breach>,
    pub tally: &'a mut Tally,
    pub page: PageBytes,
    /// The oracle, which no code under test touches.
    pub entries: Vec<Entry>,
    pub left: u32,
    /// A record's LSN is its number, from 1.
    pub log: Vec<Logged>,
    pub versions: Vec<PageBytes>,
    /// Those that have finished, oldest first.
    pub checkpoints: Vec<Checkpoint>,
    /// That of the last checkpoint to begin.
    pub redo: Lsn,
    /// `full_page_writes`. Once it has been off, pages are not torn.
    images: bool,
    pub may_tear: bool,
    skeletons: bool,
}

impl<'a> Server<'a> {
    pub fn new(mut rng: Rng, breach: Option<Breach>, tally: &'a mut Tally) -> Server<'a> {
        let entries: Vec<_> = (0..rng.usize(..12)).map(|at| Entry::random(&mut rng, at % 3 == 0)).collect();
        let (page, checkpoints) = (page_of(LINKS, &entries), vec![Checkpoint { redo: 0, version: 0 }]);
        let (may_tear, log, versions, left) = (rng.u8(..5) > 0, Vec::new(), vec![page], LINKS.left);
        Server {
            rng,
            breach,
            tally,
            page,
            entries,
            left,
            log,
            versions,
            checkpoints,
            redo: 0,
            images: true,
            may_tear,
            skeletons: true,
        }
    }

    pub fn work(&mut self) {
        for _ in 0..self.rng.usize(1..40) {
            let lines = self.entries.len() as Line;
            match self.rng.u8(..40) {
                0..=13 => {
                    let list = self.rng.u8(..6) == 0;
                    let entry = Entry::random(&mut self.rng, list);
                    let line = self.rng.u16(1..=lines + 1);
                    self.add(entry.bytes().len(), Change::Small, Operation::Insert(line, entry));
                }
                14..=18 => self.split_a_list(),
                19 => self.remove_some(),
                20 => {
                    self.left = self.rng.u32(..);
                    self.change(Change::Small, Operation::Relink(self.left));
                }
                21 | 22 if lines > 0 => self.hint(),
                23..=31 => self.versions.push(self.page),
                32..=34 => self.begin_checkpoint(),
                35..=37 => self.finish_checkpoint(),
                38 => self.skeletons = self.rng.u8(..4) > 0,
                _ => self.images = self.may_tear || self.rng.bool(),
            }
        }
    }

    fn begin_checkpoint(&mut self) {
        self.redo = self.log.len() as Lsn;
    }

    pub fn finish_checkpoint(&mut self) {
        if self.breach == Some(Breach::MarkForgotten) {
            LeafMut(&mut self.page).set_mark(0);
        }
        self.versions.push(self.page);
        self.checkpoints.push(Checkpoint { redo: self.redo, version: self.versions.len() - 1 });
    }

    fn is_cold(&self) -> bool {
        self.images && Leaf(&self.page).lsn() <= self.redo
    }

    fn protect(&mut self, change: Change) {
        protect::before(change, Conditions { cold: self.is_cold(), skeletons: self.skeletons }, self);
    }

    /// A checkpoint may begin just before any record.
    fn append(&mut self, record: Logged, may_have_image: bool) {
        if self.rng.u8(..25) == 0 {
            self.begin_checkpoint();
        }
        let imaged = may_have_image && self.is_cold();
        self.log.push(if imaged { Logged::Image(Box::new(self.page)) } else { record });
        LeafMut(&mut self.page).set_lsn(self.log.len() as Lsn);
    }

    fn change(&mut self, change: Change, operation: Operation) {
        self.protect(change);
        if self.breach == Some(Breach::LockGivenUp) && change == Change::Move {
            self.protect(Change::Small);
        }
        operation.apply_to_entries(&mut self.entries);
        operation.apply_to_page(&mut self.page).expect("the server's own page is sound");
        self.append(Logged::Core(operation), true);
    }

    fn add(&mut self, size: usize, change: Change, operation: Operation) {
        if Leaf(&self.page).has_room_for(size) { self.change(change, operation) } else { self.remove_some() }
    }

    fn split_a_list(&mut self) {
        let lists: Vec<_> = (1..).zip(&self.entries).filter(|(_, entry)| entry.rows.len() > 1).collect();
        let Some((line, list)) = self.rng.choice(lists) else { return };
        let (position, size) = (self.rng.usize(1..list.rows.len()), 8 + list.key.len());
        let row = Entry::random(&mut self.rng, false).rows[0];
        self.add(size, Change::List(line), Operation::SplitList(line, position, row));
    }

    fn remove_some(&mut self) {
        let lines = (1..=self.entries.len() as Line).filter(|_| self.rng.u8(..4) == 0).collect();
        self.change(Change::Move, Operation::Remove(lines));
    }

    /// With checksums, core logs an image for a hint on a leaf that is still cold. Without, nothing is logged.
    fn hint(&mut self) {
        let checksums = self.rng.bool();
        if checksums {
            self.protect(Change::Small);
        }
        LeafMut(&mut self.page).set_dead(self.rng.u16(1..=self.entries.len() as Line));
        if checksums && self.is_cold() {
            self.append(Logged::Image(Box::new(self.page)), false);
        }
    }
}

impl Journal for Server<'_> {
    fn page(&self) -> &PageBytes {
        &self.page
    }

    fn log(&mut self, mark: u32, kind: Kind, payload: &[u8]) {
        LeafMut(&mut self.page).set_mark(mark);
        if kind == Kind::Skeleton || self.breach != Some(Breach::NoList) {
            let may_have_image = kind == Kind::Posting && self.breach != Some(Breach::ListWithoutImage);
            self.append(Logged::Ours(kind, payload.to_vec()), may_have_image);
        }
    }

    fn log_image(&mut self) {
        LeafMut(&mut self.page).set_mark(0);
        if self.breach != Some(Breach::NoImage) {
            self.tally.images += 1;
            self.append(Logged::Image(Box::new(self.page)), false);
        }
    }
}
