//! Transactions per second, with `fsync` and autovacuum on.

use std::process::Command;

use lab::{Cluster, Run};

use crate::case::{Bench, Sample, Variant};
use crate::meter::{self, Usage, WAL};
use crate::pgbench::{self, Pace, Transaction, number_after, slowest_percent};
use crate::relay::Relay;
use crate::report::Goal;
use crate::server::{self, Server};

pub const TPS: &str = "transactions/s";
pub const SERVER_CPU: &str = "server CPU, µs/op";
const SLOWEST: &str = "p99 latency, ms";
const SLOWEST_AFTER_CHECKPOINT: &str = "p99 after a checkpoint, ms";
const JUST_AFTER_SECONDS: f64 = 5.0;

fn start(bench: &Bench, checkpoint_timeout: &str) -> Server {
    let builder = server::builder().set("fsync", "on").set("autovacuum", "on");
    Server::start(bench, builder.set("checkpoint_timeout", checkpoint_timeout))
}

/// Adds the costs per transaction to what `load` measures. It returns that and its number of transactions.
fn with_costs(server: &Server, load: impl FnOnce() -> (Sample, f64)) -> Sample {
    let data_before = server.checkpoint_and_count();
    let (wal_before, usage_before) = (server.wal_position(), Usage::of(server));
    let (mut sample, transactions) = load();
    sample.push((WAL, (server.wal_position() - wal_before) as f64 / transactions));
    sample
        .push((SERVER_CPU, (Usage::of(server).cpu_seconds - usage_before.cpu_seconds) * 1e6 / transactions));
    sample.extend(server.checkpoint_and_count().per_operation_since(&data_before, transactions));
    sample
}

fn tpcb(server: &Server, pace: Pace) -> Sample {
    with_costs(server, || {
        let run = pgbench::run_timed(server, pace);
        // The run begins at a checkpoint, however long that took.
        let mut starts = server.checkpoint_starts();
        starts.extend(run.transactions.iter().map(|it| it.ended).reduce(f64::min));
        let just_after =
            |it: &&Transaction| starts.iter().any(|at| (0.0..JUST_AFTER_SECONDS).contains(&(it.ended - at)));
        let sample = vec![
            (TPS, run.per_second),
            (SLOWEST, slowest_percent(run.transactions.iter())),
            (SLOWEST_AFTER_CHECKPOINT, slowest_percent(run.transactions.iter().filter(just_after))),
        ];
        (sample, run.transactions.len() as f64)
    })
}

fn compare_tpcb(bench: &mut Bench, scale: u64, checkpoints: &str, client_counts: &[usize], seconds: u32) {
    let server = start(bench, checkpoints);
    for &clients in client_counts {
        let pace = bench.pace(clients, seconds);
        let conditions = format!("scale {scale}, {pace}, checkpoint_timeout {checkpoints}");
        let goals = [Goal::at_least(TPS, 1.0), Goal::at_most(SLOWEST_AFTER_CHECKPOINT, 1.0)];
        let case = bench
            .case(&format!("clients={clients}"), &conditions)
            .goals(goals.into_iter().filter(|_| pace.rate.is_none()));
        case.run(|variant| {
            pgbench::set_up(&server, variant, scale);
            tpcb(&server, pace)
        });
    }
}

pub fn pgbench(bench: &mut Bench) {
    compare_tpcb(bench, bench.size(50, 1), "30s", &[1, 8, 32], 120);
}

pub fn long_checkpoints(bench: &mut Bench) {
    compare_tpcb(bench, bench.size(300, 1), "15min", &[8], 30 * 60);
}

pub fn slow_standby(bench: &mut Bench) {
    let (scale, pace) = (bench.size(50, 1), bench.pace(8, 120));
    let server = start(bench, "30s");
    // The set-up's own commits must not wait for a standby that does not exist yet.
    let wait_for_standby = |names| {
        server.set("synchronous_standby_names", names);
        server.reload();
    };
    let goals = [Goal::at_least(TPS, 4.0), Goal::at_least(TPS, 1.0).against(Variant::TunedHeap)];
    let conditions = format!("scale {scale}, {pace}, checkpoint_timeout 30s");
    bench.case("clients=8", &conditions).goals(goals).run(|variant| {
        pgbench::set_up(&server, variant, scale);
        let _standby = standby_behind_relay(&server, 10e6);
        wait_for_standby("*");
        server.wait_for_query(
            "SELECT bool_or(sync_state = 'sync' AND state = 'streaming') FROM pg_stat_replication",
        );
        let sample = tpcb(&server, pace);
        wait_for_standby("");
        sample
    });
}

fn standby_behind_relay(primary: &Cluster, bits_per_second: f64) -> (Relay, Cluster) {
    let mut standby = primary.base_backup(&[]);
    meter::flush(&standby.data_dir());
    standby.follow(primary);
    let socket = format!(".s.PGSQL.{}", primary.config().get_ports()[0]);
    let directory = standby.create_dir("relay");
    let relay = Relay::start(&directory.join(&socket), primary.dir().join(&socket), bits_per_second);
    // The later of two hosts counts.
    standby.set("primary_conninfo", &format!("{} host={}", primary.conninfo(), directory.display()));
    standby.start();
    (relay.expect("the relay listens"), standby)
}

pub fn sysbench(bench: &mut Bench) {
    if Command::new("sysbench").arg("--version").try_run().is_err() {
        println!("Skipped: sysbench is not installed. On Debian and Ubuntu: apt-get install sysbench");
        return;
    }
    let (rows, seconds) = (bench.size(1_000_000, 10_000), bench.seconds(120));
    let server = start(bench, "30s");
    let conditions = format!("8 threads, {rows} rows, {seconds} s, checkpoint_timeout 30s");
    for test in ["oltp_read_write", "oltp_update_non_index"] {
        let sysbench = |args: &[&str]| {
            let mut command = server.command("sysbench");
            command.args([test, "--db-driver=pgsql", "--pgsql-user=postgres", "--pgsql-db=postgres"]);
            command.arg(format!("--pgsql-host={}", server.dir().display()));
            command.arg(format!("--table-size={rows}")).args(args).run()
        };
        bench.case(test, &conditions).goals([Goal::at_least(TPS, 1.0)]).run(|variant| {
            server.reset(variant);
            sysbench(&["prepare"]);
            if let Some(percent) = variant.fillfactor() {
                server.run(&format!("ALTER TABLE sbtest1 SET (fillfactor = {percent})"));
                server.run("VACUUM FULL sbtest1");
            }
            server.run("VACUUM ANALYZE sbtest1");
            with_costs(&server, || {
                let output =
                    sysbench(&["--threads=8", "--percentile=99", &format!("--time={seconds}"), "run"]);
                let transactions = number_after(&output, "transactions:");
                let slowest = number_after(&output, "99th percentile:");
                (
                    vec![(TPS, transactions / number_after(&output, "total time:")), (SLOWEST, slowest)],
                    transactions,
                )
            })
        });
    }
}
