//! Handing a table's B-trees back to core's writer, which must never meet a bare leaf (I7).

use super::room;
use crate::pg::btree::leaf::LockedLeaf;
use crate::pg::btree::takeover::indexes_of;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::scan::Ring;
use crate::pg::sys;

/// Gives each bare leaf its image. The table must be marked as leaving, so that no leaf becomes bare again,
/// and be locked against index builds.
pub fn cover_bare_leaves(table: Relation) {
    for open in
        indexes_of(table).into_iter().filter_map(|oid| OpenTable::try_open(oid, sys::RowExclusiveLock))
    {
        let (index, ring) = (open.relation(), Ring::for_reading());
        if index.is_btree() && index.needs_wal() {
            for block in 0..index.blocks() {
                check_for_interrupts();
                room::before_moving(&mut LockedLeaf::read_unchecked(index, block, ring.strategy()));
            }
        }
    }
}
