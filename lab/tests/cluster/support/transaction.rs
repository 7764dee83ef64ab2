//! Random transactions on the ledger: their SQL, and what they must do to its rows.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

/// Writer `w` owns the rows whose ID is `w` modulo this, so writers share pages but not rows.
pub const WRITERS: usize = 4;
const IDS_PER_WRITER: usize = 800;
const NOTE_LENGTHS: Range<usize> = 40..300;
/// Random letters do not compress, so these go out of line.
const DOCUMENT_LENGTHS: Range<usize> = 2500..9000;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Indexed, so changing it makes an update reach the indexes.
    pub tag: i32,
    pub counter: i64,
    pub note: Arc<str>,
    pub document: Option<Arc<str>>,
}

pub type Rows = BTreeMap<i32, Row>;

/// The rows that a transaction leaves changed, with `None` for a deleted one.
pub type Effect = BTreeMap<i32, Option<Row>>;

pub fn apply(effect: &Effect, rows: &mut Rows) {
    for (&id, row) in effect {
        match row {
            Some(row) => rows.insert(id, row.clone()),
            None => rows.remove(&id),
        };
    }
}

/// The statements between `BEGIN` and the end of a transaction.
#[derive(Default)]
pub struct Transaction {
    pub sql: String,
    pub effect: Effect,
}

impl Transaction {
    /// Inserts most of a writer's rows.
    pub fn initial(writer: usize, rng: &mut Rng) -> Self {
        let mut transaction = Self::default();
        for slot in 0..IDS_PER_WRITER * 7 / 8 {
            transaction.insert(id_of(writer, slot), "", rng);
        }
        transaction
    }

    /// A few changes to `rows`, which are the writer's own.
    pub fn random(writer: usize, rows: &Rows, rng: &mut Rng) -> Self {
        let mut transaction = Self::default();
        for _ in 0..rng.usize(1..6) {
            // Half of all changes go to a few rows, whose updates then come as chains of deltas.
            let slots = if rng.bool() { 24 } else { IDS_PER_WRITER };
            let id = id_of(writer, rng.usize(..slots));
            if rng.usize(..10) == 0 {
                let kept = transaction.effect.clone();
                transaction.push(format_args!("SAVEPOINT undone"));
                transaction.change(id, rows, rng);
                transaction.push(format_args!("ROLLBACK TO undone"));
                transaction.effect = kept;
            } else {
                transaction.change(id, rows, rng);
            }
        }
        if rng.usize(..4) == 0 {
            // Other writers' busy rows too, which makes multixacts.
            let from = rng.usize(..100);
            transaction.push(format_args!(
                "SELECT FROM ledger WHERE id BETWEEN {from} AND {from} + 5 FOR KEY SHARE SKIP LOCKED"
            ));
        }
        transaction
    }

    fn change(&mut self, id: i32, rows: &Rows, rng: &mut Rng) {
        match self.effect.get(&id).cloned().unwrap_or_else(|| rows.get(&id).cloned()) {
            None => self.insert(id, ["", "ON CONFLICT DO NOTHING"][rng.usize(..2)], rng),
            Some(_) if rng.usize(..12) == 0 => {
                self.push(format_args!("DELETE FROM ledger WHERE id = {id}"));
                self.effect.insert(id, None);
            }
            Some(row) => self.update(id, row, rng),
        }
    }

    fn insert(&mut self, id: i32, on_conflict: &str, rng: &mut Rng) {
        let has_document = rng.usize(..16) == 0 || id < 32;
        let row = Row {
            tag: rng.i32(..),
            counter: 0,
            note: letters(NOTE_LENGTHS, rng).into(),
            document: has_document.then(|| letters(DOCUMENT_LENGTHS, rng).into()),
        };
        let Row { tag, note, .. } = &row;
        let document = row.document.as_ref().map_or("NULL".to_owned(), |text| format!("'{text}'"));
        self.push(format_args!(
            "INSERT INTO ledger VALUES ({id}, {tag}, 0, '{note}', {document}) {on_conflict}"
        ));
        self.effect.insert(id, Some(row));
    }

    /// The server computes most new values from old ones, so a wrong row cannot be healed by chance.
    fn update(&mut self, id: i32, mut row: Row, rng: &mut Rng) {
        let also = match (rng.usize(..10), &mut row.document) {
            (0 | 1, _) => {
                row.tag = rng.i32(..);
                format!(", tag = {}", row.tag)
            }
            (2..=4, _) => edit("note", &mut row.note, rng),
            (5..=7, Some(document)) => edit("document", document, rng),
            (8, Some(document)) => {
                *document = letters(DOCUMENT_LENGTHS, rng).into();
                format!(", document = '{document}'")
            }
            _ => String::new(),
        };
        row.counter += 1;
        self.push(format_args!("UPDATE ledger SET counter = counter + 1{also} WHERE id = {id}"));
        self.effect.insert(id, Some(row));
    }

    fn push(&mut self, statement: std::fmt::Arguments) {
        writeln!(self.sql, "{statement};").expect("strings take any write");
    }
}

/// Replaces a few letters of `text` by a few others, and returns the assignment that does the same.
fn edit(column: &str, text: &mut Arc<str>, rng: &mut Rng) -> String {
    let start = rng.usize(..=text.len());
    let removed = rng.usize(..20).min(text.len() - start);
    let added = letters(0..20, rng);
    *text = [&text[..start], &added, &text[start + removed..]].concat().into();
    format!(", {column} = overlay({column} PLACING '{added}' FROM {} FOR {removed})", start + 1)
}

fn letters(lengths: Range<usize>, rng: &mut Rng) -> String {
    (0..rng.usize(lengths)).map(|_| rng.alphanumeric()).collect()
}

fn id_of(writer: usize, slot: usize) -> i32 {
    (slot * WRITERS + writer).try_into().expect("IDs are small")
}
