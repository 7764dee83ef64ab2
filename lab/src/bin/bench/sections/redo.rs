//! Replaying WAL. Without page images, redo has to read the pages that it changes.
//!
//! Writing the WAL takes far longer than replaying it, so each variant writes it once, and each round
//! replays a copy.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lab::{Cluster, Sql};

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME, Usage, WAL};
use crate::pgbench::{self, ACCOUNT_PAGES_PER_SCALE};
use crate::report::Goal;
use crate::sections::throughput::TPS;
use crate::server::{self, Server};

const DEVICE_READS: &str = "device reads, B/op";
const WARNINGS: &str = "warnings";

/// A cluster that is not running, with WAL that it has yet to replay.
struct Backlog {
    cluster: Cluster,
    wal: std::ops::Range<u64>,
}

#[derive(Default)]
struct Backlogs(BTreeMap<Variant, Backlog>);

impl Backlogs {
    /// A copy that is all on the device, and the WAL that waits in it.
    fn copy(&mut self, variant: Variant, write: impl FnOnce(Variant) -> Backlog) -> Backlog {
        let variant = if variant == Variant::HeapAgain { Variant::Heap } else { variant };
        let backlog = self.0.entry(variant).or_insert_with(|| {
            let backlog = write(variant);
            meter::flush(&backlog.cluster.data_dir());
            backlog
        });
        let cluster = backlog.cluster.copy();
        meter::flush(&cluster.data_dir());
        cluster.set("fsync", "on");
        Backlog { cluster, wal: backlog.wal.clone() }
    }
}

/// It keeps no old WAL segments, which would only slow the copying.
fn start(bench: &Bench) -> Server {
    Server::start(bench, server::builder().set("wal_recycle", "off"))
}

pub fn recovery(bench: &mut Bench) {
    let scale = bench.size(50, 1);
    let transactions = 2 * scale * ACCOUNT_PAGES_PER_SCALE;
    let conditions =
        format!("{transactions} TPC-B transactions at scale {scale}, until connections are taken");
    let (mut server, mut backlogs) = (start(bench), Backlogs::default());
    let mut crash = |variant| {
        pgbench::set_up(&server, variant, scale);
        let start = server.wal_position();
        pgbench::run_counted(&server, transactions, 1);
        let wal = start..server.flush_wal().into();
        server.kill();
        let cluster = server.copy();
        server.start();
        Backlog { cluster, wal }
    };
    for (name, evicted, factor) in [("warm cache", false, 1.0), ("evicted cache", true, 1.25)] {
        bench.case(name, &conditions).goals([Goal::at_most(TIME, factor)]).run(|variant| {
            let Backlog { mut cluster, wal } = backlogs.copy(variant, &mut crash);
            if evicted {
                meter::evict(&cluster.data_dir());
            }
            let started = Instant::now();
            cluster.start();
            let time = meter::milliseconds(started);
            let reads = Usage::of(&cluster).read_from_device;
            let recovered: i64 = cluster.value("SELECT count(*) FROM pgbench_history");
            assert_eq!(recovered.unsigned_abs(), transactions, "recovery lost transactions");

            let log = cluster.log();
            let redo = &log[log.rfind("redo done at").expect("the server recovered")..];
            vec![
                (TIME, time),
                ("  redo alone", 1000.0 * pgbench::number_after(redo, "elapsed:")),
                (DEVICE_READS, reads / transactions as f64),
                (WAL, (wal.end - wal.start) as f64 / transactions as f64),
            ]
        });
    }
}

