//! Rewrites and index builds: under load, in WAL, across crashes, and as other sessions see them.

use std::sync::{Arc, Mutex};
use std::thread;

use lab::postgres::NoTls;
use lab::{Cluster, Run, Sql};

use crate::support::{Ledger, Load, cramped_server, server};

with_and_without_checksums!(under_load);

/// Leaves a snapshot open that keeps every later version from being dead.
const OLD_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";

fn under_load(checksums: bool) {
    let mut primary =
        cramped_server(checksums).set("wal_consistency_checking", &lab::access_method()).start();
    let ledger = Ledger::create(&primary);
    let standby = primary.standby();
    let load = Load::start(&ledger, &primary);
    let mut client = primary.connect();
    client.run("SET deadlock_timeout = '1min'");
    for command in ["REINDEX TABLE CONCURRENTLY ledger", "REINDEX TABLE ledger"] {
        load.advance(30);
        client.run(command);
    }
    let mut reader = primary.connect();
    reader.run(OLD_SNAPSHOT);
    for command in
        ["VACUUM FULL ledger", "CLUSTER ledger USING ledger_pkey", "SET enable_sort = off; CLUSTER ledger"]
    {
        for compression in ["on", "off"] {
            load.advance(30);
            client.run(&format!("SET wal_compression = {compression}"));
            client.run(command);
        }
    }
    load.advance(30);
    load.stop();
    standby.catch_up(&primary);
    ledger.check(&standby);
    primary.kill();
    primary.start();
    ledger.check(&primary);
}

fn wal_of(cluster: &Cluster, command: &str) -> u64 {
    let before = cluster.insert_lsn();
    cluster.run(command);
    u64::from(cluster.insert_lsn()) - u64::from(before)
}

#[test]
fn a_rewrite_logs_no_more_than_heap() {
    let cluster = server(false).set("autovacuum", "off").start();
    for columns in ["g AS id, g AS n", "g AS id, md5(g::text) || md5((-g)::text) AS n"] {
        let [heap, ours] = ["heap".to_owned(), lab::access_method()].map(|method| {
            cluster.run(&format!(
                "CREATE TABLE t USING {method} AS SELECT {columns} FROM generate_series(1, 20000) g"
            ));
            let settled = wal_of(&cluster, "VACUUM FULL t");
            let mut reader = cluster.connect();
            reader.run(OLD_SNAPSHOT);
            cluster.run("UPDATE t SET n = n");
            let with_old_versions = wal_of(&cluster, "VACUUM FULL t");
            reader.run("COMMIT; DROP TABLE t");
            [settled, with_old_versions]
        });
        eprintln!("{columns}: {ours:?} bytes, and heap {heap:?}");
        assert!(ours[0] <= heap[0] && ours[1] <= heap[1]);
    }
}

#[test]
fn a_rewrite_gains_from_wal_compression_as_heap_does() {
    let mut primary = server(true).set("autovacuum", "off").set("wal_level", "logical").start();
    let standby = primary.standby();
    let mut client = primary.connect();
    client.run(
        "CREATE TABLE ours AS SELECT g, g % 7 AS n, 'customer ' || g AS name, md5((g % 50)::text)
         FROM generate_series(1, 30000) g;
         CREATE TABLE twin USING heap AS TABLE ours",
    );
    client.run("SELECT pg_create_logical_replication_slot('slot', 'test_decoding')");
    let methods =
        "SELECT unnest(enumvals) FROM pg_settings WHERE name = 'wal_compression' EXCEPT VALUES ('on')";
    for method in client.lines(methods) {
        client.run(&format!("SET wal_compression = {method}"));
        let [ours, heap] = ["ours", "twin"].map(|table| {
            let before = primary.insert_lsn();
            client.run(&format!("VACUUM FULL {table}"));
            u64::from(primary.insert_lsn()) - u64::from(before)
        });
        eprintln!("{method}: {ours} bytes, and heap {heap}");
        // The room kept for updates makes a few more pages, and from 17 on heap logs many pages in one record.
        assert!(ours * 100 <= heap * 110);
    }
    client.run("UPDATE ours SET n = -1 WHERE g % 100 = 0; UPDATE twin SET n = -1 WHERE g % 100 = 0");
    let changes =
        "SELECT count(*) FROM pg_logical_slot_get_changes('slot', NULL, NULL) WHERE data LIKE 'table %'";
    assert_eq!(client.value::<i64>(changes), 600);
    client.run("VACUUM ours");
    standby.catch_up(&primary);
    primary.kill();
    primary.start();
    for cluster in [&primary, &standby] {
        let rows = |table| cluster.connect().lines(&format!("SELECT * FROM {table} ORDER BY g"));
        assert!(rows("ours") == rows("twin"));
        cluster.verify_tables();
    }
}

