//! Slots that are made under load, advanced, read after a crash, and kept on a standby.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use lab::{Sql, wait_until};

use super::server;
use super::twins::{self, DATABASES, Twins, count, slot};
use super::workload::{self, Workload};

const OPTIONS: &str = "'include-xids', 'off', 'skip-empty-xacts', 'on'";

/// A new slot waits for the transactions that it finds running, twice over. The third is the first that
/// it must decode, although that one began before the slot was ready.
#[test]
fn a_slot_made_amid_transactions_decodes_those_that_end_after_it() {
    let twins = Twins::new("CREATE TABLE t (id int, body text)");
    for database in DATABASES {
        let begin = |id: u32| {
            let mut client = twins.connect(database);
            client.run(&format!("BEGIN; INSERT INTO t VALUES ({id}, noise({id}, 5000))"));
            client
        };
        let mut running = begin(1);
        let mut creator = twins.connect(database);
        let creation = thread::spawn(move || {
            creator.run(&format!(
                "SELECT pg_create_logical_replication_slot({}, 'test_decoding')",
                slot("test_decoding")
            ));
        });
        for id in [2, 3] {
            let pid: i32 = running.value("SELECT pg_backend_pid()");
            twins.cluster.wait_for_query(&format!(
                "SELECT bool_or({pid} = ANY (pg_blocking_pids(pid))) FROM pg_stat_activity"
            ));
            std::mem::replace(&mut running, begin(id)).run("COMMIT");
        }
        creation.join().expect("the slot is made");
        running.run("INSERT INTO t VALUES (4); COMMIT");
    }
    let changes = twins.changes();
    assert_eq!([":3 ", ":4 ", "INSERT"].map(|text| count(&changes, text)), [1, 1, 2]);
}

#[test]
fn slots_made_under_load_miss_nothing() {
    let cluster = server().start();
    cluster.run("CREATE TABLE t (writer int, n int)");
    let stopping = AtomicBool::new(false);
    let last = thread::scope(|scope| {
        let writers = [0, 1].map(|writer| {
            let (mut client, stopping) = (cluster.connect(), &stopping);
            scope.spawn(move || {
                let mut n = 0;
                while !stopping.load(Ordering::Relaxed) {
                    n += 1;
                    client.run(&format!("BEGIN; SAVEPOINT s; INSERT INTO t VALUES ({writer}, {n}); SELECT pg_sleep(0.002); COMMIT"));
                }
                n
            })
        });
        let mut client = cluster.connect();
        let created = (0..4).try_for_each(|slot| {
            client.batch_execute(&format!(
                "SELECT pg_create_logical_replication_slot('s{slot}', 'test_decoding')"
            ))
        });
        let goal = client.value::<i64>("SELECT coalesce(max(n), 0)::bigint FROM t") + 10;
        let reached = format!("SELECT count(DISTINCT writer) = 2 FROM t WHERE n > {goal}");
        wait_until("more commits", || writers.iter().any(|it| it.is_finished()) || client.value(&reached));
        stopping.store(true, Ordering::Relaxed);
        created.expect("the slots are made");
        writers.map(|writer| writer.join().expect("the inserts succeed"))
    });
    for slot in 0..4 {
        for (writer, last) in last.into_iter().enumerate() {
            let found: Vec<i32> = cluster.connect().column(&format!(
                "SELECT split_part(data, 'n[integer]:', 2)::int FROM pg_logical_slot_peek_changes('s{slot}', NULL, NULL)
                 WHERE data LIKE '%writer[integer]:{writer} %'"
            ));
            assert!(found.iter().copied().eq(found[0]..=last), "slot {slot} has {found:?} of {last}");
        }
    }
}

#[test]
fn an_advanced_slot_still_decodes_an_open_transaction_whole() {
    let twins = Twins::new("CREATE TABLE t (id int, body text); CREATE TABLE other (id int)");
    twins.create_slots("test_decoding");
    for database in DATABASES {
        let (mut open, mut client) = (twins.connect(database), twins.connect(database));
        open.run("BEGIN; INSERT INTO t VALUES (1, noise(1, 5000))");
        client.run("INSERT INTO t VALUES (2)");
        for _ in 0..2 {
            client.run("CHECKPOINT");
            client.run(&format!(
                "SELECT pg_replication_slot_advance({}, pg_current_wal_lsn())",
                slot("test_decoding")
            ));
        }
        open.run("INSERT INTO t VALUES (3); COMMIT");
    }
    let changes = twins.changes();
    assert_eq!([":1 ", ":3 ", "INSERT"].map(|text| count(&changes, text)), [1, 1, 2]);
}

#[test]
fn page_images_and_a_crash_change_nothing() {
    let builder = server().checksums(true).set("wal_delta.page_images", "on");
    let mut twins = Twins::on(builder.start(), workload::SCHEMA);
    twins.create_slots("test_decoding");
    let mut queries = Workload::new(twins.cluster.dir()).queries(40);
    queries.insert(5, "CHECKPOINT".to_owned());
    twins.run(&queries);
    twins.cluster.kill();
    twins.cluster.start();
    assert!(count(&twins.changes(), "UPDATE") > 0);
    twins.cluster.verify_tables();
}

#[test]
#[ignore = "needs PostgreSQL 16 or later"]
fn a_standby_decodes() {
    let twins = Twins::new(workload::SCHEMA);
    let (primary, standby) = (&twins.cluster, twins.cluster.standby());
    for database in DATABASES {
        let mut client = standby.connect_to(database);
        let creation = thread::spawn(move || {
            client.run(&format!(
                "SELECT pg_create_logical_replication_slot({}, 'test_decoding')",
                slot("test_decoding")
            ));
        });
        wait_until("the standby to make its slot", || {
            primary.run("SELECT pg_log_standby_snapshot()");
            creation.is_finished()
        });
        creation.join().expect("the slot is made");
    }
    // With no feedback from the standby, this keeps the catalog rows that its slots need, and no others.
    twins.run(&["SELECT pg_create_logical_replication_slot(current_database(), 'test_decoding')"]);
    twins.run(&Workload::new(primary.dir()).queries(60));
    twins.run(&["VACUUM FREEZE keyed, whole, named, parted, anonymous"]);
    twins.run(&["INSERT INTO keyed VALUES (0, 'last')"]);
    standby.wait_for_replay(primary.value("SELECT pg_current_wal_flush_lsn()"));
    let changes = twins::text_changes(&standby, "test_decoding", OPTIONS);
    let kinds: BTreeSet<_> = changes.iter().filter_map(|change| change.split(": ").nth(1)).collect();
    assert!(kinds.is_superset(&["INSERT", "UPDATE", "DELETE"].into()), "{kinds:?}");
}
