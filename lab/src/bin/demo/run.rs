//! One run of pgbench, and the WAL that it wrote.

use lab::{Cluster, Run, Sql};

pub const SCALE: i64 = 10;
pub const CLIENTS: i64 = 4;
/// About as many as heap's `pgbench_accounts` has pages.
pub const TRANSACTIONS: i64 = 1600 * SCALE;

/// A way to store pgbench's tables.
pub struct Setup<'a> {
    pub label: &'static str,
    pub method: &'a str,
    pub fillfactor: Option<u8>,
    pub wal_compression: &'static str,
}

/// Sizes are in bytes of WAL per transaction.
pub struct Measurement {
    pub label: &'static str,
    pub total: f64,
    pub index: f64,
    pub account_pages: i64,
}

impl Setup<'_> {
    pub fn measure(&self, cluster: &Cluster) -> Measurement {
        println!("\n{}: loading", self.label);
        cluster.set("default_table_access_method", self.method);
        cluster.set("wal_compression", self.wal_compression);
        cluster.reload();
        self.load(cluster);
        let mut client = cluster.connect();
        let account_pages = client.value("SELECT pg_relation_size('pgbench_accounts') / 8192");

        client.run("CHECKPOINT");
        let start = cluster.flush_wal();
        let mut pgbench = cluster.tool("pgbench");
        pgbench.args(["--no-vacuum", "--progress=1", &format!("--client={CLIENTS}")]);
        pgbench.arg(format!("--transactions={}", TRANSACTIONS / CLIENTS));
        // Progress goes to standard error, and so does any complaint.
        pgbench.stderr(std::process::Stdio::inherit()).run();
        let end = cluster.flush_wal();

        let mut pg_waldump = cluster.tool("pg_waldump");
        pg_waldump.args(["--stats", "--rmgr=Btree", &format!("--start={start}"), &format!("--end={end}")]);
        let per_transaction = |bytes: u64| bytes as f64 / TRANSACTIONS as f64;
        Measurement {
            label: self.label,
            total: per_transaction(u64::from(end) - u64::from(start)),
            index: per_transaction(combined_size(&pg_waldump.run())),
            account_pages,
        }
    }

    fn load(&self, cluster: &Cluster) {
        let initialize = |steps: &str| {
            let options = [format!("--init-steps={steps}"), format!("--scale={SCALE}")];
            cluster.tool("pgbench").args(["--initialize", "--quiet"]).args(options).run()
        };
        initialize("dt");
        let change = match self.fillfactor {
            Some(percent) => format!("SET (fillfactor = {percent})"),
            None => "RESET (fillfactor)".to_owned(),
        };
        for table in ["accounts", "tellers", "branches"] {
            cluster.run(&format!("ALTER TABLE pgbench_{table} {change}"));
        }
        initialize("gvp");
    }
}

/// The last figure on the line of totals that `pg_waldump --stats` prints. Without records it prints nothing.
fn combined_size(stats: &str) -> u64 {
    let Some(totals) = stats.lines().find(|line| line.starts_with("Total")) else { return 0 };
    totals.split_whitespace().rev().find_map(|word| word.parse().ok()).expect("a line of totals")
}
