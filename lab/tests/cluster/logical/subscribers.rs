//! Real subscriptions, with the method under test at both ends.

use lab::{Cluster, Sql};

use super::workload::{self, IDENTIFIED, Workload};
use super::{NOISE, catch_up, server, subscribe, wait_for_subscriber};

fn pair(schema: &str) -> [Cluster; 2] {
    [(); 2].map(|()| {
        let cluster = server().start();
        cluster.run(&format!("{NOISE} {schema}"));
        cluster
    })
}

#[track_caller]
fn assert_same_rows(subscriber: &Cluster, table: &str, publisher: &Cluster, query: &str) {
    let rows = |cluster: &Cluster, query: &str| {
        cluster.connect().lines(&format!("SELECT id, md5(t::text) FROM ({query}) t ORDER BY id"))
    };
    let expected = rows(publisher, query);
    assert!(!expected.is_empty());
    assert_eq!(rows(subscriber, &format!("TABLE {table}")), expected, "{table}");
}

/// Returns the publisher's counts of the transactions that it spilled and streamed.
fn replicate_a_workload(options: &str) -> (i64, i64) {
    let [publisher, subscriber] = pair(workload::SCHEMA);
    let (mut workload, mut client) = (Workload::new(publisher.dir()), publisher.connect());
    workload.queries(20).iter().for_each(|query| client.run(query));
    client.run(&format!("CREATE PUBLICATION feed FOR TABLE {}", IDENTIFIED.join(", ")));
    subscribe(&subscriber, &publisher, "feed", options);
    wait_for_subscriber(&subscriber, "SELECT subtwophasestate <> 'p' FROM pg_subscription");
    workload.queries(120).iter().for_each(|query| client.run(query));
    catch_up(&subscriber, &publisher);

    IDENTIFIED
        .iter()
        .for_each(|table| assert_same_rows(&subscriber, table, &publisher, &format!("TABLE {table}")));
    subscriber.verify_tables();
    let counts = |column| {
        client.value(&format!("SELECT {column} FROM pg_stat_replication_slots WHERE slot_name = 'feed'"))
    };
    ["spill_txns", "stream_txns"].map(counts).into()
}

#[test]
fn a_subscriber_ends_equal() {
    let (spilled, streamed) = replicate_a_workload("streaming = off");
    assert!(spilled > 0 && streamed == 0);
}

#[test]
fn a_subscriber_of_streamed_and_prepared_transactions_ends_equal() {
    // Not `parallel`: with this workload that crashes the apply worker of 18.6, on heap too.
    let (_, streamed) = replicate_a_workload("streaming = on, two_phase = on");
    assert!(streamed > 0);
}

#[test]
fn a_subscriber_gets_only_the_published_rows_and_columns() {
    let [publisher, subscriber] = pair("CREATE TABLE t (id int PRIMARY KEY, secret text, body text)");
    subscriber.run("ALTER TABLE t DROP secret");
    publisher.run(
        "INSERT INTO t SELECT i, noise(-i, 3000), noise(i, i * 100) FROM generate_series(1, 60) i;
         CREATE PUBLICATION feed FOR TABLE t (id, body) WHERE (id % 2 = 0)",
    );
    subscribe(&subscriber, &publisher, "feed", "binary = on");
    publisher.run(
        "UPDATE t SET id = id + 101, body = body || '.' WHERE id % 3 = 0; UPDATE t SET secret = NULL WHERE id % 5 = 0;
         DELETE FROM t WHERE id % 7 = 0; INSERT INTO t VALUES (200, 'a', 'b'), (201, 'c', 'd')",
    );
    catch_up(&subscriber, &publisher);
    assert_same_rows(&subscriber, "t", &publisher, "SELECT id, body FROM t WHERE id % 2 = 0");
}

#[test]
fn a_subscriber_finds_rows_with_no_key() {
    let [publisher, subscriber] =
        pair("CREATE TABLE t (id int, body text); ALTER TABLE t REPLICA IDENTITY FULL");
    publisher.run("CREATE PUBLICATION feed FOR TABLE t");
    subscribe(&subscriber, &publisher, "feed", "copy_data = off");
    publisher.run(
        "INSERT INTO t SELECT i / 2, noise(i / 2, i / 2 * 700) FROM generate_series(0, 19) i;
         UPDATE t SET id = id + 10 WHERE id % 2 = 0; UPDATE t SET body = body || '.' WHERE id % 3 = 0;
         DELETE FROM t WHERE ctid IN (SELECT min(ctid) FROM t GROUP BY id)",
    );
    catch_up(&subscriber, &publisher);
    assert_same_rows(&subscriber, "t", &publisher, "TABLE t");
}
