//! The parts of the benchmark that can be run one by one.

mod applications;
mod indexes;
mod instructions;
mod large_values;
mod loads;
mod maintenance;
mod redo;
mod scans;
mod size;
mod small_writes;
mod throughput;
mod updates;

use crate::case::Bench;

pub struct Section {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&mut Bench),
}

const LONG_CHECKPOINTS: &str = "long-checkpoints";
const INSTRUCTIONS: &str = "instructions";
/// The first takes hours, and the second needs Valgrind.
const ONLY_WHEN_NAMED: [&str; 2] = [LONG_CHECKPOINTS, INSTRUCTIONS];

impl Section {
    pub fn is_among(&self, names: &[String]) -> bool {
        if names.is_empty() {
            !ONLY_WHEN_NAMED.contains(&self.name)
        } else {
            names.iter().any(|name| name == self.name)
        }
    }
}

const fn section(name: &'static str, about: &'static str, run: fn(&mut Bench)) -> Section {
    Section { name, about, run }
}

pub const SECTIONS: &[Section] = &[
    section("tpcc", "WAL and speed of TPC-C", applications::tpcc),
    section("applications", "WAL and speed of an ORM's schema and of a job queue", applications::others),
    section("sysbench", "WAL and speed of sysbench's OLTP tests", applications::sysbench),
    section("oltp", "WAL of single-row updates", |bench| updates::single_row(bench, "oltp-")),
    section("toast", "WAL of updates to large values", |bench| updates::single_row(bench, "toast-")),
    section("large-values", "time to edit, read and replace large values", large_values::run),
    section("logical", "WAL with wal_level = logical", |bench| updates::single_row(bench, "logical-")),
    section("curve", "WAL by updates per page per checkpoint", updates::curve),
    section("cold-updates", "CPU of each row's first update since a checkpoint", updates::cold),
    section("indexes", "CPU, size and replay with four B-trees", indexes::run),
    section("cycle", "WAL of indexed updates, up to the vacuum that autovacuum would run", updates::cycle),
    section("bulk", "updates of every row", updates::bulk),
    section("loads", "COPY, CREATE TABLE AS, and inserts into vacuumed pages", loads::run),
    section(INSTRUCTIONS, "the work of bulk, loads and scans, counted by Valgrind", instructions::run),
    section("scans", "sequential, index, index-only and bitmap scans", scans::run),
    section("pgbench", "TPC-B with fsync and frequent checkpoints", throughput::pgbench),
    section("slow-standby", "TPC-B with a synchronous standby at 10 Mbit/s", throughput::slow_standby),
    section("freeze", "VACUUM FREEZE after a checkpoint", maintenance::freeze),
    section("first-scan", "the first scan after a load and a checkpoint", maintenance::first_scan),
    section("recovery", "crash recovery", redo::recovery),
    section("restore", "restoring a base backup that was taken under load", redo::restore),
    section("replay", "a standby's replay of tables that are not cached", redo::replay),
    section("size", "table size after a load and after updates", size::run),
    section("growth", "time per row and memory at ten times the rows", maintenance::growth),
    section("small-writes", "TPC-B with and without wal_delta_writes.so", small_writes::run),
    section(LONG_CHECKPOINTS, "TPC-B at scale 300 with 15-minute checkpoints", throughput::long_checkpoints),
];
