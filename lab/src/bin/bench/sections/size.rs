//! What the default reserve, and never moving rows, cost in space.

use crate::case::{Bench, Variant};
use crate::pgbench;
use crate::report::Goal;
use crate::server::{self, Server};

const LOADED: &str = "after the load, B/row";
const UPDATED: &str = "after ten updates per row, B/row";
/// The tuple header, two integers and a text's header.
const FIXED_BYTES: u64 = 36;
/// Wider rows are reported with no goal.
const WIDEST_WITH_GOAL: u64 = 500;

pub fn run(bench: &mut Bench) {
    let rows: u64 = bench.size(20_000, 500);
    let server =
        Server::start(bench, server::builder().set("autovacuum", "on").set("autovacuum_naptime", "1s"));
    let bytes_per_row = || server.value::<i64>("SELECT pg_relation_size('t')") as f64 / rows as f64;
    let script = format!("\\set id random(1, {rows})\nUPDATE t SET version = version + 1 WHERE id = :id;");
    for width in [50, 200, 500, 1000, 2000] {
        let goals = [LOADED, UPDATED].map(|it| Goal::at_most(it, 1.1)).into_iter();
        let case = bench.case(&format!("{width} B rows"), &format!("{rows} rows, autovacuum every second"));
        case.variants(Variant::COUNTED).rounds(1).goals(goals.filter(|_| width <= WIDEST_WITH_GOAL)).run(
            |variant| {
                server.reset(variant);
                server.run(&format!(
                    "CREATE TABLE t (id int PRIMARY KEY, version int, body text) {};
                 INSERT INTO t SELECT i, 0, rpad('', {}, md5(i::text)) FROM generate_series(1, {rows}) i",
                    variant.storage(),
                    width - FIXED_BYTES
                ));
                let loaded = bytes_per_row();
                pgbench::run_script(&server, &script, 10 * rows, 1);
                vec![(LOADED, loaded), (UPDATED, bytes_per_row())]
            },
        );
    }
}
