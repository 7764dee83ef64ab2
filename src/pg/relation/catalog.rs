//! What the catalogs say about a relation.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::text;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::ptr;
use sys::SysCacheIdentifier as Cache;

/// What the handler returns, once it has been called. Any number of access methods may have that handler.
pub static ROUTINE: BackendLocal<Option<&'static sys::TableAmRoutine>> = BackendLocal::new(None);

/// A query for the OIDs of those access methods.
pub const METHODS: &str =
    "SELECT a.oid FROM pg_am a JOIN pg_proc p ON p.oid = a.amhandler WHERE p.prosrc = 'wal_delta_handler'";

impl Relation<'_> {
    /// One of core's `RELKIND_` letters.
    pub fn kind(self) -> u8 {
        self.class().relkind as u8
    }

    /// Why it is not a wal_delta table, as a sentence.
    pub fn what_it_is(self) -> &'static str {
        match self.kind() {
            sys::RELKIND_RELATION | sys::RELKIND_MATVIEW => "It uses another access method.",
            sys::RELKIND_TOASTVALUE => "It is a TOAST table, whose access method is its owner's.",
            sys::RELKIND_PARTITIONED_TABLE => "It is a partitioned table, whose rows are in its partitions.",
            sys::RELKIND_INDEX | sys::RELKIND_PARTITIONED_INDEX => "It is an index.",
            sys::RELKIND_VIEW => "It is a view.",
            sys::RELKIND_SEQUENCE => "It is a sequence.",
            sys::RELKIND_FOREIGN_TABLE => "It is a foreign table.",
            _ => "It has no storage.",
        }
    }

    /// Whether it has rows of its own, stored by wal_delta.
    pub fn uses_wal_delta(self) -> bool {
        ROUTINE.get().is_some_and(|routine| ptr::eq(self.data().rd_tableam, routine))
    }

    /// Whether its pages are in another session's private buffers.
    pub fn is_temporary_of_another_session(self) -> bool {
        self.is_temporary() && !self.data().rd_islocaltemp
    }

    /// Its schema and name, as SQL needs them written.
    pub fn qualified_name(self) -> String {
        // SAFETY: the names are terminated, and a null schema is left out.
        unsafe {
            let schema = call!(get_namespace_name(self.class().relnamespace));
            text::from_c(call!(quote_qualified_identifier(schema, self.class().relname.data.as_ptr())))
        }
    }

    pub fn index_oids(self) -> Vec<sys::Oid> {
        // SAFETY: the relation is open, and the result is a list of OIDs.
        unsafe { oids(call!(RelationGetIndexList(self.as_ptr()))) }
    }

    pub fn is_valid_index(self) -> bool {
        // SAFETY: an open index has its pg_index row, and any other relation a null.
        unsafe { self.data().rd_index.as_ref() }.is_some_and(|index| index.indisvalid)
    }

    pub fn is_btree(self) -> bool {
        self.class().relam == sys::BTREE_AM_OID
    }
}

/// The table and its partitions at every level. None is locked, so each may be gone by now.
pub fn partition_tree(table: sys::Oid) -> Vec<sys::Oid> {
    // SAFETY: the result is a list of OIDs.
    unsafe { oids(call!(find_all_inheritors(table, sys::NoLock as c_int, ptr::null_mut()))) }
}

/// Lends out the row that one of core's caches has for an OID, if there is one.
///
/// # Safety
/// The cache's one key is an OID.
pub(super) unsafe fn with_row<R>(
    cache: Cache::Type,
    oid: sys::Oid,
    read: impl FnOnce(sys::HeapTuple) -> R,
) -> Option<R> {
    // SAFETY: the row is held while it is read. After an error the abort releases it.
    unsafe {
        let row = call!(SearchSysCache1(cache as c_int, oid.into()));
        let result = (!row.is_null()).then(|| read(row))?;
        call!(ReleaseSysCache(row));
        Some(result)
    }
}

/// # Safety
/// `list` is null or a list of OIDs.
pub(super) unsafe fn oids(list: *const sys::List) -> Vec<sys::Oid> {
    // SAFETY: by the caller's promise.
    unsafe { (0..raw::list_length(list)).map(|at| raw::list_nth_oid(list, at)).collect() }
}

pub fn is_superuser() -> bool {
    // SAFETY: a transaction is in progress.
    unsafe { call!(superuser()) }
}

/// Raises core's error unless the current user may read the relation, or belongs to `pg_stat_scan_tables`.
pub fn require_right_to_scan(relation: sys::Oid) {
    // SAFETY: it reads the catalogs. The check fails by itself if the relation is gone.
    unsafe {
        let user = raw::GetUserId();
        let verdict = call!(pg_class_aclcheck(relation, user, sys::ACL_SELECT as _));
        if !call!(has_privs_of_role(user, raw::ROLE_PG_STAT_SCAN_TABLES.into())) {
            refuse_unless_ok(verdict, relation);
        }
    }
}

pub(super) fn refuse_unless_ok(verdict: sys::AclResult::Type, relation: sys::Oid) {
    // SAFETY: it reads the catalogs, and the name is null or terminated.
    unsafe {
        if let Some(name) = call!(get_rel_name(relation)).as_ref() {
            let kind = call!(get_relkind_objtype(call!(get_rel_relkind(relation))));
            call!(aclcheck_error(verdict, kind, name));
        }
    }
}
