//! The random statements of the differential test. None has a result that depends on row order.

use fastrand::Rng;

const IDS: u32 = 120;

pub const SCHEMA: &str = "
    CREATE FUNCTION noise(seed int, len int) RETURNS text IMMUTABLE LANGUAGE sql
        RETURN (SELECT left(string_agg(md5(seed || ':' || i), '' ORDER BY i), len) FROM generate_series(0, len / 32) i);
    CREATE TABLE item (id int PRIMARY KEY, rank int, amount bigint, code char(20), note text, body text);
    CREATE INDEX item_rank ON item (rank);
    CREATE TABLE part (id int PRIMARY KEY, item int REFERENCES item ON UPDATE CASCADE ON DELETE CASCADE);
    INSERT INTO item SELECT i, i % 7, 0, 'c', noise(i, i * 3), CASE WHEN i % 9 = 0 THEN noise(i, 9000) END
    FROM generate_series(1, 100) i";

pub const CONTENTS: [&str; 2] = ["SELECT id, md5(item::text) FROM item", "SELECT * FROM part"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Idle,
    Open { savepoints: u32, failed: bool },
}

pub struct Statement {
    pub sql: String,
    pub many_rows: bool,
    /// The state after success, if the statement controls the transaction.
    leads_to: Option<State>,
}

impl State {
    pub fn after(self, statement: &Statement, succeeded: bool) -> State {
        match (statement.leads_to, self) {
            (Some(next), _) => next,
            (None, State::Open { savepoints, .. }) => State::Open { savepoints, failed: !succeeded },
            (None, State::Idle) => State::Idle,
        }
    }
}

impl Statement {
    pub fn plain(sql: impl Into<String>) -> Statement {
        Statement { sql: sql.into(), many_rows: false, leads_to: None }
    }

    fn over_many_rows(sql: String) -> Statement {
        Statement { many_rows: true, ..Statement::plain(sql) }
    }

    fn control(sql: &str, next: State) -> Statement {
        Statement { leads_to: Some(next), ..Statement::plain(sql) }
    }
}

pub fn random(state: State, rng: &mut Rng) -> Statement {
    let open = |savepoints| State::Open { savepoints, failed: false };
    match (state, rng.u32(..100)) {
        (State::Idle, 0..12) => Statement::control("BEGIN", open(0)),
        (State::Idle, 12..17) => Statement::control("BEGIN ISOLATION LEVEL REPEATABLE READ", open(0)),
        (State::Idle, 17..23) => Statement::plain(maintenance(rng)),
        (State::Open { savepoints: 0, failed: true }, _) => Statement::control("ROLLBACK", State::Idle),
        (State::Open { savepoints, failed: true }, _)
        | (State::Open { savepoints: savepoints @ 1.., .. }, 0..6) => {
            Statement::control("ROLLBACK TO s", open(savepoints))
        }
        (State::Open { savepoints: savepoints @ 1.., .. }, 6..9) => {
            Statement::control("RELEASE s", open(savepoints - 1))
        }
        (State::Open { savepoints, .. }, 9..19) => Statement::control("SAVEPOINT s", open(savepoints + 1)),
        (State::Open { .. }, 19..29) => Statement::control("COMMIT", State::Idle),
        (State::Open { .. }, 29..32) => Statement::control("ROLLBACK", State::Idle),
        (_, 32..50) => read(rng),
        _ => write(rng),
    }
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Half the time one of a few rows, so that sessions meet.
fn id(rng: &mut Rng) -> u32 {
    let last = if rng.bool() { 8 } else { IDS };
    rng.u32(1..=last)
}

fn maintenance(rng: &mut Rng) -> &'static str {
    // Truncation is left out of most, as it waits for seconds while another session has the table.
    pick(
        rng,
        &[
            "CHECKPOINT",
            "VACUUM (TRUNCATE off) item, part",
            "VACUUM (TRUNCATE off) item",
            "VACUUM (TRUNCATE off, FREEZE) item",
            "VACUUM (TRUNCATE off, INDEX_CLEANUP off) item",
            "ANALYZE item",
            "VACUUM FULL item",
            "CLUSTER item USING item_rank",
            "REINDEX INDEX item_rank",
            "ALTER TABLE item ADD COLUMN extra int DEFAULT 7",
            "ALTER TABLE item DROP COLUMN extra",
            "ALTER TABLE item ALTER body SET STORAGE external",
            "ALTER TABLE item ALTER body SET STORAGE extended",
            "ALTER TABLE item SET (fillfactor = 100)",
            "ALTER TABLE item RESET (fillfactor)",
        ],
    )
}

