//! The buffers and the log that the real write protocol works on. Checkpoints begin at any of its steps.

use crate::redo::{self, Entry, Locked, Named};
use crate::server::Server;
use crate::{Breach, MAP};
use std::rc::Rc;
use wal_delta_storage::ids::{Block, Lsn, Xid};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::page::{self, Form, PageBytes, map};
use wal_delta_storage::wal::Buffer;
use wal_delta_storage::wal::record::Kind;
use wal_delta_storage::wal::write::{BlockRef, Blocks, Change, Conditions, Image, Log, Pages};

struct Backend<'a, 's> {
    server: &'a mut Server<'s>,
    xid: Xid,
    epoch: Epoch,
}

impl<'p> Log<Locked<&'p mut PageBytes>> for Backend<'_, '_> {
    fn insert(
        &mut self,
        kind: Kind,
        info: u8,
        blocks: &Blocks<'_, Locked<&'p mut PageBytes>>,
        _: &[u8],
    ) -> Lsn {
        let server = &mut *self.server;
        server.race(self.epoch);
        let blocks = std::array::from_fn(|id| {
            let block @ BlockRef { buffer, image, .. } = blocks.get(id)?.as_ref()?;
            assert!(buffer.dirty, "a checkpoint would pass the page over");
            let imaged = match image {
                Image::Always if server.setup.breach == Some(Breach::NoImage) => false,
                Image::Always => true,
                Image::AfterCheckpoint => page::lsn(buffer.bytes()) <= server.redo,
                Image::Never | Image::Initialises => false,
            };
            Some(Named::of(block, imaged))
        });
        server.counts.add(kind.name().to_str().unwrap(), true);
        if kind != Kind::Image || server.setup.breach != Some(Breach::NoImage) {
            server.append(Entry::Change(Rc::new(redo::Change { info, xid: self.xid, blocks })));
        }
        server.end()
    }

    fn redo_pointer(&mut self) -> Lsn {
        self.server.race(self.epoch);
        if self.server.setup.breach == Some(Breach::NoRestate) { self.epoch.redo } else { self.server.redo }
    }
}

impl Server<'_> {
    /// Sometimes a checkpoint begins just now, and another backend renews the shared epoch. That is made
    /// likelier for a change that relies on an `epoch`.
    fn race(&mut self, epoch: Epoch) -> bool {
        let races = self.rng.one_in(if epoch == Epoch::default() { 100 } else { 6 });
        if races {
            self.begin_checkpoint();
            self.epoch();
        }
        races
    }

    /// Locks the pages, has the change made, and unlocks them. The model already holds its effect on rows.
    pub fn write(&mut self, xid: Xid, main: Block, old: Option<Block>, mut change: Change<'_>) {
        // No page is dirty yet, so a checkpoint can finish too.
        if self.race(change.epoch) && self.rng.one_in(3) {
            self.complete_checkpoint();
        }
        if self.setup.breach == Some(Breach::RenewedEpoch) {
            change.epoch = self.epoch();
        }
        if self.setup.converts && self.rng.one_in(2) {
            change.form_if_vacant = Form::Heap;
        }
        for (block, map) in [Some(main), old].into_iter().zip(change.maps) {
            block.zip(map).inspect(|&(block, map)| self.model.mark(block, map));
        }
        let (first, mut all) = (self.end() + 1, std::mem::take(&mut self.pages));
        let mut unlocked: Vec<_> = all.iter_mut().map(Some).collect();
        let mut lock = |index: usize| Locked { index, page: unlocked[index].take().unwrap(), dirty: false };
        let mut pages = Pages {
            main: lock(main as usize),
            old: old.map(|block| lock(block as usize)),
            maps: change.map_blocks(main, old).map(|block| block.map(|_| lock(MAP))),
        };
        if let Some(map) = pages.maps[0].as_mut().filter(|map| page::is_zero(map.bytes())) {
            map::init(map.bytes_mut());
        }
        let conditions =
            Conditions { logged: true, page_images: self.setup.page_images, checksums: self.setup.checksums };
        let mut backend = Backend { server: self, xid, epoch: change.epoch };
        change.check(xid, conditions).and_then(|checked| checked.write(&mut backend, &mut pages)).unwrap();

        let locked = [Some(pages.main), pages.old].into_iter().chain(pages.maps).flatten();
        let dirty: Vec<_> = locked.filter(|page| page.dirty).map(|page| page.index).collect();
        self.pages = all;
        dirty.into_iter().for_each(|index| self.release(index as Block, first));
    }
}
