//! New tables that take their access method from others, where their statement names none.

use crate::pg::relation::{OpenTable, method};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::sys;
use crate::pg::xact;
use crate::wal::log;

/// A transaction, and the tables that it has made with `LIKE` and no method.
static LIKENESSES: BackendLocal<(u64, Vec<sys::Oid>)> = BackendLocal::new((0, Vec::new()));

/// Runs `CREATE TABLE ... PARTITION OF`. From PostgreSQL 17 on, the parent's own method decides.
pub fn make_partition(parent: Option<sys::Oid>, run: &dyn Fn()) {
    let parent = parent.filter(|_| !method::OF_PARTITIONED_TABLES);
    match parent.and_then(|parent| method_of_siblings(parent, sys::InvalidOid)) {
        Some(method) => method::with_default(method, run),
        None => run(),
    }
}

pub fn note_likeness(table: sys::Oid) {
    let (transaction, mut tables) = LIKENESSES.take();
    if transaction != xact::top_full_xid() {
        tables.clear();
    }
    tables.push(table);
    LIKENESSES.set((xact::top_full_xid(), tables));
}

/// pg_partman makes a partition with `LIKE`, and attaches it in the same transaction.
pub fn attached(parent: sys::Oid, partition: sys::Oid) {
    let (transaction, tables) = LIKENESSES.take();
    let is_new = transaction == xact::top_full_xid() && tables.contains(&partition);
    LIKENESSES.set((transaction, tables));
    let may_switch = || {
        let table = OpenTable::open(partition, sys::AccessExclusiveLock);
        let table = table.relation();
        let is_plain_heap = table.access_method() == method::HEAP && !table.is_user_catalog();
        (is_plain_heap && log::can_change(table) && table.is_new_and_idle()).then(|| table.toast_table())
    };
    if is_new
        && let Some(method) = method_of_siblings(parent, partition)
        && let Some(toast) = may_switch()
    {
        [partition].into_iter().chain(toast).for_each(|relation| method::set(relation, method));
    }
}

/// The method of the other partitions, if they are all wal_delta's. The first under its parent goes by those
/// under the next ancestor.
fn method_of_siblings(parent: sys::Oid, new: sys::Oid) -> Option<sys::Oid> {
    let mut ancestors = [parent].into_iter().chain(method::ancestors(parent));
    let methods =
        ancestors.find_map(|table| Some(method::of_leaves(table, new)).filter(|all| !all.is_empty()))?;
    methods.iter().all(|&method| method::is_ours(method)).then(|| methods[0])
}
