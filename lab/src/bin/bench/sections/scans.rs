//! Reading, with checksums on and every table at fillfactor 100.

use lab::Sql;

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME};
use crate::report::Goal;
use crate::server::{self, Server};

const VARIANTS: [Variant; 3] = [Variant::Heap, Variant::HeapAgain, Variant::WalDelta];
const SPEED: &str = "speed, rows/ms";
const ROW_BYTES: u64 = 128;

struct Scan {
    /// As `EXPLAIN` prints it.
    node: &'static str,
    /// The planner settings that stay on.
    enabled: &'static [&'static str],
    column: &'static str,
    /// It reads one row in this many.
    one_in: u64,
}

const SCANS: [Scan; 4] = [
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
        server.reset(Variant::Heap);
        VARIANTS.into_iter().for_each(|variant| create(&server, variant, rows));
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

/// The key is a permutation of the row numbers, so that index order is not table order.
fn create(server: &Server, variant: Variant, rows: u64) {
    let (table, access_method) = (table(variant), variant.access_method());
    server.run(&format!(
        "CREATE TABLE {table} (key int, amount int, filler char(88))
             USING {access_method} WITH (fillfactor = 100);
         CREATE INDEX ON {table} (key);
         INSERT INTO {table} SELECT i * 7919::bigint % {rows}, i, '' FROM generate_series(1, {rows}) i"
    ));
    server.run(&format!("ANALYZE {table}"));
}

fn compare(bench: &mut Bench, server: &Server, name: &str, scan: &Scan, rows: u64) {
    let read = rows / scan.one_in;
    let query = |variant| format!("SELECT sum({}) FROM {} WHERE key < {read}", scan.column, table(variant));
    let mut client = server.connect();
    for kind in ["seqscan", "indexscan", "indexonlyscan", "bitmapscan"] {
        client.run(&format!("SET enable_{kind} = {}", scan.enabled.contains(&kind)));
    }
    // This also warms the caches and sets hints. The first scan has a section of its own.
    let sums = VARIANTS.map(|variant| {
        let plan = client.lines(&format!("EXPLAIN {}", query(variant))).join("\n");
        assert!(plan.contains(&format!("->  {} ", scan.node)), "the plan is not a {}:\n{plan}", scan.node);
        client.value::<i64>(&query(variant))
    });
    assert!(sums.iter().all(|&sum| sum == sums[0]), "the variants' sums differ: {sums:?}");
    client.run("CHECKPOINT");

    let case = bench.case(name, &format!("{read} of {rows} rows of {ROW_BYTES} B"));
    case.variants(&VARIANTS).rounds(9).goals([Goal::at_least(SPEED, 0.95)]).run(|variant| {
        let sample = meter::measure(&mut client, read, |client| client.run(&query(variant)));
        let as_speed =
            |(metric, value)| if metric == TIME { (SPEED, read as f64 / value) } else { (metric, value) };
        sample.into_iter().map(as_speed).collect()
    });
}
