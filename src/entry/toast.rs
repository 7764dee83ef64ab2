//! The callbacks of out-of-line values.

use crate::pg::relation::Relation;
use crate::pg::runtime::error::boundary;
use crate::pg::sys;
use crate::toast;
use storage::row::varlena::LONG_HEADER_LEN;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.relation_needs_toast_table = Some(needs_toast_table);
    routine.relation_toast_am = Some(toast_access_method);
    routine.relation_fetch_toast_slice = Some(fetch_slice);
}

unsafe extern "C-unwind" fn needs_toast_table(relation: sys::Relation) -> bool {
    // SAFETY: the relation is open.
    boundary(|| toast::needs_table(unsafe { Relation::from_raw(relation) }))
}

unsafe extern "C-unwind" fn toast_access_method(relation: sys::Relation) -> sys::Oid {
    // SAFETY: the relation is open.
    unsafe { Relation::from_raw(relation) }.access_method()
}

unsafe extern "C-unwind" fn fetch_slice(
    table: sys::Relation,
    value_id: sys::Oid,
    stored_len: i32,
    offset: i32,
    len: i32,
    result: *mut sys::varlena,
) {
    boundary(|| {
        // SAFETY: the table is open, and the result has room for `len` bytes after its header.
        let (table, out) = unsafe {
            let data = result.cast::<u8>().add(LONG_HEADER_LEN);
            (Relation::from_raw(table), std::slice::from_raw_parts_mut(data, len as usize))
        };
        toast::fetch_slice(table, value_id.into(), stored_len as usize, offset as usize, out);
    });
}