#[test]
fn a_rewrite_without_wal_survives_a_crash() {
    let mut cluster = server(true)
        .set("wal_level", "minimal")
        .set("max_wal_senders", "0")
        .set("wal_skip_threshold", "0")
        .set("autovacuum", "off")
        .start();
    let ledger = Ledger::create(&cluster);
    for command in ["VACUUM FULL ledger", "CLUSTER ledger USING ledger_pkey"] {
        ledger.work(&cluster, 30);
        let (logged, size) =
            (wal_of(&cluster, command), cluster.value::<i64>("SELECT pg_table_size('ledger')"));
        assert!(logged < size as u64 / 4, "{logged} bytes of WAL for {size} of table");
        ledger.work(&cluster, 30);
        cluster.kill();
        cluster.start();
        ledger.check(&cluster);
    }
}

#[test]
fn a_rewrite_reports_its_work() {
    let cluster = server(false).set("autovacuum", "off").start();
    let mut client = cluster.connect();
    client.run(
        "CREATE FUNCTION gated(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
             'BEGIN IF id = 1000 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN id; END';
         CREATE TABLE t (id int) WITH (fillfactor = 100);
         INSERT INTO t SELECT generate_series(1, 1000);
         CREATE INDEX t_id ON t (gated(id))",
    );
    client.run("BEGIN; INSERT INTO t SELECT generate_series(1, 10); ROLLBACK");
    let mut reader = cluster.connect();
    reader.run(OLD_SNAPSHOT);
    client.run("DELETE FROM t WHERE id <= 20; SELECT pg_advisory_lock(1)");

    let notices = Arc::new(Mutex::new(String::new()));
    let (mut config, sink) = (cluster.config(), Arc::clone(&notices));
    config.notice_callback(move |notice| sink.lock().unwrap().push_str(&format!("{notice}\n")));
    let rewrite = thread::spawn(move || {
        config.connect(NoTls).unwrap().run("SET enable_indexscan = off; CLUSTER VERBOSE t USING t_id");
    });
    cluster.wait_for_query("SELECT bool_or(NOT granted) FROM pg_locks WHERE locktype = 'advisory'");
    let progress = client.lines(
        "SELECT phase, heap_tuples_scanned, heap_tuples_written, heap_blks_scanned, heap_blks_total
         FROM pg_stat_progress_cluster",
    );
    client.run("SELECT pg_advisory_unlock(1)");
    rewrite.join().unwrap();

    assert_eq!(progress, ["sorting tuples|1000|0|5|5"]);
    let notices = notices.lock().unwrap();
    assert!(notices.contains("found 10 removable, 1000 nonremovable row versions in 5 pages"), "{notices}");
    assert!(notices.contains("20 dead row versions cannot be removed yet"), "{notices}");
}

/// A standby cancels the queries whose snapshots do not see that transaction yet.
#[test]
fn deleting_index_entries_names_the_last_deleter() {
    let cluster = server(false).set("autovacuum", "off").start();
    let mut client = cluster.connect();
    client.run(
        "CREATE TABLE t WITH (fillfactor = 10) AS SELECT generate_series(1, 300) AS id;
         CREATE INDEX ON t (id);
         SET enable_seqscan = off;
         SET enable_bitmapscan = off",
    );
    client.run("DELETE FROM t WHERE id BETWEEN 11 AND 20");
    let deleter: i64 = client.value("WITH gone AS (DELETE FROM t WHERE id <= 10) SELECT txid_current()");
    assert_eq!(client.value::<i64>("SELECT count(*) FROM t WHERE id <= 100"), 80);
    let start = cluster.insert_lsn();
    client.run("INSERT INTO t SELECT generate_series(301, 500)");
    let range = [format!("--start={start}"), format!("--end={}", cluster.flush_wal())];
    let records = cluster.tool("pg_waldump").arg("--rmgr=Btree").args(range).run();
    let deletion = records.lines().find(|line| line.contains("desc: DELETE")).expect("no entry was deleted");
    let horizons = [format!("latestRemovedXid {deleter};"), format!("snapshotConflictHorizon: {deleter},")];
    assert!(horizons.iter().any(|horizon| deletion.contains(horizon)), "{deleter} is not in {deletion}");
}
