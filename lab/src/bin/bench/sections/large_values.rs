//! The time to edit, read and replace a 33 kB jsonb, against heap with the same compression.

use lab::Sql;

use crate::case::{Bench, Variant};
use crate::meter::{self, TIME};
use crate::report::Goal;
use crate::server::{self, Server};
use crate::workload::Workload;

const EDIT: &str =
    "UPDATE docs SET body = jsonb_set(body, ARRAY['field_' || 1 + turn * 37 % 800], to_jsonb(turn))";
const READ: &str = "FOR again IN 1..5 LOOP PERFORM count(body -> 'field_400') FROM docs; END LOOP";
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

/// The name, what prepares it, its statement, and the most of heap's time that it should take with pglz and with lz4.
type Task = (&'static str, fn() -> String, &'static str, [f64; 2]);

const TASKS: [Task; 3] = [
    ("small edit", String::new, EDIT, [0.66, 1.0]),
    ("read after twenty edits", || repeated(20, EDIT), READ, [1.2, 1.2]),
    ("unrelated value", || UNRELATED.to_owned(), REPLACE, [1.25, 1.25]),
];

/// A task with one method of compression.
pub struct Trial {
    pub name: String,
    task: Task,
    method: &'static str,
    limit: f64,
    workload: Workload,
    turns: u64,
}

impl Trial {
    /// Those that the server has the methods for.
    pub fn all(server: &Server, turns: u64) -> Vec<Trial> {
        let offered: Vec<String> =
            server.value("SELECT enumvals FROM pg_settings WHERE name = 'default_toast_compression'");
        let trial = |task: Task, (method, limit): (&'static str, f64)| {
            let (name, workload) = (format!("{}, {method}", task.0), Workload::named("toast-jsonb-key"));
            Trial { name, task, method, limit, workload, turns }
        };
        let with_each_method =
            |task: Task| ["pglz", "lz4"].into_iter().zip(task.3).map(move |it| trial(task, it));
        TASKS
            .into_iter()
            .flat_map(with_each_method)
            .filter(|it| offered.contains(&it.method.to_owned()))
            .collect()
    }

    pub fn conditions(&self) -> String {
        format!("{} passes over {} values", self.turns, self.workload.rows)
    }

    pub fn operations(&self) -> u64 {
        self.turns * self.workload.rows
    }

    /// Returns the statement to measure.
    pub fn set_up(&self, server: &Server, variant: Variant) -> String {
        self.workload.set_up(server, variant);
        let (method, (_, preparation, statement, _)) = (self.method, self.task);
        server.run(&format!(
            "ALTER TABLE docs ALTER body SET COMPRESSION {method};
             CREATE TEMP TABLE loaded USING heap AS TABLE docs; TRUNCATE docs;
             INSERT INTO docs SELECT id, updated_at, body::text::jsonb FROM loaded"
        ));
        server.run(&preparation());
        server.run("VACUUM docs");
        repeated(self.turns, statement)
    }
}

pub fn run(bench: &mut Bench) {
    let server = Server::start(bench, server::builder());
    for trial in Trial::all(&server, bench.size(10, 2)) {
        let case = bench.case(&trial.name, &trial.conditions()).variants(Variant::UNTUNED).rounds(5);
        case.goals([Goal::at_most(TIME, trial.limit)]).run(|variant| {
            let sql = trial.set_up(&server, variant);
            meter::measure(&mut server.connect(), trial.operations(), |client| client.run(&sql))
        });
    }
}
