//! Changing a table's access method in the catalog, and who may do so.

use super::{OpenTable, Relation, catalog};
use crate::pg::maintain::checking::require_unused;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::{guc, text};
use crate::pg::sql::procedure::statement;
use crate::pg::{raw, sys};
use std::ffi::{CStr, CString, c_int};
use sys::SysCacheIdentifier::{AMOID, RELOID};

pub const HEAP: sys::Oid = sys::HEAP_TABLE_AM_OID;
/// Whether a partitioned table can have a method, which its new partitions then get.
pub const OF_PARTITIONED_TABLES: bool = sys::PG_MAJORVERSION_NUM >= 17;

/// The table access method of that name. There is an error if there is none.
pub fn named(name: &[u8]) -> sys::Oid {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: the name is terminated.
    unsafe { call!(get_table_am_oid(name.as_ptr(), false)) }
}

/// `default_table_access_method`, or the invalid OID if this database lacks it.
pub fn default() -> sys::Oid {
    // SAFETY: the setting is a terminated text.
    unsafe { call!(get_am_oid(sys::default_table_access_method, true)) }
}

/// In the database's encoding. There is none for a method that has been dropped.
pub fn name_of(method: sys::Oid) -> Option<CString> {
    // SAFETY: the result is null or terminated.
    unsafe { call!(get_am_name(method)).as_ref().map(|name| CStr::from_ptr(name).to_owned()) }
}

/// Whether it has wal_delta's handler.
pub fn is_ours(method: sys::Oid) -> bool {
    // SAFETY: the cache is that of pg_am, and a table's method has a table handler.
    let routine = unsafe {
        let handler = catalog::with_row(AMOID, method, |row| {
            let sys::FormData_pg_am { amhandler, amtype, .. } = *sys::heap_tuple_get_struct(row);
            (amtype as u8 == sys::AMTYPE_TABLE).then_some(amhandler)
        });
        handler.flatten().map(|handler| call!(GetTableAmRoutine(handler)))
    };
    routine.zip(catalog::ROUTINE.get()).is_some_and(|(routine, ours)| std::ptr::eq(routine, ours))
}

/// Keeps the method from being dropped until the transaction ends.
pub fn hold(method: sys::Oid) {
    // SAFETY: any object can be locked.
    unsafe {
        call!(LockDatabaseObject(sys::AccessMethodRelationId, method, 0, sys::AccessShareLock as c_int))
    };
    if name_of(method).is_none() {
        Report::new(Code::ERRCODE_UNDEFINED_OBJECT, "the access method was concurrently dropped").raise();
    }
}

/// Raises core's error unless the current user has the privileges of the relation's owner. It needs no lock.
pub fn require_owner(relation: sys::Oid) {
    // SAFETY: it reads the catalogs. The check fails by itself if the relation is gone.
    unsafe {
        #[cfg(feature = "pg15")]
        let owns = call!(pg_class_ownercheck(relation, raw::GetUserId()));
        #[cfg(not(feature = "pg15"))]
        let owns = call!(object_ownercheck(sys::RelationRelationId, relation, raw::GetUserId()));
        if !owns {
            catalog::refuse_unless_ok(sys::AclResult::ACLCHECK_NOT_OWNER, relation);
        }
    }
}

/// Runs a statement with another default method.
pub fn with_default(method: sys::Oid, run: impl FnOnce()) {
    // SAFETY: this is how a function's SET clause works; an abort undoes it too.
    unsafe {
        let (level, name) = (call!(NewGUCNestLevel()), name_of(method).unwrap_or_default());
        guc::set(c"default_table_access_method", &name, sys::GucAction::GUC_ACTION_SAVE);
        run();
        call!(AtEOXact_GUC(true, level));
    }
}

