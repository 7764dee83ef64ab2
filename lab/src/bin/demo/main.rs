//! `make demo`: PostgreSQL's own pgbench on heap and on wal_delta, the WAL that each writes, and a crash.

mod chart;
mod run;

use lab::{Cluster, Sql};

use run::{CLIENTS, Setup, TRANSACTIONS};

fn main() {
    let method = lab::access_method();
    let setups = [
        Setup { label: "heap", method: "heap", fillfactor: None, wal_compression: "off" },
        Setup { label: "heap, tuned", method: "heap", fillfactor: Some(85), wal_compression: "pglz" },
        Setup { label: "wal_delta", method: &method, fillfactor: None, wal_compression: "off" },
    ];
    let mut cluster = Cluster::builder()
        .stock_settings()
        .checksums(false)
        .set("checkpoint_timeout", "1h")
        .set("max_wal_size", "4GB")
        // Changes no byte of the WAL, and keeps the demo short on a slow disk.
        .set("fsync", "off")
        .start();
    let version: String = cluster.value("SHOW server_version");
    println!("A throwaway PostgreSQL {version} is running in {}.", cluster.dir().display());

    let results = setups.map(|setup| setup.measure(&cluster));
    chart::print(&results);
    let [heap, ..] = &results;
    println!(
        "
Conditions: pgbench's TPC-B-like workload at scale {scale}, {TRANSACTIONS} transactions from {CLIENTS} clients,
starting just after a checkpoint. That is {per_page:.1} transactions per page of heap's pgbench_accounts.
The gain shrinks as more transactions hit each page between two checkpoints. Checksums and fsync are off.
\"heap, tuned\" has wal_compression = pglz and fillfactor = 85. The other two have no fillfactor;
pgbench's own fillfactor = 100 is reset, since it would leave wal_delta no room for new row versions.",
        scale = run::SCALE,
        per_page = TRANSACTIONS as f64 / heap.account_pages as f64,
    );

    crash_and_recover(&mut cluster);
}

/// The tables of the last run are still there, with all its changes still to be replayed.
fn crash_and_recover(cluster: &mut Cluster) {
    const TOTALS: &str = "SELECT (SELECT count(*) FROM pgbench_history),
        (SELECT sum(delta) FROM pgbench_history), (SELECT sum(abalance) FROM pgbench_accounts),
        (SELECT sum(tbalance) FROM pgbench_tellers), (SELECT sum(bbalance) FROM pgbench_branches)";

    println!("\nKilling the server with kill -9, and recovering from that WAL.");
    cluster.kill();
    cluster.start();
    let mut client = cluster.connect();
    let totals: Vec<i64> =
        client.lines(TOTALS)[0].split('|').map(|it| it.parse().expect("a number")).collect();
    let [transactions, history, accounts, tellers, branches] = totals[..] else {
        unreachable!("five columns")
    };
    println!("  transactions  {transactions} of {TRANSACTIONS}");
    println!(
        "  balances      accounts {accounts}, tellers {tellers}, branches {branches}, history {history}"
    );
    assert_eq!(transactions, TRANSACTIONS, "committed transactions were lost");
    assert_eq!([accounts, tellers, branches], [history; 3], "the balances disagree");
    cluster.verify_tables();
    println!("Every committed transaction is back, and the balances agree.");
}
