//! Replaying WAL. Without page images, redo has to read the pages that it changes.

use std::time::{Duration, Instant};

use lab::Sql;

use crate::case::Bench;
use crate::meter::{self, TIME, Usage, WAL};
use crate::pgbench::{self, ACCOUNT_PAGES_PER_SCALE};
use crate::report::Goal;
use crate::sections::throughput::TPS;
use crate::server::{self, Server};

const DEVICE_READS: &str = "device reads, B/op";

pub fn recovery(bench: &mut Bench) {
    let scale = bench.size(50, 1);
    let transactions = 2 * scale * ACCOUNT_PAGES_PER_SCALE;
    let conditions =
        format!("{transactions} TPC-B transactions at scale {scale}, until connections are taken");
    let mut server = Server::start(bench, server::builder());
    for (name, evicted, factor) in [("warm cache", false, 1.0), ("evicted cache", true, 1.25)] {
        bench.case(name, &conditions).goals([Goal::at_most(TIME, factor)]).run(|variant| {
            pgbench::set_up(&server, variant, scale);
            let start = server.wal_position();
            pgbench::run_counted(&server, transactions, 1);
            let end = u64::from(server.flush_wal());
            server.kill();
            meter::flush(&server.data_dir());
            if evicted {
                meter::evict(&server.data_dir());
            }

            // Only the load goes without fsync.
            server.set("fsync", "on");
            let started = Instant::now();
            server.start();
            let time = meter::milliseconds(started);
            let reads = Usage::of(&server).read_from_device;
            server.set("fsync", "off");
            let recovered: i64 = server.value("SELECT count(*) FROM pgbench_history");
            assert_eq!(recovered.unsigned_abs(), transactions, "recovery lost transactions");

            let log = server.log();
            let redo = &log[log.rfind("redo done at").expect("the server recovered")..];
            vec![
                (TIME, time),
                ("  redo alone", 1000.0 * pgbench::number_after(redo, "elapsed:")),
                (DEVICE_READS, reads / transactions as f64),
                (WAL, (end - start) as f64 / transactions as f64),
            ]
        });
    }
}

/// The standby receives all the WAL before it replays any, so that the primary's pace plays no part.
pub fn replay(bench: &mut Bench) {
    const CHECKPOINTS: u64 = 3;
    let scale = bench.size(50, 1);
    let per_checkpoint = scale * ACCOUNT_PAGES_PER_SCALE;
    let transactions = (CHECKPOINTS * per_checkpoint) as f64;
    let buffers = scale * ACCOUNT_PAGES_PER_SCALE / 10;
    let conditions = format!(
        "{transactions} TPC-B transactions at scale {scale} over {CHECKPOINTS} checkpoints, {buffers} buffers"
    );
    let server = Server::start(bench, server::builder());
    bench.case("evicted cache", &conditions).goals([Goal::at_least(TPS, 0.9)]).run(|variant| {
        pgbench::set_up(&server, variant, scale);
        let mut standby = server.base_backup(&[]);
        standby.set("shared_buffers", &buffers.to_string());
        standby.set("fsync", "on");
        standby.follow(&server);
        standby.start();
        standby.catch_up(&server);
        standby.run("SELECT pg_wal_replay_pause()");
        for seed in 1..=CHECKPOINTS {
            server.run("CHECKPOINT");
            pgbench::run_counted(&server, per_checkpoint, seed);
        }
        let end = server.flush_wal();
        standby.wait_for_query(&format!("SELECT pg_last_wal_receive_lsn() >= '{end}'"));
        meter::flush(&server.data_dir());
        meter::flush(&standby.data_dir());

        let tables = standby.data_dir().join("base");
        meter::evict(&tables);
        let mut client = standby.connect();
        let (before, started) = (Usage::of(&standby), Instant::now());
        let replay = || {
            client.run("SELECT pg_wal_replay_resume()");
            // Not `wait_for_replay`, whose patience a slow disk would outlast.
            while client.value(&format!("SELECT pg_last_wal_replay_lsn() < '{end}'")) {
                std::thread::sleep(Duration::from_millis(10));
            }
            started.elapsed().as_secs_f64()
        };
        let seconds = meter::repeat_during(Duration::from_millis(100), || meter::evict(&tables), replay);
        let reads = Usage::of(&standby).read_from_device - before.read_from_device;
        vec![(TPS, transactions / seconds), (DEVICE_READS, reads / transactions)]
    });
}
