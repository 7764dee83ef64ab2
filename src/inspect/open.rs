//! Checks on the table and block that a user names.

use crate::pg::relation::catalog::{METHODS, partition_tree};
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Report, check_for_interrupts};
use crate::pg::sql::spi;
use crate::pg::sys;
use crate::pg::wal::xlog;
use storage::ids::Block;

/// Opens a table, materialised view or TOAST table that uses wal_delta, with one of core's table
/// lock modes. It checks no privilege.
pub fn open(oid: sys::Oid, mode: u32) -> OpenTable {
    let table = OpenTable::existing(oid, mode);
    require_readable(table.relation());
    table
}

fn require_readable(relation: Relation) {
    if !relation.uses_wal_delta() {
        refuse(relation, relation.what_it_is());
    }
    if let Some(message) = out_of_reach(relation) {
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message).raise();
    }
}

fn refuse(relation: Relation, why: &str) -> ! {
    let message = format!("\"{}\" is not a wal_delta table", relation.name());
    Report::new(Code::ERRCODE_WRONG_OBJECT_TYPE, message).detail(why).raise()
}

fn out_of_reach(relation: Relation) -> Option<&'static str> {
    if relation.is_temporary_of_another_session() {
        Some("cannot access temporary tables of other sessions")
    } else if !relation.is_permanent() && xlog::in_recovery() {
        Some("cannot access temporary or unlogged relations during recovery")
    } else {
        None
    }
}

/// One of the tables that a user's argument stands for.
pub struct Member<'a> {
    pub table: Relation<'a>,
    /// Why it cannot be read.
    pub obstacle: Option<&'static str>,
}

/// Visits a table, or the partitions of one, or with no `oid` the database's wal_delta tables. Each is
/// locked only for its own turn, and one that has been dropped by then is left out.
pub fn each_table(oid: Option<sys::Oid>, mut visit: impl FnMut(Member)) {
    let Some(oid) = oid else {
        let query =
            format!("SELECT oid FROM pg_class WHERE relam IN ({METHODS}) AND relkind <> 't' ORDER BY 1");
        return each_with_rows(spi::query(&query).iter().map(|row| row.number::<u32>(0).into()), visit);
    };
    let named = OpenTable::existing(oid, sys::AccessShareLock);
    let table = named.relation();
    if table.kind() != sys::RELKIND_PARTITIONED_TABLE {
        require_readable(table);
        return visit(Member { table, obstacle: None });
    }
    let (mut any, mut any_of_ours) = (false, false);
    each_with_rows(partition_tree(oid), |member| {
        (any, any_of_ours) = (true, any_of_ours || member.table.uses_wal_delta());
        visit(member);
    });
    if any && !any_of_ours {
        refuse(table, "None of its partitions uses wal_delta.");
    }
}

fn each_with_rows(oids: impl IntoIterator<Item = sys::Oid>, mut visit: impl FnMut(Member)) {
    for opened in oids.into_iter().filter_map(|oid| OpenTable::try_open(oid, sys::AccessShareLock)) {
        check_for_interrupts();
        let table = opened.relation();
        if table.kind() != sys::RELKIND_PARTITIONED_TABLE {
            let obstacle =
                if table.uses_wal_delta() { out_of_reach(table) } else { Some("not a wal_delta table") };
            visit(Member { table, obstacle });
        }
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
