//! Each way of publishing a table while it is being written, under `wal_delta.decode = published`.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{self, ScopedJoinHandle};

use lab::{Cluster, Sql, wait_until};

use super::{NOISE, catch_up, wait_for_subscriber, withholding_server};
use crate::support::Pause;

/// Route N publishes the table tN and no later one. pN is its parent.
const ROUTES: [&str; 10] = [
    "CREATE PUBLICATION by_name FOR TABLE t0",
    "CREATE PUBLICATION by_schema FOR TABLES IN SCHEMA first",
    "ALTER PUBLICATION tables ADD TABLE t2",
    "ALTER PUBLICATION spare SET TABLE p3",
    "ALTER PUBLICATION schemas ADD TABLES IN SCHEMA second",
    "ALTER TABLE root ATTACH PARTITION p5 DEFAULT",
    "ALTER TABLE t6 SET SCHEMA sent",
    "ALTER TABLE p7 SET SCHEMA sent",
    "ALTER EXTENSION tcn SET SCHEMA sent",
    "CREATE PUBLICATION everything FOR ALL TABLES",
];

fn start() -> Cluster {
    let server = withholding_server().set("search_path", "public, first, second, sent");
    let cluster = server.set("max_sync_workers_per_subscription", "3").start();
    let mut client = cluster.connect();
    let columns = "(id int PRIMARY KEY, n int, note text, body text)";
    client.run(&format!(
        "{NOISE} CREATE SCHEMA first; CREATE SCHEMA second; CREATE SCHEMA sent;
         CREATE TABLE root {columns} PARTITION BY RANGE (id);
         CREATE PUBLICATION tables FOR TABLE root;
         CREATE PUBLICATION schemas FOR TABLES IN SCHEMA sent;
         CREATE PUBLICATION spare"
    ));
    for number in 0..ROUTES.len() {
        client.run(&format!(
            "CREATE TABLE p{number} {columns} PARTITION BY RANGE (id);
             CREATE TABLE t{number} PARTITION OF p{number} DEFAULT"
        ));
    }
    client.run("ALTER TABLE t1 SET SCHEMA first; ALTER TABLE p4 SET SCHEMA second");
    client.run("CREATE EXTENSION tcn; ALTER EXTENSION tcn ADD TABLE p8");
    cluster
}

fn fill(cluster: &Cluster) {
    for number in 0..ROUTES.len() {
        cluster.run(&format!(
            "INSERT INTO t{number} SELECT i, 0, noise(i, 200), noise(i, 9000) FROM generate_series(1, 9) i"
        ));
    }
}

/// Whether the statement that `thread` runs waits for a lock, rather than ends.
fn waits(cluster: &Cluster, thread: &ScopedJoinHandle<'_, ()>) -> bool {
    let mut client = cluster.connect();
    let mut is_waiting = || client.value("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)");
    wait_until("a wait or the end", || thread.is_finished() || is_waiting());
    !thread.is_finished()
}

fn start_with_slot() -> Cluster {
    let cluster = start();
    cluster.run("SELECT pg_create_logical_replication_slot('all', 'test_decoding')");
    fill(&cluster);
    cluster
}

/// The column `n` of each update that could be decoded since the last call.
fn decoded(cluster: &Cluster) -> Vec<String> {
    cluster.connect().lines(
        r"SELECT substring(data, 'n\[integer\]:(\d+)') FROM pg_logical_slot_get_changes('all', NULL, NULL)
          WHERE data LIKE '%: UPDATE: %'",
    )
}

/// For each route, holds an update at `point` while the route is taken. Then that session updates again.
/// Gives whether the route waited, and whether the first update was decoded.
fn race(point: &str) -> [(bool, bool); ROUTES.len()] {
    let cluster = start_with_slot();
    let mut writer = cluster.connect();
    std::array::from_fn(|number| {
        let update = |n: u32| format!("UPDATE t{number} SET n = {n} WHERE id = 1");
        writer.run(&update(1));
        let waited = thread::scope(|scope| {
            let pause = Pause::at(&cluster, point);
            pause.wait_for(&scope.spawn(|| writer.run(&update(2))));
            waits(&cluster, &scope.spawn(|| cluster.run(ROUTES[number])))
        });
        writer.run(&update(3));
        let changes = decoded(&cluster);
        assert!(changes == ["3"] || changes == ["2", "3"], "{}: {changes:?}", ROUTES[number]);
        (waited, changes.len() == 2)
    })
}

#[test]
fn publishing_waits_for_a_writer_that_has_chosen_a_delta() {
    assert_eq!(race("delta_chosen"), [(true, false); ROUTES.len()]);
}

#[test]
fn a_writer_that_is_overtaken_by_publishing_logs_for_decoding() {
    let mut expected = [(false, true); ROUTES.len()];
    // These lock the table itself, and so cannot overtake. The second has announced itself by then.
    (expected[5], expected[6]) = ((true, false), (true, true));
    assert_eq!(race("found_unpublished"), expected);
}

#[test]
fn a_waiting_publisher_stops_no_writer() {
    let cluster = start_with_slot();
    let [mut early, mut late] = [(); 2].map(|()| cluster.connect());
    // What the first change decided outlasts its savepoint.
    early.run("BEGIN; SAVEPOINT s; UPDATE t0 SET n = 1 WHERE id = 1; ROLLBACK TO s");
    early.run("UPDATE t0 SET n = 2 WHERE id = 1");
    thread::scope(|scope| {
        assert!(waits(&cluster, &scope.spawn(|| cluster.run(ROUTES[0]))));
        late.run("SET lock_timeout = '1s'; BEGIN; UPDATE t0 SET n = 3 WHERE id = 2");
        early.run("COMMIT");
    });
    late.run("UPDATE t0 SET n = 4 WHERE id = 2; COMMIT");
    assert_eq!(decoded(&cluster), ["3", "4"]);
}

