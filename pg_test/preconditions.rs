//! Misuses of `src/pg/` that no type refuses, and that are therefore checked when they run.

use crate::pg::buffer::{Extent, Pin, RowRoom, Strategy};
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::sys;
use crate::pg::tuple::slot::same_value;
use crate::table::damage;
use pgrx::{Spi, pg_test};
use storage::row::Row;

fn with_table(body: impl FnOnce(Relation<'_>, Pin)) {
    Spi::run("CREATE TEMP TABLE t USING wal_delta AS SELECT 'text' AS a, 1 AS b; ALTER TABLE t DROP b")
        .unwrap();
    let table = OpenTable::open(Spi::get_one("SELECT 't'::regclass::oid").unwrap().unwrap(), sys::NoLock);
    body(table.relation(), Pin::read(table.relation(), 0, Strategy::NONE));
}

fn with_row(body: impl FnOnce(Relation<'_>, Row<'_>)) {
    with_table(|table, mut pin| {
        let extent = Extent::from(&damage::checked(table, &pin.share()).row(1).unwrap().unwrap());
        let mut room = RowRoom::EMPTY;
        body(table, pin.copy_row(extent, &mut room).unwrap());
    });
}

#[pg_test(error = "page is already locked")]
fn a_temporary_page_is_not_locked_through_two_pins() {
    with_table(|table, mut pin| {
        let _locked = pin.exclusive();
        Pin::read(table, 0, Strategy::NONE).exclusive();
    });
}

#[pg_test(error = "no such column")]
fn a_column_past_the_last_is_not_compared() {
    with_row(|table, row| assert!(same_value(table, [row; 2], 1) && same_value(table, [row; 2], 2)));
}

#[pg_test(error = "row is not aligned")]
fn a_misaligned_row_does_not_reach_core() {
    with_row(|table, row| {
        let shifted = [&[0], row.bytes()].concat();
        same_value(table, [Row::new(&shifted[1..]).unwrap(); 2], 0);
    });
}

#[pg_test(error = "not a TOAST table")]
fn another_table_is_not_searched_for_chunks() {
    with_table(|table, _| drop(ChunkIndex::for_reading(table)));
}

#[pg_test(error = "invalid row in table \"t\": column 1 is malformed")]
fn a_rewrite_refuses_a_value_that_runs_past_its_row() {
    with_table(|table, mut pin| {
        let mut locked = pin.exclusive();
        let stored = damage::checked(table, &locked).row(1).unwrap().unwrap();
        let first_column = stored.offset.get() + usize::from(stored.row.header().data_at);
        locked.bytes_mut()[first_column] = 0xff;
    });
    Spi::run("CREATE INDEX i ON t ((1)); CLUSTER t USING i").unwrap();
}
