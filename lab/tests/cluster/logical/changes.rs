//! What output plugins are given.

use std::thread;

use lab::Sql;

use super::server;
use super::twins::{DATABASES, Twins, count};
use super::workload::{self, Workload};

const DOCUMENTS: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, body text)";

fn decoded(schema: &str) -> Twins {
    let twins = Twins::new(schema);
    twins.create_slots("test_decoding");
    twins
}

#[test]
fn a_random_workload_gives_heaps_stream_in_cores_plugins() {
    let twins = decoded(workload::SCHEMA);
    twins.run(&[format!(
        "CREATE PUBLICATION everything FOR TABLE {};
         CREATE PUBLICATION inserts FOR TABLE anonymous WITH (publish = 'insert, truncate');
         CREATE PUBLICATION filtered FOR TABLE whole WHERE (code IS NULL OR length(body) > 5000),
             keyed (id, body) WHERE (id % 3 = 0), named WHERE (name < 'name 5')",
        workload::IDENTIFIED.join(", ")
    )]);
    twins.create_slots("pgoutput");
    twins.run(&Workload::new(twins.cluster.dir()).queries(200));

    let changes = twins.changes();
    for kind in ["INSERT", "UPDATE: old-key", "UPDATE: id", "DELETE", "unchanged-toast-datum"] {
        assert!(count(&changes, kind) > 0, "the workload had no {kind}");
    }
    assert!(twins.cluster.value::<bool>(
        "SELECT spill_txns > 0 FROM pg_stat_replication_slots WHERE slot_name = 'postgres_test_decoding'"
    ));
    let (all, filtered) = (twins.pgoutput_changes("everything,inserts"), twins.pgoutput_changes("filtered"));
    assert!((1..all.len()).contains(&filtered.len()));
}