fn read(rng: &mut Rng) -> Statement {
    let (id, rank) = (id(rng), rng.u32(..7));
    let mode = pick(rng, &["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"]);
    let patience = pick(rng, &["", "NOWAIT", "SKIP LOCKED"]);
    let only = |scan: &str| {
        let set = |kind: &&str| format!("SET LOCAL enable_{kind} = {};", scan.contains(kind));
        ["seqscan", "indexscan", "indexonlyscan", "bitmapscan"].iter().map(set).collect::<String>()
    };
    Statement::plain(match rng.u32(..8) {
        0 => format!("{} {}", only("seqscan"), pick(rng, &CONTENTS)),
        1 => format!("{} SELECT id, md5(item::text) FROM item WHERE rank = {rank}", only("indexscan")),
        2 => format!(
            "{} SELECT id, amount, substr(body, 3000, 9) FROM item WHERE rank <= {rank}",
            only("bitmapscan")
        ),
        3 => format!("{} SELECT id FROM item WHERE id > {id}", only("indexscan indexonlyscan")),
        4 => format!("SELECT id FROM item WHERE rank = {rank} ORDER BY id LIMIT 3 FOR {mode} {patience}"),
        _ => format!("SELECT id, amount FROM item WHERE id = {id} FOR {mode} {patience}"),
    })
}

fn assignment(rng: &mut Rng) -> String {
    let (seed, short, long) = (rng.u32(..1000), rng.u32(..600), rng.u32(1500..20000));
    match rng.u32(..12) {
        0 => format!("rank = {}", rng.u32(..7)),
        1 => format!("note = noise({seed}, {short})"),
        2 => format!("note = NULL, code = '{seed}'"),
        3 => format!("body = noise({seed}, {long})"),
        4 => format!("body = repeat(noise({seed}, 90), {short})"),
        5 | 6 => format!("body = overlay(item.body PLACING '{seed}' FROM {short} + 1 FOR 2)"),
        7 => "body = item.body || ''".to_owned(),
        8 => "note = item.body, body = item.note".to_owned(),
        _ => format!("amount = item.amount + {seed}"),
    }
}

fn write(rng: &mut Rng) -> Statement {
    let (id, other, set) = (id(rng), id(rng), assignment(rng));
    let values =
        format!("(id, rank, amount, note) VALUES ({id}, {}, 0, noise({id}, {}))", id % 7, rng.u32(..4000));
    Statement::plain(match rng.u32(..20) {
        0 => format!("INSERT INTO item {values}"),
        1 => format!("INSERT INTO item {values} ON CONFLICT DO NOTHING"),
        2..5 => format!("INSERT INTO item {values} ON CONFLICT (id) DO UPDATE SET {set} RETURNING xmax = 0"),
        5 => format!(
            "MERGE INTO item USING (SELECT {id} AS key) source ON id = key
             WHEN MATCHED THEN UPDATE SET {set} WHEN NOT MATCHED THEN INSERT {values}"
        ),
        6 => return Statement::over_many_rows(format!("DELETE FROM item WHERE id = {id} RETURNING amount")),
        7 => return Statement::over_many_rows(format!("UPDATE item SET id = {other} WHERE id = {id}")),
        8 | 9 => format!("INSERT INTO part VALUES ({}, {id})", rng.u32(..IDS)),
        10 => format!("DELETE FROM part WHERE id = {}", rng.u32(..IDS)),
        11 => {
            return Statement::over_many_rows(format!(
                "UPDATE item SET {set} WHERE id BETWEEN {id} AND {id} + 15"
            ));
        }
        12 => format!("UPDATE item SET body = (SELECT body FROM item WHERE id = {other}) WHERE id = {id}"),
        _ => format!("UPDATE item SET {set} WHERE id = {id} RETURNING amount, md5(body)"),
    })
}
