//! Hearing of a table's definition as it is made or changed.

use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::protect;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::sys;
use std::ffi::{CStr, c_int, c_void};
use std::ptr;

static EARLIER_HOOK: BackendLocal<sys::object_access_hook_type> = BackendLocal::new(None);

/// # Safety
/// The hook keeps core's contract, and calls [`pass_on`].
pub unsafe fn set_hook(hook: sys::object_access_hook_type) {
    // SAFETY: the variable is this backend's own.
    EARLIER_HOOK.set(unsafe { (&raw mut sys::object_access_hook).replace(hook) });
}

/// Calls the hook of any library that was loaded earlier.
///
/// # Safety
/// The arguments are those that core passed to the hook.
pub unsafe fn pass_on(
    access: sys::ObjectAccessType::Type,
    class: sys::Oid,
    object: sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    if let Some(earlier) = EARLIER_HOOK.get() {
        // SAFETY: by the caller's promise.
        unsafe { protect(|| earlier(access, class, object, column, argument)) };
    }
}

impl Relation<'_> {
    pub fn has_method(self, method: &sys::TableAmRoutine) -> bool {
        ptr::eq(self.data().rd_tableam, method)
    }
}

/// The name of a table, if it has this access method and is now defined as a user catalog table.
pub fn user_catalog_name(table: sys::Oid, method: &sys::TableAmRoutine) -> Option<String> {
    let catalog = OpenTable::open(sys::RelationRelationId, sys::AccessShareLock);
    let catalog_ptr = catalog.relation().as_ptr();
    let mut key = sys::ScanKeyData::default();
    // SAFETY: the row is read before its scan ends. Only this snapshot sees the running command's change.
    unsafe {
        let (column, equal) = (sys::Anum_pg_class_oid as i16, sys::BTEqualStrategyNumber as u16);
        call!(ScanKeyInit(&raw mut key, column, equal, sys::F_OIDEQ.into(), table.into()));
        let (index, snapshot) = (sys::ClassOidIndexId.into(), &raw mut sys::SnapshotSelfData);
        let scan = call!(systable_beginscan(catalog_ptr, index, true, snapshot, 1, &raw mut key));
        let row = call!(systable_getnext(scan));
        let name = match row.is_null() {
            true => None,
            false => name_if_user_catalog(row, catalog.relation().descriptor(), method),
        };
        call!(systable_endscan(scan));
        name
    }
}

/// # Safety
/// `row` is a row of pg_class, and `descriptor` is that catalog's.
unsafe fn name_if_user_catalog(
    row: sys::HeapTuple,
    descriptor: sys::TupleDesc,
    method: &sys::TableAmRoutine,
) -> Option<String> {
    // SAFETY: by the caller's promise; tables and materialised views have options of this type.
    unsafe {
        let class = &*sys::heap_tuple_get_struct::<sys::FormData_pg_class>(row);
        if ![sys::RELKIND_RELATION, sys::RELKIND_MATVIEW].contains(&(class.relkind as u8)) {
            return None;
        }
        let options = call!(extractRelOptions(row, descriptor, None)).cast::<sys::StdRdOptions>();
        if !options.as_ref()?.user_catalog_table || !ptr::eq(routine_of(class.relam), method) {
            return None;
        }
        Some(crate::pg::runtime::text::from_server(CStr::from_ptr(class.relname.data.as_ptr()).to_bytes()))
    }
}

/// Null unless it is a table access method.
pub(super) fn routine_of(method: sys::Oid) -> *const sys::TableAmRoutine {
    // SAFETY: the catalog row is held while it is read, and a table's method has a table handler.
    unsafe {
        let row = call!(SearchSysCache1(sys::SysCacheIdentifier::AMOID as c_int, method.into()));
        if row.is_null() {
            return ptr::null();
        }
        let sys::FormData_pg_am { amhandler, amtype, .. } = *sys::heap_tuple_get_struct(row);
        call!(ReleaseSysCache(row));
        if amtype as u8 == sys::AMTYPE_TABLE { call!(GetTableAmRoutine(amhandler)) } else { ptr::null() }
    }
}
