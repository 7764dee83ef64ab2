//! The stand-ins for pgstattuple and pgrowlocks, against the originals on a heap twin.

use lab::{Cluster, Sql};

use crate::support::server;

fn twins() -> Cluster {
    let cluster = server(false).set("autovacuum", "off").start();
    cluster.run("CREATE EXTENSION pgstattuple; CREATE EXTENSION pgrowlocks");
    for (table, method) in [("ours", "wal_delta"), ("twin", "heap")] {
        cluster.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, body text) USING {method} WITH (fillfactor = 50);
             INSERT INTO {table} SELECT id, repeat('x', 100) FROM generate_series(1, 300) id"
        ));
    }
    cluster
}

fn on_both(statement: &str) -> String {
    ["ours", "twin"].map(|table| statement.replace('@', table)).join("; ")
}

#[test]
fn the_columns_are_the_same() {
    let cluster = twins();
    for name in ["pgstattuple", "pgrowlocks"] {
        let columns = |name: &str| {
            cluster.connect().lines(&format!(
                "SELECT DISTINCT proargnames[2:], proallargtypes[2:] FROM pg_proc WHERE proname = '{name}'"
            ))
        };
        assert_eq!(columns(&format!("wal_delta_{name}")), columns(name));
    }
}

#[test]
fn rows_and_free_space_are_counted_alike() {
    let cluster = twins();
    let mut client = cluster.connect();
    client.run(&on_both("DELETE FROM @ WHERE id % 3 = 0"));
    for dead in [100, 0] {
        let [ours, twin] = ["wal_delta_pgstattuple('ours')", "pgstattuple('twin')"].map(|call| {
            let counts = "table_len, tuple_count, tuple_len, tuple_percent, dead_tuple_count, dead_tuple_len, dead_tuple_percent";
            let counts = client.lines(&format!("SELECT {counts} FROM {call}"));
            (counts, client.value::<f64>(&format!("SELECT free_percent FROM {call}")))
        });
        assert_eq!(ours.0, twin.0);
        assert!((ours.1 - twin.1).abs() < 0.2, "{ours:?} and {twin:?}");
        assert_eq!(client.value::<i64>("SELECT dead_tuple_count FROM wal_delta_pgstattuple('ours')"), dead);
        client.run("VACUUM ours, twin");
    }
}

#[test]
fn lockers_are_listed_alike() {
    let cluster = twins();
    let (mut first, mut second, mut observer) = (cluster.connect(), cluster.connect(), cluster.connect());
    observer.run(&on_both("SELECT FROM @ WHERE id = 9 FOR UPDATE"));
    first.run(&format!(
        "BEGIN; {}",
        on_both(
            "SELECT FROM @ WHERE id IN (1, 7) FOR KEY SHARE; SELECT FROM @ WHERE id IN (2, 8) FOR SHARE;
         SELECT FROM @ WHERE id = 3 FOR NO KEY UPDATE; SELECT FROM @ WHERE id = 4 FOR UPDATE;
         UPDATE @ SET body = '' WHERE id = 5; DELETE FROM @ WHERE id = 6"
        )
    ));
    second.run(&format!(
        "BEGIN; {}",
        on_both("UPDATE @ SET body = '' WHERE id = 7; SELECT FROM @ WHERE id = 8 FOR SHARE")
    ));
    // On older majors the original leaves the word out for a member of a multixact.
    let columns = "locked_row, multi, multi OR locker = xids[1], xids, replace(array_to_string(modes, ','), 'For ', ''), pids";
    let [ours, twin] = ["wal_delta_pgrowlocks('ours')", "pgrowlocks('twin')"]
        .map(|call| observer.lines(&format!("SELECT {columns} FROM {call}")));
    assert_eq!((ours.len(), &ours), (8, &twin));
    let modes = observer.lines("SELECT modes[1] FROM wal_delta_pgrowlocks('ours') WHERE NOT multi");
    assert_eq!(modes, observer.lines("SELECT modes[1] FROM pgrowlocks('twin') WHERE NOT multi"));

    observer.run("CREATE ROLE stranger; SET ROLE stranger");
    for function in ["pgrowlocks", "pgstattuple", "heap_form"] {
        let error = observer.error(&format!("SELECT wal_delta_{function}('ours')"));
        assert!(error.message().starts_with("permission denied"), "{error}");
    }
}
