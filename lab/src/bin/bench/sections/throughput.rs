//! Transactions per second, with `fsync` and autovacuum on.

use lab::Cluster;

use crate::case::{Bench, Sample, Variant};
use crate::meter::{self, Usage, WAL};
use crate::pgbench::{self, Pace, Transaction, slowest_percent};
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

fn tpcb(server: &Server, pace: Pace) -> Sample {
    let data_before = server.checkpoint_and_count();
    let (wal_before, usage_before) = (server.wal_position(), Usage::of(server));
    let run = pgbench::run_timed(server, pace);
    let transactions = run.transactions.len() as f64;
    // The run begins at a checkpoint, however long that took.
    let mut starts = server.checkpoint_starts();
    starts.extend(run.transactions.iter().map(|it| it.ended).reduce(f64::min));
    let just_after =
        |it: &&Transaction| starts.iter().any(|at| (0.0..JUST_AFTER_SECONDS).contains(&(it.ended - at)));
    let mut sample = vec![
        (TPS, run.per_second),
        (SLOWEST, slowest_percent(run.transactions.iter())),
        (SLOWEST_AFTER_CHECKPOINT, slowest_percent(run.transactions.iter().filter(just_after))),
        (WAL, (server.wal_position() - wal_before) as f64 / transactions),
        (SERVER_CPU, (Usage::of(server).cpu_seconds - usage_before.cpu_seconds) * 1e6 / transactions),
    ];
    sample.extend(server.checkpoint_and_count().per_operation_since(&data_before, transactions));
    sample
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
