//! The workloads of `lab/workloads`.

use lab::Sql;

use crate::case::{Bench, Variant};
use crate::meter::{self, CPU, TIME, WAL};
use crate::report::Goal;
use crate::server::{self, Server};
use crate::workload::{self, CYCLE, SameRows, Stretches, Workload};
use crate::{pgbench, turns, wal};

/// Work that an update leaves for later is its cost too.
const WITH_VACUUM: &str = "WAL with the next VACUUM, B/op";

/// `wal::since` reads the WAL after checkpoints have passed it.
fn start_keeping_wal(bench: &Bench, wal_level: &str) -> Server {
    Server::start(bench, server::builder().set("wal_keep_size", "2GB").set("wal_level", wal_level))
}

fn wal_goals(workload: &Workload) -> impl Iterator<Item = Goal> + use<> {
    let target = workload.target.map(|bytes| Goal::at_most(WAL, bytes).absolute());
    target.into_iter().chain([Goal::at_most(WITH_VACUUM, 1.02)])
}

fn sized(bench: &Bench, mut workload: Workload) -> Workload {
    // Both together, to keep the updates per page. A workload without `rows` has one size only.
    if bench.options.quick && workload.rows > 0 {
        workload.rows /= 10;
        workload.transactions /= 10;
    }
    workload
}

pub fn single_row(bench: &mut Bench, prefix: &str) {
    for workload in Workload::all_with_prefix(prefix) {
        let workload = sized(bench, workload);
        if bench.wants(&workload.name) {
            let server = start_keeping_wal(bench, &workload.wal_level);
            count_wal(bench, &server, &workload);
        }
    }
}

/// A skeleton only puts a leaf's image off until the vacuum, which by default comes many checkpoints later.
pub fn cycle(bench: &mut Bench) {
    for name in ["oltp-index-cold", "oltp-orders-indexed"] {
        if bench.wants(name) {
            whole_cycle(bench, name);
        }
    }
}

fn whole_cycle(bench: &mut Bench, name: &str) {
    let workload = sized(bench, Workload::named(name));
    let server = start_keeping_wal(bench, &workload.wal_level);
    let conditions = format!("a checkpoint after every {}, up to a due vacuum", workload.transactions);
    let case = bench.case(name, &conditions).variants(Variant::COUNTED).rounds(1);
    case.goals([Goal::at_most(WAL, 1.0).against(Variant::TunedHeap)]).run(|variant| {
        workload.set_up(&server, variant);
        let start = server.wal_position();
        let stretch = |seed| pgbench::run_script(&server, &workload.script(), workload.transactions, seed);
        let transactions = (workload::until_vacuumed(&server, stretch) * workload.transactions) as f64;
        let mut sample = wal::since(&server, start, transactions);
        sample.push((CYCLE, transactions));
        sample
    });
}

/// Later updates prune after earlier ones, and a closing vacuum after the last, all in the measured backend.
pub fn cold(bench: &mut Bench) {
    const UPDATE: &str = "UPDATE orders SET status = status + 1, updated_at = moment(100000 + i),
                          version = version + 1 WHERE id = :any_row";
    let workload = sized(bench, Workload::named("oltp-orders-cold"));
    let stretches = Stretches { rows: workload.rows, count: 30, length: workload.transactions };
    let server = Server::start(bench, server::builder());
    let trial = turns::trial(
        &server,
        |variant| workload.set_up(&server, variant),
        |turns| {
            turns.stretches(&stretches, UPDATE);
            turns.each("VACUUM orders");
            turns.note_cpu(CPU, stretches.transactions());
        },
    );
    let case = bench.case("one per page", &format!("{stretches}, then VACUUM"));
    case.variants(Variant::UNTUNED).rounds(9).goals([Goal::at_most(CPU, 1.0)]).run(trial);
}

pub fn curve(bench: &mut Bench) {
    const ROWS_PER_HEAP_PAGE: u64 = 20;
    let server = start_keeping_wal(bench, "replica");
    for updates_per_page in [0.25, 1.0, 4.0, 16.0, 64.0, 256.0] {
        // Rare updates need many pages for a fair sample, and frequent ones few to end soon.
        let pages = (bench.size(64_000.0, 4000.0) / f64::max(updates_per_page, 16.0)) as u64;
        let mut workload = Workload::named("oltp-orders-cold");
        workload.name = format!("{updates_per_page} per page");
        workload.rows = pages * ROWS_PER_HEAP_PAGE;
        workload.transactions = (pages as f64 * updates_per_page) as u64;
        workload.about = format!("{} updates of {} rows of 380 B", workload.transactions, workload.rows);
        workload.target = None;
        count_wal(bench, &server, &workload);
    }
}

fn count_wal(bench: &mut Bench, server: &Server, workload: &Workload) {
    let operations = workload.transactions as f64;
    let mut same_rows = SameRows::default();
    let case = bench.case(&workload.name, &workload.about).variants(Variant::COUNTED).rounds(1);
    case.goals(wal_goals(workload)).run(|variant| {
        workload.set_up(server, variant);
        let (data_before, start) = (server.checkpoint_and_count(), server.wal_position());
        pgbench::run_script(server, &workload.script(), workload.transactions, 1);
        let end = server.wal_position();

        let mut sample = wal::since(server, start, operations);
        // Before the checkpoint, or heap's vacuum would pay for a second image of every page.
        sample.push((WITH_VACUUM, ((end - start) as f64 + wal_of_vacuum(server)) / operations));
        sample.extend(server.checkpoint_and_count().per_operation_since(&data_before, operations));
        same_rows.check(server, variant);
        sample
    });
}

fn wal_of_vacuum(server: &Server) -> f64 {
    let start = server.wal_position();
    server.run(&format!("VACUUM {}", workload::tables(server).join(", ")));
    (server.wal_position() - start) as f64
}

pub fn bulk(bench: &mut Bench) {
    let server = Server::start(bench, server::builder());
    for mut workload in Workload::all_with_prefix("bulk-") {
        workload.rows /= bench.size(1, 20);
        let mut same_rows = SameRows::default();
        let conditions = format!("{}; {} rows", workload.about, workload.rows);
        let goals = wal_goals(&workload).chain([Goal::at_most(TIME, 1.0)]);
        bench.case(&workload.name, &conditions).rounds(7).goals(goals).run(|variant| {
            workload.set_up(&server, variant);
            let start = server.wal_position();
            let mut sample =
                meter::measure(&mut server.connect(), workload.rows, |it| it.run(&workload.script()));
            let updated = (server.wal_position() - start) as f64;
            sample.push((WITH_VACUUM, (updated + wal_of_vacuum(&server)) / workload.rows as f64));
            same_rows.check(&server, variant);
            sample
        });
    }
}
