//! A checkpoint that starts between the choice of a delta and its record (R3).

use std::{fs, thread};

use lab::{Cluster, Sql, wait_until};

use crate::support::{SavedControlFile, server};

with_and_without_checksums!(checkpoint_after_delta_is_chosen);

fn checkpoint_after_delta_is_chosen(checksums: bool) {
    let mut cluster = server(checksums).set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    let mut client = cluster.connect();
    client.run("CREATE TABLE t (id int, counter int, body text)");
    // The first writer after a checkpoint only starts the period in which rows count as fresh.
    client.run("INSERT INTO t VALUES (0, 0, '')");
    let body: String = client.value("SELECT string_agg(md5(n::text), '') FROM generate_series(1, 20) n");
    client.run(&format!("INSERT INTO t VALUES (1, 0, '{body}')"));

    update_across_checkpoint(&cluster, "UPDATE t SET counter = 1 WHERE id = 1");
    let racing_checkpoint = SavedControlFile::save(&cluster);

    // Overwrite the delta's source, which no record since the new redo pointer has written.
    client.run("VACUUM t");
    client.run(&format!(
        "INSERT INTO t SELECT id, 0, repeat('x', {}) FROM generate_series(2, 20) id",
        body.len()
    ));
    client.run("CHECKPOINT");
    let file = fs::read(cluster.relation_path("t")).expect("the table's file");
    let copies = file.windows(body.len()).filter(|window| *window == body.as_bytes()).count();
    assert_eq!(copies, 1, "the old version is still on disk, so the test would prove nothing");

    let all_rows = "SELECT * FROM t ORDER BY id";
    let committed = client.lines(all_rows);
    assert_eq!(committed[1], format!("1|1|{body}"));
    cluster.kill();
    racing_checkpoint.put_back(&cluster);
    cluster.start();
    assert_eq!(cluster.connect().lines(all_rows), committed);
    cluster.verify_tables();
}

fn update_across_checkpoint(cluster: &Cluster, update: &str) {
    let pause_points = cluster.create_dir("data/wal_delta_pause");
    let pause = cluster.write_file(pause_points.join("delta_chosen"), "");
    let checkpoints_started = || cluster.log().matches("checkpoint starting").count();
    let started_before = checkpoints_started();

    thread::scope(|scope| {
        let updater = scope.spawn(|| cluster.run(update));
        wait_until("the pause point", || pause.with_extension("reached").exists() || updater.is_finished());
        assert!(!updater.is_finished(), "the update chose no delta, or this build has no pause points");
        // The checkpoint logs its start once it has moved the redo pointer. It then waits for the page.
        scope.spawn(|| cluster.run("CHECKPOINT"));
        wait_until("the redo pointer to move", || checkpoints_started() > started_before);
        fs::remove_file(&pause).expect("the pause can be ended");
    });
}
