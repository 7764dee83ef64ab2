//! Logging what a leaf needs before it changes: a skeleton, a posting list or an image.

use crate::counters::{self, Counter, Event};
use crate::pg::btree::leaf::LockedLeaf;
use crate::pg::btree::log;
use crate::pg::btree::scan::DeadEntry;
use crate::pg::relation::Relation;
use crate::pg::runtime::shared;
use crate::pg::wal::xlog;
use crate::settings;
use crate::wal::leaving::is_leaving;
use storage::leaf::Kind;
use storage::leaf::page::LeafMut;
use storage::leaf::protect::{self, Change, Conditions, Journal};
use storage::page::PageBytes;

/// How the leaves of one logged index are protected.
#[derive(Clone, Copy)]
pub struct Protection<'a> {
    /// The table, unless it is to get no skeletons.
    table: Option<Relation<'a>>,
}

impl<'a> Protection<'a> {
    /// Leaves that are bare get what they need, and no other leaf becomes bare.
    pub const WITHOUT_SKELETONS: Self = Protection { table: None };

    /// An index that was open when its table went back to heap still comes here.
    #[inline]
    pub fn new(table: Relation<'a>, is_ours: bool) -> Self {
        Protection {
            table: (is_ours && !settings::PAGE_IMAGES.get() && shared::get().is_some()).then_some(table),
        }
    }

    /// The leaf must stay locked until the change has been made and logged (I1).
    #[inline]
    pub fn before(self, change: Change, leaf: &mut LockedLeaf) {
        let skeletons = self.table.is_some_and(|table| !is_leaving(table));
        let conditions = Conditions { cold: log::is_cold(leaf.view().lsn()), skeletons };
        protect::before(change, conditions, &mut Logged(leaf));
    }

    /// Spares a dead-entry hint its image (I6).
    pub fn before_hint(self, leaf: &mut LockedLeaf) {
        if xlog::hints_need_wal() {
            // Core goes by the latest redo pointer here, and not by the one that this backend saw last.
            xlog::redo_pointer();
            self.before(Change::Small, leaf);
        }
    }

    /// The same for the hint that a scan will set when it leaves its leaf.
    pub fn before_scan_hint(self, mut entry: DeadEntry<'_>) {
        let expected = entry.expected_lsn();
        if self.table.is_none()
            || !entry.brings_first_hint()
            || expected.is_some_and(|lsn| lsn > xlog::redo_pointer())
            || !entry.index.needs_wal()
            || !entry.index.orders_by_row()
        {
            return;
        }
        let mut leaf = LockedLeaf::read(entry.index, entry.block());
        if expected.is_none_or(|lsn| lsn == leaf.view().lsn()) {
            self.before_hint(&mut leaf);
            entry.expect_lsn(leaf.view().lsn());
        }
    }
}

struct Logged<'a, 'i>(&'a mut LockedLeaf<'i>);

impl Journal for Logged<'_, '_> {
    #[inline]
    fn page(&self) -> &PageBytes {
        self.0.view().0
    }

    fn log(&mut self, mark: u32, kind: Kind, payload: &[u8]) {
        let bytes = xlog::critical(|section| {
            LeafMut(self.0.change(section)).set_mark(mark);
            log::own(section, self.0, kind, payload)
        });
        counters::add(Counter::LeafRecords(kind), 1);
        counters::add(Counter::LeafBytes(kind), bytes);
        #[cfg(feature = "pg_test")]
        crate::pg::runtime::pause::point(if kind == Kind::Skeleton {
            "skeleton_logged"
        } else {
            "list_logged"
        });
    }

    fn log_image(&mut self) {
        xlog::critical(|section| {
            LeafMut(self.0.change(section)).set_mark(0);
            log::image(section, self.0);
        });
        counters::note(Event::LeafImaged);
    }
}
