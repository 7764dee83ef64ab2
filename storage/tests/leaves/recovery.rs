//! Tearing the leaf, and replaying the log over it. Recovery writes the leaf too, and may itself crash.

use crate::model::entries_of;
use crate::server::{Breach, Checkpoint, Logged, Server};
use wal_delta_storage::ids::Lsn;
use wal_delta_storage::leaf::page::LeafMut;
use wal_delta_storage::leaf::{Kind, Leaf, Record};
use wal_delta_storage::page::{PAGE_SIZE, PageBytes};

impl Server<'_> {
    pub fn crash_and_recover(&mut self) -> Result<(), String> {
        let before = self.page;
        // A backup or a standby may start from any checkpoint, and not only from the last.
        let mut start = self.checkpoints[self.rng.usize(..self.checkpoints.len())];
        loop {
            self.page = self.left_on_disk(start);
            let stop = if self.rng.u8(..4) == 0 { self.rng.usize(..=self.log.len()) } else { self.log.len() };
            for lsn in start.redo + 1..=stop as Lsn {
                self.replay(lsn).ok_or(format!("recovery stops at record {lsn}"))?;
                if self.rng.u8(..10) == 0 {
                    self.versions.push(self.page);
                }
                // A restartpoint.
                if self.checkpoints.iter().any(|checkpoint| checkpoint.redo == lsn) && self.rng.u8(..4) == 0 {
                    self.versions.push(self.page);
                    start = Checkpoint { redo: lsn, version: self.versions.len() - 1 };
                }
            }
            if stop == self.log.len() {
                break;
            }
        }
        let (leaf, primary) = (Leaf(&self.page), Leaf(&before));
        if !leaf.is_proved() {
            return Err("the leaf is unproved".into());
        }
        if entries_of(&self.page).as_ref() != Some(&self.entries) || leaf.links().left != self.left {
            return Err("the leaf is wrong".into());
        }
        if leaf.tuple_area() != primary.tuple_area()
            || leaf.is_bare() != primary.is_bare() && self.breach.is_none()
        {
            return Err("the leaf is not as the primary had it".into());
        }
        // Replay from an earlier checkpoint is now that of another copy, which this recovery has not touched.
        (self.redo, self.checkpoints) = (self.log.len() as Lsn, Vec::new());
        self.finish_checkpoint();
        Ok(())
    }

    fn left_on_disk(&mut self, start: Checkpoint) -> PageBytes {
        let versions = &self.versions[start.version..];
        let grain =
            if self.may_tear { [PAGE_SIZE, 4096, 512, 512, 7][self.rng.usize(..5)] } else { PAGE_SIZE };
        let mut page = [0; PAGE_SIZE];
        for (at, piece) in (0..).step_by(grain).zip(page.chunks_mut(grain)) {
            piece.copy_from_slice(&versions[self.rng.usize(..versions.len())][at..at + piece.len()]);
        }
        self.tally.torn += u64::from(!versions.contains(&page));
        page
    }

    fn replay(&mut self, lsn: Lsn) -> Option<()> {
        let (page, tally) = (&mut self.page, &mut *self.tally);
        let (found, was_proved) = (Leaf(page).lsn(), Leaf(page).is_proved());
        match &self.log[lsn as usize - 1] {
            Logged::Image(image) => *page = **image,
            Logged::Ours(Kind::Skeleton, payload)
                if self.breach != Some(Breach::SkipByLsn) || found < lsn =>
            {
                let proved = Record::decode(Kind::Skeleton, payload).ok()?.redo(page);
                *(if proved { &mut tally.rebuilt } else { &mut tally.unproved }) += 1;
                if self.breach == Some(Breach::LsnKept) && found > lsn {
                    return Some(());
                }
            }
            _ if found >= lsn => return Some(()),
            Logged::Ours(kind, payload) => {
                tally.proved_by_list +=
                    u64::from(Record::decode(*kind, payload).ok()?.redo(page) && !was_proved);
            }
            Logged::Core(operation) => operation.apply_to_page(page)?,
        }
        LeafMut(page).set_lsn(lsn);
        Some(())
    }
}
