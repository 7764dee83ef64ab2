//! Writers that meet on one leaf or one key, and checkpoints that begin in the middle of an insert.

use std::{fs, thread};

use lab::postgres::error::SqlState;
use lab::{Cluster, Sql, wait_until};

use super::{Swarm, check_indexes, count};
use crate::support::{PAGE_SIZE, SavedControlFile, edit_page, run_across_checkpoint, server};

fn start(schema: &str) -> Cluster {
    let cluster = server(true).set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    cluster.run(&format!("CREATE EXTENSION amcheck; {schema}"));
    cluster
}

/// Keys are long and an old snapshot keeps their dead versions, so one key's entries span many leaves.
#[test]
fn rivals_for_a_key_leave_no_duplicate() {
    let cluster = start(
        "CREATE TABLE t (now text UNIQUE, later text UNIQUE DEFERRABLE INITIALLY DEFERRED);
         ALTER INDEX t_now_key SET (deduplicate_items = off);
         CREATE FUNCTION key(n int) RETURNS text RETURN (SELECT string_agg(md5(n || ' ' || i), '') FROM generate_series(1, 9) i);
         CREATE PROCEDURE contend(roll int, a text, b text) LANGUAGE plpgsql AS $$ BEGIN
             CASE roll
             WHEN 0 THEN INSERT INTO t VALUES (a, b);
             WHEN 1 THEN INSERT INTO t VALUES (a) ON CONFLICT (now) DO NOTHING;
             WHEN 2 THEN INSERT INTO t VALUES (a) ON CONFLICT (now) DO UPDATE SET later = b;
             WHEN 3 THEN UPDATE t SET now = b WHERE now = a;
             ELSE DELETE FROM t WHERE now = a;
             END CASE;
             SET CONSTRAINTS ALL IMMEDIATE;
         EXCEPTION WHEN unique_violation OR deadlock_detected THEN
         END $$",
    );
    let script = r"
        \set roll random(0, 5)
        \set a random(1, 6)
        \set b random(1, 6)
        CALL contend(:roll, key(:a), key(:b));
        SELECT 1 / (count(now) = count(DISTINCT now) AND count(later) = count(DISTINCT later))::int FROM t;";
    let mut old_snapshot = cluster.connect();
    let mut swarm = Swarm::start(&cluster, script);
    for _ in 0..3 {
        old_snapshot.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        swarm.advance(&cluster, 700);
        old_snapshot.run("COMMIT; CHECKPOINT");
        swarm.advance(&cluster, 300);
        cluster.run("VACUUM (TRUNCATE off) t");
    }
    swarm.stop(&cluster);
    assert!(
        cluster.value::<bool>("SELECT pg_relation_size('t_now_key') > 10 * 8192"),
        "no key spanned leaves"
    );
    check_indexes(&cluster, "t");
}

/// One writer has logged its leaf's skeleton. Were the leaf not still locked, one rival would take its key
/// and another the leaf's room, so that it would split a leaf that it took to need no image (I1).
#[test]
fn leaf_stays_locked_from_check_to_insert() {
    let mut cluster =
        start("CREATE TABLE t (id int UNIQUE); INSERT INTO t SELECT generate_series(2, 800, 2)");
    cluster.run("CHECKPOINT");
    let control_file = SavedControlFile::save(&cluster);
    let pause = cluster.write_file(cluster.create_dir("data/wal_delta_pause").join("skeleton_logged"), "");
    thread::scope(|scope| {
        scope.spawn(|| cluster.run("INSERT INTO t VALUES (1)"));
        wait_until("the pause point", || pause.with_extension("reached").exists());
        let same_key = scope.spawn(|| cluster.connect().error("INSERT INTO t VALUES (1)"));
        let same_leaf = scope.spawn(|| cluster.run("INSERT INTO t SELECT generate_series(3, 800, 2)"));
        let blocked = "SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'BufferContent'";
        wait_until("the rivals", || {
            cluster.value(blocked) || same_key.is_finished() || same_leaf.is_finished()
        });
        let both_waited = cluster.value::<bool>(blocked);
        fs::remove_file(&pause).expect("the pause can be ended");
        assert!(both_waited, "a rival got at the leaf");
        assert_eq!(same_key.join().expect("the rival fails").code(), &SqlState::UNIQUE_VIOLATION);
    });
    assert_eq!((count(&cluster, "skeletons"), count(&cluster, "forced_images")), (1, 1));
    cluster.run("CHECKPOINT");
    cluster.kill();
    control_file.put_back(&cluster);
    cluster.start();
    check_indexes(&cluster, "t");
}

/// Replay then starts between the records, and meets the torn leaf with no skeleton ahead of it.
#[test]
fn checkpoint_inside_an_insert() {
    for point in ["skeleton_logged", "list_logged"] {
        let mut cluster = start(
            "CREATE TABLE t (id int, tag int) WITH (fillfactor = 100);
             INSERT INTO t SELECT id, id % 4 FROM generate_series(1, 600) id; DELETE FROM t WHERE id = 20",
        );
        cluster.run("VACUUM t");
        cluster.run("CREATE INDEX i ON t (tag); CHECKPOINT");
        // The free line lies among the rows of a posting list.
        run_across_checkpoint(&cluster, point, "INSERT INTO t VALUES (0, 0)");
        assert_eq!((count(&cluster, "skeletons"), count(&cluster, "posting_lists")), (1, 1));
        let (file, control_file) = (cluster.relation_path("i"), SavedControlFile::save(&cluster));
        let old = fs::read(&file).expect("the index has a file");
        cluster.run("INSERT INTO t SELECT 0, id FROM generate_series(4, 100) id; CHECKPOINT");
        cluster.kill();
        edit_page(&file, 1, |page| page[512..].copy_from_slice(&old[PAGE_SIZE + 512..]));
        control_file.put_back(&cluster);
        cluster.start();
        check_indexes(&cluster, "t");
    }
}

/// The next writer to pass finishes the split.
#[test]
fn crash_before_the_parent_knows_of_a_split() {
    let mut cluster =
        start("CREATE TABLE t (id int UNIQUE); INSERT INTO t SELECT generate_series(2, 4000, 2)");
    cluster.run("CHECKPOINT");
    let pause = cluster.write_file(cluster.create_dir("data/wal_delta_pause").join("leaf_split"), "");
    let (fill, mut client) = ("INSERT INTO t SELECT generate_series(1, 4000, 2)", cluster.connect());
    let writer = thread::spawn(move || client.batch_execute(fill));
    wait_until("the pause point", || pause.with_extension("reached").exists());
    cluster.flush_wal();
    cluster.kill();
    assert!(writer.join().expect("the writer ends").is_err());
    fs::remove_file(&pause).expect("the pause can be ended");
    cluster.start();
    check_indexes(&cluster, "t");
    cluster.run(fill);
    check_indexes(&cluster, "t");
}
