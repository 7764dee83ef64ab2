//! A table's replica identity, and rows made of its columns.

use crate::pg::relation::{ColumnSet, Relation};
use crate::pg::sys;
use crate::pg::tuple::slot::{Tuple, core_tuple};
use crate::pg::tuple::varlena::deform;
use storage::row::Row;

/// Which old values a consumer needs to find the row that a change is about.
pub enum ReplicaIdentity {
    Nothing,
    Key(ColumnSet),
    Full,
}

impl Relation<'_> {
    /// May read the catalogs, so no buffer may be locked.
    #[inline]
    pub fn replica_identity(&self) -> ReplicaIdentity {
        match self.class().relreplident as u8 {
            sys::REPLICA_IDENTITY_FULL => ReplicaIdentity::Full,
            sys::REPLICA_IDENTITY_NOTHING => ReplicaIdentity::Nothing,
            _ => {
                self.indexed_columns();
                // SAFETY: that call has filled in all the cache entry's sets.
                let key = unsafe { ColumnSet::copy_of(self.data().rd_idattr) };
                if key.end() == 0 { ReplicaIdentity::Nothing } else { ReplicaIdentity::Key(key) }
            }
        }
    }
}

/// A copy of a row with NULL in every column but those of `key`.
pub fn key_of(relation: Relation, row: Row<'_>, key: &ColumnSet) -> Tuple {
    let (mut values, mut nulls) = deform(relation, row, true);
    nulls.iter_mut().enumerate().for_each(|(index, is_null)| *is_null |= !key.contains(index));
    let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
    // SAFETY: both arrays have an entry for each column, and the result is one new chunk.
    unsafe { Tuple::from_raw(call!(heap_form_tuple(relation.descriptor(), values, nulls)), true) }
}

/// A copy of a row with its out-of-line values fetched into it. Compressed ones stay compressed.
pub fn flattened(relation: Relation, row: Row<'_>) -> Tuple {
    let mut tuple = core_tuple(relation, row, true);
    // SAFETY: the row has the relation's descriptor, and the result is one new chunk.
    unsafe { Tuple::from_raw(call!(toast_flatten_tuple(&raw mut tuple, relation.descriptor())), true) }
}
