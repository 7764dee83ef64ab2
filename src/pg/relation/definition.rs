//! Hearing of a table's definition as it is made or changed.

use crate::pg::relation::{OpenTable, method};
use crate::pg::runtime::error::{boundary, protect};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::text;
use crate::pg::sys;
use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use sys::ObjectAccessType::{OAT_POST_ALTER, OAT_POST_CREATE, Type as Access};

/// Is told that an object has been made or changed, with its catalog, its OID and its column or 0.
pub type Observer = fn(Access, sys::Oid, sys::Oid, c_int);

static OBSERVER: BackendLocal<Observer> = BackendLocal::new(|_, _, _, _| {});
static EARLIER_HOOK: BackendLocal<sys::object_access_hook_type> = BackendLocal::new(None);

/// Called once, when the library is loaded.
pub fn watch(observer: Observer) {
    OBSERVER.set(observer);
    // SAFETY: the variable is this backend's own.
    EARLIER_HOOK.set(unsafe { (&raw mut sys::object_access_hook).replace(Some(hook)) });
}

unsafe extern "C-unwind" fn hook(
    access: Access,
    class: sys::Oid,
    object: sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    // Core also calls this for every function in every statement.
    let defines = matches!(access, OAT_POST_CREATE | OAT_POST_ALTER);
    if !defines && EARLIER_HOOK.get().is_none() {
        return;
    }
    // SAFETY: these are core's arguments, and this frame owns nothing that an error would have to drop.
    unsafe {
        boundary(move || {
            if let Some(earlier) = EARLIER_HOOK.get() {
                protect(move || earlier(access, class, object, column, argument));
            }
            if defines {
                OBSERVER.get()(access, class, object, column);
            }
        });
    }
}

/// The name of a table, if it is wal_delta's and is now defined as a user catalog table.
pub fn user_catalog_name(table: sys::Oid) -> Option<String> {
    let catalog = OpenTable::open(sys::RelationRelationId, sys::AccessShareLock);
    let (catalog, mut key) = (catalog.relation(), sys::ScanKeyData::default());
    // SAFETY: the row is read before its scan ends. Only this snapshot sees the running command's change.
    // Tables and materialised views have options of this type.
    unsafe {
        let (column, equal) = (sys::Anum_pg_class_oid as i16, sys::BTEqualStrategyNumber as u16);
        call!(ScanKeyInit(&raw mut key, column, equal, sys::F_OIDEQ.into(), table.into()));
        let (index, snapshot) = (sys::ClassOidIndexId.into(), &raw mut sys::SnapshotSelfData);
        let scan = call!(systable_beginscan(catalog.as_ptr(), index, true, snapshot, 1, &raw mut key));
        let name = NonNull::new(call!(systable_getnext(scan))).and_then(|row| {
            let class = &*sys::heap_tuple_get_struct::<sys::FormData_pg_class>(row.as_ptr());
            [sys::RELKIND_RELATION, sys::RELKIND_MATVIEW].contains(&(class.relkind as u8)).then_some(())?;
            let options = call!(extractRelOptions(row.as_ptr(), catalog.descriptor(), None));
            (options.cast::<sys::StdRdOptions>().as_ref()?.user_catalog_table && method::is_ours(class.relam))
                .then(|| text::from_c(class.relname.data.as_ptr()))
        });
        call!(systable_endscan(scan));
        name
    }
}
