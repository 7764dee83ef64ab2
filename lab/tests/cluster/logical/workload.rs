//! A seeded list of statements that has every kind of change, on a table for every replica identity.

use std::path::Path;

use fastrand::Rng;

/// Consumers can find a row of these by its old values.
pub const IDENTIFIED: [&str; 4] = ["keyed", "whole", "named", "parted"];
const TABLES: [&str; 5] = ["keyed", "whole", "named", "parted", "anonymous"];

pub const SCHEMA: &str = "
    CREATE TABLE keyed (id int PRIMARY KEY, name text NOT NULL, n int, code char(40), note text, body text);
    CREATE TABLE whole (LIKE keyed INCLUDING ALL);
    ALTER TABLE whole REPLICA IDENTITY FULL;
    CREATE TABLE named (LIKE keyed INCLUDING ALL, CONSTRAINT names UNIQUE (name));
    ALTER TABLE named REPLICA IDENTITY USING INDEX names;
    CREATE TABLE parted (LIKE keyed INCLUDING ALL) PARTITION BY HASH (id);
    CREATE TABLE part_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE part_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE anonymous (LIKE keyed INCLUDING ALL);
    ALTER TABLE anonymous REPLICA IDENTITY NOTHING;";

pub struct Workload<'a> {
    rng: Rng,
    /// Where the server may write the file for COPY.
    folder: &'a Path,
    /// Every row's key and name come from this counter, so that no statement fails.
    unused: u32,
    /// The keys given out for each of `TABLES`; some rows have gone since.
    keys: [Vec<u32>; TABLES.len()],
}

