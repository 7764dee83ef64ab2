//! Heap's ways of saving I/O hold here too. These tests count, and never time.

use lab::postgres::Client;
use lab::postgres::error::SqlState;
use lab::{Cluster, Sql};

use crate::support::server;

/// 16 MB of buffers, and a table of twice that.
const BUFFERS: i64 = 2048;
const BIG_TABLE: &str =
    "CREATE TABLE big AS SELECT i, repeat('x', 900) AS filler FROM generate_series(1, 32000) i";

fn small_server() -> Cluster {
    let settings =
        [("shared_buffers", "16MB"), ("autovacuum", "off"), ("max_parallel_workers_per_gather", "0")];
    let cluster =
        settings.iter().fold(server(true), |builder, (name, value)| builder.set(name, value)).start();
    cluster.run("CREATE EXTENSION pg_buffercache");
    cluster
}

fn cached_pages(client: &mut Client, table: &str) -> i64 {
    client.value(&format!(
        "SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('{table}')"
    ))
}

#[test]
fn reading_takes_no_transaction_id() {
    let cluster = server(true).set("autovacuum", "off").start();
    let mut client = cluster.connect();
    client.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, 0 FROM generate_series(1, 1000) i");
    client.run("UPDATE t SET n = 1");
    let prunings = "SELECT count(*) FROM wal_delta_records($1, pg_current_wal_flush_lsn()) r WHERE r::text LIKE '%cleanup%'";
    let start = cluster.flush_wal();
    client.run("BEGIN");
    assert_eq!(client.value::<i64>("SELECT sum(n) FROM t"), 1000);
    assert_eq!(client.value::<i32>("SELECT n FROM t WHERE id = 7"), 1);
    assert!(client.value::<bool>("SELECT pg_current_xact_id_if_assigned() IS NULL"));
    client.run("COMMIT");
    cluster.flush_wal();
    assert!(
        client.query_one(prunings, &[&start]).unwrap().get::<_, i64>(0) > 0,
        "the reads were meant to prune"
    );
}

#[test]
fn big_jobs_leave_the_cache_alone() {
    let mut cluster = small_server();
    let file = cluster.create_dir("copy").join("big");
    cluster.run(BIG_TABLE);
    cluster.run(&format!("COPY big TO '{}'; CREATE TABLE copied (LIKE big)", file.display()));
    let jobs = [
        ("SELECT count(*) FROM big".to_owned(), "big"),
        ("VACUUM FREEZE big".to_owned(), "big"),
        (format!("COPY copied FROM '{}'", file.display()), "copied"),
        ("CREATE TABLE made AS TABLE big".to_owned(), "made"),
        ("ALTER TABLE big ALTER i TYPE bigint".to_owned(), "big"),
    ];
    for (job, table) in jobs {
        cluster.restart();
        let mut client = cluster.connect();
        client.run(&job);
        let cached = cached_pages(&mut client, table);
        assert!((1..BUFFERS / 4).contains(&cached), "{job} left {cached} pages in the cache");
    }
    cluster.run("VACUUM FULL big");
    assert_eq!(cached_pages(&mut cluster.connect(), "big"), 0);
}

#[test]
fn a_big_scan_joins_one_under_way() {
    let cluster = small_server();
    let mut client = cluster.connect();
    client.run(BIG_TABLE);
    client.run("BEGIN; DECLARE leader CURSOR FOR SELECT i FROM big; MOVE 16000 IN leader");

    let mut follower = cluster.connect();
    let rows: Vec<i32> = follower.column("SELECT i FROM big");
    assert!((14000..20000).contains(&rows[0]), "the second scan began at row {}", rows[0]);
    assert_eq!(rows.iter().map(|&i| i64::from(i)).sum::<i64>(), 32000 * 32001 / 2);
    follower.run("SET synchronize_seqscans = off");
    assert_eq!(follower.value::<i32>("SELECT i FROM big LIMIT 1"), 1);
}

#[test]
fn pages_are_written_by_the_checkpoint_and_not_before() {
    let cluster = server(true).set("autovacuum", "off").start();
    cluster.run("CREATE TABLE t AS SELECT i, 0 AS n FROM generate_series(1, 5000) i");
    cluster.run("CHECKPOINT");
    let path = cluster.relation_path("t");
    let before = std::fs::read(&path).unwrap();
    cluster.run("UPDATE t SET n = 1 WHERE i % 500 = 0");
    cluster.run("VACUUM (TRUNCATE off) t");
    assert!(std::fs::read(&path).unwrap() == before);
    cluster.run("CHECKPOINT");
    assert!(std::fs::read(&path).unwrap() != before);
}

/// A load leaves pages that it added ahead of need, which extending one page at a time cannot.
#[test]
fn loads_extend_in_bulk_where_core_can() {
    let cluster = small_server();
    cluster.run(BIG_TABLE);
    let unused = "SELECT pg_relation_size('big') / 8192 - count(DISTINCT (ctid::text::point)[0]) FROM big";
    assert_eq!(cluster.value::<i64>(unused) > 0, cluster.install().major >= 16);
}

