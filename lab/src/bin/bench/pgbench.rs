//! Driving pgbench.

use std::fmt::{self, Display};
use std::fs;
use std::process::Command;

use lab::Run;

use crate::case::Variant;
use crate::server::Server;

pub const ACCOUNTS_PER_SCALE: u64 = 100_000;
/// Of heap, with full pages.
pub const ACCOUNT_PAGES_PER_SCALE: u64 = 1640;

/// Replaces the server's tables with pgbench's, loaded by plain `INSERT` and never read.
pub fn load(server: &Server, variant: Variant, scale: u64) {
    server.reset(variant);
    initialise(server, "t", scale);
    // pgbench always gives a fillfactor, which would take the place of wal_delta's default reserve.
    let change =
        variant.fillfactor().map_or("RESET (fillfactor)".to_owned(), |it| format!("SET (fillfactor = {it})"));
    for table in ["accounts", "tellers", "branches"] {
        server.run(&format!("ALTER TABLE pgbench_{table} {change}"));
    }
    initialise(server, "G", scale);
}

/// [`load`], with vacuum, keys and a checkpoint after it.
pub fn set_up(server: &Server, variant: Variant, scale: u64) {
    load(server, variant, scale);
    initialise(server, "vp", scale);
    server.run("CHECKPOINT");
}

fn initialise(server: &Server, steps: &str, scale: u64) {
    server.tool("pgbench").args(["--initialize", "-I", steps, &format!("--scale={scale}")]).run();
}

fn command(server: &Server) -> Command {
    let mut pgbench = server.tool("pgbench");
    pgbench.arg("--no-vacuum");
    pgbench
}

/// Runs a script from one client. The same arguments give the same statements.
pub fn run_script(server: &Server, script: &str, transactions: u64, seed: u64) {
    let path = server.write_file("script.sql", script);
    command(server)
        .args([&format!("--random-seed={seed}"), &format!("--transactions={transactions}"), "--file"])
        .arg(path)
        .run();
}

/// Runs TPC-B from one client. The same arguments give the same statements.
pub fn run_counted(server: &Server, transactions: u64, seed: u64) {
    let args = [format!("--transactions={transactions}"), format!("--random-seed={seed}")];
    command(server).arg("--protocol=prepared").args(args).run();
}

pub struct Transaction {
    /// In seconds since 1970.
    pub ended: f64,
    pub milliseconds: f64,
}

pub struct Timed {
    pub per_second: f64,
    pub transactions: Vec<Transaction>,
}

/// How long, and how hard, to run TPC-B.
#[derive(Clone, Copy)]
pub struct Pace {
    pub clients: usize,
    pub seconds: u32,
    /// Transactions per second; without it, as many as the server takes.
    pub rate: Option<u32>,
}

impl Display for Pace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} s", self.seconds)?;
        self.rate.map_or(Ok(()), |rate| write!(f, " at {rate} a second"))
    }
}

/// Runs TPC-B for a fixed time.
pub fn run_timed(server: &Server, Pace { clients, seconds, rate }: Pace) -> Timed {
    let logs = server.create_dir("latencies");
    let threads =
        clients.min(std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)));
    let mut pgbench = command(server);
    pgbench.args([format!("--client={clients}"), format!("--jobs={threads}"), format!("--time={seconds}")]);
    pgbench.args(rate.map(|rate| format!("--rate={rate}")));
    let output = pgbench.args(["--protocol=prepared", "--log", "--log-prefix=latencies/thread"]).run();

    let mut transactions = Vec::new();
    for entry in fs::read_dir(&logs).expect("pgbench's logs").flatten() {
        let log = fs::read_to_string(entry.path()).expect("pgbench's log");
        transactions
            .extend(log.lines().map(|line| parse(line).unwrap_or_else(|| panic!("pgbench logged {line}"))));
    }
    fs::remove_dir_all(logs).expect("the logs can be removed");
    Timed { per_second: number_after(&output, "tps ="), transactions }
}

fn parse(line: &str) -> Option<Transaction> {
    let fields: Vec<f64> = line.split(' ').map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let [_client, _number, microseconds, _script, second, microsecond, ..] = fields[..] else { return None };
    Some(Transaction { ended: second + microsecond / 1e6, milliseconds: microseconds / 1e3 })
}

/// The number that follows `label` in a tool's output.
pub fn number_after(output: &str, label: &str) -> f64 {
    let number = output.split_once(label).and_then(|(_, rest)| {
        rest.trim_start().split(|c: char| !c.is_ascii_digit() && c != '.').next()?.parse().ok()
    });
    number.unwrap_or_else(|| panic!("no number after \"{label}\" in:\n{output}"))
}

/// The 99th percentile of latency, in milliseconds.
pub fn slowest_percent<'a>(transactions: impl Iterator<Item = &'a Transaction>) -> f64 {
    let mut latencies: Vec<f64> = transactions.map(|transaction| transaction.milliseconds).collect();
    assert!(!latencies.is_empty(), "no transaction ended in time; give more --seconds");
    let rank = (latencies.len() * 99).div_ceil(100);
    *latencies.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}
