//! Instruction counts, for machines whose clocks are too noisy and whose kernels give no counters.

use std::fs;

use lab::Sql;

use super::large_values::Trial;
use super::loads::{Input, LOADS};
use super::scans::{self, SCANS};
use crate::case::{Bench, Sample, Variant};
use crate::meter::INSTRUCTIONS;
use crate::server::{self, Server};
use crate::workload::Workload;

/// The name of each VACUUM, and what leaves it its work.
const VACUUMS: [(&str, &[&str]); 4] = [
    ("VACUUM after a load", &[]),
    ("VACUUM after scattered updates", &["VACUUM t", "UPDATE t SET n = n + 1 WHERE id % 50 = 0"]),
    ("VACUUM after updating every row", &["VACUUM t", "UPDATE t SET n = n + 1"]),
    ("VACUUM after deleting a tenth", &["VACUUM t", "DELETE FROM t WHERE id % 10 = 0"]),
];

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
    vacuums(bench, &server);
    for trial in Trial::all(&server, bench.size(10, 4)) {
        let case = bench.case(&trial.name, &trial.conditions()).variants(Variant::UNTUNED).rounds(1);
        case.run(|variant| per_row(&server, &trial.set_up(&server, variant), trial.operations()));
    }
}

fn vacuums(bench: &mut Bench, server: &Server) {
    let rows = bench.size(200_000, 20_000);
    for (name, preparation) in VACUUMS {
        let case = bench.case(name, &format!("{rows} rows of 128 B, with a primary key"));
        case.variants(Variant::UNTUNED).rounds(1).run(|variant| {
            server.reset(variant);
            server.run(&format!(
                "CREATE TABLE t (id int PRIMARY KEY, n int, filler char(95));
                 CREATE TABLE empty (LIKE t INCLUDING ALL);
                 INSERT INTO t SELECT i, 0, '' FROM generate_series(1, {rows}) i"
            ));
            preparation.iter().for_each(|sql| server.run(sql));
            // A session's first VACUUM fills its catalog caches, which costs as much as thousands of rows.
            per_row_beyond(server, "VACUUM empty", "VACUUM t", rows)
        });
    }
}

fn per_row(server: &Server, statement: &str, rows: u64) -> Sample {
    per_row_beyond(server, "", statement, rows)
}

fn per_row_beyond(server: &Server, idle: &str, statement: &str, rows: u64) -> Sample {
    // A backend inherits the postmaster's count, and adds that of starting and ending.
    let idle = of_session(server, idle);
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
