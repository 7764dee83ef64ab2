//! The table's side of building an index.
//!
//! A page's rows are judged under one lock, and entered under its pin alone.

use crate::pg::buffer::{Extent, Pin, RowRoom};
use crate::pg::maintain::index_build::{Feed, IndexedAddresses};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Level, Report, check_for_interrupts};
use crate::pg::runtime::stats;
use crate::pg::sys;
use crate::pg::xact::lock::{self, Activity, Patience, Reads};
use crate::pg::xact::snapshot::{Snapshot, oldest_xmin};
use crate::scan::sequential::Sequential;
use crate::table::reader::PageReader;
use crate::toast;
use storage::ids::{Line, Tid, Xid};
use storage::mvcc::chain::{self, PerLine};
use storage::mvcc::indexing::{Build, Verdict};
use storage::mvcc::visibility::Life;
use storage::mvcc::xact::Transactions;
use storage::page::{Flag, MAX_LINES, Stored};
use storage::row::{Row, info};
use storage::toast::pointers;

#[derive(Clone, Copy)]
pub struct BuildOptions {
    /// Writers are not locked out, and what they have done so far counts.
    pub with_writers: bool,
    pub report_progress: bool,
}

/// Enters the rows of a scan, and returns how many of them are live.
pub fn build(scan: &mut Sequential, snapshot: Snapshot, feed: &mut Feed, options: BuildOptions) -> u64 {
    let table = feed.table();
    let rule = match snapshot.is_mvcc() {
        true => Rule::VisibleIn(snapshot),
        false => Rule::ForAll(Build {
            oldest_xmin: oldest_xmin(table),
            checks_conflicts: feed.checks_conflicts(),
            with_writers: options.with_writers,
        }),
    };
    let mut choice = Choice::new(table, rule);
    let mut room = RowRoom::EMPTY;
    each_page(scan, options.report_progress, |pin| {
        for chosen in choice.of_page(pin) {
            check_for_interrupts();
            if chosen.alive
                || !pin.copy_row(chosen.row, &mut room).is_some_and(|row| has_lost_values(feed, row))
            {
                feed.enter(pin, chosen.row, Tid { block: pin.block(), line: chosen.root }, chosen.alive);
            }
        }
    });
    if choice.broken_chain {
        feed.note_broken_chain();
    }
    choice.live_rows
}

/// A transaction with an earlier ID may have deleted a later version, and with it values that vacuum
/// has removed since. Then no snapshot sees this version either.
fn has_lost_values(feed: &Feed, row: Row<'_>) -> bool {
    let table = feed.table();
    row.header().has(info::HAS_EXTERNAL)
        && pointers(row, table.layouts()).any(|(column, _)| feed.may_read(column))
        && !toast::is_readable(table, row)
}

#[derive(Default)]
pub struct Validated {
    pub visible: u64,
    pub added: u64,
}

/// Adds the rows that a concurrent build has missed. The scan starts at the first page.
pub fn validate(
    scan: &mut Sequential,
    snapshot: Snapshot,
    feed: &mut Feed,
    indexed: IndexedAddresses,
) -> Validated {
    let mut choice = Choice::new(feed.table(), Rule::VisibleIn(snapshot));
    let (mut indexed, mut added) = (indexed.peekable(), 0);
    each_page(scan, true, |pin| {
        let block = pin.block();
        let mut has_entry: PerLine<bool> = [false; MAX_LINES as usize + 1];
        while let Some(tid) = indexed.next_if(|tid| tid.block <= block) {
            if let Some(known) = has_entry.get_mut(usize::from(tid.line)) {
                *known |= tid.block == block;
            }
        }
        for chosen in choice.of_page(pin).iter().filter(|chosen| !has_entry[usize::from(chosen.root)]) {
            check_for_interrupts();
            added += u64::from(feed.enter(pin, chosen.row, Tid { block, line: chosen.root }, true));
        }
    });
    Validated { visible: choice.live_rows, added }
}

fn each_page(scan: &mut Sequential, with_progress: bool, mut visit: impl FnMut(&mut Pin)) {
    let report = |figure, blocks| {
        if with_progress {
            stats::report_progress(figure, blocks);
        }
    };
    let blocks = scan.blocks();
    report(sys::PROGRESS_SCAN_BLOCKS_TOTAL, blocks);
    while let Some(mut pin) = scan.next_page() {
        let (block, first) = (pin.block(), scan.first_block());
        let done = block.checked_sub(first).unwrap_or_else(|| blocks - first + block);
        report(sys::PROGRESS_SCAN_BLOCKS_DONE, done);
        visit(&mut pin);
    }
    report(sys::PROGRESS_SCAN_BLOCKS_DONE, blocks);
}

