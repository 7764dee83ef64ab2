//! The workloads of `lab/workloads`.

use lab::Sql;

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME, WAL};
use crate::report::Goal;
use crate::server::{self, Server};
use crate::workload::{self, SameRows, Workload};
use crate::{pgbench, wal};

/// Work that an update leaves for later is its cost too.
const WITH_VACUUM: &str = "WAL with the next VACUUM, B/op";

/// `wal::split` reads the WAL after checkpoints have passed it.
fn start_keeping_wal(bench: &Bench, wal_level: &str) -> Server {
    Server::start(bench, server::builder().set("wal_keep_size", "1GB").set("wal_level", wal_level))
}

fn wal_goals(workload: &Workload) -> impl Iterator<Item = Goal> + use<> {
    let target = workload.target.map(|bytes| Goal::at_most(WAL, bytes).absolute());
    target.into_iter().chain([Goal::at_most(WITH_VACUUM, 1.02)])
}

pub fn single_row(bench: &mut Bench, prefix: &str) {
    for mut workload in Workload::all_with_prefix(prefix) {
        // Both together, to keep the updates per page. A workload without `rows` has one size only.
        if bench.options.quick && workload.rows > 0 {
            workload.rows /= 10;
            workload.transactions /= 10;
        }
        if bench.wants(&workload.name) {
            let server = start_keeping_wal(bench, &workload.wal_level);
            count_wal(bench, &server, &workload);
        }
    }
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
        pgbench::run_script(server, &workload.script(), workload.transactions);
        let end = server.wal_position();

        let mut sample = vec![(WAL, (end - start) as f64 / operations)];
        sample.extend(wal::split(server, start..end, operations));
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
