//! Which tables are published, and the lock that keeps that from growing.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use sys::SysCacheIdentifier::{PUBLICATIONNAMESPACEMAP, PUBLICATIONOID, PUBLICATIONRELMAP};

/// Is locked as if it were a table, since weak locks on those are cheap. It is the OID of a built-in
/// function, so no table has it.
const SENTINEL: sys::Oid = sys::Oid::from_u32(sys::F_PG_GET_PUBLICATION_TABLES);

static CHANGES: BackendLocal<u64> = BackendLocal::new(0);

/// Called once, when the library is loaded.
pub fn watch() {
    extern "C-unwind" fn table_changed(_: sys::Datum, _: sys::Oid) {
        CHANGES.set(CHANGES.get() + 1);
    }
    extern "C-unwind" fn publication_changed(_: sys::Datum, _: c_int, _: u32) {
        CHANGES.set(CHANGES.get() + 1);
    }
    // SAFETY: the functions last as long as the process, and ignore their argument.
    unsafe {
        call!(CacheRegisterRelcacheCallback(Some(table_changed as _), 0.into()));
        for cache in [PUBLICATIONOID, PUBLICATIONRELMAP, PUBLICATIONNAMESPACEMAP] {
            call!(CacheRegisterSyscacheCallback(cache as c_int, Some(publication_changed as _), 0.into()));
        }
    }
}

/// Grows whenever this backend hears of something that may change what [`contain`] says. Any table counts:
/// core's own cache misses a partition whose ancestor moves to another schema.
pub fn changes() -> u64 {
    CHANGES.get()
}

/// Whether any publication has the table, in any form. It reads the catalogs.
pub fn contain(table: sys::Oid) -> bool {
    let any = |publications: *mut sys::List| {
        // SAFETY: the list is new, or null if it is empty.
        unsafe { raw::list_free(publications) };
        !publications.is_null()
    };
    // SAFETY: a transaction is in progress, and the list of ancestors is new or null.
    unsafe {
        let is_named = |table| {
            any(call!(GetRelationPublications(table)))
                || any(call!(GetSchemaPublications(call!(get_rel_namespace(table)))))
        };
        let has_named_ancestor = || {
            let ancestors = call!(get_partition_ancestors(table));
            let found = (0..raw::list_length(ancestors)).any(|at| is_named(raw::list_nth_oid(ancestors, at)));
            raw::list_free(ancestors);
            found
        };
        call!(get_rel_relkind(table)) as u8 == sys::RELKIND_RELATION
            && (is_named(table)
                || any(call!(GetAllTablesPublications()))
                || call!(get_rel_relispartition(table)) && has_named_ancestor())
    }
}

impl Relation<'_> {
    /// The table itself, unless it is being filled to replace another.
    pub fn published_as(self) -> sys::Oid {
        Some(self.class().relrewrite).filter(|&replaced| replaced != sys::InvalidOid).unwrap_or(self.oid())
    }
}

/// Makes [`wait_for_holders`] wait until this transaction ends, and hears of all that was published before.
/// False if another transaction is publishing, or waiting to.
pub fn try_to_hold() -> bool {
    // SAFETY: a transaction is in progress. After an error, its abort sets the owner anew.
    unsafe {
        // A savepoint's rollback must not take the lock away.
        let owner = (&raw mut sys::CurrentResourceOwner).replace(sys::TopTransactionResourceOwner);
        let granted = call!(ConditionalLockRelationOid(SENTINEL, sys::RowExclusiveLock as c_int));
        sys::CurrentResourceOwner = owner;
        granted
    }
}

/// Waits for the other transactions that hold publications still, prepared ones too, and keeps new ones from
/// doing so until this one ends.
pub fn wait_for_holders() {
    // SAFETY: a transaction is in progress. A standby goes on to refuse the statement.
    unsafe {
        if !raw::RecoveryInProgress() {
            call!(LockRelationOid(SENTINEL, sys::ShareLock as c_int));
        }
    }
}
