//! What statements leave on a page.

use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::OpenTable;
use crate::pg::sys;
use crate::table::damage;
use crate::wal::epoch;
use pgrx::{Spi, pg_test};
use storage::page::Page;

fn with_first_page(table: &str, check: impl FnOnce(Page<'_>)) {
    let oid = Spi::get_one(&format!("SELECT '{table}'::regclass::oid")).unwrap().unwrap();
    let table = OpenTable::open(oid, sys::AccessShareLock);
    let mut pin = Pin::read(table.relation(), 0, Strategy::NONE);
    check(damage::checked(table.relation(), &pin.share()));
}

#[pg_test]
fn digest_and_insert_hint_follow_each_change() {
    Spi::run("CREATE TABLE t (id int, note text) USING wal_delta; INSERT INTO t SELECT i, 'a' FROM generate_series(1, 5) i").unwrap();
    let mut digests = Vec::new();
    for (change, next_line) in
        [("UPDATE t SET note = 'longer' WHERE id = 2", 7), ("INSERT INTO t VALUES (6)", 8)]
    {
        Spi::run(change).unwrap();
        with_first_page("t", |page| {
            assert_eq!((page.check_digest(), page.insert_hint()), (Ok(()), next_line));
            digests.push(page.digest());
        });
    }
    Spi::run("DELETE FROM t WHERE id = 1; SELECT FROM t FOR UPDATE").unwrap();
    with_first_page("t", |page| {
        assert_eq!((page.check_digest(), digests.contains(&page.digest())), (Ok(()), false))
    });
}

#[pg_test]
fn a_checkpoint_makes_rows_stale() {
    epoch::current();
    Spi::run("CREATE TABLE t USING wal_delta AS SELECT 1 AS id").unwrap();
    let assert_fresh = |fresh: bool| {
        let epoch = epoch::current();
        with_first_page("t", |page| {
            assert_eq!(epoch.is_fresh(&page.row(1).unwrap().unwrap().row.header()), fresh)
        });
    };
    assert_fresh(true);
    // The backend sees the new redo pointer when it next writes a record.
    Spi::run("CHECKPOINT; INSERT INTO t VALUES (2)").unwrap();
    assert_fresh(false);
}
