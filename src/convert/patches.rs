//! Ridding a TOAST table of all that heap's fetch would trip over. It sees deleted chunks, and unhinted
//! chunks of failed transactions.

use super::progress::{Progress, Wait};
use super::{Conversion, open, pause};
use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::scan::Ring;
use crate::pg::sql::procedure::statement;
use crate::pg::sys;
use crate::pg::tuple::slot::{Tuple, with_slot};
use crate::pg::xact::lock::Patience;
use crate::pg::xact::snapshot::{self, Snapshot};
use crate::pg::xact::{commit, table_locks};
use crate::row::lock::{self, LockTerms};
use crate::table::prune;
use crate::table::reader::PageReader;
use crate::toast;
use std::collections::BTreeSet;
use std::time::Duration;
use storage::ids::{Block, CommandId, Tid, Xid};
use storage::mvcc::visibility::Life;
use storage::mvcc::xact::LockMode;
use storage::row::{Row, info};
use storage::toast::{Chunk, ValuePointer, pointers};

const START: Tid = Tid { block: 0, line: 0 };
const BETWEEN_PRUNINGS: Duration = Duration::from_millis(50);

/// What some pages of the TOAST table hold.
#[derive(Default)]
struct Found {
    live_patch: bool,
    /// The IDs of the live patches, if they are asked for.
    live_ids: Option<BTreeSet<u32>>,
    /// The pages with chunks that pruning has yet to remove.
    blocks: Vec<Block>,
    /// The newest transaction that deleted one of those.
    deleter: Xid,
}

impl Conversion<'_> {
    pub(super) fn remove_patches(&mut self, toast: sys::Oid) {
        // An earlier writer may have chosen a patch, or be about to lock a row whose patch it has read.
        let wait = Wait::begin("the transactions that write to the table");
        let writers = |limit| table_locks::wait_for_holders(self.table, sys::ShareLock, limit);
        self.procedure.step(|| self.progress.wait(&wait, writers));

        let mut found = self.survey(toast, None);
        if found.live_patch {
            self.store_plain(toast);
            pause("convert_stored_plain");
            found = self.survey(toast, Some(BTreeSet::new()));
        }
        // No current row has these. A rewrite leaves the values of deleted rows so, and old snapshots read them.
        if let Some(ownerless) = found.live_ids.take().filter(|ids| !ids.is_empty()) {
            self.procedure.step(|| {
                statement(|_, command| toast::delete_patches(open(self.table).relation(), ownerless, command))
            });
            found = self.survey(toast, None);
        }
        let wait = Wait::begin("snapshots that may still need patched values");
        while !found.blocks.is_empty() {
            let Found { blocks, deleter, .. } = std::mem::take(&mut found);
            self.procedure.step(|| {
                self.progress.still(&wait);
                if deleter.is_valid() {
                    self.progress.wait(&wait, |limit| table_locks::wait_for_snapshots(deleter, limit));
                    // One that has an ID and no snapshot holds pruning back too.
                    let oldest = snapshot::oldest_xmin(open(toast).relation());
                    if oldest.precedes(deleter) {
                        self.progress.wait(&wait, |limit| table_locks::wait_for_end(oldest, limit));
                    }
                }
                // Standbys, other databases and pins can only be polled.
                table_locks::sleep(wait.at_most(BETWEEN_PRUNINGS));
            });
            self.procedure.step(|| {
                let (table, ring) = (open(toast), Ring::for_writing());
                snapshot::renew_horizon(table.relation());
                for block in blocks {
                    check_for_interrupts();
                    found.clean(table.relation(), &mut Pin::read(table.relation(), block, ring.strategy()));
                }
            });
        }
    }

    fn survey(&mut self, toast: sys::Oid, live_ids: Option<BTreeSet<u32>>) -> Found {
        let mut found = Found { live_ids, ..Found::default() };
        self.sweep(toast, "looking for patches in", |relation, pin| found.clean(relation, pin));
        found
    }

    /// Each row takes a transaction, so that no writer waits long and none deadlocks. A row may move behind the
    /// scan meanwhile, so this ends only when one snapshot sees no patched value in the whole table.
    fn store_plain(&mut self, toast: sys::Oid) {
        let mut after = START;
        loop {
            let found = self.procedure.step(|| {
                commit::without_waiting();
                let table = OpenTable::open(self.table, sys::RowExclusiveLock).keep_lock();
                let chunks = OpenTable::open(toast, sys::AccessShareLock);
                statement(|snapshot, command| {
                    let index = ChunkIndex::for_reading(chunks.relation());
                    let tid = next_patched(table.relation(), &index, snapshot, after, &mut self.progress)?;
                    store_row_plain(table.relation(), &index, tid, command);
                    Some(tid)
                })
            });
            if found.is_none() && after == START {
                return;
            }
            after = found.unwrap_or(START);
        }
    }
}

