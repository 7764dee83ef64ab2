//! The README's SQL, block by block, as a new user would run it on a pgbench database.

use lab::{Cluster, Run};

const README: &str = include_str!("../../../README.md");

fn sql_blocks() -> impl Iterator<Item = &'static str> {
    README.split("```sql\n").skip(1).map(|rest| rest.split_once("```").expect("a block ends").0)
}

/// The WAL of pgbench's largest table since the last checkpoint.
const ACCOUNTS_WAL: &str = "SELECT total_bytes FROM wal_delta_usage((pg_control_checkpoint()).redo_lsn)
                            WHERE relation = 'pgbench_accounts'::regclass";

#[test]
fn every_block_runs_and_shows_the_gain() {
    let mut cluster = Cluster::builder().without_extension().set("autovacuum", "off").start();
    cluster.tool("pgbench").args(["--initialize", "--quiet"]).run();

    let (mut on_heap, mut converted) = (None, None);
    for block in sql_blocks() {
        cluster.tool("pgbench").args(["--no-vacuum", "--transactions=100"]).run();
        let output = cluster.psql(block);
        for (method, bytes) in [("heap", &mut on_heap), ("wal_delta", &mut converted)] {
            if output.contains(&format!("pgbench_accounts|{method}|")) {
                bytes.get_or_insert_with(|| cluster.value::<i64>(ACCOUNTS_WAL));
            }
        }
        if block.contains("shared_preload_libraries") {
            cluster.restart();
        }
    }
    let (on_heap, converted) =
        on_heap.zip(converted).expect("the README shows the table's WAL before and after");
    assert!(converted * 10 < on_heap, "{on_heap} bytes on heap, {converted} after converting");
    assert!(cluster.value::<bool>(
        "SELECT (SELECT sum(abalance) FROM pgbench_accounts) = (SELECT sum(delta) FROM pgbench_history)"
    ));
}
