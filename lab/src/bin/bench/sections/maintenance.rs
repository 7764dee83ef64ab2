//! Statements that go over a whole table.

use std::time::Instant;

use lab::Sql;

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME, WAL};
use crate::pgbench::{self, ACCOUNTS_PER_SCALE};
use crate::report::Goal;
use crate::server::{self, Server};

pub fn freeze(bench: &mut Bench) {
    let goals = [Goal::at_most(WAL, 0.05), Goal::at_most(TIME, 1.0)];
    after_load_and_checkpoint(bench, "VACUUM FREEZE pgbench_accounts", false, &goals);
}

pub fn first_scan(bench: &mut Bench) {
    after_load_and_checkpoint(
        bench,
        "SELECT sum(abalance) FROM pgbench_accounts",
        true,
        &[Goal::at_most(WAL, 0.05)],
    );
}

fn after_load_and_checkpoint(bench: &mut Bench, statement: &str, checksums: bool, goals: &[Goal]) {
    let scale = bench.size(50, 1);
    let server = Server::start(bench, server::builder().checksums(checksums).set("fsync", "on"));
    let conditions = format!("scale {scale}, checksums {}", if checksums { "on" } else { "off" });
    bench.case(statement, &conditions).goals(goals.to_vec()).run(|variant| {
        pgbench::load(&server, variant, scale);
        server.run("CHECKPOINT");
        meter::measure(&mut server.connect(), scale * ACCOUNTS_PER_SCALE, |client| client.run(statement))
    });
}

const TIME_GROWTH: &str = "time per row, large / small";
const MEMORY_GROWTH: &str = "backend memory, large / small";

/// In a target list, `generate_series` streams its rows and so holds no memory.
const FILL: &str = "INSERT INTO t SELECT i, i, md5(i::text) FROM (SELECT generate_series(1, :rows) AS i) s";
const UPDATE: &str = "UPDATE t SET b = b + 1";

/// The name, the statements that prepare, and the statement that is measured.
const GROWING: [(&str, &[&str], &str); 6] = [
    ("INSERT", &[], FILL),
    ("SELECT", &[FILL], "SELECT sum(b) FROM t"),
    ("UPDATE", &[FILL], UPDATE),
    ("VACUUM", &[FILL, UPDATE], "VACUUM t"),
    ("CREATE INDEX", &[FILL], "CREATE INDEX ON t (a)"),
    ("VACUUM FULL", &[FILL], "VACUUM FULL t"),
];

pub fn growth(bench: &mut Bench) {
    let small: u32 = bench.size(500_000, 10_000);
    // Both sizes fill this, so what grows beyond it is not a sort's allowance.
    let server = Server::start(bench, server::builder().set("maintenance_work_mem", "1MB"));
    for (name, preparation, statement) in GROWING {
        let goals =
            [Goal::at_most(TIME_GROWTH, 1.3).absolute(), Goal::at_most(MEMORY_GROWTH, 1.3).absolute()];
        let case = bench.case(name, &format!("{small} rows, then {}", 10 * small)).goals(goals);
        case.variants(Variant::UNTUNED).run(|variant| {
            let [(small_time, small_memory), (time, memory)] = [small, 10 * small].map(|rows| {
                let fill_in = |sql: &str| sql.replace(":rows", &rows.to_string());
                server.reset(variant);
                server.run("CREATE TABLE t (a int, b int, c text)");
                preparation.iter().for_each(|sql| server.run(&fill_in(sql)));
                let mut client = server.connect();
                let started = Instant::now();
                let memory = meter::peak_memory(&mut client, &fill_in(statement));
                (meter::milliseconds(started) * 1e6 / f64::from(rows), memory)
            });
            vec![
                ("time when large, ns/row", time),
                (TIME_GROWTH, time / small_time),
                ("backend memory when large, kB", memory),
                (MEMORY_GROWTH, memory / small_memory),
            ]
        });
    }
}