/// The method of a table with rows of its own. It needs no lock.
pub fn of_table(table: sys::Oid) -> Option<sys::Oid> {
    const WITH_ROWS: [u8; 3] = [sys::RELKIND_RELATION, sys::RELKIND_MATVIEW, sys::RELKIND_TOASTVALUE];
    // SAFETY: the cache is that of pg_class.
    unsafe {
        catalog::with_row(RELOID, table, |row| {
            let sys::FormData_pg_class { relam, relkind, .. } = *sys::heap_tuple_get_struct(row);
            WITH_ROWS.contains(&(relkind as u8)).then_some(relam)
        })?
    }
}

/// The methods of a table's partitions at every level, one of them left out. None is locked.
pub fn of_leaves(table: sys::Oid, except: sys::Oid) -> Vec<sys::Oid> {
    let members = catalog::partition_tree(table).into_iter().filter(|&member| member != except);
    let mut methods = Vec::from_iter(members.filter_map(of_table));
    methods.dedup();
    methods
}

/// The tables that a partition belongs to, its parent first.
pub fn ancestors(table: sys::Oid) -> Vec<sys::Oid> {
    // SAFETY: the result is a list of OIDs.
    unsafe { catalog::oids(call!(get_partition_ancestors(table))) }
}

impl Relation<'_> {
    /// Whether `initdb` made it.
    pub fn is_built_in(self) -> bool {
        u32::from(self.oid()) < sys::FirstNormalObjectId
    }

    /// Whether any rollback from here on also undoes the table's creation, and only the caller has it open.
    pub fn is_new_and_idle(self) -> bool {
        // SAFETY: it only reads backend state.
        let (level, has_events) =
            unsafe { (raw::GetCurrentSubTransactionId(), raw::AfterTriggerPendingOnRel(self.oid())) };
        self.data().rd_createSubid == level && self.data().rd_refcnt == 1 && !has_events
    }

    pub fn method_name(self) -> String {
        text::from_server(name_of(self.access_method()).unwrap_or_default().as_bytes())
    }
}

/// Gives a relation another method, and leaves its files alone. The method must be able to read and replay them.
pub fn set(relation: sys::Oid, method: sys::Oid) {
    // SAFETY: it reads the catalogs.
    let has_files = unsafe { call!(get_rel_relkind(relation)) } as u8 != sys::RELKIND_PARTITIONED_TABLE;
    let mode = if has_files { sys::AccessExclusiveLock } else { sys::ShareUpdateExclusiveLock };
    require_unused(OpenTable::open(relation, mode).keep_lock().relation(), c"wal_delta_convert()");
    // SAFETY: a transaction is in progress. Its earlier change to the row must be seen, and then this one.
    let next_command = || unsafe { call!(CommandCounterIncrement()) };
    next_command();
    statement(|_, _| write_catalog(relation, method));
    next_command();
}

fn write_catalog(relation: sys::Oid, method: sys::Oid) {
    let catalog = OpenTable::open(sys::RelationRelationId, sys::RowExclusiveLock).keep_lock();
    let (classes, methods) = (sys::RelationRelationId, sys::AccessMethodRelationId);
    let normal = sys::DependencyType::DEPENDENCY_NORMAL;
    // SAFETY: the lock keeps the relation's row as it is, and the change is made to a copy.
    unsafe {
        let (cache, none) = (RELOID as c_int, sys::Datum::null());
        let row = call!(SearchSysCacheCopy(cache, relation.into(), none, none, none));
        assert!(!row.is_null(), "a locked relation exists");
        let class = &mut *sys::heap_tuple_get_struct::<sys::FormData_pg_class>(row);
        class.relam = method;
        call!(CatalogTupleUpdate(catalog.relation().as_ptr(), &raw mut (*row).t_self, row));

        // A TOAST table depends on the method through its owner. Core records nothing for heap.
        call!(deleteDependencyRecordsForClass(classes, relation, methods, normal as _));
        if class.relkind as u8 != sys::RELKIND_TOASTVALUE && method != sys::InvalidOid {
            let address =
                |class, object| sys::ObjectAddress { classId: class, objectId: object, objectSubId: 0 };
            let (table, method) = (address(classes, relation), address(methods, method));
            call!(recordDependencyOn(&raw const table, &raw const method, normal));
        }
    }
}