impl Found {
    /// Prunes what it can of a page, and adds what is left.
    fn clean(&mut self, toast: Relation, pin: &mut Pin) {
        if self.look(toast, pin) && (!prune::at_once(toast, pin) || self.look(toast, pin)) {
            self.blocks.push(pin.block());
        }
    }

    /// Returns whether the page has chunks that must go.
    fn look(&mut self, toast: Relation, pin: &mut Pin) -> bool {
        let (locked, mut must_go) = (pin.share(), false);
        let reader = PageReader::new(toast, &locked);
        for stored in reader.rows() {
            let of_patch = Chunk::parse(stored.row).ok().filter(Chunk::is_of_patch);
            match reader.life(&stored) {
                Life::Aborted => must_go = true,
                _ if of_patch.is_none() => {}
                Life::Live => {
                    self.live_patch = true;
                    self.live_ids.iter_mut().for_each(|ids| ids.extend(of_patch.map(|chunk| chunk.value_id)));
                }
                Life::Deleted(xid) => (must_go, self.deleter) = (true, self.deleter.newest(xid)),
                Life::Inserting | Life::Deleting(_) => (must_go, self.live_patch) = (true, true),
            }
        }
        must_go
    }
}

fn patched_values(table: Relation, index: &ChunkIndex, row: Row<'_>) -> Vec<ValuePointer> {
    let values = pointers(row, table.layouts()).map(|(_, pointer)| pointer.value);
    values.filter(|&value| toast::is_patched(index, value)).collect()
}

fn next_patched(
    table: Relation,
    index: &ChunkIndex,
    snapshot: Snapshot,
    after: Tid,
    progress: &mut Progress,
) -> Option<Tid> {
    let (blocks, mut ring) = (table.blocks(), None);
    (after.block..blocks).find_map(|block| {
        check_for_interrupts();
        progress.at("storing the patched values of", table, block, blocks);
        let strategy = if block == after.block {
            Strategy::NONE
        } else {
            ring.get_or_insert_with(Ring::for_reading).strategy()
        };
        let rows: Vec<_> = {
            let mut pin = Pin::read(table, block, strategy);
            let locked = pin.share();
            let reader = PageReader::new(table, &locked);
            let toasted = reader.rows().filter(|stored| stored.row.header().has(info::HAS_EXTERNAL));
            let seen = toasted.filter(|stored| reader.tid(stored) > after && reader.sees(stored, snapshot));
            seen.map(|stored| (reader.tid(&stored), Tuple::copy_of(table, stored.row))).collect()
        };
        rows.iter().find(|(_, tuple)| !patched_values(table, index, tuple.row()).is_empty()).map(|row| row.0)
    })
}

/// The lock on a row's newest version keeps writers off its chunks. The row itself does not change.
fn store_row_plain(table: Relation, index: &ChunkIndex, mut tid: Tid, command: CommandId) {
    let (mode, patience) = (LockMode::NoKeyExclusive, Patience::Wait);
    let terms = LockTerms { mode, command, patience, follow_updates: false, find_newest: true };
    with_slot(table, |slot| {
        if lock::lock(table, &mut tid, slot, terms, &mut false).is_ok() {
            for value in patched_values(table, index, slot.tuple(table).row()) {
                toast::store_plain(table, index, value, command);
                pause("convert_storing_plain");
            }
        }
    });
}
