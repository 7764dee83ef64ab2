//! Checks on the table and block that a user names.

use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Report};
use crate::pg::sys;
use crate::pg::wal::xlog;
use storage::ids::Block;

/// Opens a table, materialised view or TOAST table that uses wal_delta, with one of core's table
/// lock modes. It checks no privilege.
pub fn open(oid: sys::Oid, mode: u32) -> OpenTable {
    let table = OpenTable::try_open(oid, mode).unwrap_or_else(|| {
        let message = format!("relation with OID {} does not exist", u32::from(oid));
        Report::new(Code::ERRCODE_UNDEFINED_TABLE, message).raise()
    });
    let relation = table.relation();
    if !relation.uses_wal_delta() {
        Report::new(
            Code::ERRCODE_WRONG_OBJECT_TYPE,
            format!("\"{}\" is not a wal_delta table", relation.name()),
        )
        .detail(what_it_is(relation))
        .raise();
    }
    if relation.is_temporary_of_another_session() {
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions")
            .raise();
    }
    if !relation.is_permanent() && xlog::in_recovery() {
        let message = "cannot access temporary or unlogged relations during recovery";
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message).raise();
    }
    table
}

fn what_it_is(relation: Relation) -> &'static str {
    match relation.kind() {
        sys::RELKIND_RELATION | sys::RELKIND_MATVIEW | sys::RELKIND_TOASTVALUE => {
            "It uses another access method."
        }
        sys::RELKIND_PARTITIONED_TABLE => "It is a partitioned table, whose rows are in its partitions.",
        sys::RELKIND_INDEX | sys::RELKIND_PARTITIONED_INDEX => "It is an index.",
        sys::RELKIND_VIEW => "It is a view.",
        sys::RELKIND_SEQUENCE => "It is a sequence.",
        sys::RELKIND_FOREIGN_TABLE => "It is a foreign table.",
        _ => "It has no storage.",
    }
}

/// `number`, if the table has such a block. The table's lock keeps it from being truncated away.
pub fn block(relation: Relation, number: i64) -> Block {
    let blocks = relation.blocks();
    Block::try_from(number).ok().filter(|&block| block < blocks).unwrap_or_else(|| {
        let message = format!("block number {number} is out of range for relation \"{}\"", relation.name());
        let detail = match blocks {
            0 => "It has no blocks.".to_owned(),
            _ => format!("Its blocks are 0 to {}.", blocks - 1),
        };
        Report::new(Code::ERRCODE_INVALID_PARAMETER_VALUE, message).detail(detail).raise()
    })
}