#[test]
fn prepared_transactions_count_after_a_change_of_the_setting() {
    let mut cluster = start_with_slot();
    let restart = |cluster: &mut Cluster, decode: &str| {
        cluster.set("wal_delta.decode", decode);
        cluster.kill();
        cluster.start();
    };
    cluster.run("BEGIN; UPDATE t0 SET n = 1 WHERE id = 1; PREPARE TRANSACTION 'writer'");
    restart(&mut cluster, "all");
    let error = cluster.connect().error(&format!("SET lock_timeout = '50ms'; {}", ROUTES[0]));
    assert_eq!(error.code().code(), "55P03");
    cluster.run("COMMIT PREPARED 'writer'");

    cluster.run(&format!("BEGIN; {}; PREPARE TRANSACTION 'publisher'", ROUTES[0]));
    restart(&mut cluster, "published");
    let mut writer = cluster.connect();
    writer.run("BEGIN; UPDATE t0 SET n = 2 WHERE id = 1");
    cluster.run("COMMIT PREPARED 'publisher'");
    writer.run("UPDATE t0 SET n = 3 WHERE id = 1; COMMIT");
    assert_eq!(decoded(&cluster), ["2", "3"]);
}

#[test]
fn a_transaction_follows_what_it_publishes_itself() {
    let cluster = start_with_slot();
    let mut client = cluster.connect();
    for (number, route) in ROUTES.iter().enumerate() {
        client.run(&format!(
            "UPDATE t{number} SET n = 1 WHERE id = 1; {route}; UPDATE t{number} SET n = 2 WHERE id = 1"
        ));
        assert_eq!(decoded(&cluster), ["2"], "{route}");
    }
    client.run(
        "BEGIN; SAVEPOINT s; DROP PUBLICATION everything; UPDATE t9 SET n = 3 WHERE id = 1; ROLLBACK TO s;
         UPDATE t9 SET n = 4 WHERE id = 1; COMMIT",
    );
    client.run("DROP PUBLICATION everything");
    client.run("UPDATE t9 SET n = 5 WHERE id = 1");
    assert_eq!(decoded(&cluster), ["4"]);
}

#[test]
fn a_table_can_be_attached_between_two_changes_of_one_transaction() {
    let cluster = start_with_slot();
    let mut writer = cluster.connect();
    writer.run("BEGIN; SAVEPOINT s; UPDATE t5 SET n = 1 WHERE id = 1; ROLLBACK TO s");
    cluster.run(ROUTES[5]);
    writer.run("UPDATE t5 SET n = 2 WHERE id = 1; COMMIT");
    assert_eq!(decoded(&cluster), ["2"]);
}

#[test]
fn a_subscriber_follows_tables_that_were_published_under_load() {
    follow_under_load(0..9, "by_name, by_schema, tables, spare, schemas");
}

#[test]
fn a_subscriber_follows_all_tables_published_under_load() {
    follow_under_load(9..10, "everything");
}

fn follow_under_load(routes: std::ops::Range<usize>, publications: &str) {
    let [publisher, subscriber] = [(); 2].map(|()| start());
    fill(&publisher);
    let (commits, stop, seed) = (AtomicU32::new(0), AtomicBool::new(false), lab::seed());
    let write = |writer: u64| {
        let (mut client, mut random) = (publisher.connect(), fastrand::Rng::with_seed(seed ^ writer));
        while !stop.load(Ordering::Relaxed) {
            // Each writer has its own rows.
            let (table, id) = (random.usize(routes.clone()), 2 * random.u64(1..8) + writer);
            client.run(&format!(
                "INSERT INTO t{table} AS t VALUES ({id}, 0, 'new', noise({id}, 9000)) ON CONFLICT (id)
                 DO UPDATE SET n = t.n + 1, body = overlay(t.body PLACING t.n::text FROM 1 + t.n % 90 * 100);
                 SELECT pg_sleep(0.004);
                 DELETE FROM t{table} WHERE id = {id} + 2 AND n % 5 = 4"
            ));
            commits.fetch_add(1, Ordering::Relaxed);
        }
    };
    thread::scope(|scope| {
        let writers = [0, 1].map(|writer| scope.spawn(move || write(writer)));
        let advance = |count: u32| {
            let goal = commits.load(Ordering::Relaxed) + count;
            let failed = || writers.iter().any(ScopedJoinHandle::is_finished);
            wait_until("commits", || commits.load(Ordering::Relaxed) >= goal || failed());
        };
        let work = || {
            for route in &ROUTES[routes.clone()] {
                advance(15);
                [&publisher, &subscriber].iter().for_each(|cluster| cluster.run(route));
            }
            let source = publisher.conninfo();
            subscriber
                .run(&format!("CREATE SUBSCRIPTION feed CONNECTION '{source}' PUBLICATION {publications}"));
            wait_for_subscriber(&subscriber, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel");
            advance(100);
        };
        let outcome = thread::scope(|inner| inner.spawn(work).join());
        stop.store(true, Ordering::Relaxed);
        outcome.expect("the tables are published and copied");
    });
    catch_up(&subscriber, &publisher);
    for table in routes {
        let rows = format!("SELECT id, n, md5(t::text) FROM t{table} t ORDER BY id");
        assert_eq!(subscriber.connect().lines(&rows), publisher.connect().lines(&rows), "{}", ROUTES[table]);
    }
}
