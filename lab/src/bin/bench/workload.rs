//! The files in `lab/workloads`: `-- key: value` headers, set-up SQL, and a pgbench script below `-- run`.

use std::fmt::{self, Display};
use std::fs;
use std::path::Path;
use std::str::FromStr;

use lab::Sql;
use lab::postgres::Client;

use crate::case::Variant;
use crate::server::Server;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads");

fn read(name: &str) -> String {
    let path = Path::new(DIRECTORY).join(name);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

pub fn helper_functions() -> String {
    read("tables/helpers.sql")
}

pub struct Workload {
    pub name: String,
    pub about: String,
    pub transactions: u64,
    /// What `:rows` stands for.
    pub rows: u64,
    /// The most WAL that wal_delta should write per operation.
    pub target: Option<f64>,
    pub wal_level: String,
    /// Whether a checkpoint comes between the set-up and the run.
    checkpoint: bool,
    setup: String,
    script: String,
}

impl Workload {
    pub fn all_with_prefix(prefix: &str) -> Vec<Self> {
        let entries =
            fs::read_dir(DIRECTORY).unwrap_or_else(|error| panic!("cannot read {DIRECTORY}: {error}"));
        let mut files: Vec<_> =
            entries.flatten().filter_map(|it| it.file_name().into_string().ok()).collect();
        files.sort();
        let names = files.iter().filter_map(|file| file.strip_suffix(".sql"));
        names.filter(|name| name.starts_with(prefix)).map(Self::named).collect()
    }

    pub fn named(name: &str) -> Self {
        let text = read(&format!("{name}.sql"));
        let (setup, script) = text.split_once("\n-- run\n").unwrap_or_else(|| panic!("{name} has no -- run"));
        let expand = |line: &str| line.strip_prefix("\\ir ").map_or_else(|| format!("{line}\n"), read);
        Self {
            name: name.to_owned(),
            about: header(setup, "about").unwrap_or_default(),
            transactions: header(setup, "transactions").unwrap_or(1),
            rows: header(setup, "rows").unwrap_or(0),
            target: header(setup, "target"),
            wal_level: header(setup, "wal_level").unwrap_or_else(|| "replica".to_owned()),
            checkpoint: header::<String>(setup, "checkpoint").is_none_or(|value| value != "no"),
            setup: setup.lines().map(expand).collect(),
            script: script.to_owned(),
        }
    }

    pub fn script(&self) -> String {
        self.script.replace(":rows", &self.rows.to_string())
    }

    /// Replaces the server's tables with this workload's, vacuumed and analysed.
    pub fn set_up(&self, server: &Server, variant: Variant) {
        server.reset(variant);
        // Each statement is a transaction of its own. The rows of one that took its ID before any
        // wal_delta table was touched since the checkpoint would not count as fresh.
        server.psql(
            &self.setup.replace(":storage", &variant.storage()).replace(":rows", &self.rows.to_string()),
        );
        server.run(&format!("VACUUM ANALYZE {}", tables(server).join(", ")));
        if self.checkpoint {
            server.run("CHECKPOINT");
        }
    }
}

fn header<T: FromStr>(text: &str, key: &str) -> Option<T> {
    let value =
        text.lines().find_map(|line| line.strip_prefix("-- ")?.strip_prefix(key)?.strip_prefix(": "))?;
    Some(value.parse().unwrap_or_else(|_| panic!("a workload's {key} cannot be {value}")))
}

pub fn tables(server: &Server) -> Vec<String> {
    server.connect().lines("SELECT tablename FROM pg_tables WHERE schemaname = 'work' ORDER BY 1")
}

/// Vacuums what autovacuum would with its default thresholds, and says whether there was any.
pub fn vacuum_what_is_due(client: &mut Client) -> bool {
    client.run("SELECT pg_stat_force_next_flush()");
    let due = client.lines(
        "SELECT s.relname FROM pg_stat_user_tables s JOIN pg_class c ON c.oid = relid
         WHERE n_dead_tup > 50 + 0.2 * reltuples OR n_ins_since_vacuum > 1000 + 0.2 * reltuples ORDER BY 1",
    );
    due.iter().for_each(|table| client.run(&format!("VACUUM {table}")));
    !due.is_empty()
}

pub const CYCLE: &str = "transactions until the vacuum";

/// A whole cycle: a checkpoint and a stretch of work, numbered from 1, until a vacuum is due and has run.
/// Returns how many stretches that took. The work must leave dead rows that pruning does not remove.
pub fn until_vacuumed(server: &Server, mut stretch: impl FnMut(u64)) -> u64 {
    let is_last = |&number: &u64| {
        server.run("CHECKPOINT");
        stretch(number);
        server.wait_for_idle();
        vacuum_what_is_due(&mut server.connect())
    };
    (1..1000).find(is_last).expect("a vacuum comes due")
}

/// Transactions of one statement each that a backend runs by itself, with a checkpoint before each stretch.
pub struct Stretches {
    pub rows: u64,
    pub count: u64,
    pub length: u64,
}

impl Stretches {
    pub fn transactions(&self) -> u64 {
        self.count * self.length
    }

    pub fn run(&self, client: &mut Client, statement: &str) {
        for number in 0..self.count {
            client.run("CHECKPOINT");
            client.run(&self.block(statement, number * self.length, self.length));
        }
    }

    /// So many transactions, after those that are `done`. The statement is PL/pgSQL, where `i` counts the
    /// transactions and `:any_row` is from 1 to `:rows`.
    pub fn block(&self, statement: &str, done: u64, count: u64) -> String {
        let statement = statement.replace(":any_row", "1 + abs(hashint4(i)) % :rows");
        let statement = statement.replace(":rows", &self.rows.to_string());
        format!(
            "DO $$ BEGIN FOR i IN {}..{} LOOP {statement}; COMMIT; END LOOP; END $$",
            done + 1,
            done + count
        )
    }
}

impl Display for Stretches {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self { rows, length, .. }, transactions) = (self, self.transactions());
        write!(f, "{rows} rows, {transactions} transactions, a checkpoint after every {length}")
    }
}

/// Stops the benchmark if the variants of a seeded workload end with different rows.
#[derive(Default)]
pub struct SameRows(Option<Vec<String>>);

impl SameRows {
    pub fn check(&mut self, server: &Server, variant: Variant) {
        let digest = |table: &String| format!("SELECT count(*), sum(hashtext(r::text)) FROM {table} r;");
        let digests = server.connect().lines(&tables(server).iter().map(digest).collect::<String>());
        let first = self.0.get_or_insert_with(|| digests.clone());
        assert_eq!(&digests, first, "{} ended with other rows than the first variant", variant.label());
    }
}
