//! Filling a table with two-integer rows, where the cost per row shows most.

use std::fmt::Write;
use std::path::PathBuf;

use lab::Sql;

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME, WAL};
use crate::report::Goal;
use crate::server::{self, Server};

const CREATE: &str = "CREATE TABLE t (a int, b int) :storage";
const FILL: &str = "INSERT INTO t SELECT i, i FROM generate_series(1, :rows) i";

pub struct Load {
    pub name: &'static str,
    preparation: &'static [&'static str],
    statement: &'static str,
}

pub const LOADS: [Load; 3] = [
    Load { name: "COPY", preparation: &[CREATE], statement: "COPY t FROM ':file'" },
    Load {
        name: "CREATE TABLE AS",
        preparation: &[],
        statement: "CREATE TABLE t :storage AS SELECT i AS a, i AS b FROM generate_series(1, :rows) i",
    },
    Load {
        name: "INSERT into vacuumed pages",
        preparation: &[CREATE, FILL, FILL, "DELETE FROM t WHERE a % 2 = 0", "VACUUM t"],
        statement: FILL,
    },
];

/// The rows to load, and a file that holds them.
pub struct Input {
    pub rows: u64,
    file: PathBuf,
}

impl Input {
    pub fn write(server: &Server, rows: u64) -> Self {
        let mut text = String::new();
        (1..=rows).for_each(|i| writeln!(text, "{i}\t{i}").expect("a string takes any text"));
        Self { rows, file: server.write_file("rows.tsv", text) }
    }

    pub fn conditions(&self) -> String {
        format!("{} rows of two integers", self.rows)
    }
}

impl Load {
    /// Replaces the server's tables, and returns the statement to measure.
    pub fn set_up(&self, server: &Server, variant: Variant, input: &Input) -> String {
        let fill_in = |sql: &str| {
            let sql = sql.replace(":storage", &variant.storage()).replace(":rows", &input.rows.to_string());
            sql.replace(":file", &input.file.to_string_lossy())
        };
        server.reset(variant);
        self.preparation.iter().for_each(|sql| server.run(&fill_in(sql)));
        fill_in(self.statement)
    }
}

pub fn run(bench: &mut Bench) {
    let rows = bench.size(2_000_000, 50_000);
    let server = Server::start(bench, server::builder().set("work_mem", "256MB"));
    let input = Input::write(&server, rows);

    for load in LOADS {
        let goals = [Goal::at_most(TIME, 1.0), Goal::at_most(WAL, 1.0)];
        bench.case(load.name, &input.conditions()).variants(Variant::TIMED).rounds(7).goals(goals).run(
            |variant| {
                let statement = load.set_up(&server, variant, &input);
                meter::measure(&mut server.connect(), rows, |client| client.run(&statement))
            },
        );
    }
}
