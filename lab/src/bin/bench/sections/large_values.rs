//! The time to edit, read and replace a 33 kB jsonb.

use lab::Sql;

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME};
use crate::report::Goal;
use crate::server::{self, Server};
use crate::workload::Workload;

const EDIT: &str =
    "UPDATE docs SET body = jsonb_set(body, ARRAY['field_' || 1 + turn * 37 % 800], to_jsonb(turn))";
const READ: &str = "PERFORM count(body -> 'field_400') FROM docs, generate_series(1, 5)";
/// Two sets of documents of about the same size, with keys and values of their own.
const UNRELATED: &str = "
    CREATE TABLE unrelated (id bigint, turn int, body jsonb) USING heap;
    ALTER TABLE unrelated ALTER body SET STORAGE external;
    INSERT INTO unrelated SELECT id, turn, (
        SELECT jsonb_object_agg(translate(reverse(key), 'field', md5(turn::text)), md5(turn || value)::varchar(24))
        FROM jsonb_each_text(body))
    FROM docs, generate_series(0, 1) turn";
const REPLACE: &str =
    "UPDATE docs SET body = (SELECT body FROM unrelated u WHERE u.id = docs.id AND u.turn = turns.turn % 2)";

fn repeated(turns: u64, statement: &str) -> String {
    format!("DO $$ BEGIN <<turns>> FOR turn IN 1..{turns} LOOP {statement}; END LOOP; END $$")
}

pub fn run(bench: &mut Bench) {
    let (server, workload) = (Server::start(bench, server::builder()), Workload::named("toast-jsonb-key"));
    let (turns, edits) = (bench.size(10, 2), repeated(20, EDIT));
    let cases = [
        ("small edit", "SELECT", EDIT, 0.66),
        ("read after twenty edits", &edits, READ, 1.2),
        ("unrelated value", UNRELATED, REPLACE, 1.25),
    ];
    for (name, preparation, statement, limit) in cases {
        let case = bench.case(name, &format!("{turns} passes over {} values", workload.rows));
        case.variants(Variant::TIMED).rounds(5).goals([Goal::at_most(TIME, limit)]).run(|variant| {
            workload.set_up(&server, variant);
            server.run(preparation);
            server.run("VACUUM docs");
            let sql = repeated(turns, statement);
            meter::measure(&mut server.connect(), turns * workload.rows, |client| client.run(&sql))
        });
    }
}
