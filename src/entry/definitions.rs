//! Refusing a table's definition when it is given, rather than at the first write.

use super::access_method;
use crate::pg::relation::definition;
use crate::pg::relation::repack;
use crate::pg::runtime::error::boundary;
use crate::pg::sys;
use crate::table::writer::user_catalog_refusal;
use std::ffi::{c_int, c_void};
use sys::ObjectAccessType::{OAT_POST_ALTER, OAT_POST_CREATE, Type as Access};

/// Making or opening a wal_delta table loads the library, so this works without preloading too.
pub fn watch() {
    definition::set_hook(Some(accessed));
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
            repack::refuse_other_method(object, access_method::routine());
        }
    });
}
