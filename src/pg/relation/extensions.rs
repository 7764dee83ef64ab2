//! Keeping other extensions' tables on heap, since their code may treat them as it would a catalog.

use crate::pg::relation::definition::routine_of;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::text;
use crate::pg::sys;
use std::ffi::CStr;
use std::ptr;

/// Runs a statement that runs an extension's script, with heap as the default if that was `method`.
pub fn with_heap_as_default(method: &sys::TableAmRoutine, run: impl FnOnce()) {
    // SAFETY: the setting is a terminated text, and a transaction is in progress.
    let is_default = unsafe {
        // The statement may itself create this extension, as one that the other requires.
        CStr::from_ptr(sys::default_table_access_method) == c"wal_delta"
            || ptr::eq(routine_of(call!(get_am_oid(sys::default_table_access_method, true))), method)
    };
    if is_default { super::method::with_default(super::method::HEAP, run) } else { run() }
}

/// Raises an error if the relation just `created` is to replace an extension's table and give it `method`,
/// unless that extension's own script asks for it.
pub fn refuse_conversion(created: Relation, method: &sys::TableAmRoutine) {
    let replaced = created.class().relrewrite;
    if replaced == sys::InvalidOid || !created.has_method(method) {
        return;
    }
    let table = OpenTable::open(replaced, sys::NoLock);
    if !table.relation().has_method(method) {
        refuse_member(table.relation());
    }
}

/// Raises an error if a table that is to become wal_delta's belongs to an extension whose script is not running.
pub fn refuse_member(table: Relation) {
    // SAFETY: it reads the catalogs, and variables of this backend.
    let (extension, is_running) = unsafe {
        let extension = call!(getExtensionOfObject(sys::RelationRelationId, table.oid()));
        (extension, sys::creating_extension && { sys::CurrentExtensionObject } == extension)
    };
    if extension != sys::InvalidOid && !is_running {
        // SAFETY: the extension exists, since it has a member that is locked.
        let name =
            text::from_server(unsafe { CStr::from_ptr(call!(get_extension_name(extension))) }.to_bytes());
        let message = format!("cannot convert table \"{}\" to wal_delta", table.name());
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .detail(format!("It belongs to extension \"{name}\", whose code may rely on its access method."))
            .hint("Leave the table as it is.")
            .raise();
    }
}
