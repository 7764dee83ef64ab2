//! pg_cron, which removes a job with heap's own function.

use lab::Sql;

use super::evict_and_crash;
use crate::support::cramped_server;

#[test]
#[ignore = "needs pg_cron.so"]
fn a_removed_job_stays_removed() {
    let mut cluster = cramped_server(true).set("shared_preload_libraries", "wal_delta, pg_cron").start();
    cluster.run("CREATE EXTENSION pg_cron");
    let method = "SELECT amname::text FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE relname = 'job'";
    assert_eq!(cluster.value::<String>(method), "heap");
    // As version 1.0 would have made it.
    cluster.run(
        "ALTER EXTENSION pg_cron DROP TABLE cron.job;
         ALTER TABLE cron.job SET ACCESS METHOD wal_delta;
         ALTER EXTENSION pg_cron ADD TABLE cron.job",
    );
    let schedule =
        |name: &str| cluster.run(&format!("SELECT cron.schedule('{name}', '0 0 30 2 *', 'SELECT')"));
    schedule("kept");
    cluster.run("CHECKPOINT");
    schedule("removed");
    cluster.run("SELECT cron.unschedule('removed')");
    evict_and_crash(&mut cluster);
    assert_eq!(cluster.connect().lines("SELECT jobname FROM cron.job"), ["kept"]);
    cluster.verify_tables();
}
