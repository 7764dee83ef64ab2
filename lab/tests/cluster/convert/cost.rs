//! What a conversion logs, and which pages it changes.

use lab::{Cluster, Sql};

use super::{adopted_pages, convert, start};
use crate::support::server;

with_and_without_checksums!(reading_logs_nothing, written_pages_cost_as_after_a_rewrite);

const PAGES: i64 = 100;

/// Each row of the first pages has a transaction of its own, and no row has hints.
fn create(cluster: &Cluster, table: &str) {
    cluster.run(&format!(
        "CREATE TABLE {table} (id int PRIMARY KEY, n int, pad char(200)) WITH (fillfactor = 90)"
    ));
    cluster.run(&format!(
        "DO $$ BEGIN FOR id IN 0..89 LOOP INSERT INTO {table} VALUES (id, 0, ''); COMMIT; END LOOP; END $$"
    ));
    cluster.run(&format!("INSERT INTO {table} SELECT generate_series(90, 30 * {PAGES} - 1), 0, ''"));
    assert_eq!(cluster.value::<i64>(&format!("SELECT pg_relation_size('{table}') / 8192")), PAGES);
}

/// The bytes that `work` logs for the table and its index.
fn logged(cluster: &Cluster, table: &str, work: impl FnOnce()) -> i64 {
    let start = cluster.flush_wal();
    work();
    cluster.value(&format!(
        "SELECT coalesce(sum(total_bytes), 0)::bigint FROM wal_delta_usage('{start}', '{}') WHERE relation = '{table}'::regclass",
        cluster.flush_wal()
    ))
}

fn reading_logs_nothing(checksums: bool) {
    let cluster = start(server(checksums).set("autovacuum", "off"));
    for (table, cold) in [("warm", false), ("cold", true)] {
        create(&cluster, table);
        let files = || [table.to_owned(), format!("{table}_pkey")].map(|name| cluster.relation_path(&name));
        let (files_before, start) = (files(), u64::from(cluster.flush_wal()));
        convert(&cluster, table, "wal_delta");
        assert!(u64::from(cluster.flush_wal()) - start < 100_000);
        assert_eq!(files(), files_before);
        if cold {
            cluster.run("CHECKPOINT");
        }
        let read = || assert_eq!(cluster.value::<i64>(&format!("SELECT count(n) FROM {table}")), 30 * PAGES);
        assert_eq!((logged(&cluster, table, read), adopted_pages(&cluster, table)), (0, 0));
    }
}

fn written_pages_cost_as_after_a_rewrite(checksums: bool) {
    let cluster = start(server(checksums).set("autovacuum", "off"));
    let tables = ["in_place", "rewritten"];
    tables.iter().for_each(|table| create(&cluster, table));
    convert(&cluster, "in_place", "wal_delta");
    cluster.run("ALTER TABLE rewritten SET ACCESS METHOD wal_delta");
    let round = |table: &str| {
        cluster.run("CHECKPOINT");
        let update = format!(
            "SET enable_seqscan = off; UPDATE {table} SET n = n + 1 WHERE id % 30 = 7 AND id < 30 * 60"
        );
        logged(&cluster, table, || cluster.run(&update))
    };
    let [_, _, [in_place, rewritten]] = [(); 3].map(|()| tables.map(round));
    assert!(in_place * 10 <= rewritten * 11, "{in_place} bytes, and {rewritten} after a rewrite");
    assert_eq!(adopted_pages(&cluster, "in_place"), 60);

    // A page that another session has pinned is missed, and left to vacuum.
    let mut reader = cluster.connect();
    reader.run("BEGIN; DECLARE c CURSOR FOR SELECT n FROM in_place WHERE ctid = '(70,1)'; FETCH c");
    cluster.run("DELETE FROM in_place WHERE ctid = '(70,2)'");
    reader.run("COMMIT");
    assert_eq!(adopted_pages(&cluster, "in_place"), 60);
    cluster.run("VACUUM in_place");
    assert_eq!(adopted_pages(&cluster, "in_place"), PAGES);
    cluster.verify_tables();
}
