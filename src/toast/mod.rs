//! Compressing large values and storing them out of line.

use crate::pg::error::{Code, Report};
use crate::pg::relation::Relation;
use crate::pg::slot::Tuple;
use crate::table::insert::InsertOptions;
use crate::table::writer::Writer;
use storage::ids::CommandId;
use storage::tuple::{Row, info};

const THRESHOLD: usize = 2032;

/// Whether a table can have a row that is too wide to be stored as it is.
pub fn needs_table(relation: Relation) -> bool {
    relation.widest_toastable_row().is_some_and(|size| size > THRESHOLD)
}

/// Whether storing `new`, in place of `old` if given, is any work for the toaster.
#[inline]
pub fn is_needed(relation: Relation, new: Row<'_>, old: Option<Row<'_>>) -> bool {
    let external = |row: Row<'_>| row.header().has(info::HAS_EXTERNAL);
    !relation.is_toast() && (new.bytes().len() > THRESHOLD || external(new) || old.is_some_and(external))
}

/// What the toaster has decided. Deciding writes nothing.
pub struct Plan<'a>(Row<'a>);

pub fn plan<'a>(_writer: &Writer, new: Row<'a>, _old: Option<Row<'a>>) -> Plan<'a> {
    Plan(new)
}

impl Plan<'_> {
    /// Whether carrying it out changes the TOAST table, so that the old row must be locked first.
    pub fn writes(&self) -> bool {
        self.0.header().has(info::HAS_EXTERNAL)
    }

    /// Returns the row to store. Of its header, only the shape counts.
    pub fn carry_out(self, _options: &InsertOptions) -> Tuple {
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "large values are not supported").raise()
    }
}

/// Deletes a row's out-of-line values, or takes them back with their speculative insertion.
pub fn delete_values(_writer: &Writer, _row: Row<'_>, _command: CommandId, _speculative: bool) {}
