//! Logical decoding: what a record must carry for it, and the changes that it makes of a record.

mod decode;
mod identity;

pub use decode::decode;
pub use identity::{Successor, old_identity};

use crate::pg::relation::Relation;
use crate::pg::wal::xlog;

/// Whether changes to the table must carry what logical decoding needs.
#[inline]
pub fn is_decoded(relation: Relation) -> bool {
    xlog::level_is_logical() && relation.needs_wal()
}
