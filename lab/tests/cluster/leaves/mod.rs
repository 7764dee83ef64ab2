//! B-tree leaves without page images. Tests name the rules I1 to I7 of `docs/safety.md`.

mod behaviour;
mod crash;
mod hive;
mod paths;
mod races;
mod replicas;

use std::fs::{self, File};
use std::process::Child;

use lab::{Cluster, Sql, wait_until};

/// A count in the category `index` of `wal_delta_stats`.
fn count(cluster: &Cluster, name: &str) -> i64 {
    cluster.value(&format!("SELECT count FROM wal_delta_stats WHERE category = 'index' AND name = '{name}'"))
}

/// Asserts that each valid B-tree of a table and its TOAST table is sound, and has an entry for each row.
#[track_caller]
fn check_indexes(cluster: &Cluster, table: &str) {
    let mut client = cluster.connect();
    let on_standby: bool = client.value("SELECT pg_is_in_recovery()");
    let check = if on_standby { "bt_index_check" } else { "bt_index_parent_check" };
    assert_eq!(client.lines(&format!("SELECT * FROM wal_delta_verify('{table}')")), [""; 0]);
    let checked = client.lines(&format!(
        "SELECT {check}(indexrelid, heapallindexed => true) FROM pg_index, pg_class
         WHERE pg_class.oid = '{table}'::regclass AND indrelid IN (pg_class.oid, reltoastrelid) AND indisvalid"
    ));
    assert!(!checked.is_empty(), "{table} has no index");
}

/// Eight clients that run a script over and over, and count their runs in the sequence `ticks`.
struct Swarm(Child);

impl Swarm {
    const ERRORS: &str = "pgbench.log";

    fn start(cluster: &Cluster, script: &str) -> Swarm {
        cluster.run("CREATE SEQUENCE IF NOT EXISTS ticks");
        let script = cluster.write_file("script.sql", format!("{script}\nSELECT nextval('ticks');"));
        let errors = File::create(cluster.dir().join(Self::ERRORS)).expect("a file for errors");
        let mut pgbench = cluster.tool("pgbench");
        pgbench.args(["--no-vacuum", "--client=8", "--time=900", &format!("--random-seed={}", lab::seed())]);
        pgbench.arg("--file").arg(script).stdout(std::process::Stdio::null()).stderr(errors);
        Swarm(pgbench.spawn().expect("pgbench starts"))
    }

    #[track_caller]
    fn advance(&mut self, cluster: &Cluster, runs: i64) {
        let mut client = cluster.connect();
        let mut ticks = || client.value::<i64>("SELECT last_value FROM ticks");
        let goal = ticks() + runs;
        wait_until("the clients to advance", || ticks() >= goal || !matches!(self.0.try_wait(), Ok(None)));
        let errors = fs::read_to_string(cluster.dir().join(Self::ERRORS)).expect("the file for errors");
        assert!(!errors.contains("error"), "{errors}");
    }

    /// Ends the clients wherever they are, and waits for their sessions.
    fn stop(self, cluster: &Cluster) {
        drop(self);
        cluster
            .wait_for_query("SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
    }
}

impl Drop for Swarm {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).expect("pgbench can be ended");
    }
}
