//! Logical decoding.

use crate::pg::relation::Relation;
use crate::pg::xlog;
use storage::tuple::Row;

/// Whether changes to the table must carry what logical decoding needs.
#[inline]
pub fn is_decoded(relation: Relation) -> bool {
    xlog::level_is_logical() && relation.needs_wal()
}

/// The main data of an update to `new`, or of a deletion. No buffer is locked.
pub fn old_identity(_relation: Relation, _old: Row<'_>, _new: Option<Row<'_>>) -> Vec<u8> {
    Vec::new()
}
