//! Keeping other extensions' tables on heap, since their code may treat them as it would a catalog.

use crate::pg::relation::{OpenTable, Relation, method};
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::text;
use crate::pg::sys;
use std::ffi::CStr;

/// Runs a statement that runs an extension's script, with heap as the default if that was wal_delta.
pub fn with_heap_as_default(run: impl FnOnce()) {
    // SAFETY: the setting is a terminated text.
    let is_named = unsafe { CStr::from_ptr(sys::default_table_access_method) } == c"wal_delta";
    // The statement may itself create this extension, as one that the other requires.
    if is_named || method::is_ours(method::default()) {
        method::with_default(method::HEAP, run)
    } else {
        run()
    }
}

/// Raises an error if the relation just `created` is to replace an extension's table and make it wal_delta's,
/// unless that extension's own script asks for it.
pub fn refuse_conversion(created: Relation) {
    let replaced = created.class().relrewrite;
    if replaced == sys::InvalidOid || !created.uses_wal_delta() {
        return;
    }
    let table = OpenTable::open(replaced, sys::NoLock);
    if !table.relation().uses_wal_delta() {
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
        let name = unsafe { text::from_c(call!(get_extension_name(extension))) };
        let message = format!("cannot convert table \"{}\" to wal_delta", table.name());
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .detail(format!("It belongs to extension \"{name}\", whose code may rely on its access method."))
            .hint("Leave the table as it is.")
            .raise();
    }
}
