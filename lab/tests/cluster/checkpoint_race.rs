//! A checkpoint that starts between the choice of a delta or a move and its record (R3, R4).

use std::fs;

use lab::{Cluster, Sql};

use crate::support::{SavedControlFile, run_across_checkpoint, server};

with_and_without_checksums!(checkpoint_after_delta_is_chosen);
with_and_without_checksums!(checkpoint_after_move_is_chosen);
with_and_without_checksums!(checkpoint_just_before_move_is_logged);

const ALL_ROWS: &str = "SELECT * FROM t ORDER BY id";

/// Also gives 640 bytes of text in which no delta finds a run.
fn start(checksums: bool) -> (Cluster, String) {
    let cluster = server(checksums).set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    cluster.run("CREATE TABLE t (id int, counter int, body text)");
    // The first writer after a checkpoint only starts the period in which rows count as fresh.
    cluster.run("INSERT INTO t VALUES (0, 0, '')");
    let body = cluster.connect().value("SELECT string_agg(md5(n::text), '') FROM generate_series(1, 20) n");
    (cluster, body)
}

fn checkpoint_after_delta_is_chosen(checksums: bool) {
    let (cluster, body) = start(checksums);
    cluster.run(&format!("INSERT INTO t VALUES (1, 0, '{body}')"));

    run_across_checkpoint(&cluster, "delta_chosen", "UPDATE t SET counter = 1 WHERE id = 1");
    let racing_checkpoint = SavedControlFile::save(&cluster);

    cluster.run("VACUUM t");
    cluster.run(&format!(
        "INSERT INTO t SELECT id, 0, repeat('x', {}) FROM generate_series(2, 20) id",
        body.len()
    ));
    recover_without_the_source(cluster, racing_checkpoint, &body);
}

fn checkpoint_after_move_is_chosen(checksums: bool) {
    move_across_checkpoint(checksums, "move_chosen");
}

fn checkpoint_just_before_move_is_logged(checksums: bool) {
    move_across_checkpoint(checksums, "move_checked");
}

fn move_across_checkpoint(checksums: bool, point: &str) {
    let (cluster, body) = start(checksums);
    // The page keeps room for one more of the long rows, and the update of the short one spoils that room.
    cluster.run(&format!("INSERT INTO t VALUES (1, 0, '{body}')"));
    cluster.run("INSERT INTO t SELECT id, 0, repeat('x', 1000) FROM generate_series(2, 7) id");
    cluster.run("UPDATE t SET counter = 1 WHERE id = 1");

    run_across_checkpoint(&cluster, point, "SELECT count(*) FROM t");
    let racing_checkpoint = SavedControlFile::save(&cluster);

    cluster.run("UPDATE t SET counter = 1 WHERE id = 2");
    recover_without_the_source(cluster, racing_checkpoint, &body);
}

/// Row 1 has `body`. The place that it was copied from has been reused since the racing checkpoint.
fn recover_without_the_source(mut cluster: Cluster, racing_checkpoint: SavedControlFile, body: &str) {
    cluster.run("CHECKPOINT");
    let file = fs::read(cluster.relation_path("t")).expect("the table's file");
    let copies = file.windows(body.len()).filter(|window| *window == body.as_bytes()).count();
    assert_eq!(copies, 1, "the source is still on disk, so the test would prove nothing");

    let committed = cluster.connect().lines(ALL_ROWS);
    assert_eq!(committed[1], format!("1|1|{body}"));
    cluster.kill();
    racing_checkpoint.put_back(&cluster);
    cluster.start();
    assert_eq!(cluster.connect().lines(ALL_ROWS), committed);
    cluster.verify_tables();
}
