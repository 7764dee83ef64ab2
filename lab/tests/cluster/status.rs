//! `wal_delta_status()` and `wal_delta_stats` in states that take a restart, and removing the extension.

use lab::{Cluster, Sql};

use crate::support::edit_page;

fn check(cluster: &Cluster, name: &str) -> String {
    cluster.value(&format!("SELECT status || ': ' || detail FROM wal_delta_status() WHERE name = '{name}'"))
}

fn needed_by(cluster: &Cluster) -> Vec<String> {
    cluster.connect().lines(
        "SELECT substr(name, 11) FROM wal_delta_status() WHERE name LIKE 'needed_by%' AND status <> 'ok'",
    )
}

#[test]
fn removal_survives_a_crash() {
    let mut cluster = Cluster::builder().set("autovacuum", "off").start();
    assert_eq!(needed_by(&cluster), [""; 0]);
    cluster.run("SELECT pg_create_physical_replication_slot('behind', true)");
    cluster.run(
        "ALTER DATABASE postgres SET default_table_access_method = wal_delta;
         CREATE TABLE t (id int PRIMARY KEY, note text) USING wal_delta;
         INSERT INTO t SELECT i, (SELECT string_agg(md5((i * j)::text), '') FROM generate_series(1, i) j)
         FROM generate_series(1, 200) i;
         UPDATE t SET note = note || '!'",
    );
    let contents = "SELECT md5(string_agg(note, '' ORDER BY id)) FROM t";
    let before: String = cluster.value(contents);
    assert_eq!(needed_by(&cluster), ["tables", "settings", "slots", "wal"]);
    assert_eq!(cluster.connect().error("DROP EXTENSION wal_delta").code().code(), "2BP01");

    for (step, left) in [
        ("ALTER TABLE t SET ACCESS METHOD heap", &["settings", "slots", "wal"][..]),
        ("ALTER DATABASE postgres RESET default_table_access_method", &["slots", "wal"]),
        ("CHECKPOINT", &["slots"]),
        ("SELECT pg_replication_slot_advance('behind', pg_current_wal_flush_lsn())", &[]),
    ] {
        cluster.run(step);
        assert_eq!(needed_by(&cluster), left, "after {step}");
    }
    cluster.run("DROP EXTENSION wal_delta");
    cluster.set("shared_preload_libraries", "");
    cluster.kill();
    cluster.start();
    assert_eq!(cluster.value::<String>(contents), before);
    cluster.run("UPDATE t SET note = ''");
}

#[test]
fn reports_how_the_server_was_started() {
    let mut cluster = Cluster::builder().set("wal_level", "logical").start();
    cluster.set_small_writes(true);
    cluster.restart();
    assert!(check(&cluster, "preloading").starts_with("ok"));
    assert!(check(&cluster, "wal_level").starts_with("note: wal_level is logical"));
    assert!(check(&cluster, "small_writes").starts_with("ok"));
    cluster.run("CREATE TABLE t USING wal_delta AS SELECT 1 AS id");

    cluster.set_small_writes(false);
    cluster.set("shared_preload_libraries", "");
    cluster.restart();
    assert!(check(&cluster, "preloading").starts_with("warning"));
    assert!(check(&cluster, "small_writes").starts_with("note"));
    assert!(
        cluster.connect().error("TABLE wal_delta_stats").to_string().contains("shared_preload_libraries")
    );
    assert_eq!(
        cluster.value::<i64>("SELECT count(*) FROM wal_delta_records() r WHERE r->>'kind' = 'insert'"),
        1
    );
}

#[test]
fn counts_pages_that_redo_repairs() {
    let mut cluster = Cluster::builder().checksums(true).start();
    cluster.run("CREATE TABLE t USING wal_delta AS SELECT 1 AS id");
    let file = cluster.relation_path("t");
    cluster.run("CHECKPOINT");
    cluster.run("UPDATE t SET id = 2");
    cluster.kill();
    edit_page(&file, 0, |page| page[8] ^= 1);
    cluster.start();
    assert!(check(&cluster, "repaired_pages").starts_with("note: redo has repaired 1 "));
    assert_eq!(cluster.value::<i64>("SELECT count FROM wal_delta_stats WHERE name = 'repaired'"), 1);
    cluster.run("SELECT wal_delta_reset_stats()");
    assert!(check(&cluster, "repaired_pages").starts_with("ok"));
}

#[test]
fn works_on_a_standby_and_across_its_promotion() {
    let primary = Cluster::builder().set("wal_keep_size", "100MB").start();
    let standby = primary.standby();
    let start = primary.insert_lsn();
    primary.run("CREATE TABLE t USING wal_delta AS SELECT 1 AS id");
    standby.catch_up(&primary);
    let kinds = format!("SELECT r->>'kind' FROM wal_delta_records('{start}') r");
    assert_eq!(standby.connect().lines(&kinds), ["insert"]);
    assert_eq!(needed_by(&standby), ["tables", "wal"]);
    assert!(standby.value::<bool>("SELECT 't'::regclass IN (SELECT relation FROM wal_delta_usage())"));

    standby.promote();
    standby.run("DELETE FROM t");
    assert_eq!(standby.connect().lines(&kinds), ["insert", "delete"]);
}

#[test]
fn names_keep_the_databases_encoding() {
    let cluster = Cluster::builder().start();
    cluster.run("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let mut client = cluster.connect_to("latin");
    client.run("CREATE SCHEMA tools; CREATE EXTENSION wal_delta SCHEMA tools; CREATE TABLE \"größe\" (id int) USING wal_delta");
    let detail: String =
        client.value("SELECT detail FROM tools.wal_delta_status() WHERE name = 'needed_by_tables'");
    assert!(detail.ends_with("public.\"größe\""), "{detail}");
    let error = client.error("SELECT tools.wal_delta_page('\"größe\"', 0)");
    assert!(error.message().ends_with("\"größe\""), "{error}");
}

#[test]
fn another_sessions_temporary_table_is_refused() {
    let cluster = Cluster::builder().start();
    let mut owner = cluster.connect();
    owner.run("CREATE TEMPORARY TABLE t USING wal_delta AS SELECT 1 AS id");
    let query = format!("SELECT wal_delta_page({}, 0)", owner.value::<u32>("SELECT 't'::regclass::oid"));
    owner.run(&query);
    assert_eq!(cluster.connect().error(&query).message(), "cannot access temporary tables of other sessions");
}

#[test]
fn pg_walinspect_describes_records() {
    let cluster = Cluster::builder().start();
    cluster.run("CREATE EXTENSION pg_walinspect; CREATE TABLE t (id int) USING wal_delta");
    let start = cluster.insert_lsn();
    cluster.run("INSERT INTO t VALUES (1); DELETE FROM t");
    let described = cluster.connect().lines(&format!(
        "SELECT record_type, split_part(description, ',', 1) FROM pg_get_wal_records_info('{start}', '{}')
         WHERE resource_manager = 'wal_delta'",
        cluster.flush_wal()
    ));
    assert_eq!(described, ["INSERT|rows: 1", "DELETE|line: 1"]);
}
