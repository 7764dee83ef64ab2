//! Whole applications: sysbench's, and those of `lab/applications`. Each file there sets up its tables, a
//! procedure `transact` that makes one transaction, and a view `violations` of the conditions that do not hold.

use std::process::Command;
use std::time::Instant;

use lab::postgres::Client;
use lab::{Run, Sql};

use crate::case::{Bench, Variant};
use crate::meter::WAL;
use crate::pgbench::number_after;
use crate::report::Goal;
use crate::sections::throughput::TPS;
use crate::server::{self, Server};
use crate::wal;
use crate::workload::{self, SameRows};

const COMMON: &str = include_str!("../../../../applications/common.sql");
const VARIANTS: &[Variant] = &[
    Variant::Heap,
    Variant::TunedHeap,
    Variant::WalDelta,
    Variant::CompressedWalDelta,
    Variant::HeapWithoutImages,
];

fn goals() -> [Goal; 3] {
    [
        Goal::at_most(WAL, 0.5).against(Variant::TunedHeap),
        Goal::at_most(WAL, 1.15).against(Variant::HeapWithoutImages),
        Goal::at_least(TPS, 1.0),
    ]
}

struct Application {
    name: &'static str,
    sql: &'static str,
    size: u64,
    unit: &'static str,
    /// Transactions from one checkpoint to the next.
    interval: u64,
    intervals: u64,
}

pub fn tpcc(bench: &mut Bench) {
    let (sql, size) = (include_str!("../../../../applications/tpcc.sql"), bench.size(2, 1));
    for (name, interval, intervals) in [("tpcc-cold", 2000, 5), ("tpcc-warm", 20_000, 1)] {
        run(bench, &Application { name, sql, size, unit: "warehouses", interval, intervals });
    }
}

pub fn others(bench: &mut Bench) {
    let (sql, size) = (include_str!("../../../../applications/orm.sql"), bench.size(20, 2));
    run(bench, &Application { name: "orm", sql, size, unit: "thousand users", interval: 2000, intervals: 5 });
    let (sql, size) = (include_str!("../../../../applications/queue.sql"), bench.size(5, 1));
    run(
        bench,
        &Application {
            name: "queue",
            sql,
            size,
            unit: "thousand waiting jobs",
            interval: 2000,
            intervals: 5,
        },
    );
}

fn run(bench: &mut Bench, &Application { name, sql, size, unit, interval, intervals }: &Application) {
    if !bench.wants(name) {
        return;
    }
    let interval = interval / bench.size(1, 10);
    let transactions = (interval * intervals) as f64;
    let mut server = Server::start(bench, server::builder().set("wal_keep_size", "2GB"));
    let conditions =
        format!("{size} {unit}, {transactions} transactions, a checkpoint after every {interval}");
    let mut same_rows = SameRows::default();
    bench.case(name, &conditions).variants(VARIANTS).rounds(1).goals(goals()).run(|variant| {
        server.reset(variant);
        let sql = sql.replace(":storage", &variant.storage()).replace(":size", &size.to_string());
        server.psql(&format!("SELECT setseed(0.5);\n{COMMON}{sql}"));
        server.run(&format!("VACUUM ANALYZE {}", workload::tables(&server).join(", ")));

        // A first stretch, so that the pages are no longer as the load left them.
        let mut client = server.connect();
        client.run("SELECT setseed(0.25)");
        let warm_up = interval.min(2000);
        transact(&mut client, 0..warm_up);
        let (start, mut seconds) = (server.wal_position(), 0.0);
        for first in (0..intervals).map(|round| warm_up + round * interval) {
            client.run("CHECKPOINT");
            let started = Instant::now();
            transact(&mut client, first..first + interval);
            seconds += started.elapsed().as_secs_f64();
        }
        let mut sample = wal::since(&server, start, transactions);
        sample.push((TPS, transactions / seconds));

        server.kill();
        server.start();
        assert_eq!(server.connect().lines("TABLE violations"), [""; 0], "conditions fail after a crash");
        same_rows.check(&server, variant);
        sample
    });
}

/// Also vacuums as autovacuum would by default, but at points that repeat.
fn transact(client: &mut Client, numbers: std::ops::Range<u64>) {
    for number in numbers {
        client.run(&format!("CALL transact({number})"));
        if number % 500 == 499 {
            workload::vacuum_what_is_due(client);
        }
    }
}

/// With `fsync` on. Checkpoints come by the count of transactions, so that a faster variant gets no fewer.
pub fn sysbench(bench: &mut Bench) {
    if Command::new("sysbench").arg("--version").try_run().is_err() {
        println!("Skipped: sysbench is not installed. On Debian and Ubuntu: apt-get install sysbench");
        return;
    }
    let (rows, interval) = bench.size((100_000, 2000), (5000, 200));
    let server = Server::start(bench, server::builder().set("fsync", "on").set("wal_keep_size", "2GB"));
    let conditions =
        format!("8 threads, {rows} rows, a checkpoint after every {interval}, up to a due vacuum");
    for test in ["oltp_read_write", "oltp_write_only"] {
        let sysbench = |args: &[&str]| {
            let mut command = server.command("sysbench");
            command.args([test, "--db-driver=pgsql", "--pgsql-user=postgres", "--pgsql-db=postgres"]);
            command.arg(format!("--pgsql-host={}", server.dir().display()));
            command.arg(format!("--table-size={rows}")).args(args).run()
        };
        bench.case(test, &conditions).variants(VARIANTS).rounds(1).goals(goals()).run(|variant| {
            server.reset(variant);
            sysbench(&["prepare"]);
            if let Some(percent) = variant.fillfactor() {
                server.run(&format!("ALTER TABLE sbtest1 SET (fillfactor = {percent})"));
                server.run("VACUUM FULL sbtest1");
            }
            server.run("VACUUM ANALYZE sbtest1");
            let (start, mut transactions, mut seconds) = (server.wal_position(), 0.0, 0.0);
            workload::until_vacuumed(&server, |number| {
                let (events, seed) = (format!("--events={interval}"), format!("--rand-seed={number}"));
                let output = sysbench(&["--threads=8", "--time=0", &events, &seed, "run"]);
                transactions += number_after(&output, "transactions:");
                seconds += number_after(&output, "total time:");
            });
            let mut sample = wal::since(&server, start, transactions);
            sample.extend([(TPS, transactions / seconds), (workload::CYCLE, transactions)]);
            sample
        });
    }
}
