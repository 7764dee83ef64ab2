//! Instruction counts, for machines whose clocks are too noisy and whose kernels give no counters.

use std::fs;

use lab::Sql;

use super::loads::{Input, LOADS};
use super::scans::{self, SCANS};
use crate::case::{Bench, Sample, Variant};
use crate::meter::INSTRUCTIONS;
use crate::server::{self, Server};
use crate::workload::Workload;

pub fn run(bench: &mut Bench) {
    let mut server = Server::start(bench, server::builder().set("work_mem", "256MB"));
    // Each process writes its count as it ends, to a file that has its ID.
    let output = format!("--cachegrind-out-file={}/count.%p", server.dir().display());
    server.set_wrapper(&["valgrind", "--quiet", "--tool=cachegrind", "--cache-sim=no", &output]);
    server.restart();

    for mut workload in Workload::all_with_prefix("bulk-") {
        workload.rows /= bench.size(1, 20);
        let case = bench.case(&workload.name, &format!("{}; {} rows", workload.about, workload.rows));
        case.variants(Variant::UNTUNED).rounds(1).run(|variant| {
            workload.set_up(&server, variant);
            per_row(&server, &workload.script(), workload.rows)
        });
    }
    let input = Input::write(&server, bench.size(200_000, 10_000));
    for load in LOADS {
        let case = bench.case(load.name, &input.conditions()).variants(Variant::UNTUNED).rounds(1);
        case.run(|variant| per_row(&server, &load.set_up(&server, variant, &input), input.rows));
    }
    let rows = bench.size(200_000, 10_000);
    let wanted: Vec<_> = SCANS.iter().filter(|scan| bench.wants(scan.node)).collect();
    if !wanted.is_empty() {
        scans::create_tables(&server, rows);
    }
    for scan in wanted {
        scan.warm_up(&server, rows);
        let case = bench.case(scan.node, &scan.conditions(rows)).variants(Variant::UNTUNED).rounds(1);
        case.run(|variant| {
            per_row(&server, &(scan.settings() + &scan.query(variant, rows)), rows / scan.one_in)
        });
    }
}

fn per_row(server: &Server, statement: &str, rows: u64) -> Sample {
    // A backend inherits the postmaster's count, and adds that of starting and ending.
    let idle = of_session(server, "");
    vec![(INSTRUCTIONS, (of_session(server, statement) - idle) / rows as f64)]
}

fn of_session(server: &Server, statement: &str) -> f64 {
    let mut client = server.connect();
    let file = server.dir().join(format!("count.{}", client.value::<i32>("SELECT pg_backend_pid()")));
    client.run(statement);
    drop(client);
    lab::wait_for("Valgrind's count", || {
        fs::read_to_string(&file).ok()?.rsplit_once("\nsummary: ")?.1.strip_suffix('\n')?.parse().ok()
    })
}