/// A base backup of a table far larger than `shared_buffers`, whose pages were copied at the end of the load.
pub fn restore(bench: &mut Bench) {
    let (scale, transactions) = (bench.size(20, 1), bench.size(20_000, 2000));
    let buffers = scale * ACCOUNT_PAGES_PER_SCALE / 10;
    let conditions =
        format!("{transactions} TPC-B transactions at scale {scale} during the backup, {buffers} buffers");
    let (mut server, mut backlogs) = (start(bench), Backlogs::default());
    let mut back_up = |variant| {
        pgbench::set_up(&server, variant, scale);
        let mut client = server.connect();
        client.run(
            "SELECT pg_create_physical_replication_slot('backup', true), pg_backup_start('bench', true)",
        );
        let start = server.wal_position();
        pgbench::run_counted(&server, transactions, 1);
        let label: String = client.value("SELECT labelfile FROM pg_backup_stop(false)");
        let wal = start..server.wal_position();
        server.stop();
        let cluster = server.copy();
        server.start();
        server.run("SELECT pg_drop_replication_slot('backup')");
        cluster.write_file("data/backup_label", label);
        cluster.write_file("data/standby.signal", "");
        cluster.set("restore_command", "false");
        cluster.set("shared_buffers", &buffers.to_string());
        Backlog { cluster, wal }
    };
    let goals = [Goal::at_most(TIME, 1.2), Goal::at_most(WARNINGS, 1.0)];
    bench.case("warm cache", &conditions).goals(goals).run(|variant| {
        let mut cluster = backlogs.copy(variant, &mut back_up).cluster;
        let started = Instant::now();
        cluster.start();
        let time = meter::milliseconds(started);
        let restored: i64 = cluster.value("SELECT count(*) FROM pgbench_history");
        assert_eq!(restored.unsigned_abs(), transactions, "the restore lost transactions");
        vec![(TIME, time), (WARNINGS, cluster.log().matches("WARNING").count() as f64)]
    });
}

pub fn replay(bench: &mut Bench) {
    const CHECKPOINTS: u64 = 3;
    let scale = bench.size(50, 1);
    let pages = scale * ACCOUNT_PAGES_PER_SCALE;
    let transactions = CHECKPOINTS * pages;
    compare_replay(
        bench,
        &Replay {
            cases: &[("evicted cache", true)],
            variants: Variant::TIMED,
            about: format!(
                "{transactions} TPC-B transactions at scale {scale} over {CHECKPOINTS} checkpoints"
            ),
            transactions,
            buffers: pages / 10,
            set_up: &|server, variant| pgbench::set_up(server, variant, scale),
            work: &|server| {
                for seed in 1..=CHECKPOINTS {
                    server.run("CHECKPOINT");
                    pgbench::run_counted(server, pages, seed);
                }
            },
        },
    );
}

pub struct Replay<'a> {
    /// Each one's name, and whether the tables are kept out of the kernel's cache.
    pub cases: &'a [(&'a str, bool)],
    pub variants: &'a [Variant],
    pub about: String,
    pub transactions: u64,
    /// The standby's `shared_buffers`.
    pub buffers: u64,
    pub set_up: &'a dyn Fn(&Server, Variant),
    pub work: &'a dyn Fn(&Server),
}

/// The standby receives all the WAL before it replays any, so that the primary's pace plays no part.
pub fn compare_replay(bench: &mut Bench, replay: &Replay) {
    let conditions = format!("{}, {} buffers", replay.about, replay.buffers);
    let transactions = replay.transactions as f64;
    let (server, mut backlogs) = (start(bench), Backlogs::default());
    let fall_behind = |variant| {
        (replay.set_up)(&server, variant);
        let mut standby = server.standby();
        standby.catch_up(&server);
        standby.run("SELECT pg_wal_replay_pause()");
        let start = server.wal_position();
        (replay.work)(&server);
        let end = server.flush_wal();
        standby.wait_for_query(&format!("SELECT pg_last_wal_receive_lsn() >= '{end}'"));
        standby.stop();
        standby.set("primary_conninfo", "");
        standby.set("shared_buffers", &replay.buffers.to_string());
        Backlog { cluster: standby, wal: start..end.into() }
    };
    for &(name, evicted) in replay.cases {
        let case = bench.case(name, &conditions).variants(replay.variants);
        case.goals([Goal::at_least(TPS, 0.9)]).run(|variant| {
            let Backlog { cluster: mut standby, wal } = backlogs.copy(variant, fall_behind);
            let tables = standby.data_dir().join("base");
            let evict = || {
                if evicted {
                    meter::evict(&tables);
                }
            };
            evict();
            let started = Instant::now();
            let catch_up = || {
                standby.start();
                let mut client = standby.connect();
                // Not `wait_for_replay`, whose patience a slow disk would outlast.
                while client.value(&format!("SELECT pg_last_wal_replay_lsn() - '0/0' < {}", wal.end)) {
                    std::thread::sleep(Duration::from_millis(10));
                }
                started.elapsed().as_secs_f64()
            };
            let seconds = meter::repeat_during(Duration::from_millis(100), evict, catch_up);
            vec![
                (TPS, transactions / seconds),
                (DEVICE_READS, Usage::of(&standby).read_from_device / transactions),
            ]
        });
    }
}