/// The stream pins pages that the scan has not reached.
#[test]
fn scans_read_ahead_where_core_has_streams() {
    let mut cluster = small_server();
    cluster.run(BIG_TABLE);
    cluster.restart();
    let mut client = cluster.connect();
    client.run("BEGIN; DECLARE scan CURSOR FOR SELECT i FROM big; MOVE 60 IN scan");
    let reached: i64 = client.value("SELECT 60 / count(*) + 1 FROM big WHERE ctid < '(1,0)'");
    assert_eq!(cached_pages(&mut client, "big") > reached, cluster.install().major >= 17);
}

/// Writers go straight to the buffer in which they last saw a page.
#[test]
fn a_page_is_found_again_after_its_buffer_has_gone_to_another() {
    let cluster = small_server();
    let mut client = cluster.connect();
    cluster.run(&format!("{BIG_TABLE}; CREATE EXTENSION pg_prewarm"));
    client.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2); TABLE t");
    for statement in ["INSERT INTO t VALUES (3)", "UPDATE t SET n = 10 WHERE ctid = '(0,1)'"] {
        cluster.run("SELECT pg_prewarm('big') FROM generate_series(1, 5)");
        assert_eq!(cached_pages(&mut cluster.connect(), "t"), 0);
        client.run(statement);
    }
    assert_eq!(client.column::<i32>("SELECT n FROM t ORDER BY n"), [2, 3, 10]);
    assert_eq!(client.value::<i64>("SELECT count(*) FROM big"), 32000);
    cluster.verify_tables();
}

#[test]
fn an_update_counts_as_many_buffer_hits_as_on_heap() {
    let cluster = small_server();
    let hits = |table: &str, storage: &str| {
        let mut client = cluster.connect();
        client.run(&format!("CREATE {table} t (n int) {storage}; INSERT INTO t VALUES (1), (2), (3)"));
        let hits = "SELECT pg_stat_get_xact_blocks_hit('t'::regclass)";
        client.run("BEGIN");
        let before: i64 = client.value(hits);
        client.run("UPDATE t SET n = n + 1");
        let after: i64 = client.value(hits);
        let plan = client.lines("EXPLAIN (ANALYZE, BUFFERS) UPDATE t SET n = n + 1");
        client.run("DROP TABLE t; COMMIT");
        (after - before, plan[1].trim().to_owned())
    };
    for (table, pool) in [("TABLE", "shared"), ("TEMPORARY TABLE", "local")] {
        let expected = (7, format!("Buffers: {pool} hit=7"));
        assert_eq!(hits(table, "USING heap"), expected);
        assert_eq!(hits(table, ""), expected);
    }
}

#[test]
fn a_foreign_key_logs_no_lock_on_a_parent_that_its_transaction_wrote() {
    let cluster = small_server();
    let (mut writer, mut rival) = (cluster.connect(), cluster.connect());
    writer.run(
        "CREATE TABLE parent (id int PRIMARY KEY, n int); INSERT INTO parent VALUES (1, 0), (2, 0);
         CREATE TABLE child (id int REFERENCES parent)",
    );
    rival.run("SET lock_timeout = 1");
    let is_held = |rival: &mut Client, id: i32| {
        let error = rival.batch_execute(&format!("DELETE FROM parent WHERE id = {id}")).unwrap_err();
        assert_eq!(error.code(), Some(&SqlState::LOCK_NOT_AVAILABLE));
    };
    let locks = "SELECT count FROM wal_delta_stats WHERE category = 'record' AND name = 'lock'";
    writer.run("BEGIN; UPDATE parent SET n = 1 WHERE id = 1; INSERT INTO child VALUES (1)");
    is_held(&mut rival, 1);
    writer.run("COMMIT");
    assert_eq!(writer.value::<i64>(locks), 0);

    // The version that is left is not the transaction's own.
    writer.run("BEGIN; SAVEPOINT s; UPDATE parent SET n = 1 WHERE id = 2; ROLLBACK TO s");
    writer.run("INSERT INTO child VALUES (2)");
    is_held(&mut rival, 2);
    writer.run("COMMIT");
    assert_eq!(writer.value::<i64>(locks), 1);
}

/// The slot gets the scan's only pin until entries come in runs, and the first run costs one more read.
#[test]
fn an_index_scan_pins_its_row_and_reads_a_page_once_for_a_run_of_entries() {
    let cluster = small_server();
    let mut client = cluster.connect();
    client.run(
        "CREATE TABLE t (ordered int, scattered int) WITH (fillfactor = 100);
         INSERT INTO t SELECT i, i % 226 * 10 + i / 226 FROM generate_series(0, 2259) i;
         CREATE INDEX ON t (ordered); CREATE INDEX ON t (scattered); SET enable_sort = off",
    );
    let hits = "SELECT pg_stat_get_xact_blocks_hit('t'::regclass)";
    let pinned = "SELECT relblocknumber FROM pg_buffercache
                  WHERE relfilenode = pg_relation_filenode('t') AND pinning_backends > 0";
    for (order, page_of_fourth, expected_hits) in [("ordered", 0, 10 + 1), ("scattered", 3, 2260)] {
        client.run(&format!("BEGIN; DECLARE scan CURSOR FOR SELECT * FROM t ORDER BY {order}"));
        let before: i64 = client.value(hits);
        client.run("MOVE 4 IN scan");
        assert_eq!(client.column::<i64>(pinned), [page_of_fourth]);
        client.run("MOVE ALL IN scan");
        assert_eq!(client.value::<i64>(hits) - before, expected_hits);
        assert_eq!(client.column::<i64>(pinned), [0i64; 0]);
        client.run("COMMIT");
    }
}