impl<'a> Workload<'a> {
    pub fn new(folder: &'a Path) -> Workload<'a> {
        Workload { rng: Rng::with_seed(lab::seed()), folder, unused: 0, keys: Default::default() }
    }

    /// Queries to send one by one. The first ones fill each table in a transaction too large for memory.
    pub fn queries(&mut self, transactions: usize) -> Vec<String> {
        let mut queries: Vec<_> =
            (0..TABLES.len()).map(|table| self.copy(table, 40, "noise(i, 3000)")).collect();
        for _ in 0..transactions {
            let body = self.statements(0);
            match self.rng.u32(..20) {
                0 => queries.push(format!("BEGIN; {body} ROLLBACK")),
                1 | 2 => {
                    let end = self.pick(&["COMMIT", "COMMIT", "ROLLBACK"]);
                    // Core's subscriber cannot commit a prepared transaction that published nothing.
                    let published = self.copy(0, 1, "NULL");
                    queries.extend([
                        format!("BEGIN; {body} {published}; PREPARE TRANSACTION 'p'"),
                        format!("{end} PREPARED 'p'"),
                    ]);
                }
                3 => queries.extend([self.maintenance(), format!("BEGIN; {body} COMMIT")]),
                _ => queries.push(format!("BEGIN; {body} COMMIT")),
            }
        }
        queries
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn maintenance(&mut self) -> String {
        let table = self.pick(&TABLES);
        match self.rng.u32(..5) {
            0 => format!("VACUUM FULL {table}"),
            1 => format!("CLUSTER {table} USING {table}_pkey"),
            2 => "CHECKPOINT".to_owned(),
            // Truncation shows as an empty transaction, and whether it happens depends on where rows lie.
            _ => format!("VACUUM (TRUNCATE off, FREEZE {}) {table}", self.rng.bool()),
        }
    }

    fn statements(&mut self, depth: u32) -> String {
        let statement = |this: &mut Self| match this.rng.u32(..6) {
            0 if depth < 3 => {
                let (body, undo) = (this.statements(depth + 1), this.pick(&["", "ROLLBACK TO s;"]));
                format!("SAVEPOINT s; {body} {undo} RELEASE s;")
            }
            _ => this.statement() + ";",
        };
        (0..self.rng.u32(1..5)).map(|_| statement(self)).collect()
    }

    fn statement(&mut self) -> String {
        let at = self.rng.usize(..TABLES.len());
        let (table, id) = (TABLES[at], self.keys[at][self.rng.usize(..self.keys[at].len())]);
        let (name, note, body) = (self.name(), self.value(), self.value());
        let some = format!("id BETWEEN {id} AND {}", id + self.rng.u32(..4));
        match self.rng.u32(..100) {
            0..12 => format!("INSERT INTO {table} VALUES ({}, {name}, 0, 'new', {note}, {body})", self.key(at)),
            12..16 => {
                let rows = self.rng.u32(1..30);
                self.copy(at, rows, &format!("CASE WHEN i % 7 = 0 THEN {body} ELSE noise(i, 300) END"))
            }
            16..30 => format!("UPDATE {table} SET n = n + 1 WHERE {some}"),
            30..42 => format!("UPDATE {table} SET body = {body}, code = NULL WHERE {some}"),
            42..48 => format!("UPDATE {table} SET note = {note} WHERE {some}"),
            48..53 => format!("UPDATE {table} SET body = body || 'more' WHERE {some}"),
            53..57 => format!("UPDATE {table} SET body = body || '', name = name || '' WHERE {some}"),
            57..65 => format!("UPDATE {table} SET id = {} WHERE id = {id}", self.key(at)),
            65..71 => format!("UPDATE {table} SET name = {name} WHERE id = {id}"),
            71..79 => format!("DELETE FROM {table} WHERE {some}"),
            79..88 => {
                let id = if self.rng.bool() { id } else { self.key(at) };
                let action = self.pick(&["NOTHING", "UPDATE SET body = excluded.body", "UPDATE SET n = 5"]);
                format!("INSERT INTO {table} VALUES ({id}, {name}, 0, '', NULL, {body}) ON CONFLICT (id) DO {action}")
            }
            88..94 => format!(
                "MERGE INTO {table} t USING (VALUES ({id}), ({}), ({})) s (id) ON t.id = s.id
                 WHEN MATCHED AND t.n % 2 = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET note = {note}
                 WHEN NOT MATCHED THEN INSERT VALUES (s.id, {name} || '/' || s.id, 1, 'merged', NULL, {body})",
                self.keys[at].iter().copied().rfind(|&other| other != id).expect("the table was filled"),
                self.key(at),
            ),
            94..97 => format!("SELECT FROM {table} WHERE {some} FOR {}", self.pick(&["UPDATE", "KEY SHARE"])),
            97..99 => format!("ALTER TABLE {table} ALTER n TYPE {}", self.pick(&["int", "bigint"])),
            _ => format!("TRUNCATE {table}; {}", self.copy(at, 20, "'after truncation'")),
        }
    }

    fn key(&mut self, table: usize) -> u32 {
        self.unused += 1;
        self.keys[table].push(self.unused);
        self.unused
    }

    /// Some names are long enough to be compressed or to go out of line, yet fit in an index.
    fn name(&mut self) -> String {
        self.unused += 1;
        let rest = self.pick(&["''", "''", "noise(1, 900)", "noise(1, 2300)", "repeat('name', 900)"]);
        format!("'name {} ' || {rest}", self.unused)
    }

    fn value(&mut self) -> String {
        let seed = self.rng.u16(..);
        match self.rng.u32(..40) {
            0..6 => "NULL".to_owned(),
            6..20 => format!("noise({seed}, {})", self.rng.u32(..200)),
            20..26 => format!("noise({seed}, {})", self.rng.u32(800..2200)),
            26..30 => format!("repeat('{seed} compresses in line ', 300)"),
            30..33 => format!("repeat(noise({seed}, 200) || repeat('-', 200), 300)"),
            33..39 => format!("noise({seed}, {})", self.rng.u32(2200..12_000)),
            _ => format!("noise({seed}, 70000)"),
        }
    }

    fn copy(&mut self, table: usize, rows: u32, body: &str) -> String {
        let keys: Vec<_> = (0..rows).map(|_| self.key(table)).collect();
        let (table, file) = (TABLES[table], self.folder.join("rows.copy"));
        format!(
            "COPY (SELECT i, 'row ' || i, 0, 'copied', NULL, {body} FROM unnest(ARRAY{keys:?}) i) TO '{0}';
             COPY {table} FROM '{0}'",
            file.display()
        )
    }
}
