//! Finding out whether a row's out-of-line values can be read.

use super::fetch;
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::sys;
use storage::row::{Row, info};
use storage::toast;

/// False if chunks of a value, or of its base, are gone. For a deleted version this proves that no
/// snapshot sees it. No buffer may be locked.
pub fn is_readable(relation: Relation, row: Row<'_>) -> bool {
    check_values(relation, row).is_empty()
}

/// Reads each of the row's out-of-line values, and describes what fails. Only an unreadable page of the
/// TOAST table or of its index raises an error. No buffer may be locked.
pub fn check_values(relation: Relation, row: Row<'_>) -> Vec<String> {
    if !row.header().has(info::HAS_EXTERNAL) {
        return Vec::new();
    }
    let table = relation.toast_table().map(|oid| OpenTable::open(oid, sys::AccessShareLock));
    let index = table.as_ref().map(|table| ChunkIndex::for_reading(table.relation()));
    let faults = toast::pointers(row, relation.layouts()).filter_map(|(column, pointer)| {
        let value_id = pointer.value.value_id;
        let fault = match index.as_ref().filter(|index| index.table().oid() == pointer.table.into()) {
            None => format!("toast value {value_id} is not in this table's TOAST table"),
            Some(_) if !pointer.value.is_plausible() => format!("toast value {value_id} has invalid sizes"),
            Some(index) => fetch::read(index, pointer.value).err()?.describe(index.table(), value_id),
        };
        Some(format!("column {}: {fault}", column + 1))
    });
    faults.collect()
}
