//! pglogical, whose subscriber deletes rows and inserts batches with heap's own functions.

use lab::Sql;

use super::evict_and_crash;
use crate::support::cramped_server;

#[test]
#[ignore = "needs pglogical.so"]
fn a_subscriber_keeps_what_it_applied() {
    let [provider, mut subscriber] = ["provider", "subscriber"].map(|name| {
        let cluster = cramped_server(true)
            .set("shared_preload_libraries", "pglogical, wal_delta")
            .set("wal_level", "logical")
            // This turns on the inserts in batches.
            .set("pglogical.conflict_resolution", "error")
            .start();
        cluster.allow_output_plugin("pglogical_output");
        cluster.run(&format!(
            "CREATE EXTENSION pglogical;
             CREATE TABLE t (id int PRIMARY KEY, note text);
             SELECT pglogical.create_node('{name}', '{}')",
            cluster.conninfo()
        ));
        cluster
    });
    provider.run("SELECT pglogical.replication_set_add_table('default', 't')");
    subscriber.run(&format!("SELECT pglogical.create_subscription('feed', '{}')", provider.conninfo()));
    subscriber.wait_for_query("SELECT status = 'replicating' FROM pglogical.show_subscription_status()");

    provider.run("INSERT INTO t VALUES (1, 'new')");
    subscriber.wait_for_query("SELECT count(*) = 1 FROM t");
    subscriber.run("CHECKPOINT");
    provider.run("INSERT INTO t SELECT i, 'new' FROM generate_series(2, 1000) i");
    provider.run("DELETE FROM t WHERE id % 5 < 3; UPDATE t SET note = 'changed' WHERE id % 5 = 3");
    subscriber.wait_for_query("SELECT count(*) = 200 FROM t WHERE note = 'changed'");
    let rows = "SELECT * FROM t ORDER BY id";
    let expected = provider.connect().lines(rows);
    // Nothing can be sent a second time.
    drop(provider);

    evict_and_crash(&mut subscriber);
    assert_eq!((expected.len(), subscriber.connect().lines(rows)), (400, expected));
    subscriber.verify_tables();
}
