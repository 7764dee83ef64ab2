//! What `wal_delta_writes.so` saves.

use crate::case::{Bench, Sample, Variant};
use crate::meter::{self, Usage, WAL};
use crate::pgbench::{self, Pace};
use crate::report::Goal;
use crate::sections::throughput::{SERVER_CPU, TPS};
use crate::server::{self, Server};

const VARIANTS: [Variant; 3] = [Variant::WalDelta, Variant::WalDeltaAgain, Variant::SmallWrites];
const HANDED: &str = "passed to write calls, B/op";
const DEVICE_WRITTEN: &str = "WAL's device written, B/op";
const DEVICE_READ: &str = "WAL's device read, B/op";

pub fn run(bench: &mut Bench) {
    let (scale, pace) = (bench.size(32, 2), bench.pace(1, 20));
    let mut builder = server::builder().set("fsync", "on");
    let mut conditions = format!("scale {scale}, {pace}, {} tables", lab::access_method());
    if lab::access_method() == "heap" {
        // Heap's commits just after a checkpoint are not small ones.
        builder = builder.set("full_page_writes", "off");
        conditions += ", full_page_writes off";
    }
    let mut server = Server::start(bench, builder);
    // The load leaves recycled segments behind, so the runs do not pay for creating any.
    pgbench::set_up(&server, Variant::WalDelta, scale);

    let mut goals = vec![Goal::at_most(HANDED, 0.65), Goal::at_least(TPS, 1.0)];
    // On a device that holds anything else, the counters say little.
    if bench.options.wal_dir.is_some() && server.device_of("pg_wal").traffic().is_some() {
        goals.extend([Goal::at_most(DEVICE_WRITTEN, 0.65), Goal::at_most(DEVICE_READ, 1.0)]);
    }

    for clients in [1, 4, 32] {
        let goals = goals.iter().map(|goal| goal.clone().of(Variant::SmallWrites).against(Variant::WalDelta));
        let case = bench.case(&format!("clients={clients}"), &conditions).variants(&VARIANTS).rounds(5);
        case.goals(goals.filter(|_| clients <= 4)).run(|variant| {
            server.set_small_writes(variant == Variant::SmallWrites);
            server.restart();
            trial(&server, Pace { clients, ..pace })
        });
    }
}

fn trial(server: &Server, pace: Pace) -> Sample {
    meter::flush(&server.data_dir());
    let device = server.device_of("pg_wal");
    let (wal_before, usage_before, traffic_before) =
        (server.wal_position(), Usage::of(server), device.traffic());
    let run = pgbench::run_timed(server, pace);
    let (traffic, usage) = (device.traffic(), Usage::of(server));

    let mut totals = vec![
        (WAL, (server.wal_position() - wal_before) as f64),
        (HANDED, usage.handed_to_kernel - usage_before.handed_to_kernel),
        (SERVER_CPU, (usage.cpu_seconds - usage_before.cpu_seconds) * 1e6),
    ];
    if let Some(((read_before, written_before), (read, written))) = traffic_before.zip(traffic) {
        totals.push((DEVICE_WRITTEN, written - written_before));
        totals.push((DEVICE_READ, read - read_before));
    }
    let per_commit =
        totals.into_iter().map(|(metric, total)| (metric, total / run.transactions.len() as f64));
    [(TPS, run.per_second)].into_iter().chain(per_commit).collect()
}
