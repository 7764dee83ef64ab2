//! Updates that borrow from rows of any age, the folds that follow, and the room that a table takes.

use lab::{Cluster, Sql};

use crate::support::{SavedControlFile, server};

with_and_without_checksums!(replay_from_any_earlier_checkpoint);

const ALL_ROWS: &str = "SELECT id, counter, md5(body) FROM t ORDER BY id";

/// Text of about `len` bytes in which nothing repeats.
fn noise(len: &str) -> String {
    format!("left((SELECT string_agg(md5(id || '.' || n), '') FROM generate_series(1, 50) n), {len})")
}

/// Rows of 500 to 700 bytes, from before a checkpoint.
fn start(checksums: bool) -> Cluster {
    let cluster = server(checksums).set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    cluster.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, counter int, body text);
         INSERT INTO t SELECT id, 0, {} FROM generate_series(1, 200) id",
        noise("500 + id * 7919 % 200")
    ));
    cluster.run("CHECKPOINT");
    cluster
}

fn count(cluster: &Cluster, name: &str) -> i64 {
    cluster.value(&format!("SELECT count FROM wal_delta_stats WHERE name = '{name}'"))
}

/// Updates each row once in a transaction of its own, after an attempt that fails.
fn update_each(cluster: &Cluster) {
    cluster.run(
        "DO $$ BEGIN FOR row IN 1..200 LOOP
             IF row % 7 = 0 THEN UPDATE t SET counter = -1 WHERE id = row; ROLLBACK; END IF;
             UPDATE t SET counter = counter + row WHERE id = row; COMMIT;
         END LOOP; END $$",
    );
}

/// The disk has every source as its last fold left it, so each borrowed row is first replayed wrong.
fn replay_from_any_earlier_checkpoint(checksums: bool) {
    let mut cluster = start(checksums);
    let mut checkpoints = Vec::new();
    for upkeep in ["SELECT", "VACUUM t", "VACUUM FREEZE t", "SELECT"] {
        checkpoints.push(SavedControlFile::save(&cluster));
        update_each(&cluster);
        cluster.run(upkeep);
        cluster.run("CHECKPOINT");
    }
    assert!(count(&cluster, "borrowed") > 700 && count(&cluster, "folded") > 600);
    let right = cluster.connect().lines(ALL_ROWS);
    cluster.kill();
    for checkpoint in checkpoints {
        let mut copy = cluster.copy();
        checkpoint.put_back(&copy);
        copy.start();
        assert_eq!(copy.connect().lines(ALL_ROWS), right);
        copy.verify_tables();
    }
}

#[test]
fn cursors_that_are_open_across_a_fold_see_their_own_rows() {
    let cluster = start(false);
    cluster.run("UPDATE t SET counter = 1 WHERE id IN (1, 100, 150)");

    // One cursor pins the page with its rows chosen, and the other has yet to come to it.
    let mut reader = cluster.connect();
    reader.run("BEGIN; DECLARE pinning CURSOR FOR SELECT id, counter, md5(body) FROM t; MOVE 1 FROM pinning");
    reader.run("DECLARE waiting CURSOR FOR SELECT id, counter, md5(body) FROM t");
    let mut before = reader.lines("SELECT id, counter, md5(body) FROM t");
    cluster.run("UPDATE t SET counter = 3 WHERE id IN (2, 151)");
    cluster.run("VACUUM t");
    assert!(count(&cluster, "folded") >= 2);
    assert_eq!(reader.lines("FETCH ALL FROM waiting"), before);
    assert_eq!(reader.lines("FETCH ALL FROM pinning"), before.split_off(1));
}

#[test]
fn rows_that_keep_their_lengths_stay_on_their_pages() {
    let cluster = start(false);
    let size = "SELECT pg_relation_size('t')";
    let before: i64 = cluster.value(size);
    for _ in 0..3 {
        cluster.run("DO $$ BEGIN FOR n IN 1..60 LOOP UPDATE t SET counter = n WHERE id = 1 + (random() * 199)::int; COMMIT; END LOOP; END $$");
        cluster.run("CHECKPOINT");
    }
    assert!(cluster.value::<i64>(size) <= before + 8192);
}

#[test]
fn long_rows_that_are_updated_often_take_at_most_a_tenth_more_room_than_on_heap() {
    let cluster = start(false);
    cluster.run("CREATE TABLE twin (LIKE t INCLUDING ALL) USING heap; INSERT INTO twin TABLE t");
    let [ours, heap] = ["t", "twin"].map(|table| {
        cluster.run(&format!(
            "DO $$ BEGIN FOR n IN 1..4000 LOOP
                 UPDATE {table} SET counter = n WHERE id = 1 + abs(hashint4(n)) % 200; COMMIT;
             END LOOP; END $$"
        ));
        cluster.value::<i64>(&format!("SELECT pg_relation_size('{table}') / 8192"))
    });
    assert!(ours <= (heap * 11 + 9) / 10, "{ours} pages against {heap}");
}

#[test]
fn rows_that_change_their_lengths_seldom_leave_their_pages() {
    let cluster = start(false);
    let mut client = cluster.connect();
    let update = format!("UPDATE t SET body = {}", noise("10 + abs(hashint4(-step)) % 590"));
    for round in 0..30 {
        if round == 10 {
            client.run("SELECT pg_stat_force_next_flush()");
            client.run("SELECT pg_stat_reset()");
        }
        client.run(&format!(
            "DO $$ BEGIN FOR step IN {round} * 400 .. {round} * 400 + 399 LOOP
                 {update} WHERE id = 1 + abs(hashint4(step)) % 200; COMMIT;
             END LOOP; END $$"
        ));
        client.run("CHECKPOINT");
    }
    client.run("SELECT pg_stat_force_next_flush()");
    let stayed: i64 = client.value("SELECT n_tup_hot_upd FROM pg_stat_user_tables");
    assert!(stayed >= 8000 * 98 / 100, "{stayed} of 8000");
}

#[test]
fn an_insert_joins_the_room_that_small_rows_have_left() {
    let cluster = server(false).set("autovacuum", "off").start();
    let mut client = cluster.connect();
    let insert = |len: &str, rows: u32| {
        format!("INSERT INTO t SELECT id, {} FROM generate_series(1, {rows}) id", noise(len))
    };
    client.run(&format!(
        "CREATE TABLE t (id int, body text); {}; DELETE FROM t WHERE id % 2 = 0",
        insert("100", 6000)
    ));
    client.run("VACUUM t");
    let size = "SELECT pg_relation_size('t')";
    let before: i64 = client.value(size);

    let mut client = cluster.connect();
    client.run(&format!("BEGIN; {}", insert("1500", 10)));
    let touched: i64 = client.value("SELECT pg_stat_get_xact_blocks_fetched('t'::regclass)");
    client.run(&format!("{}; {}; COMMIT", insert("500", 300), insert("100", 1000)));
    assert!(touched < 60, "{touched} buffers");
    assert_eq!(client.value::<i64>(size), before);
    cluster.verify_tables();
}
