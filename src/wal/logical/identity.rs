//! The old values that an update or a deletion logs: the same ones, in the same cases, as on heap.

use crate::pg::relation::identity::{self, ReplicaIdentity};
use crate::pg::relation::{ColumnSet, Relation};
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::tuple::slot::{self, Tuple};
use storage::delta::{Anchor, Encoder};
use storage::row::columns::{self, Column, Cursor};
use storage::row::{Row, info, varlena};
use storage::wal::record::Identity;

/// Core's limit on a record, less room for its blocks. Passing it would be an error in a critical section.
const MAX_MAIN_DATA: usize = 1019 << 20;

type Scratch = (Vec<Anchor>, Encoder);

static SCRATCH: BackendLocal<Option<Box<Scratch>>> = BackendLocal::new(None);

/// The new version of an updated row.
#[derive(Clone, Copy)]
pub struct Successor<'a> {
    /// As the executor made it. This one shows whether the statement changed the key.
    pub given: Row<'a>,
    /// As the record has it, after TOAST.
    pub stored: Row<'a>,
}

/// The main data of an update to `new`, or of a deletion. No buffer is locked.
#[inline]
pub fn old_identity(relation: Relation, old: Row<'_>, new: Option<Successor<'_>>) -> Vec<u8> {
    let stored = new.map(|new| new.stored);
    match relation.replica_identity() {
        ReplicaIdentity::Nothing => Vec::new(),
        ReplicaIdentity::Key(key) if new.is_some_and(|new| shows_key(relation, &key, old, new.given)) => {
            Vec::new()
        }
        ReplicaIdentity::Key(key) => encode(relation, identity::key_of(relation, old, &key).row(), stored),
        ReplicaIdentity::Full => encode(relation, old, stored),
    }
}

/// Whether a consumer can take the old key from the new row: it is unchanged, and not out of line.
#[inline]
fn shows_key(relation: Relation, key: &ColumnSet, old: Row<'_>, new: Row<'_>) -> bool {
    let (mut in_old, mut in_new) = (Cursor::new(old), Cursor::new(new));
    relation.layouts().enumerate().take(key.end()).all(|(index, layout)| {
        match (in_old.step(layout), in_new.step(layout)) {
            _ if !key.contains(index) => true,
            (Column::At(from), Column::At(to)) => {
                let value = &old.bytes()[from];
                *value == new.bytes()[to] && !(layout.len == -1 && varlena::is_on_disk(value))
            }
            _ => slot::same_value(relation, [old, new], index),
        }
    })
}

fn encode(relation: Relation, old: Row<'_>, new: Option<Row<'_>>) -> Vec<u8> {
    let flattened = old.header().has(info::HAS_EXTERNAL).then(|| identity::flattened(relation, old));
    let old = flattened.as_ref().map_or(old, Tuple::row);
    let main_data = SCRATCH.reuse(|(anchors, encoder)| {
        anchors.clear();
        if let Some(new) = new {
            columns::anchors(new, old, relation.layouts(), anchors);
        }
        Identity::encode(old, new.map_or(&[], |new| new.body()), anchors, encoder)
    });
    if main_data.len() > MAX_MAIN_DATA {
        let message = format!("replica identity of a row of \"{}\" is too large to log", relation.name());
        Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Use a primary key or an index as the table's replica identity.")
            .raise();
    }
    main_data
}
