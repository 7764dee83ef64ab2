//! The callbacks of out-of-line values.

use crate::pg::error::boundary;
use crate::pg::relation::Relation;
use crate::pg::sys;
use crate::toast;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.relation_needs_toast_table = Some(needs_toast_table);
    routine.relation_toast_am = Some(toast_access_method);
}

unsafe extern "C-unwind" fn needs_toast_table(relation: sys::Relation) -> bool {
    // SAFETY: the relation is open.
    boundary(|| toast::needs_table(unsafe { Relation::from_raw(relation) }))
}

unsafe extern "C-unwind" fn toast_access_method(relation: sys::Relation) -> sys::Oid {
    // SAFETY: the relation is open.
    unsafe { Relation::from_raw(relation) }.access_method()
}