#[derive(Clone, Copy)]
enum Rule<'a> {
    VisibleIn(Snapshot<'a>),
    ForAll(Build),
}

#[derive(Clone, Copy)]
struct Chosen {
    row: Extent,
    /// The line that the entry names: the start of the row's heap-only chain.
    root: Line,
    alive: bool,
}

/// Chooses the rows to enter, page by page.
struct Choice<'a> {
    table: Relation<'a>,
    rule: Rule<'a>,
    rows: Vec<Chosen>,
    live_rows: u64,
    broken_chain: bool,
}

impl<'a> Choice<'a> {
    fn new(table: Relation<'a>, rule: Rule<'a>) -> Self {
        Choice { table, rule, rows: Vec::with_capacity(MAX_LINES.into()), live_rows: 0, broken_chain: false }
    }

    fn of_page(&mut self, pin: &mut Pin) -> &[Chosen] {
        while let Err((writer, tid)) = self.try_page(pin) {
            lock::wait_for(writer, self.table, tid, Activity::CheckUniqueness, Patience::Wait);
            check_for_interrupts();
        }
        &self.rows
    }

    /// Fails with a transaction to wait for, and the row that it is changing.
    fn try_page(&mut self, pin: &mut Pin) -> Result<(), (Xid, Tid)> {
        let locked = pin.share();
        let reader = PageReader::new(self.table, &locked);
        let (mut roots, mut live_rows) = (None, 0);
        self.rows.clear();
        for stored in reader.rows() {
            // Chains are followed first: a rollback that cuts one later also makes its end dead.
            let root = match stored.row.header().is_heap_only() {
                true => roots.get_or_insert_with(|| reader.sound(chain::roots(reader.page, &reader.xacts)))
                    [usize::from(stored.line)],
                false => stored.line,
            };
            match self.verdict(&reader, &stored) {
                Verdict::Omit => {}
                Verdict::BreaksChain => self.broken_chain = true,
                Verdict::Await(writer) => return Err((writer, reader.tid(&stored))),
                Verdict::Enter { .. } if root == 0 => no_root(self.table, reader.tid(&stored)),
                Verdict::Enter { alive, counted } => {
                    self.rows.push(Chosen { row: Extent::from(&stored), root, alive });
                    live_rows += u64::from(counted);
                    stats::count_returned(self.table);
                }
            }
        }
        self.live_rows += live_rows;
        Ok(())
    }

    #[inline]
    fn verdict(&self, reader: &PageReader<'_>, stored: &Stored<'_>) -> Verdict {
        match self.rule {
            Rule::VisibleIn(snapshot) => {
                let visible = reader.reads(stored, snapshot, Reads::tracked(self.table, snapshot));
                if visible { Verdict::LIVE } else { Verdict::Omit }
            }
            Rule::ForAll(_) if reader.page.has(Flag::AllVisible) => Verdict::LIVE,
            Rule::ForAll(build) => {
                let life = reader.life(stored);
                let foreign = !build.with_writers && warn_if_foreign(reader, stored, life);
                build.verdict(&stored.row.header(), life, foreign)
            }
        }
    }
}

/// Whether another transaction is changing the row, which the lock on the table should rule out.
#[inline]
pub(super) fn warn_if_foreign(reader: &PageReader<'_>, stored: &Stored<'_>, life: Life) -> bool {
    let (change, writer) = match life {
        Life::Inserting => ("insert", stored.row.header().xmin()),
        Life::Deleting(writer) => ("delete", writer),
        Life::Aborted | Life::Live | Life::Deleted(_) => return false,
    };
    let foreign = !reader.xacts.is_mine(writer);
    if foreign {
        let table = reader.relation.name();
        Report::internal(format!("concurrent {change} in progress within table \"{table}\""))
            .emit(Level::Warning);
    }
    foreign
}

#[cold]
fn no_root(table: Relation, tid: Tid) -> ! {
    let message =
        format!("failed to find parent tuple for heap-only tuple at {tid} in table \"{}\"", table.name());
    Report::new(Code::ERRCODE_DATA_CORRUPTED, message).raise()
}
