//! Copying a table for CLUSTER and VACUUM FULL, with every version that some snapshot may see.

mod batch;
mod destination;
mod links;

use super::index_build::warn_if_foreign;
use crate::pg::buffer::{Extent, Pin, RowRoom};
use crate::pg::maintain::rewrite::{IndexOrder, RowSort};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::runtime::stats::{self, report_progress};
use crate::pg::sys;
use crate::pg::xact::snapshot::Snapshot;
use crate::scan::sequential::{Manners, Sequential};
use crate::table::reader::PageReader;
use crate::toast;
use destination::Destination;
use storage::ids::{Tid, Xid};
use storage::mvcc::visibility::Life;
use storage::page::Stored;
use storage::row::Row;
use storage::upkeep::rewrite::Limits;

#[derive(Clone, Copy)]
pub enum Order<'a> {
    AsStored,
    ByScanOf(Relation<'a>),
    BySortFor(Relation<'a>),
}

#[derive(Default)]
pub struct Tally {
    pub kept: i64,
    pub removed: i64,
    /// Those of the kept versions that are deleted.
    pub recently_dead: i64,
}

/// Fills `new`, which is empty and has the same columns as `old`. Both are locked exclusively.
pub fn copy(old: Relation, new: Relation, order: Order, limits: Limits) -> Tally {
    let destination = Destination::new(old, new, limits);
    let mut copy =
        Copier { old, oldest_xmin: limits.oldest_xmin, destination, sort: None, tally: Tally::default() };
    match order {
        Order::AsStored => copy.read_pages(),
        Order::ByScanOf(index) => copy.read_through(index),
        Order::BySortFor(index) => {
            copy.sort = Some(RowSort::begin(old, index));
            copy.read_pages();
            copy.write_sorted();
        }
    }
    copy.destination.finish();
    // As on heap, the new copy does not stay in the cache.
    crate::pg::relation::files::evict(new);
    copy.tally
}

struct Copier<'a> {
    old: Relation<'a>,
    oldest_xmin: Xid,
    destination: Destination<'a>,
    /// Where rows go first, if they are to be sorted.
    sort: Option<RowSort<'a>>,
    tally: Tally,
}

impl Copier<'_> {
    fn read_pages(&mut self) {
        let manners = Manners { use_ring: true, synchronize: false };
        let mut scan = Sequential::begin(self.old, Snapshot::any(), manners, None);
        stats::count_scan(self.old);
        report_progress(sys::PROGRESS_CLUSTER_PHASE, sys::PROGRESS_CLUSTER_PHASE_SEQ_SCAN_HEAP);
        report_progress(sys::PROGRESS_CLUSTER_TOTAL_HEAP_BLKS, scan.blocks());
        let mut rows = Vec::new();
        while let Some(mut pin) = scan.next_page() {
            report_progress(sys::PROGRESS_CLUSTER_HEAP_BLKS_SCANNED, pin.block() + 1);
            {
                let locked = pin.share();
                let reader = PageReader::new(self.old, &locked);
                rows.extend(reader.rows().map(|stored| judge(&reader, &stored)));
            }
            for (extent, life) in rows.drain(..) {
                stats::count_returned(self.old);
                self.take(&pin, extent, life);
            }
        }
    }

    fn read_through(&mut self, index: Relation) {
        report_progress(sys::PROGRESS_CLUSTER_INDEX_RELID, u32::from(index.oid()));
        report_progress(sys::PROGRESS_CLUSTER_PHASE, sys::PROGRESS_CLUSTER_PHASE_INDEX_SCAN_HEAP);
        let mut scan = IndexOrder::begin(self.old, index);
        while let Some((mut pin, line)) = scan.next_version() {
            let judged = {
                let locked = pin.share();
                let reader = PageReader::new(self.old, &locked);
                reader.row(line).map(|stored| judge(&reader, &stored))
            };
            if let Some((extent, life)) = judged {
                self.take(&pin, extent, life);
            }
        }
    }

    /// The table's lock keeps the row's header as it is, hints apart.
    fn take(&mut self, pin: &Pin, extent: Extent, life: Life) {
        check_for_interrupts();
        let mut room = RowRoom::EMPTY;
        let row = pin.copy_row(extent, &mut room).expect("the row was found on this page");
        let tid = Tid { block: pin.block(), line: extent.line };
        if self.is_dead(row, life) {
            let with_predecessor = i64::from(self.destination.forget_predecessor(row, tid));
            self.tally.removed += 1 + with_predecessor;
            self.tally.recently_dead -= with_predecessor;
            return;
        }
        self.tally.kept += 1;
        self.tally.recently_dead += i64::from(matches!(life, Life::Deleting(_) | Life::Deleted(_)));
        report_progress(sys::PROGRESS_CLUSTER_HEAP_TUPLES_SCANNED, self.tally.kept);
        match &mut self.sort {
            Some(sort) => sort.put(row, tid),
            None => {
                self.destination.add(row, tid);
                report_progress(sys::PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN, self.tally.kept);
            }
        }
    }

    fn is_dead(&self, row: Row<'_>, life: Life) -> bool {
        life.is_dead(|deleter| deleter.precedes(self.oldest_xmin) || !toast::is_readable(self.old, row))
    }

    fn write_sorted(&mut self) {
        let Some(mut sort) = self.sort.take() else { return };
        report_progress(sys::PROGRESS_CLUSTER_PHASE, sys::PROGRESS_CLUSTER_PHASE_SORT_TUPLES);
        sort.finish();
        report_progress(sys::PROGRESS_CLUSTER_PHASE, sys::PROGRESS_CLUSTER_PHASE_WRITE_NEW_HEAP);
        let mut written = 0i64;
        sort.drain(|row, tid| {
            check_for_interrupts();
            self.destination.add(row, tid);
            written += 1;
            report_progress(sys::PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN, written);
        });
    }
}

fn judge(reader: &PageReader<'_>, stored: &Stored<'_>) -> (Extent, Life) {
    let life = reader.life(stored);
    warn_if_foreign(reader, stored, life);
    (Extent::from(stored), life)
}
