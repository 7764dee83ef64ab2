//! Tools that copy a table and then swap the files of the two, as pg_repack does. Heap must never get a file of
//! wal_delta's that way, nor the reverse.

use crate::pg::relation::method;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::text;
use crate::pg::sys;
use std::ffi::CStr;

/// Runs `CREATE TABLE ... AS`. pg_repack names no method for its copy, which it calls `repack.table_OID`.
pub fn with_method_of_original((schema, name): (Option<&CStr>, &CStr), run: impl FnOnce()) {
    let number = || name.to_str().ok()?.strip_prefix("table_")?.parse::<u32>().ok();
    match schema.filter(|&schema| schema == c"repack").and_then(|_| method::of_table(number()?.into())) {
        Some(method) => method::with_default(method, run),
        None => run(),
    }
}

/// Raises an error if a new version of a row of `pg_class` takes the file of a table of the other kind.
pub fn refuse_other_method(row: &sys::FormData_pg_class) {
    if method::of_table(row.oid).is_none() || row.relfilenode == sys::InvalidOid {
        return;
    }
    // SAFETY: it reads the catalogs, which do not have the change yet. The name is terminated.
    let (owner, name) = unsafe {
        #[cfg(feature = "pg15")]
        let owner = call!(RelidByRelfilenode(row.reltablespace, row.relfilenode));
        #[cfg(not(feature = "pg15"))]
        let owner = call!(RelidByRelfilenumber(row.reltablespace, row.relfilenode));
        (owner, text::from_c(row.relname.data.as_ptr()))
    };
    if owner != row.oid
        && method::of_table(owner)
            .is_some_and(|of_file| method::is_ours(of_file) != method::is_ours(row.relam))
    {
        let message = format!("cannot give table \"{name}\" the files of another access method");
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .detail("Another extension is swapping the table's files with those of a copy.")
            .hint("Set default_table_access_method to the table's own method for that tool.")
            .raise();
    }
}
