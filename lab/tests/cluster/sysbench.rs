//! sysbench's mixed workload, with autovacuum beside it. `LAB_SYSBENCH_SECONDS` sets how long it runs.

use lab::{Run, Sql};

use crate::support::server;

const TABLES: [&str; 2] = ["sbtest1", "sbtest2"];
const ROWS: i64 = 5000;

#[test]
fn read_write_with_autovacuum() {
    let cluster = server(true).set("autovacuum_vacuum_scale_factor", "0.01").start();
    // It retries deadlocks and duplicate keys, which its workload causes on heap too, and fails on the rest.
    let sysbench = |command: &str| {
        let mut sysbench = cluster.command("sysbench");
        sysbench.args([
            "oltp_read_write",
            "--db-driver=pgsql",
            "--pgsql-user=postgres",
            "--pgsql-db=postgres",
        ]);
        sysbench.arg(format!("--pgsql-host={}", cluster.dir().display()));
        sysbench.args([format!("--tables={}", TABLES.len()), format!("--table-size={ROWS}")]);
        sysbench.arg(format!("--time={}", lab::env_or("LAB_SYSBENCH_SECONDS", 4)));
        sysbench.args(["--threads=8", command]).run()
    };
    sysbench("prepare");
    println!("{}", sysbench("run"));

    let mut client = cluster.connect();
    client.run("CREATE EXTENSION amcheck");
    for table in TABLES {
        cluster.wait_for_query(&format!(
            "SELECT autovacuum_count > 0 AND n_tup_upd > 0 FROM pg_stat_user_tables WHERE relname = '{table}'"
        ));
        let method =
            format!("SELECT amname FROM pg_class, pg_am WHERE relam = pg_am.oid AND relname = '{table}'");
        assert_eq!(client.lines(&method), [lab::access_method()]);
        // Each transaction inserts the row that it deletes.
        let ids =
            client.lines(&format!("SELECT count(*), count(DISTINCT id), sum(length(c)) > 0 FROM {table}"));
        assert_eq!(ids, [format!("{ROWS}|{ROWS}|t")]);
        client.run(&format!(
            "SELECT bt_index_parent_check(indexrelid, heapallindexed => true)
             FROM pg_index WHERE indrelid = '{table}'::regclass"
        ));
    }
    let expected = [
        "deadlock detected",
        "duplicate key value",
        "canceling autovacuum task",
        "autovacuum worker took too long to start",
        "autovacuum worker started without a worker entry",
    ];
    let log = cluster.log();
    let mut complaints = log.lines().filter(|line| line.contains("ERROR:") || line.contains("WARNING:"));
    assert_eq!(complaints.find(|line| !expected.iter().any(|text| line.contains(text))), None);
    cluster.verify_tables();
}
