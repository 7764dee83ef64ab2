//! Putting our writer in place of core's, in the relation cache's entries for a table's B-trees (I7).
//!
//! An entry keeps its callbacks while it is open. A closed one loses them only to an invalidation.

use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::wal::xlog;
use crate::pg::{raw, sys};
use std::collections::BTreeMap;
use std::ffi::c_int;

#[derive(Clone, Copy)]
pub struct Callbacks {
    pub insert: sys::aminsert_function,
    pub bulk_delete: sys::ambulkdelete_function,
    pub get_tuple: sys::amgettuple_function,
}

static CALLBACKS: BackendLocal<Option<Callbacks>> = BackendLocal::new(None);
/// The table of each index that has been taken over. A table names itself while all of its indexes are.
static TAKEN: BackendLocal<BTreeMap<u32, u32>> = BackendLocal::new(BTreeMap::new());
/// One such table, to spare the look-up.
static LATEST: BackendLocal<sys::Oid> = BackendLocal::new(sys::InvalidOid);
static INVALIDATIONS: BackendLocal<u64> = BackendLocal::new(0);

/// Called once, when the library is loaded.
pub fn prepare(callbacks: Callbacks) {
    CALLBACKS.set(Some(callbacks));
    let forget: raw::RelcacheCallbackFunction = Some(forget);
    // SAFETY: the function lasts as long as the process, and takes no argument.
    unsafe { call!(CacheRegisterRelcacheCallback(forget, sys::Datum::null())) };
}

fn with_taken<R>(body: impl FnOnce(&mut BTreeMap<u32, u32>) -> R) -> R {
    let mut taken = TAKEN.take();
    let result = body(&mut taken);
    TAKEN.set(taken);
    result
}

extern "C-unwind" fn forget(_: sys::Datum, relation: sys::Oid) {
    INVALIDATIONS.set(INVALIDATIONS.get() + 1);
    LATEST.set(sys::InvalidOid);
    with_taken(|taken| {
        if relation == sys::InvalidOid {
            taken.clear();
        } else if let Some(table) = taken.remove(&relation.into()) {
            taken.remove(&table);
        }
    });
}

/// Takes over one open index of a wal_delta table, if it is a logged B-tree.
pub fn index(index: Relation) {
    let Some(ours) = CALLBACKS.get().filter(|_| index.is_btree() && index.is_permanent()) else { return };
    // SAFETY: each cache entry has a copy of the routine to itself.
    let routine = unsafe { &mut *index.data().rd_indam };
    (routine.aminsert, routine.ambulkdelete) = (ours.insert, ours.bulk_delete);
    if xlog::hints_need_wal() {
        routine.amgettuple = ours.get_tuple;
    }
}

/// Before a row of the table is written: takes over each index that the statement has open for it.
#[inline]
pub fn before_writing(table: Relation) {
    if LATEST.get() != table.oid() {
        all_of(table);
    }
}

/// Before an index scan of the table, for the sake of its hints. A miss costs no more than an image.
#[inline]
pub fn before_reading(table: Relation) {
    // SAFETY: both read process state. Each buffer lock holds interrupts off.
    let may_read_catalogs = || unsafe { sys::InterruptHoldoffCount == 0 && !raw::HistoricSnapshotActive() };
    if LATEST.get() != table.oid() && xlog::hints_need_wal() && !xlog::in_recovery() && may_read_catalogs() {
        all_of(table);
    }
}

#[inline(never)]
fn all_of(table: Relation) {
    let number = table.oid().into();
    if table.is_permanent() && !with_taken(|taken| taken.contains_key(&number)) {
        let (invalidations, indexes) = (INVALIDATIONS.get(), indexes_of(table));
        let missed = indexes.iter().filter(|&&oid| !unless_busy(oid)).count();
        if missed > 0 || INVALIDATIONS.get() != invalidations {
            return;
        }
        with_taken(|taken| {
            taken.extend(indexes.into_iter().map(u32::from).chain([number]).map(|oid| (oid, number)))
        });
    }
    LATEST.set(table.oid());
}

/// Never waits. A scan's lock or a writer's is granted again at once, so an index that is in use is not missed.
fn unless_busy(oid: sys::Oid) -> bool {
    let modes = [sys::AccessShareLock, sys::RowExclusiveLock].map(|mode| mode as c_int);
    // SAFETY: any OID can be locked.
    let Some(mode) = modes.into_iter().find(|&mode| unsafe { call!(ConditionalLockRelationOid(oid, mode)) })
    else {
        return false;
    };
    if let Some(open) = OpenTable::try_open(oid, sys::NoLock) {
        index(open.relation());
    }
    // SAFETY: it has just been locked in that mode.
    unsafe { call!(UnlockRelationOid(oid, mode)) };
    true
}

/// With those that are being dropped, which the cache leaves out and a running statement may still write.
pub fn indexes_of(table: Relation) -> Vec<sys::Oid> {
    let catalog = OpenTable::open(sys::IndexRelationId, sys::AccessShareLock);
    let (mut key, mut found) = (sys::ScanKeyData::default(), Vec::new());
    let (column, equal) = (sys::Anum_pg_index_indrelid as i16, sys::BTEqualStrategyNumber as u16);
    let (catalog_ptr, by_table) = (catalog.relation().as_ptr(), sys::IndexIndrelidIndexId.into());
    // SAFETY: each row is read before the scan moves on.
    unsafe {
        call!(ScanKeyInit(&raw mut key, column, equal, sys::F_OIDEQ.into(), table.oid().into()));
        let scan =
            call!(systable_beginscan(catalog_ptr, by_table, true, std::ptr::null_mut(), 1, &raw mut key));
        while let Some(row) = call!(systable_getnext(scan)).as_mut() {
            found.push((*sys::heap_tuple_get_struct::<sys::FormData_pg_index>(row)).indexrelid);
        }
        call!(systable_endscan(scan));
    }
    found
}
