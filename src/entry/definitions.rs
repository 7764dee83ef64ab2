//! Refusing a table's definition when it is given, rather than at the first write.

use super::access_method;
use crate::pg::relation::{OpenTable, definition, extensions, repack};
use crate::pg::runtime::error::boundary;
use crate::pg::sql::utility;
use crate::pg::sys;
use crate::table::writer::user_catalog_refusal;
use std::ffi::{c_int, c_void};
use sys::ObjectAccessType::{OAT_POST_ALTER, OAT_POST_CREATE, Type as Access};

/// Making or opening a wal_delta table loads the library, so this works without preloading too.
pub fn watch() {
    definition::set_hook(Some(accessed));
    utility::wrap_extension_scripts(|run| extensions::with_heap_as_default(access_method::routine(), run));
}

unsafe extern "C-unwind" fn accessed(
    access: Access,
    class: sys::Oid,
    object: sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    boundary(|| {
        // SAFETY: these are core's arguments.
        unsafe { definition::pass_on(access, class, object, column, argument) };
        if matches!(access, OAT_POST_CREATE | OAT_POST_ALTER)
            && (class, column) == (sys::RelationRelationId, 0)
            && let Some(name) = definition::user_catalog_name(object, access_method::routine())
        {
            user_catalog_refusal(&name).raise();
        }
        if (access, class, column) == (OAT_POST_CREATE, sys::RelationRelationId, 0) {
            let created = OpenTable::open(object, sys::NoLock);
            repack::refuse_other_method(created.relation(), access_method::routine());
            extensions::refuse_conversion(created.relation(), access_method::routine());
        }
    });
}
