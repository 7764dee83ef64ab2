//! The callbacks about a table's files and size.

use crate::pg::relation::Relation;
use crate::pg::relation::files::{self, Locator};
use crate::pg::runtime::error::boundary;
use crate::pg::{raw, sys};
use crate::wal::epoch;
use std::ffi::c_char;
use storage::page::{LINE_SIZE, PAGE_HEADER_SIZE, PAGE_SIZE};
use storage::row::{HEADER_SIZE, aligned};

pub fn install(routine: &mut sys::TableAmRoutine) {
    #[cfg(feature = "pg15")]
    let set_new_file = &mut routine.relation_set_new_filenode;
    #[cfg(not(feature = "pg15"))]
    let set_new_file = &mut routine.relation_set_new_filelocator;
    *set_new_file = Some(create);
    routine.relation_nontransactional_truncate = Some(truncate);
    routine.relation_copy_data = Some(copy);
    routine.relation_estimate_size = Some(estimate_size);
}

unsafe extern "C-unwind" fn create(
    _: sys::Relation,
    locator: *const Locator,
    persistence: c_char,
    oldest_xid: *mut sys::TransactionId,
    oldest_multi: *mut sys::MultiXactId,
) {
    boundary(|| {
        // The epoch begins as early as it can, so that the rows of a load that follows are fresh.
        epoch::current();
        // SAFETY: core passes valid pointers.
        unsafe { (*oldest_xid, *oldest_multi) = files::create(&*locator, persistence) };
    });
}

unsafe extern "C-unwind" fn truncate(relation: sys::Relation) {
    // SAFETY: the relation is open.
    boundary(|| files::truncate(unsafe { Relation::from_raw(relation) }, 0));
}

unsafe extern "C-unwind" fn copy(relation: sys::Relation, locator: *const Locator) {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe { files::move_to(Relation::from_raw(relation), &*locator) });
}

unsafe extern "C-unwind" fn estimate_size(
    relation: sys::Relation,
    widths: *mut i32,
    pages: *mut sys::BlockNumber,
    rows: *mut f64,
    all_visible: *mut f64,
) {
    // Heap's figures, so that converting a table that has no statistics yet changes no plan.
    let (per_row, per_page) = (aligned(HEADER_SIZE) + LINE_SIZE, PAGE_SIZE - PAGE_HEADER_SIZE);
    // SAFETY: core passes valid pointers, and this frame has nothing to drop if it raises an error.
    unsafe {
        raw::table_block_relation_estimate_size(relation, widths, pages, rows, all_visible, per_row, per_page)
    };
}
