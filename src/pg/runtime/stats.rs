//! The counters behind `pg_stat_all_tables` and the progress views.

use crate::pg::relation::Relation;
use crate::pg::runtime::error::protect;
use crate::pg::{raw, sys};
use std::ffi::c_int;

/// Adds one to a counter that lies in the table's own entry.
macro_rules! bump {
    ($relation:expr, $on_15:ident, $later:ident) => {
        // SAFETY: the entry is null, or this backend's own.
        if let Some(entry) = unsafe { entry($relation).as_mut() } {
            #[cfg(feature = "pg15")]
            let counter = &mut entry.t_counts.$on_15;
            #[cfg(not(feature = "pg15"))]
            let counter = &mut entry.counts.$later;
            *counter += 1;
        }
    };
}

#[inline]
fn entry(relation: Relation) -> *mut sys::PgStat_TableStatus {
    if relation.data().pgstat_info.is_null() && relation.data().pgstat_enabled {
        // SAFETY: the relation is open, and counts are kept for it.
        unsafe { call!(pgstat_assoc_relation(relation.as_ptr())) };
    }
    relation.data().pgstat_info
}

pub fn count_scan(relation: Relation) {
    bump!(relation, t_numscans, numscans);
}

/// A row that a sequential scan returned.
#[inline]
pub fn count_returned(relation: Relation) {
    bump!(relation, t_tuples_returned, tuples_returned);
}

/// A row that a bitmap scan returned.
#[inline]
pub fn count_fetched(relation: Relation) {
    bump!(relation, t_tuples_fetched, tuples_fetched);
}

/// A page that was found in its buffer without core's knowing whose it is.
#[inline(always)]
pub(in crate::pg) fn count_buffer_hit(relation: Relation) {
    bump!(relation, t_blocks_fetched, blocks_fetched);
    bump!(relation, t_blocks_hit, blocks_hit);
}

/// A page that was read again under a pin that the backend had. Heap would have asked core for it.
#[inline]
pub(in crate::pg) fn count_pinned_hit(relation: Relation, buffer: sys::Buffer) {
    count_buffer_hit(relation);
    // SAFETY: the counters are this backend's own.
    unsafe {
        match buffer < 0 {
            true => sys::pgBufferUsage.local_blks_hit += 1,
            false => sys::pgBufferUsage.shared_blks_hit += 1,
        }
    }
}

/// Calls one of core's functions that count changed rows. Once the subtransaction has its counts for the
/// table, they allocate nothing, and so cannot fail.
macro_rules! count_changes {
    ($function:path, $relation:expr $(, $argument:expr)*) => {
        // SAFETY: the relation is open, and its entry and the entry's counts are null or this backend's own.
        unsafe {
            let counts = $relation.data().pgstat_info.as_ref().and_then(|entry| entry.trans.as_ref());
            let count = || $function($relation.as_ptr() $(, $argument)*);
            if counts.is_some_and(|counts| counts.nest_level == raw::GetCurrentTransactionNestLevel()) {
                count()
            } else {
                protect(count)
            }
        }
    };
}

#[inline]
pub fn count_inserts(relation: Relation, rows: usize) {
    count_changes!(raw::pgstat_count_heap_insert, relation, rows as i64);
}

#[inline]
#[cfg_attr(feature = "pg15", expect(unused_variables))]
pub fn count_update(relation: Relation, heap_only: bool, left_page: bool) {
    #[cfg(feature = "pg15")]
    count_changes!(raw::pgstat_count_heap_update, relation, heap_only);
    #[cfg(not(feature = "pg15"))]
    count_changes!(raw::pgstat_count_heap_update, relation, heap_only, left_page);
}

#[inline]
pub fn count_delete(relation: Relation) {
    count_changes!(raw::pgstat_count_heap_delete, relation);
}

/// Dead rows that pruning has removed without leaving work for vacuum.
pub fn count_reclaimed(relation: Relation, rows: u32) {
    // SAFETY: the relation is open.
    unsafe { call!(pgstat_update_heap_dead_tuples(relation.as_ptr(), rows as c_int)) };
}

/// Sets one of the `PROGRESS_` figures of the running command.
#[inline]
pub fn report_progress(figure: u32, value: impl Into<i64>) {
    assert!(figure < sys::PGSTAT_NUM_PROGRESS_PARAM);
    // SAFETY: the figures are this backend's own.
    unsafe { raw::pgstat_progress_update_param(figure as c_int, value.into()) };
}
