//! What a table's pages hold: live and dead rows, row locks, and how many are in heap form.

use super::open::{Member, each_table, open};
use crate::pg::buffer::Pin;
use crate::pg::maintain::checking::with_active_snapshot;
use crate::pg::relation::{Relation, catalog};
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::scan::Ring;
use crate::pg::sql::function::{Rows, Value};
use crate::pg::{sys, xact};
use crate::table::reader::PageReader;
use storage::ids::{Block, Tid};
use storage::mvcc::locking::{holders, holds_in_force};
use storage::mvcc::xact::{Fate, Holder, LockMode};
use storage::page::{Form, PAGE_SIZE, Stored};
use storage::row::{Header, aligned};

/// `finish` gets what `read` found on each page, once that is unlocked. Returns how many pages there are.
fn each_page<T>(
    table: Relation,
    mut read: impl FnMut(&PageReader<'_>) -> T,
    mut finish: impl FnMut(T),
) -> Block {
    let (blocks, ring) = (table.blocks(), Ring::for_reading());
    for block in 0..blocks {
        check_for_interrupts();
        let found = read(&PageReader::new(table, &Pin::read(table, block, ring.strategy()).share()));
        finish(found);
    }
    blocks
}

fn percent(part: i64, whole: i64) -> Value<'static> {
    Value::Double((1e4 * part as f64 / whole.max(1) as f64).round() / 100.0)
}

/// A row for the table or each of its partitions. The counts include its TOAST table.
pub fn heap_form(oid: sys::Oid, rows: &mut Rows) {
    catalog::require_right_to_scan(oid);
    each_table(Some(oid), |Member { table, obstacle }| {
        if obstacle.is_none() {
            let toast = table.toast_table().map(|toast| open(toast, sys::AccessShareLock));
            let (mut pages, mut in_heap_form) = (0, 0);
            for part in [table].into_iter().chain(toast.as_ref().map(|toast| toast.relation())) {
                let is_heaps = |reader: &PageReader<'_>| reader.page.form() == Form::Heap;
                pages += i64::from(each_page(part, is_heaps, |found| in_heap_form += i64::from(found)));
            }
            let share = percent(in_heap_form, pages);
            rows.add(&[
                Value::Regclass(table.oid()),
                Value::Bigint(pages),
                Value::Bigint(in_heap_form),
                share,
            ]);
        }
    });
}

/// The columns of `pgstattuple`. Free space includes the holes between rows.
pub fn space(oid: sys::Oid, rows: &mut Rows) {
    let table = open(oid, sys::AccessShareLock);
    let (mut live, mut dead, mut free) = ((0, 0), (0, 0), 0);
    let count = |reader: &PageReader<'_>| {
        let page = reader.page;
        free += (page.gap() + page.end() - page.upper()) as i64;
        for stored in reader.rows() {
            let len = stored.row.bytes().len();
            let sum = if reader.judge(&stored, |judge| judge.visible_dirty()).is_some() {
                &mut live
            } else {
                &mut dead
            };
            *sum = (sum.0 + 1, sum.1 + len as i64);
            free -= aligned(len) as i64;
        }
    };
    let len = i64::from(each_page(table.relation(), count, drop)) * PAGE_SIZE as i64;
    let of_rows = |(count, bytes)| [Value::Bigint(count), Value::Bigint(bytes), percent(bytes, len)];
    let of_free = [Value::Bigint(free), percent(free, len)];
    rows.add(&[&[Value::Bigint(len)][..], &of_rows(live), &of_rows(dead), &of_free].concat());
}

/// The columns of `pgrowlocks`, for each visible row that a running transaction has locked or changed.
pub fn row_locks(oid: sys::Oid, rows: &mut Rows) {
    catalog::require_right_to_scan(oid);
    let table = open(oid, sys::AccessShareLock);
    with_active_snapshot(|snapshot| {
        let held = |reader: &PageReader<'_>, stored: Stored<'_>| {
            let header = stored.row.header();
            reader.sees(&stored, snapshot?).then_some(())?;
            let holds = holds_in_force(&header, &reader.xacts);
            let is_settled = holds.iter().all(|(_, fate)| *fate == Fate::Committed);
            (!is_settled).then(|| (reader.tid(&stored), header, holders(&header, &reader.xacts)))
        };
        let read =
            |reader: &PageReader<'_>| Vec::from_iter(reader.rows().filter_map(|stored| held(reader, stored)));
        each_page(table.relation(), read, |found| {
            found.iter().for_each(|(tid, header, holders)| rows.add(&lock_columns(*tid, header, holders)));
        });
    });
}

fn lock_columns(tid: Tid, header: &Header, holders: &[Holder]) -> [Value<'static>; 6] {
    let array = |element, text: &dyn Fn(&Holder) -> String| {
        Value::Literal(element, format!("{{{}}}", Vec::from_iter(holders.iter().map(text)).join(",")))
    };
    [
        Value::Literal(sys::TIDOID, format!("({},{})", tid.block, tid.line)),
        Value::Literal(sys::XIDOID, header.raw_xmax.to_string()),
        Value::Literal(sys::BOOLOID, header.multi().is_some().to_string()),
        array(sys::XIDARRAYOID, &|held| held.xid.0.to_string()),
        array(sys::TEXTARRAYOID, &|held| mode_name(held).to_owned()),
        array(sys::INT4ARRAYOID, &|held| xact::process_of(held.xid).to_string()),
    ]
}

fn mode_name(held: &Holder) -> &'static str {
    match (held.mode, held.writes) {
        (LockMode::KeyShare, _) => "For Key Share",
        (LockMode::Share, _) => "For Share",
        (LockMode::NoKeyExclusive, false) => "For No Key Update",
        (LockMode::NoKeyExclusive, true) => "No Key Update",
        (LockMode::Exclusive, false) => "For Update",
        (LockMode::Exclusive, true) => "Update",
    }
}
