//! What users see of an index is what they see on heap, apart from its WAL.

use lab::{Cluster, Run, Sql};

use super::count;
use crate::support::server;

fn start() -> Cluster {
    server(true).set("autovacuum", "off").start()
}

/// How many page images the B-trees' records, and those for hints, have in the WAL that `work` writes.
fn images(cluster: &Cluster, index: &str, work: impl FnOnce()) -> usize {
    let file: String = cluster.value(&format!("SELECT '/' || pg_relation_filenode('{index}') || ' blk'"));
    let start = cluster.flush_wal();
    work();
    let range = [format!("--start={start}"), format!("--end={}", cluster.flush_wal())];
    let records = cluster.tool("pg_waldump").arg("--fullpage").args(range).run();
    records.lines().filter(|record| record.contains(&file)).count()
}

#[test]
fn errors_are_heaps() {
    let cluster = start();
    let mut client = cluster.connect();
    let mut errors_on = |method: &str| {
        client.run(&format!(
            "DROP TABLE IF EXISTS t; DROP ROLE IF EXISTS blind; CREATE ROLE blind;
             CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int, long text) USING {method};
             ALTER TABLE t ADD UNIQUE NULLS NOT DISTINCT (a, b) INCLUDE (c), ADD UNIQUE (c) DEFERRABLE INITIALLY DEFERRED;
             CREATE UNIQUE INDEX ON t (lower(long)) WHERE id > 1; GRANT INSERT ON t TO blind;
             INSERT INTO t VALUES (1, NULL, 1, 1, 'x'), (2, 2, 2, NULL, 'x'), (3, 3, 3, NULL, NULL); CHECKPOINT"
        ));
        let too_long = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 120) i)";
        let errors = [
            "INSERT INTO t VALUES (1, 9, 9)",
            "INSERT INTO t VALUES (9, NULL, 1)",
            "INSERT INTO t VALUES (9, 9, 9, 1)",
            "INSERT INTO t VALUES (9, 9, 9, 9, 'X')",
            "UPDATE t SET id = id + 1",
            "SET LOCAL ROLE blind; INSERT INTO t VALUES (1, 9, 9)",
            &format!("INSERT INTO t VALUES (9, 9, 9, 9, {too_long})"),
        ]
        .map(|statement| client.error(statement));
        // A deferred check passes if the duplicate has gone by then.
        client.run("INSERT INTO t VALUES (9, 9, 9, 1); UPDATE t SET c = 5 WHERE id = 1");
        errors
            .map(|e| format!("{:?} {e} {:?}", e.code(), [e.schema(), e.table(), e.constraint(), e.routine()]))
    };
    assert_eq!(errors_on("wal_delta"), errors_on("heap"));
}

/// Splits, deduplication and both kinds of deletion all decide as core's writer does.
#[test]
fn index_grows_no_larger_than_on_heap() {
    let cluster = start();
    let sizes_on = |method: &str| -> Vec<i64> {
        let mut client = cluster.connect();
        client.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id int UNIQUE, code text, tag int, n int) USING {method} WITH (fillfactor = 100);
             CREATE INDEX ON t (code); CREATE INDEX ON t (tag); CREATE INDEX ON t (n)"
        ));
        client.run("INSERT INTO t SELECT id, md5(id::text), id % 7, 0 FROM generate_series(1, 6000) id");
        for round in 0..40 {
            client.run(&format!("UPDATE t SET n = n + 1 WHERE id % 10 = {round} % 10"));
            if round % 8 == 0 {
                client.run("CHECKPOINT");
            }
        }
        client.column("SELECT pg_relation_size(indexrelid) FROM pg_index WHERE indrelid = 't'::regclass ORDER BY indexrelid")
    };
    let (ours, heaps) = (sizes_on("wal_delta"), sizes_on("heap"));
    assert!(
        ours.iter().zip(&heaps).all(|(ours, heaps)| *ours <= heaps + heaps / 20),
        "{ours:?} and {heaps:?}"
    );
}

/// A queue's reader must not meet the same dead entries again, and its hints must cost no image (I6).
#[test]
fn dead_entries_are_hinted_without_images() {
    let cluster = start();
    cluster.run(
        "CREATE EXTENSION pageinspect; CREATE TABLE t AS SELECT id, id / 100 AS tag FROM generate_series(1, 3000) id;
         CREATE UNIQUE INDEX plain ON t (id); CREATE INDEX lists ON t (tag); CREATE INDEX backward ON t (tag, id);
         DELETE FROM t WHERE id < 1050",
    );
    let dead = |index: &str| -> i64 {
        cluster.value(&format!(
            "SELECT sum(dead_items) FROM generate_series(1, pg_relation_size('{index}') / 8192 - 1) n, bt_page_stats('{index}', n)"
        ))
    };
    for (index, query, lines) in [
        ("plain", "INSERT INTO t VALUES (1049, 99)", 1),
        ("plain", "SELECT * FROM t WHERE id < 1049 ORDER BY id", 1049),
        ("lists", "SELECT tag FROM t WHERE tag < 20 ORDER BY tag", 10),
        ("backward", "SELECT tag, id FROM t ORDER BY tag DESC, id DESC", 1049),
    ] {
        cluster.run("CHECKPOINT");
        let scan = || cluster.run(&format!("SET enable_seqscan = off; SET enable_bitmapscan = off; {query}"));
        assert_eq!(images(&cluster, index, scan), 0, "{query}");
        assert_eq!(dead(index), lines, "{query}");
    }
}

#[test]
fn only_our_tables_get_skeletons_and_only_while_the_setting_allows() {
    let cluster = start();
    cluster.run(
        "CREATE TABLE ours (id int PRIMARY KEY); CREATE TABLE theirs (id int PRIMARY KEY) USING heap;
         INSERT INTO ours SELECT generate_series(2, 4000, 2); INSERT INTO theirs TABLE ours; CHECKPOINT",
    );
    let insert = |table: &str, id: i32| {
        images(&cluster, &format!("{table}_pkey"), || {
            cluster.run(&format!("INSERT INTO {table} VALUES ({id})"))
        })
    };
    let start = cluster.flush_wal();
    assert_eq!((insert("ours", 1), insert("theirs", 1), count(&cluster, "skeletons")), (0, 1, 1));
    let described = cluster.connect().lines(&format!(
        "SELECT r->>'kind', r->'lines', r->'left', r->'blocks'->0->'block' FROM wal_delta_records('{start}') r
         WHERE r->'blocks'->0->>'filenode' = pg_relation_filenode('ours_pkey')::text"
    ));
    assert_eq!(described, ["skeleton|367|0|1"]);

    cluster.set("wal_delta.page_images", "on");
    cluster.reload();
    cluster.run("CHECKPOINT");
    assert_eq!((insert("ours", 3), count(&cluster, "skeletons")), (1, 1));
    // The leaf is still bare, since replay may start before its skeleton.
    cluster.run("INSERT INTO ours SELECT generate_series(5, 200, 2)");
    assert_eq!(count(&cluster, "forced_images"), 1);
}
