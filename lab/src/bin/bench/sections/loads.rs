//! Filling a table with two-integer rows, where the cost per row shows most.

use std::fmt::Write;

use lab::{Install, Sql};

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME, WAL};
use crate::report::Goal;
use crate::server::{self, Server};

const CREATE: &str = "CREATE TABLE t (a int, b int) :storage";
const FILL: &str = "INSERT INTO t SELECT i, i FROM generate_series(1, :rows) i";

/// The name, the statements that prepare, and the statement that is measured.
const LOADS: [(&str, &[&str], &str); 3] = [
    ("COPY", &[CREATE], "COPY t FROM ':file'"),
    (
        "CREATE TABLE AS",
        &[],
        "CREATE TABLE t :storage AS SELECT i AS a, i AS b FROM generate_series(1, :rows) i",
    ),
    ("INSERT into vacuumed pages", &[CREATE, FILL, FILL, "DELETE FROM t WHERE a % 2 = 0", "VACUUM t"], FILL),
];

pub fn run(bench: &mut Bench) {
    let rows = bench.size(2_000_000, 50_000);
    let builder = server::builder().set("work_mem", "256MB");
    let usual = Server::start(bench, builder.clone());
    let no_hint = bench.options.no_hint_pg_config.as_ref();
    let no_hint = no_hint.map(|pg_config| Server::start(bench, builder.install(Install::new(pg_config))));

    let mut variants = Variant::TIMED.to_vec();
    let mut goals = vec![Goal::at_most(TIME, 1.0), Goal::at_most(WAL, 1.0)];
    if no_hint.is_some() {
        variants.push(Variant::NoHint);
        goals.extend([TIME, WAL].map(|metric| Goal::at_most(metric, 1.0).against(Variant::NoHint)));
    }
    let mut text = String::new();
    (1..=rows).for_each(|i| writeln!(text, "{i}\t{i}").expect("a string takes any text"));
    let file = usual.write_file("rows.tsv", text);

    for (name, preparation, statement) in LOADS {
        let case = bench.case(name, &format!("{rows} rows of two integers"));
        case.variants(&variants).rounds(7).goals(goals.clone()).run(|variant| {
            let server = no_hint.as_ref().filter(|_| variant == Variant::NoHint).unwrap_or(&usual);
            let fill_in = |sql: &str| {
                let sql = sql.replace(":storage", &variant.storage()).replace(":rows", &rows.to_string());
                sql.replace(":file", &file.to_string_lossy())
            };
            server.reset(variant);
            preparation.iter().for_each(|sql| server.run(&fill_in(sql)));
            meter::measure(&mut server.connect(), rows, |client| client.run(&fill_in(statement)))
        });
    }
}
