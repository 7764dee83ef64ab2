//! The rows that a scan takes from one page. They are chosen under one lock and read under the pin.

use crate::pg::buffer::{Extent, Pin};
use crate::pg::relation::Relation;
use crate::pg::tuple::slot::Slot;
use crate::pg::xact::lock::Reads;
use crate::pg::xact::snapshot::Snapshot;
use crate::table::prune;
use crate::table::reader::PageReader;
use storage::ids::Line;
use storage::mvcc::visibility::Life;
use storage::mvcc::xact::Transactions;
use storage::page::{Flag, Form, MAX_LINES, Pointer};

/// A page that needs this many looks at the commit log is worth a record to make its hints last.
const MANY_LOOKUPS: u32 = 16;

pub struct PageRows {
    pin: Option<Pin>,
    rows: [Extent; MAX_LINES as usize],
    count: usize,
    /// One past the index of the row last returned.
    cursor: usize,
    /// How many line pointers the page had.
    pub lines: Line,
}

impl Default for PageRows {
    fn default() -> PageRows {
        PageRows { pin: None, rows: [Extent::default(); MAX_LINES as usize], count: 0, cursor: 0, lines: 0 }
    }
}

impl PageRows {
    pub fn pin(&mut self) -> Option<&mut Pin> {
        self.pin.as_mut()
    }

    pub fn release(&mut self) {
        (self.pin, self.count, self.cursor) = (None, 0, 0);
    }

    /// Keeps a page pinned with no rows chosen.
    pub fn hold(&mut self, pin: Pin) {
        (self.pin, self.count, self.cursor) = (Some(pin), 0, 0);
    }

    #[inline]
    fn push(&mut self, extent: Extent) {
        if let Some(entry) = self.rows.get_mut(self.count) {
            *entry = extent;
            self.count += 1;
        }
    }

    #[inline]
    fn choose<R>(
        &mut self,
        relation: Relation,
        pin: &mut Pin,
        choose: impl FnOnce(&mut Self, &PageReader<'_>) -> R,
    ) -> R {
        let locked = pin.share();
        let reader = PageReader::new(relation, &locked);
        (self.count, self.cursor, self.lines) = (0, 0, reader.page.lines());
        choose(self, &reader)
    }

    /// Takes the rows that a multi-version snapshot sees. The scan has locked the whole table
    /// against serializable writers.
    pub fn take_visible(&mut self, relation: Relation, mut pin: Pin, snapshot: Snapshot) {
        prune::if_worthwhile(relation, &mut pin);
        let lookups = self.choose(relation, &mut pin, |rows, reader| rows.push_visible(reader, snapshot));
        // Pruning may move rows, so they are chosen again.
        if lookups >= MANY_LOOKUPS && prune::for_hints(relation, &mut pin) {
            self.choose(relation, &mut pin, |rows, reader| rows.push_visible(reader, snapshot));
        }
        self.pin = Some(pin);
    }

    fn push_visible(&mut self, reader: &PageReader<'_>, snapshot: Snapshot) -> u32 {
        if let Some(reads) = Reads::tracked(reader.relation, snapshot) {
            for stored in reader.rows() {
                let visible = reader.sees(&stored, snapshot);
                reader.note_conflict(reads, &stored, visible);
                if visible {
                    self.push(Extent::from(&stored));
                }
            }
        } else {
            let all_visible = reader.page.has(Flag::AllVisible) && snapshot.trusts_all_visible();
            let mut count = 0;
            for line in 1..reader.page.lines() + 1 {
                if let Some(stored) = reader.row(line)
                    && (all_visible || reader.judge(&stored, |judge| judge.visible_in(&snapshot)))
                    && let Some(entry) = self.rows.get_mut(count)
                {
                    *entry = Extent::from(&stored);
                    count += 1;
                }
            }
            self.count = count;
        }
        // On a page in heap form such a record would bring an image. Vacuum will pay for that one.
        if reader.page.form() == Form::Heap { 0 } else { reader.xacts.lookups() }
    }

    /// Takes the visible version of each chain that starts at one of `roots`, or of every chain.
    pub fn take_indexed(
        &mut self,
        relation: Relation,
        mut pin: Pin,
        snapshot: Snapshot,
        roots: Option<&[Line]>,
    ) {
        prune::if_worthwhile(relation, &mut pin);
        let reads = Reads::tracked(relation, snapshot);
        self.choose(relation, &mut pin, |rows, reader| match roots {
            Some(roots) => {
                let found =
                    roots.iter().filter_map(|&root| reader.search(reader.chain(root), snapshot, reads));
                found.for_each(|stored| rows.push(Extent::from(&stored)));
            }
            None if reads.is_none() => drop(rows.push_visible(reader, snapshot)),
            None => {
                let found = reader.rows().filter(|stored| reader.reads(stored, snapshot, reads));
                found.for_each(|stored| rows.push(Extent::from(&stored)));
            }
        });
        self.pin = Some(pin);
    }

    /// Takes the rows that ANALYZE counts as live, and returns how many it counts as dead.
    ///
    /// Others' changes in progress are left for them to report when they end, and this
    /// transaction's own are counted as done, so that the statistics add up either way.
    pub fn take_for_analyze(&mut self, relation: Relation, mut pin: Pin) -> u32 {
        let dead = self.choose(relation, &mut pin, |rows, reader| {
            let mut dead =
                (1..=rows.lines).filter(|&line| reader.page.pointer(line) == Pointer::Dead).count() as u32;
            for stored in reader.rows() {
                match reader.life(&stored) {
                    Life::Inserting if !reader.xacts.is_mine(stored.row.header().xmin()) => {}
                    Life::Deleting(xid) if reader.xacts.is_mine(xid) => dead += 1,
                    Life::Aborted | Life::Deleted(_) => dead += 1,
                    Life::Live | Life::Inserting | Life::Deleting(_) => rows.push(Extent::from(&stored)),
                }
            }
            dead
        });
        self.pin = Some(pin);
        dead
    }

    /// Puts the next row in the slot, if the page has one.
    #[inline(always)]
    pub fn advance(&mut self, relation: Relation, slot: &mut Slot) -> bool {
        let found = self.cursor < self.count && self.store(relation, self.cursor, slot);
        self.cursor += usize::from(found);
        found
    }

    /// Prepares to go backward from the end of the page.
    pub fn seek_end(&mut self) {
        self.cursor = self.count + 1;
    }

    /// Puts the row before the last one returned in the slot, if the page has one.
    pub fn retreat(&mut self, relation: Relation, slot: &mut Slot) -> bool {
        let found = self.cursor >= 2 && self.store(relation, self.cursor - 2, slot);
        self.cursor -= usize::from(found);
        found
    }

    /// Puts the row at `line` in the slot, if it was taken.
    pub fn pick(&self, relation: Relation, line: Line, slot: &mut Slot) -> bool {
        let index = self.rows[..self.count].binary_search_by_key(&line, |extent| extent.line);
        index.is_ok_and(|index| self.store(relation, index, slot))
    }

    #[inline]
    fn store(&self, relation: Relation, index: usize, slot: &mut Slot) -> bool {
        let (Some(pin), Some(&extent)) = (&self.pin, self.rows.get(index)) else { return false };
        slot.store(relation, pin, extent);
        true
    }
}
