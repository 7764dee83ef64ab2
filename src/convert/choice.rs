//! Which tables a call converts, and which it refuses.

use super::notice;
use crate::pg::relation::{OpenTable, Relation, catalog, extensions, method};
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::runtime::shared;
use crate::pg::sys;
use crate::table::writer::refuse_user_catalog;
use crate::wal::log::PRELOAD_HINT;

/// Heap, or a method with wal_delta's handler.
#[derive(Clone, Copy)]
pub struct Target {
    pub method: sys::Oid,
}

impl Target {
    pub fn named(name: &[u8]) -> Target {
        if shared::get().is_none() {
            let message = "cannot convert tables because wal_delta is not preloaded";
            Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(PRELOAD_HINT).raise();
        }
        let method = method::named(name);
        if method != method::HEAP && !method::is_ours(method) {
            Report::new(
                Code::ERRCODE_INVALID_PARAMETER_VALUE,
                "tables can be converted in place only to wal_delta or heap",
            )
            .hint(REWRITE_HINT)
            .raise();
        }
        Target { method }
    }

    pub fn is_heap(self) -> bool {
        self.method == method::HEAP
    }
}

const REWRITE_HINT: &str = "Use ALTER TABLE ... SET ACCESS METHOD, which rewrites the table.";

/// The table, or it and all its partitions. Every refusal comes before the first change.
pub fn tables(named: sys::Oid, target: Target) -> Vec<sys::Oid> {
    method::require_owner(named);
    let open = OpenTable::existing(named, sys::AccessShareLock);
    if open.relation().kind() != sys::RELKIND_PARTITIONED_TABLE {
        return Vec::from_iter(needs_converting(open.relation(), target).then_some(named));
    }
    let is_wanted = |member: &sys::Oid| {
        OpenTable::try_open(*member, sys::AccessShareLock).is_some_and(|member| {
            let member = member.relation();
            if member.kind() == sys::RELKIND_FOREIGN_TABLE {
                notice(format!("skipping foreign table \"{}\"", member.name())).emit(Level::Notice);
                return false;
            }
            needs_converting(member, target)
        })
    };
    catalog::partition_tree(named).into_iter().filter(is_wanted).collect()
}

/// Raises an error if the relation cannot be converted, and says so if it already is.
pub fn needs_converting(relation: Relation, target: Target) -> bool {
    method::require_owner(relation.oid());
    let refusal = |code, why: String| {
        Report::new(code, format!("cannot convert \"{}\" in place", relation.name())).detail(why)
    };
    let is_partitioned = relation.kind() == sys::RELKIND_PARTITIONED_TABLE;
    if !is_partitioned && ![sys::RELKIND_RELATION, sys::RELKIND_MATVIEW].contains(&relation.kind()) {
        refusal(Code::ERRCODE_WRONG_OBJECT_TYPE, relation.what_it_is().into())
            .hint("Name a table, a partitioned table or a materialized view.")
            .raise();
    }
    if relation.is_built_in() {
        refusal(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, "It is a system catalog.".into()).raise();
    }
    if relation.is_temporary_of_another_session() {
        refusal(Code::ERRCODE_FEATURE_NOT_SUPPORTED, "It is a temporary table of another session.".into())
            .raise();
    }
    let is_ours = method::is_ours(relation.access_method());
    if !target.is_heap() && !is_ours {
        extensions::refuse_member(relation);
    }
    if is_partitioned {
        return method::OF_PARTITIONED_TABLES && is_ours == target.is_heap();
    }
    if !is_ours && relation.access_method() != method::HEAP {
        let why = format!("It uses access method \"{}\".", relation.method_name());
        refusal(Code::ERRCODE_FEATURE_NOT_SUPPORTED, why).hint(REWRITE_HINT).raise();
    }
    if is_ours != target.is_heap() {
        let message = format!("table \"{}\" already uses {}", relation.name(), relation.method_name());
        notice(message).emit(Level::Notice);
        return false;
    }
    if !target.is_heap() {
        refuse_user_catalog(relation);
    }
    true
}

/// What to tell the user once the table is converted.
pub fn advice(relation: Relation, target: Target) -> Option<Report> {
    (!target.is_heap() && relation.names_full_pages()).then(|| {
        notice(format!("table \"{}\" has fillfactor 100, which will cost much of the gain", relation.name()))
            .detail("An update that finds no room on its page writes to every index.")
            .hint(format!("Run ALTER TABLE {} RESET (fillfactor).", relation.qualified_name()))
    })
}
