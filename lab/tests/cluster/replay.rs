//! What replay leaves behind, besides the rows: a quiet log, a true free space map and a standby that runs.

use lab::Sql;

use crate::support::{cramped_server, edit_page, server};

/// A backup has pages from after its start, as here all are. Writing one with its own LSN would make core
/// warn, and sync its control file.
#[test]
fn restoring_pages_that_are_ahead_of_replay_is_quiet() {
    let mut primary = cramped_server(true).set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    let mut client = primary.connect();
    client.run("CREATE TABLE t AS SELECT id, 0 AS round, repeat('x', 500) FROM generate_series(1, 6000) id");
    client.run("SELECT pg_backup_start('test', true)");
    (0..2).for_each(|_| primary.run("UPDATE t SET round = round + 1 WHERE id % 10 = 0"));
    let label: String = client.value("SELECT labelfile FROM pg_backup_stop(false)");
    let right = client.lines("TABLE t ORDER BY id");
    primary.stop();

    primary.write_file("data/backup_label", label);
    primary.write_file("data/standby.signal", "");
    primary.set("restore_command", "false");
    primary.start();
    assert_eq!(primary.connect().lines("TABLE t ORDER BY id"), right);
    assert!(!primary.log().contains("WARNING"), "{}", primary.log());
    primary.verify_tables();
}

#[test]
fn after_a_promotion_an_insert_does_not_try_the_pages_that_were_filled() {
    let primary = server(false).set("autovacuum", "off").start();
    let fill = "INSERT INTO t SELECT id, repeat('x', 100) FROM generate_series(1, 20000) id";
    primary.run(&format!(
        "CREATE TABLE t (id int, body text) WITH (vacuum_truncate = off); {fill}; DELETE FROM t"
    ));
    primary.run("VACUUM t");
    // Redo never raises the map's upper levels, so only a copy makes the standby's offer these pages.
    let standby = primary.standby();
    primary.run(fill);
    standby.catch_up(&primary);
    standby.promote();

    let mut client = standby.connect();
    client.run("BEGIN; INSERT INTO t VALUES (0, repeat('x', 100))");
    let touched: i64 = client.value("SELECT pg_stat_get_xact_blocks_fetched('t'::regclass)");
    assert!(touched < 30, "{touched} buffers");
}

/// The copy of a map page is logged without its bits.
#[test]
fn consistency_checking_allows_for_the_map_of_a_copied_database() {
    let primary = server(true).set("wal_consistency_checking", &lab::access_method()).start();
    let standby = primary.standby();
    primary.run("CREATE TABLE t AS SELECT id FROM generate_series(1, 2000) id");
    primary.run("VACUUM t");
    primary.connect_to("template1").run("CREATE DATABASE copy TEMPLATE postgres STRATEGY wal_log");
    primary.connect_to("copy").run("DELETE FROM t WHERE id = 1");
    standby.catch_up(&primary);
    assert_eq!(standby.connect_to("copy").value::<i64>("SELECT count(*) FROM t"), 1999);
}

/// Nothing else would show the damage, so vacuum's record brings the page, as heap's does.
#[test]
fn without_checksums_a_map_page_that_vacuum_sets_is_healed() {
    let mut cluster = server(false).set("autovacuum", "off").start();
    cluster.run("CREATE TABLE t AS SELECT id FROM generate_series(1, 2000) id");
    cluster.run("VACUUM t");
    cluster.run("DELETE FROM t WHERE id = 2000");
    let mut open = cluster.connect();
    open.run("BEGIN; DELETE FROM t WHERE id = 1");
    cluster.run("CHECKPOINT");
    cluster.run("VACUUM t");
    cluster.flush_wal();
    let map = format!("{}_vm", cluster.relation_path("t").display());
    cluster.kill();
    edit_page(map.as_ref(), 0, |page| page[24] |= 1);
    cluster.start();
    cluster.verify_tables();
}
