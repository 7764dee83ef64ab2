//! Keeping pg_repack from giving a table the files of another access method.
//!
//! It copies a table to `repack.table_OID`, which gets the default access method, and then swaps the files
//! of the two. Neither method can read the other's.

use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Report};
use crate::pg::sys;
use std::ffi::CStr;

/// Raises an error if the relation just `created` is such a copy, and only one of the two has `method`.
pub fn refuse_other_method(created: Relation, method: &sys::TableAmRoutine) {
    // SAFETY: it reads the catalogs, and the name is terminated.
    let schema = unsafe { call!(get_namespace_oid(c"repack".as_ptr(), true)) };
    if schema == sys::InvalidOid {
        return;
    }
    let Some(original) = original_of(created, schema) else { return };
    let original = original.relation();
    if created.has_method(method) != original.has_method(method) {
        // SAFETY: an open table's access method exists, so it has a name.
        let needed = unsafe { CStr::from_ptr(call!(get_am_name(original.class().relam))) }.to_string_lossy();
        let message = format!("cannot repack table \"{}\" with another access method", original.name());
        Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .hint(format!("Run pg_repack with PGOPTIONS='-c default_table_access_method={needed}'."))
            .raise();
    }
}

fn original_of(copy: Relation, schema: sys::Oid) -> Option<OpenTable> {
    let original = sys::Oid::from(copy.name().strip_prefix("table_")?.parse::<u32>().ok()?);
    // SAFETY: it reads the catalogs.
    let kinds = [copy.class().relkind, unsafe { call!(get_rel_relkind(original)) }];
    (copy.class().relnamespace == schema && kinds.iter().all(|&kind| kind as u8 == sys::RELKIND_RELATION))
        .then(|| OpenTable::open(original, sys::AccessShareLock))
}
