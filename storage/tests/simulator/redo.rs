//! The log, and the buffers and files that the real redo works on.

use crate::disk::{DiskPage, ZEROS};
use crate::rng::Rng;
use crate::{BLOCKS, Breach, Counts, Fault, MAP, Setup};
use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use wal_delta_storage::ids::{Block, Lsn, Xid};
use wal_delta_storage::page::{self, PageBytes};
use wal_delta_storage::wal::Buffer;
use wal_delta_storage::wal::repair::Found;
use wal_delta_storage::wal::replay::{self, Recovery, Reference};
use wal_delta_storage::wal::write::{BlockRef, Image};

/// A block reference.
pub struct Named {
    /// A table page's block, or [`MAP`].
    pub index: usize,
    pub data: Vec<u8>,
    pub init: bool,
    pub image: Option<Rc<PageBytes>>,
}

impl Named {
    pub fn of(block: &BlockRef<'_, Locked<&mut PageBytes>>, imaged: bool) -> Named {
        let (index, data, init) =
            (block.buffer.index, block.data.concat(), block.image == Image::Initialises);
        Named { index, data, init, image: imaged.then(|| Rc::new(*block.buffer.bytes())) }
    }
}

pub struct Change {
    pub info: u8,
    pub xid: Xid,
    pub blocks: [Option<Named>; 4],
}

#[derive(Clone)]
pub enum Entry {
    Change(Rc<Change>),
    Commit(Xid),
    Truncate(Block),
}

impl Change {
    pub fn named(&self) -> impl Iterator<Item = &Named> {
        self.blocks.iter().flatten()
    }
}

/// A locked page of the table or its map.
pub struct Locked<P> {
    pub index: usize,
    pub page: P,
    pub dirty: bool,
}

impl<P: std::ops::DerefMut<Target = PageBytes>> Buffer for Locked<P> {
    fn block(&self) -> Block {
        (self.index % MAP) as Block
    }

    fn bytes(&self) -> &PageBytes {
        &self.page
    }

    fn bytes_mut(&mut self) -> &mut PageBytes {
        &mut self.page
    }

    fn mark_dirty(&mut self) {
        self.dirty = true;
    }
}

/// The server while it replays one record. A buffer is zeros until its page is read.
struct Startup<'a> {
    setup: Setup,
    disk: &'a [DiskPage],
    buffers: &'a [RefCell<PageBytes>],
    change: &'a Change,
    end: Lsn,
    counts: &'a mut Counts,
}

impl<'a> Startup<'a> {
    fn named(&self, id: u8) -> &'a Named {
        self.change.blocks[usize::from(id)].as_ref().unwrap()
    }
}

impl<'a> Recovery for Startup<'a> {
    type Buffer = Locked<RefMut<'a, PageBytes>>;

    fn resolve_conflicts(&mut self, _: Xid) {}

    fn lock(&mut self, id: u8, _: bool) -> Self::Buffer {
        let index = self.named(id).index;
        Locked { index, page: self.buffers[index].borrow_mut(), dirty: false }
    }

    fn read(&mut self, _: u8, buffer: &mut Self::Buffer) -> Found {
        let DiskPage { bytes, intact } = &self.disk[buffer.index];
        *buffer.page = **bytes;
        let found = match () {
            () if page::is_zero(bytes) => Found::Missing,
            () if !self.setup.checksums => Found::Unchecked,
            () if *intact => Found::Sound,
            () => Found::BadChecksum,
        };
        let is_map = buffer.index == MAP;
        self.counts.add(if is_map { "torn map pages replayed" } else { "torn pages replayed" }, !intact);
        self.counts.add("missing pages created", found == Found::Missing && !is_map);
        found
    }

    fn restore_image(&mut self, id: u8, buffer: &mut Self::Buffer) {
        *buffer.page = **self.named(id).image.as_ref().unwrap();
    }

    fn lock_unless_done(&mut self, id: u8, cleanup: bool) -> Option<Self::Buffer> {
        let buffer = self.lock(id, cleanup);
        assert!(!page::is_zero(buffer.bytes()), "no image came before a change to a page in heap form");
        self.counts.add("changes replayed in heap form", true);
        (page::lsn(buffer.bytes()) < self.end).then_some(buffer)
    }

    fn is_unchecked(&mut self, _: Lsn) -> bool {
        false
    }

    fn saw_later(&mut self, _: Lsn) {
        self.counts.add("pages found ahead of replay", true);
    }

    fn record_free_space(&mut self, _: usize) {}
}

impl Startup<'_> {
    fn redo(&mut self) -> Result<(), Fault> {
        let blocks = std::array::from_fn(|id| {
            let Named { index, data, init, image } = self.change.blocks[id].as_ref()?;
            let block = (index % MAP) as Block;
            Some(Reference { id: id as u8, block, data, initialises: *init, has_image: image.is_some() })
        });
        let entry = replay::Entry { info: self.change.info, xid: self.change.xid, end: self.end, blocks };
        replay::replay(self, &entry)
            .map_err(|error| Fault::Other(format!("replay stopped at {}: {error}", entry.end)))
    }
}

/// Replays `log`, whose first entry ends at `first`, after crashing `crashes` times on the way.
pub fn recover(
    setup: Setup,
    mut disk: Vec<DiskPage>,
    (first, log): (Lsn, &[Entry]),
    crashes: usize,
    rng: &mut Rng,
    counts: &mut Counts,
) -> Result<Vec<PageBytes>, Fault> {
    for remaining in (0..=crashes).rev() {
        let count = if remaining == 0 { log.len() } else { rng.between(0, log.len()) };
        let buffers = vec![RefCell::new(ZEROS); disk.len()];
        let mut versions: Vec<_> = disk.iter().map(|page| vec![page.clone()]).collect();
        for (end, entry) in (first..).zip(&log[..count]) {
            match entry {
                Entry::Commit(_) => {}
                Entry::Change(change)
                    if setup.breach == Some(Breach::SkipByLsn)
                        && change.named().all(|named| page::lsn(&disk[named.index].bytes) >= end) => {}
                Entry::Change(change) => {
                    Startup { setup, disk: &disk, buffers: &buffers, change, end, counts }.redo()?;
                    for named in change.named().filter(|_| remaining > 0) {
                        if rng.one_in(3) {
                            versions[named.index].push(DiskPage::written(&buffers[named.index].borrow()));
                        }
                    }
                }
                Entry::Truncate(length) => {
                    for block in *length as usize..BLOCKS {
                        (*buffers[block].borrow_mut(), disk[block]) = (ZEROS, DiskPage::written(&ZEROS));
                        versions[block].push(disk[block].clone());
                    }
                }
            }
        }
        if remaining == 0 {
            let pages = std::iter::zip(buffers.into_iter().map(RefCell::into_inner), disk);
            return Ok(pages
                .map(|(buffer, disk)| if page::is_zero(&buffer) { *disk.bytes } else { buffer })
                .collect());
        }
        counts.add("crashes during replay", true);
        disk = versions.iter().map(|versions| DiskPage::mixed(versions, rng)).collect();
    }
    unreachable!("the last replay returns")
}
