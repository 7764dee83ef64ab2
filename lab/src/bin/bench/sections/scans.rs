//! Reading, with checksums on and every table at fillfactor 100.

use lab::Sql;
use lab::postgres::Client;

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME};
use crate::report::Goal;
use crate::server::{self, Server};

const SPEED: &str = "speed, rows/ms";
const ROW_BYTES: u64 = 128;

pub struct Scan {
    /// As `EXPLAIN` prints it.
    pub node: &'static str,
    /// The planner settings that stay on.
    enabled: &'static [&'static str],
    column: &'static str,
    /// It reads one row in this many.
    pub one_in: u64,
}

pub const SCANS: [Scan; 4] = [
    Scan { node: "Seq Scan", enabled: &["seqscan"], column: "amount", one_in: 1 },
    Scan { node: "Index Scan", enabled: &["indexscan"], column: "amount", one_in: 5 },
    Scan { node: "Index Only Scan", enabled: &["indexscan", "indexonlyscan"], column: "key", one_in: 5 },
    Scan { node: "Bitmap Heap Scan", enabled: &["bitmapscan"], column: "amount", one_in: 5 },
];

fn table(variant: Variant) -> String {
    variant.label().replace(' ', "_")
}

pub fn run(bench: &mut Bench) {
    let rows = bench.size(2_000_000, 100_000);
    let table_kb = rows * ROW_BYTES / 1024;
    // Above four times a table's size, a sequential scan uses the cache and not a ring.
    for (place, buffers_kb) in [("in", table_kb * 6), ("beyond", table_kb / 10)] {
        let builder = server::builder().checksums(true).set("shared_buffers", &format!("{buffers_kb}kB"));
        let server = Server::start(bench, builder.set("work_mem", "64MB"));
        create_tables(&server, rows);
        for state in ["before", "after"] {
            if state == "after" {
                server.run("VACUUM");
            }
            for scan in &SCANS {
                let name = format!("{}, {place} shared_buffers, {state} VACUUM", scan.node);
                if bench.wants(&name) {
                    compare(bench, &server, &name, scan, rows);
                }
            }
        }
    }
}

/// One table for each variant. The key is a permutation of the row numbers, so that index order is not table order.
pub fn create_tables(server: &Server, rows: u64) {
    server.reset(Variant::Heap);
    for &variant in Variant::UNTUNED {
        let (table, access_method) = (table(variant), variant.access_method());
        server.run(&format!(
            "CREATE TABLE {table} (key int, amount int, filler char(88))
                 USING {access_method} WITH (fillfactor = 100);
             CREATE INDEX ON {table} (key);
             INSERT INTO {table} SELECT i * 7919::bigint % {rows}, i, '' FROM generate_series(1, {rows}) i"
        ));
        server.run(&format!("ANALYZE {table}"));
    }
    server.run("CHECKPOINT");
    let files: Vec<_> =
        Variant::UNTUNED.iter().map(|&variant| server.relation_path(&table(variant))).collect();
    meter::cache_alike(&files);
}

impl Scan {
    pub fn settings(&self) -> String {
        let kinds = ["seqscan", "indexscan", "indexonlyscan", "bitmapscan"];
        kinds.map(|kind| format!("SET enable_{kind} = {}; ", self.enabled.contains(&kind))).concat()
    }

    pub fn query(&self, variant: Variant, rows: u64) -> String {
        format!("SELECT sum({}) FROM {} WHERE key < {}", self.column, table(variant), rows / self.one_in)
    }

    pub fn conditions(&self, rows: u64) -> String {
        format!("{} of {rows} rows of {ROW_BYTES} B", rows / self.one_in)
    }

    /// Checks plans and results, which warms the caches and sets hints. The first scan has a section of its own.
    pub fn warm_up(&self, server: &Server, rows: u64) -> Client {
        let mut client = server.connect();
        client.run(&self.settings());
        let sum = |&variant: &Variant| {
            let plan = client.lines(&format!("EXPLAIN {}", self.query(variant, rows))).join("\n");
            assert!(
                plan.contains(&format!("->  {} ", self.node)),
                "the plan is not a {}:\n{plan}",
                self.node
            );
            client.value::<i64>(&self.query(variant, rows))
        };
        let sums: Vec<_> = Variant::UNTUNED.iter().map(sum).collect();
        assert!(sums.iter().all(|&sum| sum == sums[0]), "the variants' sums differ: {sums:?}");
        client.run("CHECKPOINT");
        client
    }
}

fn compare(bench: &mut Bench, server: &Server, name: &str, scan: &Scan, rows: u64) {
    let (mut client, read) = (scan.warm_up(server, rows), rows / scan.one_in);
    let case = bench.case(name, &scan.conditions(rows));
    case.variants(Variant::UNTUNED).rounds(9).goals([Goal::at_least(SPEED, 0.95)]).run(|variant| {
        let sample = meter::measure(&mut client, read, |client| client.run(&scan.query(variant, rows)));
        let as_speed =
            |(metric, value)| if metric == TIME { (SPEED, read as f64 / value) } else { (metric, value) };
        sample.into_iter().map(as_speed).collect()
    });
}
