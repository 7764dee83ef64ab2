//! What other sessions see of a conversion, and how long they wait for it.

use std::thread;

use lab::postgres::error::SqlState;
use lab::{Cluster, Sql};

use super::{adopted_pages, assert_one_deadlock, assert_sound_heap, call, convert, method_of, start};
use crate::support::server;

const ROWS: &str = "SELECT id, n FROM t ORDER BY id";

fn small_table() -> Cluster {
    let builder = server(true).set("autovacuum", "off").set("max_prepared_transactions", "2");
    let cluster = start(builder.set("wal_level", "logical"));
    cluster.run("CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t SELECT generate_series(1, 500), 0");
    cluster
}

fn wait_until_it_waits_for_a_transaction(cluster: &Cluster) {
    cluster.wait_for_query(
        "SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'CALL%' AND wait_event IN ('virtualxid', 'transactionid')",
    );
}

#[test]
fn snapshots_held_cursors_and_plans_from_before_see_their_rows() {
    let cluster = small_table();
    let (mut session, mut snapshots) = (cluster.connect(), Vec::new());
    session.run("PREPARE bump AS UPDATE t SET n = n + 1 WHERE id % 7 = 0");
    session.run("DECLARE held CURSOR WITH HOLD FOR SELECT id, n FROM t ORDER BY id");
    for method in ["wal_delta", "heap", "wal_delta"] {
        let mut old = cluster.connect();
        old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        snapshots.push((old, session.lines(ROWS)));
        session.run("EXECUTE bump; DELETE FROM t WHERE id = (SELECT min(id) FROM t)");
        convert(&cluster, "t", method);
        session.run("EXECUTE bump");
        session.run("VACUUM t");
    }
    assert_eq!(session.lines("FETCH ALL held"), snapshots[0].1);
    for (mut old, rows) in snapshots {
        assert_eq!(old.lines(ROWS), rows);
        assert_eq!(old.error("UPDATE t SET n = 0 WHERE id = 7").code(), &SqlState::T_R_SERIALIZATION_FAILURE);
    }
}

#[test]
fn it_waits_for_cursors_row_locks_and_prepared_transactions_and_nobody_waits_for_it() {
    let cluster = small_table();
    let holds = [
        ("DECLARE c CURSOR FOR TABLE t; FETCH c", "FETCH ALL c; COMMIT"),
        ("SELECT FROM t WHERE id = 1 FOR UPDATE", "UPDATE t SET n = n + 1 WHERE id = 1; COMMIT"),
        ("UPDATE t SET n = n + 1 WHERE id = 1; PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"),
    ];
    let mut other = cluster.connect();
    for (hold, release) in holds {
        for (from, to) in [("heap", "wal_delta"), ("wal_delta", "heap")] {
            let mut holder = cluster.connect();
            holder.run(&format!("BEGIN; {hold}"));
            thread::scope(|scope| {
                scope.spawn(|| convert(&cluster, "t", to));
                wait_until_it_waits_for_a_transaction(&cluster);
                other.run(
                    "BEGIN; LOCK t IN ROW EXCLUSIVE MODE NOWAIT; UPDATE t SET n = n + 1 WHERE id = 2; COMMIT",
                );
                assert_eq!(method_of(&cluster, "t"), from);
                holder.run(release);
            });
        }
    }
    assert_eq!(other.lines("SELECT n FROM t WHERE id < 3 ORDER BY id"), ["4", "6"]);
    assert_sound_heap(&cluster, "t");
}

#[test]
fn lock_timeout_and_deadlocks_end_the_wait() {
    let cluster = small_table();
    let (mut holder, mut converter) = (cluster.connect(), cluster.connect());
    holder.run("BEGIN; TABLE t");
    converter.run("SET lock_timeout = '250ms'");
    assert_eq!(converter.error(&call("t", "wal_delta")).code(), &SqlState::LOCK_NOT_AVAILABLE);
    assert_eq!(converter.value::<String>("SHOW lock_timeout"), "250ms");
    assert_eq!(
        converter.value::<i64>(
            "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND mode <> 'AccessShareLock'"
        ),
        0
    );

    converter.run("RESET lock_timeout");
    let errors = thread::scope(|scope| {
        let conversion = scope.spawn(|| converter.batch_execute(&call("t", "wal_delta")));
        wait_until_it_waits_for_a_transaction(&cluster);
        let analysis = holder.batch_execute("ANALYZE t");
        holder.run("ROLLBACK");
        Vec::from_iter([analysis, conversion.join().unwrap()].into_iter().filter_map(Result::err))
    });
    assert_one_deadlock(&errors);
}

#[test]
fn a_slot_from_before_hears_the_changes_and_nothing_else() {
    let cluster = small_table();
    cluster.run("UPDATE t SET body = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n) WHERE id = 1");
    cluster.run("SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
    let mut expected = Vec::new();
    for (n, method) in (1..).zip(["wal_delta", "heap", "wal_delta", "heap"]) {
        convert(&cluster, "t", method);
        cluster.run(&format!("UPDATE t SET n = {n} WHERE id = 1"));
        expected.push(format!(
            "table public.t: UPDATE: id[integer]:1 n[integer]:{n} body[text]:unchanged-toast-datum"
        ));
        assert_eq!(adopted_pages(&cluster, "t") > 0, method == "wal_delta");
    }
    let changes = "SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL) WHERE data LIKE 'table%'";
    assert_eq!(cluster.connect().lines(changes), expected);
}