#[test]
#[ignore = "needs wal2json.so"]
fn a_random_workload_gives_heaps_stream_in_wal2json() {
    let twins = decoded(workload::SCHEMA);
    twins.cluster.allow_output_plugin("wal2json");
    twins.create_slots("wal2json");
    twins.run(&Workload::new(twins.cluster.dir()).queries(200));

    let changes = twins.changes();
    let json = twins.text_changes("wal2json", "'format-version', '2', 'include-pk', 'on'");
    let identified = count(&changes, ": UPDATE:") - count(&changes, "anonymous: UPDATE:");
    assert_eq!(count(&json, r#""action":"U""#), identified);
}

#[test]
fn old_values_are_whole_and_unchanged_ones_are_marked() {
    let twins = decoded(&format!("{DOCUMENTS}; ALTER TABLE t REPLICA IDENTITY FULL"));
    twins.run(&["INSERT INTO t VALUES (1, 0, noise(1, 300000))", "UPDATE t SET n = 1", "DELETE FROM t"]);
    let body: String = twins.cluster.value("SELECT noise(1, 300000)");
    let row = |n: u32| format!("id[integer]:1 n[integer]:{n} body[text]:'{body}'");
    let new = "id[integer]:1 n[integer]:1 body[text]:unchanged-toast-datum";
    let changes = twins.changes();
    assert!(changes[4] == format!("table public.t: UPDATE: old-key: {} new-tuple: {new}", row(0)));
    assert!(changes[7] == format!("table public.t: DELETE: {}", row(1)));
}

#[test]
fn the_old_key_is_logged_when_heap_logs_it() {
    let twins = decoded(
        "CREATE TABLE t (key text PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE PLAIN",
    );
    twins.run(&[
        "INSERT INTO t VALUES (noise(1, 1500), 0, ''), (repeat('k', 3000), 0, '')",
        // The first moves a key out of line without changing it; the second finds it there.
        "UPDATE t SET body = noise(2, 1000)",
        "UPDATE t SET n = 1",
        // An equal key, but not compressed as the stored one is.
        "UPDATE t SET key = key || '' WHERE key > 'k'",
    ]);
    let has_old_key = |change: &String| change.contains("UPDATE").then(|| change.contains("old-key"));
    assert_eq!(
        twins.changes().iter().filter_map(has_old_key).collect::<Vec<_>>(),
        [false, false, true, false, true]
    );
}

#[test]
fn a_first_write_in_a_savepoint_belongs_to_its_transaction() {
    let twins = decoded(DOCUMENTS);
    twins.run(&[
        "BEGIN; SAVEPOINT a; SAVEPOINT b; INSERT INTO t VALUES (1, 0, noise(1, 5000)); COMMIT",
        "BEGIN; SAVEPOINT a; DELETE FROM t; ROLLBACK TO a; SAVEPOINT b; UPDATE t SET n = 1; COMMIT",
        "BEGIN; SAVEPOINT a; SELECT FROM t FOR UPDATE; SAVEPOINT b; DELETE FROM t; RELEASE a; COMMIT",
        "BEGIN; SAVEPOINT a; INSERT INTO t VALUES (2); RELEASE a; ROLLBACK",
    ]);
    let changes = twins.changes();
    assert_eq!(["INSERT", "UPDATE", "DELETE", "COMMIT"].map(|kind| count(&changes, kind)), [1, 1, 1, 3]);
}

#[test]
fn an_abandoned_insertion_leaves_no_trace() {
    // The gate's index comes first, so an insertion waits there: stored, but not yet in the unique index.
    let twins = decoded(
        "CREATE TABLE t (id int, n int, body text);
         CREATE FUNCTION gate(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE
             AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(n); RETURN n; END';
         CREATE INDEX ON t (gate(n));
         ALTER TABLE t ADD PRIMARY KEY (id)",
    );
    for database in DATABASES {
        for (id, action) in [(1, "NOTHING"), (2, "UPDATE SET body = excluded.body")] {
            let (mut loser, mut winner) = (twins.connect(database), twins.connect(database));
            winner.run("SELECT pg_advisory_lock(1)");
            let upsert = thread::spawn(move || {
                loser.run(&format!(
                    "BEGIN; INSERT INTO t VALUES ({id}, 1, noise(1, 80000)), ({id}0, 0, noise(2, 9000))
                     ON CONFLICT (id) DO {action}"
                ));
                assert_eq!(loser.value::<i64>("SELECT pg_stat_get_xact_tuples_deleted('t'::regclass)"), 1);
                loser.run("COMMIT");
            });
            twins.cluster.wait_for_query(
                "SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted",
            );
            winner.run(&format!("INSERT INTO t VALUES ({id}, 0, 'first')"));
            winner.run("SELECT pg_advisory_unlock(1)");
            upsert.join().expect("the insertion is abandoned");
        }
    }
    let changes = twins.changes();
    assert_eq!(["INSERT", "UPDATE", "DELETE", "unchanged"].map(|kind| count(&changes, kind)), [4, 1, 0, 0]);
}

#[test]
fn changes_carry_their_origin() {
    let twins = decoded(DOCUMENTS);
    twins.cluster.run("SELECT pg_replication_origin_create('elsewhere')");
    let work = [
        "INSERT INTO t VALUES (1, 0, 'local')",
        "BEGIN; SELECT pg_replication_origin_session_setup('elsewhere');
         INSERT INTO t VALUES (2, 0, noise(1, 5000)); INSERT INTO t VALUES (3) ON CONFLICT DO NOTHING;
         UPDATE t SET n = 1; DELETE FROM t WHERE id > 1;
         SELECT pg_replication_origin_session_reset(); DELETE FROM t; COMMIT",
    ];
    for (only_local, expected) in [("on", 2), ("off", 9)] {
        twins.run(&work);
        let options =
            format!("'include-xids', 'off', 'skip-empty-xacts', 'on', 'only-local', '{only_local}'");
        assert_eq!(count(&twins.text_changes("test_decoding", &options), "table public.t"), expected);
    }
}

#[test]
fn tables_change_shape_and_storage_in_mid_stream() {
    let twins = decoded(DOCUMENTS);
    let work = "INSERT INTO t (id, body) SELECT max(id) + 1, noise(max(id), 6000) FROM t;
                UPDATE t SET body = body || '.' WHERE id = 1; UPDATE t SET id = -id WHERE id = 2;
                UPDATE t SET id = -id WHERE id = -2; DELETE FROM t WHERE id = (SELECT max(id) - 1 FROM t)";
    let steps = [
        "ALTER TABLE t ADD added text NOT NULL DEFAULT 'missing from old rows'",
        "ALTER TABLE t REPLICA IDENTITY FULL",
        "ALTER TABLE t DROP n",
        "ALTER TABLE t ADD more int NOT NULL DEFAULT 7; CREATE UNIQUE INDEX wider ON t (id, more);
         ALTER TABLE t REPLICA IDENTITY USING INDEX wider",
        "ALTER TABLE t ALTER id TYPE bigint",
        "CLUSTER t USING t_pkey",
        "DROP INDEX wider",
        "ALTER TABLE t REPLICA IDENTITY DEFAULT, SET ACCESS METHOD heap",
        "DO $$ BEGIN EXECUTE 'ALTER TABLE t SET ACCESS METHOD ' || current_setting('default_table_access_method'); END $$",
        "ALTER TABLE t SET UNLOGGED",
        "ALTER TABLE t SET LOGGED",
        "CREATE TABLE copied AS SELECT * FROM t ORDER BY id; CREATE TEMP TABLE unseen AS TABLE t",
        "CREATE MATERIALIZED VIEW v AS SELECT * FROM t ORDER BY id; REFRESH MATERIALIZED VIEW v",
    ];
    twins.run(&["INSERT INTO t SELECT i, 0, noise(i, 3000) FROM generate_series(1, 4) i"]);
    twins.run(&steps.map(|step| format!("{work}; {step}; {work}")));
    assert_eq!(count(&twins.changes(), "table public.t: DELETE"), 2 * steps.len() - 2);
}

#[test]
fn rows_and_patches_from_before_the_level_was_raised_decode() {
    let mut twins = Twins::on(server().set("wal_level", "replica").start(), DOCUMENTS);
    twins.run(&["INSERT INTO t SELECT i, 0, noise(i, 40000) FROM generate_series(1, 8) i"]);
    let before = twins.cluster.insert_lsn();
    let edit = "UPDATE t SET n = n + 1, body = overlay(body PLACING 'edit' FROM 100 + 9000 * n)";
    twins.connect("postgres").run(&format!("{edit}; {edit}"));
    let written = u64::from(twins.cluster.insert_lsn()) - u64::from(before);
    assert!(
        written < 40_000 || lab::access_method() == "heap",
        "no patches: the edits logged {written} bytes"
    );
    twins.connect("twin").run(&format!("{edit}; {edit}"));

    twins.cluster.set("wal_level", "logical");
    twins.cluster.restart();
    twins.create_slots("test_decoding");
    for (identity, first) in [("DEFAULT", 1), ("FULL", 5)] {
        twins.run(&[format!(
            "ALTER TABLE t REPLICA IDENTITY {identity};
             UPDATE t SET n = 9 WHERE id = {first}; {edit} WHERE id = {first} + 1;
             UPDATE t SET body = body || '' WHERE id = {first} + 2; DELETE FROM t WHERE id = {first} + 3"
        )]);
    }
    twins.run(&[
        "INSERT INTO t SELECT id + 10, n, body FROM t ORDER BY id",
        "VACUUM t",
        "DELETE FROM t WHERE id > 0",
    ]);
    let changes = twins.changes();
    assert_eq!([count(&changes, "unchanged-toast-datum"), count(&changes, "edit")], [2, 24]);
}
