//! Patched values on the way back to heap, and what an interrupted conversion leaves of them.

use lab::postgres::error::SqlState;
use lab::{Cluster, Sql};

use super::{
    assert_one_deadlock, assert_sound_heap, call, convert, interrupt, method_of, start, while_paused,
};
use crate::support::server;

/// Four values of each kind, all patched, and a heap twin.
fn documents() -> Cluster {
    let cluster = start(server(true).set("autovacuum", "off"));
    cluster.run(
        "CREATE TABLE docs (id int PRIMARY KEY, loose text, packed text) USING wal_delta;
         ALTER TABLE docs ALTER loose SET STORAGE external;
         INSERT INTO docs SELECT id, body, body || body FROM generate_series(1, 4) id,
             LATERAL (SELECT string_agg(repeat(md5(id || '.' || n), 3), '') body FROM generate_series(1, 120) n) b;
         CREATE TABLE twin AS TABLE docs",
    );
    change(&cluster, "UPDATE @ SET loose = 'a' || loose, packed = packed || 'a'");
    assert_eq!(patches(&cluster), 8);
    cluster
}

fn change(cluster: &Cluster, statement: &str) {
    ["docs", "twin"].iter().for_each(|table| cluster.run(&statement.replace('@', table)));
    assert_as_twin(cluster);
}

const CONTENTS: &str =
    "SELECT id, md5(loose), md5(packed), substr(loose, 1990, 20), substr(packed, 9, 20) FROM @ ORDER BY id";

#[track_caller]
fn assert_as_twin(cluster: &Cluster) {
    let [docs, twin] = ["docs", "twin"].map(|table| cluster.connect().lines(&CONTENTS.replace('@', table)));
    assert_eq!(docs, twin);
}

fn of_chunks(cluster: &Cluster, query: &str) -> i64 {
    let chunks: String =
        cluster.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'docs'");
    cluster.value(&query.replace('@', &chunks))
}

fn patches(cluster: &Cluster) -> i64 {
    of_chunks(cluster, "SELECT count(*) FROM @ WHERE chunk_seq = 1 << 30")
}

fn finish(cluster: &Cluster) {
    convert(cluster, "docs", "heap");
    assert_sound_heap(cluster, "docs");
    assert_as_twin(cluster);
    change(cluster, "DELETE FROM @");
    assert_eq!(of_chunks(cluster, "SELECT count(*) FROM @"), 0, "no base is left behind");
}

#[test]
fn no_row_changes_and_readers_never_notice() {
    let cluster = documents();
    let versions = || cluster.connect().lines("SELECT ctid, xmin FROM docs ORDER BY id");
    let before = versions();
    while_paused(&cluster, &call("docs", "heap"), "convert_storing_plain", || assert_as_twin(&cluster))
        .unwrap();
    assert_eq!(versions(), before);
    finish(&cluster);
}

/// The value is left with plain chunks of a failed transaction, then also with good ones and a deleted patch.
#[test]
fn interrupted_attempts_leave_values_that_can_be_read_and_changed() {
    for statement in
        ["UPDATE @ SET loose = loose || 'b', packed = 'b' || packed", "DELETE FROM @ WHERE id = 1"]
    {
        for points in [&["convert_storing_plain"][..], &["convert_storing_plain", "convert_stored_plain"]] {
            let cluster = documents();
            for (point, how) in points.iter().zip(["terminate", "cancel"]) {
                while_paused(&cluster, &call("docs", "heap"), point, || interrupt(&cluster, how))
                    .unwrap_err();
                cluster.wait_for_query(
                    "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'conversion'",
                );
                assert_as_twin(&cluster);
            }
            change(&cluster, statement);
            cluster.run("VACUUM docs");
            change(&cluster, "UPDATE @ SET loose = loose || 'c'");
            assert!(patches(&cluster) > 0, "the table is no longer leaving");
            cluster.verify_tables();
            finish(&cluster);
        }
    }
}

#[test]
fn a_table_that_is_leaving_gets_no_patch_and_no_special_area() {
    let cluster = documents();
    while_paused(&cluster, &call("docs", "heap"), "convert_pages_released", || {
        change(&cluster, "INSERT INTO @ SELECT n, repeat('x', 1500) FROM generate_series(10, 40) n");
        change(&cluster, "UPDATE @ SET loose = loose || 'b'");
    })
    .unwrap();
    finish(&cluster);
}

#[test]
fn the_way_out_waits_for_a_snapshot_that_needs_a_patch() {
    let cluster = documents();
    let (mut old, mut converter) = (cluster.connect(), cluster.connect());
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    change(&cluster, "UPDATE @ SET loose = loose || 'b' WHERE id < 3");
    converter.run("SET lock_timeout = '300ms'");
    let error = converter.error(&call("docs", "heap"));
    assert_eq!(error.code(), &SqlState::LOCK_NOT_AVAILABLE);
    assert!(error.detail().is_some_and(|detail| detail.contains("snapshots")), "{error}");
    assert_eq!((&*method_of(&cluster, "docs"), patches(&cluster)), ("wal_delta", 0));
    assert_eq!(old.lines(&CONTENTS.replace('@', "docs")), old.lines(&CONTENTS.replace('@', "twin")));
    old.run("COMMIT");
    finish(&cluster);
}

/// A rewrite stores the values of a deleted row as live chunks.
#[test]
fn it_also_waits_where_a_rewrite_has_kept_the_patch_of_a_deleted_row() {
    let cluster = documents();
    let (mut old, mut converter) = (cluster.connect(), cluster.connect());
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    change(&cluster, "DELETE FROM @");
    cluster.run("VACUUM FULL docs");
    assert!(patches(&cluster) > 0);
    converter.run("SET lock_timeout = '300ms'");
    assert_eq!(converter.error(&call("docs", "heap")).code(), &SqlState::LOCK_NOT_AVAILABLE);
    let [docs, twin] = ["docs", "twin"].map(|table| old.lines(&CONTENTS.replace('@', table)));
    assert_eq!((docs.len(), &docs), (4, &twin));
    old.run("COMMIT");
    convert(&cluster, "docs", "heap");
    assert_eq!(patches(&cluster), 0);
}

#[test]
fn waiting_for_a_transaction_with_no_snapshot_shows_in_deadlocks() {
    let cluster = documents();
    let (mut older, mut converter) = (cluster.connect(), cluster.connect());
    older.run("BEGIN; LOCK docs IN ACCESS SHARE MODE; ROLLBACK; BEGIN; SELECT txid_current()");
    converter.run("SET statement_timeout = '30s'");
    let errors = std::thread::scope(|scope| {
        let conversion = scope.spawn(|| converter.batch_execute(&call("docs", "heap")));
        cluster
            .wait_for_query("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'transactionid'");
        let lock = older.batch_execute("LOCK docs IN SHARE MODE");
        older.run("ROLLBACK");
        Vec::from_iter([lock, conversion.join().unwrap()].into_iter().filter_map(Result::err))
    });
    assert_one_deadlock(&errors);
}
