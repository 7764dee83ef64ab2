//! The log, and replay as the extension's resource manager does it.

use crate::disk::{DiskPage, ZEROS};
use crate::rng::Rng;
use crate::{BLOCKS, Breach, Counts, Fault, Setup};
use std::rc::Rc;
use wal_delta_storage::ids::{Block, Lsn, Xid};
use wal_delta_storage::page::{self, Page, PageBytes, PageMut};
use wal_delta_storage::upkeep::rebuild;
use wal_delta_storage::wal::apply::{Target, Unlogged, apply};
use wal_delta_storage::wal::record::{Kind, Record, RecordError};
use wal_delta_storage::wal::repair::{self, Found};

/// A block reference.
pub struct Named {
    pub block: Block,
    pub init: bool,
    pub image: Option<Rc<PageBytes>>,
}

pub struct Change {
    pub kind: Kind,
    pub xid: Xid,
    pub payload: Vec<u8>,
    pub main: Named,
    pub old: Option<Named>,
}

pub enum Entry {
    Change(Change),
    Commit(Xid),
    Truncate(Block),
}

impl Change {
    pub fn named(&self) -> impl Iterator<Item = &Named> {
        std::iter::once(&self.main).chain(&self.old)
    }

    pub fn apply(&self, pages: &mut [PageBytes], unlogged: Unlogged) -> Result<(), RecordError> {
        fn target<'a>(page: &'a mut PageBytes, named: &Named) -> Target<'a> {
            Target { page, block: named.block, restored: named.image.is_some() }
        }
        let (main, old) = match &self.old {
            None => (&mut pages[self.main.block as usize], None),
            Some(named) => {
                let [main, old] =
                    pages.get_disjoint_mut([self.main.block as usize, named.block as usize]).unwrap();
                (main, Some(target(old, named)))
            }
        };
        apply(&Record::decode(self.kind, &self.payload)?, self.xid, unlogged, target(main, &self.main), old)
    }
}

struct Replay<'a> {
    setup: Setup,
    disk: &'a [DiskPage],
    pages: Vec<PageBytes>,
    buffered: [bool; BLOCKS],
}

impl Replay<'_> {
    fn read(&mut self, named: &Named, counts: &mut Counts) {
        let block = named.block as usize;
        let page = &mut self.pages[block];
        if let Some(image) = &named.image {
            *page = **image;
        } else if named.init {
            PageMut(page).init();
        } else if !self.buffered[block] {
            let intact = self.disk[block].intact;
            counts.add("torn pages replayed", !intact);
            let found = repair::admit(page, |_| intact || !self.setup.checksums);
            counts.add("missing pages created", found == Found::Missing);
        }
        self.buffered[block] = true;
    }

    fn redo(&mut self, lsn: Lsn, change: &Change, counts: &mut Counts) -> Result<(), Fault> {
        change.named().for_each(|named| self.read(named, counts));
        let main = &mut self.pages[change.main.block as usize];
        match self.setup.breach {
            Some(Breach::SkipByLsn) if page::lsn(main) >= lsn && change.old.is_none() => return Ok(()),
            Some(Breach::CompactInRedo) if change.kind == Kind::Image => {
                if let Ok(compacted) = Page::new(main).and_then(|page| rebuild::compacted(&page)) {
                    *main = *compacted;
                }
            }
            _ => (change.apply(&mut self.pages, Unlogged::default()))
                .map_err(|error| Fault::Other(format!("replay stopped at {lsn}: {error}")))?,
        }
        for named in change.named() {
            repair::stamp(&mut self.pages[named.block as usize], lsn);
        }
        Ok(())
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
        let end = if remaining == 0 { log.len() } else { rng.between(0, log.len()) };
        let pages = disk.iter().map(|page| *page.bytes).collect();
        let mut replay = Replay { setup, disk: &disk, pages, buffered: [false; BLOCKS] };
        let mut versions: Vec<_> = disk.iter().map(|page| vec![page.clone()]).collect();
        for (lsn, entry) in (first..).zip(&log[..end]) {
            match entry {
                Entry::Commit(_) => {}
                Entry::Change(change) => {
                    replay.redo(lsn, change, counts)?;
                    for named in change.named().filter(|_| remaining > 0 && rng.one_in(3)) {
                        let block = named.block as usize;
                        versions[block].push(DiskPage::written(&replay.pages[block]));
                    }
                }
                Entry::Truncate(length) => {
                    for (block, versions) in versions.iter_mut().enumerate().skip(*length as usize) {
                        (replay.pages[block], replay.buffered[block]) = (ZEROS, false);
                        versions.extend((remaining > 0).then(|| DiskPage::written(&ZEROS)));
                    }
                }
            }
        }
        if remaining == 0 {
            return Ok(replay.pages);
        }
        counts.add("crashes during replay", true);
        disk = versions.iter().map(|versions| DiskPage::mixed(versions, rng)).collect();
    }
    unreachable!("the last replay returns")
}
