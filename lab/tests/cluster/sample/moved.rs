//! Values that version 1.0 moved out of rows that heap keeps them in. It wrote the files in `moved/`.

use lab::{Cluster, Sql};

use super::{FILES, assert_same_as_heap_after, cluster_with_empty_table};

const ROWS: &str = include_str!("moved/rows.sql");
const VALUES: &str = "SELECT count(DISTINCT chunk_id) FROM pg_toast.pg_toast_100000";

/// Has the table `sample` and its heap twin `twin.sample`.
fn start() -> Cluster {
    let (mut cluster, _) = cluster_with_empty_table("000000010000000000000020");
    cluster.stop();
    cluster.write_file(FILES[0].1, include_bytes!("moved/table"));
    cluster.write_file(FILES[2].1, include_bytes!("moved/toast"));
    cluster.set("wal_level", "logical");
    cluster.start();
    assert_same_as_heap_after(&cluster, ROWS);
    assert_eq!(cluster.value::<i64>(VALUES), 9);
    cluster
}

/// Runs statements on both tables, and requires the same output of the last and the same rows afterwards.
#[track_caller]
fn on_both(cluster: &Cluster, statements: &[&str]) {
    let [ours, heap] = ["public", "twin"].map(|schema| {
        let mut client = cluster.connect();
        client.run(&format!("SET search_path = {schema}"));
        let last = statements.iter().fold(Vec::new(), |_, statement| client.lines(statement));
        (last, client.lines("SELECT * FROM sample ORDER BY id"))
    });
    assert_eq!(ours, heap);
    cluster.verify_tables();
}

#[test]
fn an_update_of_another_column_returns_them_to_their_rows() {
    let cluster = start();
    cluster.run("SELECT pg_create_logical_replication_slot('changes', 'test_decoding')");
    on_both(
        &cluster,
        &[
            "UPDATE sample SET counter = 1",
            "UPDATE sample SET counter = 2",
            "SELECT split_part(data, 'UPDATE', 2) FROM pg_logical_slot_get_changes('changes', NULL, NULL)
             WHERE data LIKE '%UPDATE%' ORDER BY 1",
        ],
    );
    assert_eq!(cluster.value::<i64>(VALUES), 3);
    on_both(
        &cluster,
        &["CREATE FUNCTION reload() RETURNS void LANGUAGE plpgsql AS $$
           DECLARE held text := (SELECT document FROM sample WHERE id = 1);
           BEGIN TRUNCATE sample; INSERT INTO sample VALUES (1, 0, NULL, held); END $$;
           SELECT reload()"],
    );
}

#[test]
fn a_rewrite_returns_them_to_their_rows_though_the_storage_is_plain() {
    on_both(
        &start(),
        &[
            "DELETE FROM sample WHERE id = 5; ALTER TABLE sample ALTER document SET STORAGE plain",
            "VACUUM FULL sample",
            "ALTER TABLE sample SET ACCESS METHOD heap",
            "SELECT id, pg_column_size(document) FROM sample ORDER BY id",
        ],
    );
}
