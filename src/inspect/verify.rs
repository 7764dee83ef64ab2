//! Reads a whole table and reports its faults. It changes nothing, not even a hint.

use super::open::{Member, each_table, open};
use crate::pg::btree::takeover::indexes_of;
use crate::pg::buffer::Pin;
use crate::pg::buffer::maps::VisibilityReader;
use crate::pg::maintain::checking::{self, despite_damage};
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Level, Report, check_for_interrupts};
use crate::pg::scan::Ring;
use crate::pg::sys;
use crate::pg::wal::wal_reader::{inserted_end, lsn_text};
use crate::pg::wal::xlog;
use crate::pg::xact::Xacts;
use crate::toast;
use crate::wal::standby;
use std::panic::RefUnwindSafe;
use storage::ids::{Block, Line};
use storage::leaf::Leaf;
use storage::mvcc::visibility::Judge;
use storage::page::{self, Page, Stored};
use storage::row::columns::Layout;
use storage::row::{Row, info};
use storage::upkeep::verify::Verifier;

type Fault = (Option<Line>, String);

/// A fault in a partition or a TOAST table has its place in its message only, so that nobody takes it for
/// a place in the table that was named and discards that.
pub fn table(oid: sys::Oid, mut report: impl FnMut(Option<Block>, Option<Line>, &str)) {
    each_table(Some(oid), |Member { table, obstacle }| match obstacle {
        Some(why) => {
            let message = format!("skipping partition {}: {why}", table.qualified_name());
            Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message).emit(Level::Notice);
        }
        None if table.oid() == oid => faults_with_indexes(table, &mut report),
        None => {
            let name = table.qualified_name();
            faults_with_indexes(table, |block, line, message| {
                report(None, None, &format!("partition {name}, {}", with_place(block, line, message)));
            });
        }
    });
}

fn faults_with_indexes(table: Relation, mut report: impl FnMut(Option<Block>, Option<Line>, &str)) {
    faults(table, &mut report);
    let chunks = table.toast_table().map(|oid| open(oid, sys::AccessShareLock));
    for table in chunks.iter().map(|chunks| chunks.relation()).chain([table]) {
        leaf_faults(table, |message| report(None, None, message));
    }
}

/// The faults of one table and its TOAST table.
pub fn faults(table: Relation, mut report: impl FnMut(Option<Block>, Option<Line>, &str)) {
    each_fault(table, |block, (line, message)| report(block, line, &message));
    if let Some(oid) = table.toast_table() {
        let chunks = open(oid, sys::AccessShareLock);
        let name = chunks.relation().qualified_name();
        each_fault(chunks.relation(), |block, (line, message)| {
            report(None, None, &format!("TOAST table {name}, {}", with_place(block, line, &message)));
        });
    }
}

pub fn with_place(block: Option<Block>, line: Option<Line>, message: &str) -> String {
    match (block, line) {
        (None, _) => message.to_owned(),
        (Some(block), None) => format!("block {block}: {message}"),
        (Some(block), Some(line)) => format!("block {block}, line {line}: {message}"),
    }
}

/// Gives `visit` what `read` finds on each page, or why that cannot be read. Fails if the file cannot.
fn each_page<T: Send>(
    relation: Relation,
    read: impl Fn(Pin) -> T + RefUnwindSafe,
    mut visit: impl FnMut(Block, Result<T, String>),
) -> Result<(), String> {
    let (blocks, ring) = (despite_damage(|| relation.blocks())?, Ring::for_reading());
    for block in 0..blocks {
        check_for_interrupts();
        let found = despite_damage(|| read(Pin::read(relation, block, ring.strategy())));
        visit(block, found.map_err(|error| format!("the page cannot be read: {error}")));
    }
    Ok(())
}

/// Finds the leaves of a table's B-trees that redo could not prove (I5). Each message names its index and block.
fn leaf_faults(table: Relation, mut report: impl FnMut(&str)) {
    for oid in indexes_of(table) {
        let Some(open) = OpenTable::try_open(oid, sys::AccessShareLock) else { continue };
        let index = open.relation();
        // A build writes past the buffer pool, so a page that was read meanwhile would be stale there.
        if !index.is_btree() || !index.is_permanent() || !index.is_built() {
            continue;
        }
        let name = index.qualified_name();
        let is_proved = |mut pin: Pin| Leaf(pin.share().bytes()).is_proved();
        let outcome = each_page(index, is_proved, |block, proved| {
            let what = match &proved {
                Ok(true) => return,
                Ok(false) => "recovery rebuilt the leaf, and it does not match its digest",
                Err(why) => why,
            };
            report(&format!("index {name}, block {block}: {what}; REINDEX it"));
        });
        if let Err(error) = outcome {
            report(&format!("index {name}: the index cannot be read: {error}; REINDEX it"));
        }
    }
}

fn each_fault(relation: Relation, mut report: impl FnMut(Option<Block>, Fault)) {
    let layouts = Vec::from_iter(relation.layouts());
    let read = |pin| examine(relation, pin, &layouts);
    let outcome = each_page(relation, read, |block, examined| {
        let Examined { mut faults, toasted } = match examined {
            Ok(examined) => examined,
            Err(why) => return report(Some(block), (None, why)),
        };
        for (line, bytes) in toasted {
            check_for_interrupts();
            let check = || Row::new(&bytes).map_or(Vec::new(), |row| toast::check_values(relation, row));
            let found = despite_damage(check)
                .unwrap_or_else(|error| vec![format!("an out-of-line value cannot be read: {error}")]);
            faults.extend(found.into_iter().map(|message| (Some(line), message)));
        }
        faults.sort_by_key(|fault| fault.0);
        faults.into_iter().for_each(|fault| report(Some(block), fault));
    });
    if let Err(error) = outcome {
        report(None, (None, format!("the table cannot be read: {error}")));
    }
}

struct Examined {
    faults: Vec<Fault>,
    /// Copies of the rows whose out-of-line values are to be read, once the page is unlocked.
    toasted: Vec<(Line, Vec<u8>)>,
}

/// The lock keeps the page's map bits still, and keeps vacuum from retiring the IDs in its rows.
fn examine(relation: Relation, mut pin: Pin, layouts: &[Layout]) -> Examined {
    let (block, xacts) = (pin.block(), Xacts::default());
    let locked = pin.share();
    let (bytes, lsn) = (locked.bytes(), page::lsn(locked.bytes()));
    standby::check_page_lsn(lsn);
    let verifier = Verifier { xacts: &xacts, ids: checking::id_range(relation), layouts };
    let found = verifier.faults(bytes, VisibilityReader::new(relation).bits(block));
    let mut faults: Vec<Fault> = found.into_iter().map(|(line, fault)| (line, fault.to_string())).collect();
    // No logged page can have a later LSN, unless the server is in recovery.
    if relation.needs_wal() && !xlog::in_recovery() && lsn > inserted_end() {
        faults.push((None, format!("the page's LSN {} is past the end of WAL", lsn_text(lsn))));
    }

    // Only the values of rows that our snapshot sees are safe from vacuum.
    let wanted = |Stored { row, .. }: &Stored<'_>| {
        row.header().has(info::HAS_EXTERNAL)
            && verifier.check_row(*row).is_ok()
            && checking::with_active_snapshot(|snapshot| {
                snapshot.is_some_and(|snapshot| Judge::new(&xacts, &row.header()).visible_in(&snapshot))
            })
    };
    let rows = Page::new(bytes).into_iter().flat_map(|page| page.rows().flatten());
    let toasted = rows.filter(wanted).map(|stored| (stored.line, stored.row.bytes().to_vec())).collect();
    Examined { faults, toasted }
}
