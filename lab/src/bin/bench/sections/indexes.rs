//! A table with four B-trees: on a serial number, a random UUID, an integer with duplicates, and a time.

use crate::case::{Bench, Variant};
use crate::report::Goal;
use crate::sections::redo;
use crate::server::{self, Server};
use crate::turns;
use crate::workload::Stretches;

const SIZE: &str = "the indexes' size, kB";
/// Of the four together.
const ROWS_PER_LEAF: u64 = 80;

const TABLE: &str = "
    CREATE TABLE events (id bigint PRIMARY KEY, key uuid UNIQUE, owner int, seen timestamptz, note text) :storage;
    CREATE INDEX ON events (owner);
    CREATE INDEX ON events (seen);
    INSERT INTO events SELECT i, md5(i::text)::uuid, abs(hashint4(i)) % 5000, moment(i), repeat(md5(i::text), 3)
    FROM generate_series(1, :rows) i";
const INSERT: &str = "INSERT INTO events
    VALUES (:rows + i, md5('new' || i)::uuid, abs(hashint4(i)) % 5000, moment(:rows + i), repeat(md5(i::text), 3))";
const UPDATE: &str = "UPDATE events SET seen = moment(abs(hashint4(-i)) % :rows) WHERE id = :any_row";
const LOOKUP: &str = "PERFORM note FROM events WHERE key = md5((:any_row)::text)::uuid";
/// Updates come before lookups, which then meet the dead entries.
const STEPS: [(&str, &str); 3] = [
    ("CPU of an insert, ns", INSERT),
    ("CPU of an indexed update, ns", UPDATE),
    ("CPU of a lookup, ns", LOOKUP),
];

pub fn run(bench: &mut Bench) {
    cpu_and_size(bench);
    replay(bench);
}

fn set_up(server: &Server, variant: Variant, rows: u64) {
    server.reset(variant);
    server.run(&TABLE.replace(":storage", &variant.storage()).replace(":rows", &rows.to_string()));
    server.run("VACUUM ANALYZE events");
}

fn cpu_and_size(bench: &mut Bench) {
    let rows = bench.size(100_000, 10_000);
    let stretches = Stretches { rows, count: 20, length: rows / 100 };
    let server = Server::start(bench, server::builder());
    let goals = STEPS.iter().map(|step| step.0).chain([SIZE]).map(|metric| Goal::at_most(metric, 1.0));
    let trial = turns::trial(
        &server,
        |variant| set_up(&server, variant, rows),
        |turns| {
            for (metric, statement) in STEPS {
                turns.stretches(&stretches, statement);
                turns.note_cpu(metric, stretches.transactions());
            }
            turns.note_value(SIZE, "SELECT pg_indexes_size('events')::float8 / 1024");
        },
    );
    let case = bench.case("CPU and size", &stretches.to_string());
    case.variants(Variant::UNTUNED).rounds(9).goals(goals).run(trial);
}

fn replay(bench: &mut Bench) {
    let rows = bench.size(400_000, 20_000);
    let stretches = Stretches { rows, count: 10, length: rows / 100 };
    let statement = format!("IF i % 2 = 0 THEN {INSERT}; ELSE {UPDATE}; END IF");
    redo::compare_replay(
        bench,
        &redo::Replay {
            cases: &[("replay, warm cache", false), ("replay, evicted cache", true)],
            variants: Variant::UNTUNED,
            about: format!("inserts and indexed updates in turn; {stretches}"),
            transactions: stretches.transactions(),
            buffers: rows / ROWS_PER_LEAF / 5,
            set_up: &|server, variant| set_up(server, variant, rows),
            work: &|server| stretches.run(&mut server.connect(), &statement),
        },
    );
}
