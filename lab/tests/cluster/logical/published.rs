//! What is logged and decoded under `wal_delta.decode = published`.

use lab::{Builder, Cluster, Sql};

use super::twins::{Twins, count};
use super::workload::{self, Workload};
use super::{NOISE, server, withholding_server};

const DOCUMENTS: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, note text, body text);
                         ALTER TABLE t REPLICA IDENTITY FULL;
                         INSERT INTO t SELECT i, 0, noise(i, 300), noise(i, 40000) FROM generate_series(1, 8) i";
const EDIT: &str = "UPDATE t SET n = n + 1, body = overlay(body PLACING 'edit' FROM 100 + 9000 * n)";

fn with_documents(server: Builder) -> Cluster {
    let cluster = server.start();
    cluster.run(&format!("{NOISE} {DOCUMENTS}"));
    cluster
}

/// The kinds of the records that the documents and some changes to them take, and their bytes.
fn logged(cluster: &Cluster) -> (String, i64) {
    cluster.run(&format!("{EDIT}; {EDIT}; UPDATE t SET n = 0; DELETE FROM t WHERE id = 1"));
    let records = "FROM wal_delta_stats WHERE category = 'record' AND name <> 'cleanup'";
    (
        cluster.value(&format!("SELECT string_agg(name || count, ' ' ORDER BY name) {records}")),
        cluster.value(&format!("SELECT sum(bytes)::bigint {records}")),
    )
}

#[test]
fn an_unpublished_table_is_logged_as_under_replica() {
    let (kinds, bytes) = logged(&with_documents(server().set("wal_level", "replica")));
    let mut cluster = with_documents(withholding_server());
    let withheld = logged(&cluster);
    // Each of the 33 changes has three bytes that mark it, and records round up to eight.
    assert_eq!(withheld.0, kinds);
    assert!((bytes..=bytes + 33 * 8).contains(&withheld.1), "{} bytes against {bytes}", withheld.1);

    let rows = "SELECT md5(t::text) FROM t ORDER BY id";
    let before = cluster.connect().lines(rows);
    cluster.kill();
    cluster.start();
    assert_eq!(cluster.connect().lines(rows), before);
    assert_eq!(cluster.connect().error("SET wal_delta.decode = 'all'").code().code(), "55P02");
}

#[test]
fn a_random_workload_gives_heaps_stream_for_published_tables() {
    let twins = Twins::on(withholding_server().start(), workload::SCHEMA);
    let mut workload = Workload::new(twins.cluster.dir());
    twins.create_slots("pgoutput");
    twins.run(&["CREATE PUBLICATION feed"]);
    for table in workload::IDENTIFIED {
        twins.run(&workload.queries(30));
        twins.run(&[format!("ALTER PUBLICATION feed ADD TABLE {table}")]);
    }
    twins.run(&workload.queries(30));
    assert!(count(&twins.pgoutput_changes("feed"), "U ") > 20);
}

#[test]
fn patched_values_stream_as_heaps_once_published() {
    let twins = Twins::on(withholding_server().start(), DOCUMENTS);
    twins.create_slots("pgoutput");
    twins.run(&["CREATE PUBLICATION feed", EDIT, EDIT]);
    let patches = "SELECT count FROM wal_delta_stats WHERE name = 'patched'";
    twins.cluster.wait_for_query(&format!("SELECT ({patches}) = 16"));
    twins.run(&["ALTER PUBLICATION feed ADD TABLE t"]);
    for (identity, first) in [("FULL", 1), ("DEFAULT", 5)] {
        twins.run(&[format!(
            "ALTER TABLE t REPLICA IDENTITY {identity};
             UPDATE t SET n = 9 WHERE id = {first}; {EDIT} WHERE id = {first} + 1;
             UPDATE t SET body = body || '' WHERE id = {first} + 2; DELETE FROM t WHERE id = {first} + 3"
        )]);
    }
    let changes = twins.pgoutput_changes("feed");
    assert_eq!([count(&changes, "U t "), count(&changes, "D t "), count(&changes, "edit")], [6, 2, 6]);
}

#[test]
fn other_plugins_are_warned_once_for_each_table() {
    let cluster = with_documents(withholding_server());
    cluster.run("CREATE TABLE added (id int); CREATE TABLE removed AS SELECT 1 AS id");
    cluster.run("CREATE TABLE sent (LIKE t INCLUDING ALL); CREATE PUBLICATION feed FOR TABLE sent");
    for plugin in ["pgoutput", "test_decoding"] {
        cluster.run(&format!("SELECT pg_create_logical_replication_slot('{plugin}', '{plugin}')"));
    }
    for statement in [EDIT, EDIT, "INSERT INTO added VALUES (1)", "DELETE FROM removed"] {
        cluster.run(statement);
    }
    // Decoding passes over some records of these too, as it does on heap.
    cluster.run("INSERT INTO sent TABLE t; DELETE FROM sent WHERE id = 1; SELECT FROM sent FOR UPDATE");
    cluster.run("ALTER TABLE sent ALTER n TYPE bigint");
    cluster.run("VACUUM FULL sent");

    let mut client = cluster.connect();
    client.run(
        "SELECT pg_logical_slot_get_binary_changes('pgoutput', NULL, NULL,
                                                   'proto_version', '1', 'publication_names', 'feed')",
    );
    let changes = client.lines("SELECT data FROM pg_logical_slot_get_changes('test_decoding', NULL, NULL)");
    assert_eq!([count(&changes, "table public.sent"), count(&changes, "table public.")], [9, 9]);
    let log = cluster.log();
    let warnings: Vec<_> = log.lines().filter_map(|line| Some(line.split_once("WARNING:  ")?.1)).collect();
    let expected = ["t", "added", "removed"].map(|table| {
        let file: u32 = client.value(&format!("SELECT pg_relation_filenode('{table}')"));
        format!(
            "slot \"test_decoding\" misses changes to the table with file number {file}, \
             because wal_delta.decode was \"published\""
        )
    });
    assert_eq!(warnings, expected);
}

#[test]
fn the_status_names_the_tables_that_lose_their_deltas() {
    let mut cluster = with_documents(server());
    let status = |cluster: &Cluster| -> String {
        cluster.value(
            "SELECT concat_ws(': ', status, detail, hint) FROM wal_delta_status() WHERE name = 'wal_level'",
        )
    };
    cluster.run(
        "CREATE TABLE sent (); CREATE UNLOGGED TABLE scratch (); CREATE PUBLICATION feed FOR TABLE sent",
    );
    let found = status(&cluster);
    assert!(found.starts_with("note") && found.contains("no publication: public.t: "), "{found}");
    assert!(found.contains("wal_delta.decode = published"), "{found}");
    cluster.run("ALTER PUBLICATION feed ADD TABLE t");
    assert!(!status(&cluster).contains("no publication"));

    cluster.set("wal_delta.decode", "published");
    cluster.restart();
    assert!(status(&cluster).starts_with("ok"));
}
