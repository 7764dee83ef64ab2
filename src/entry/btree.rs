//! The callbacks that take the place of core's in the B-trees of wal_delta tables.

use crate::index::insert::{self, Terms};
use crate::index::protect::Protection;
use crate::index::room;
use crate::index::unique::Check;
use crate::pg::btree::insertion::Insertion;
use crate::pg::btree::leaf::LockedLeaf;
use crate::pg::btree::scan::DeadEntry;
use crate::pg::btree::takeover::{self, Callbacks};
use crate::pg::btree::workers;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::boundary;
use crate::pg::{raw, sys};
use std::ffi::c_void;
use sys::IndexUniqueCheck as Unique;

pub fn prepare() {
    takeover::prepare(Callbacks {
        insert: Some(insert),
        bulk_delete: Some(bulk_delete),
        get_tuple: Some(get_tuple),
    });
}

/// # Safety
/// `table` is open.
#[inline]
unsafe fn protection<'a>(table: sys::Relation) -> Protection<'a> {
    // SAFETY: by the caller's promise.
    let table = unsafe { Relation::from_raw(table) };
    Protection::new(table, table.uses_wal_delta())
}

unsafe extern "C-unwind" fn insert(
    index: sys::Relation,
    values: *mut sys::Datum,
    nulls: *mut bool,
    row: sys::ItemPointer,
    table: sys::Relation,
    unique: Unique::Type,
    unchanged: bool,
    _: *mut sys::IndexInfo,
) -> bool {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        let insertion =
            Insertion::new(Relation::from_raw(index), Relation::from_raw(table), values, nulls, row);
        // No skeleton is ever logged for such an index's file.
        if !insertion.orders_by_row() || !insertion.index.needs_wal() {
            return insertion.leave_to_core(unique, unchanged);
        }
        let check = match unique {
            Unique::UNIQUE_CHECK_NO => None,
            Unique::UNIQUE_CHECK_PARTIAL => Some(Check::Deferred),
            Unique::UNIQUE_CHECK_EXISTING => Some(Check::Recheck),
            _ => Some(Check::Now),
        };
        insert::insert(insertion, Terms { check, unchanged, protection: protection(table) })
    })
}

/// Vacuum's question about each entry.
struct Question<'a> {
    index: Relation<'a>,
    is_dead: unsafe extern "C-unwind" fn(sys::ItemPointer, *mut c_void) -> bool,
    state: *mut c_void,
}

unsafe extern "C-unwind" fn bulk_delete(
    info: *mut sys::IndexVacuumInfo,
    stats: *mut sys::IndexBulkDeleteResult,
    callback: sys::IndexBulkDeleteCallback,
    state: *mut c_void,
) -> *mut sys::IndexBulkDeleteResult {
    // SAFETY: core passes valid pointers, and the question outlives the scan. An error jumps over nothing
    // that needs dropping.
    unsafe {
        let index = Relation::from_raw((*info).index);
        let Some(is_dead) = callback.filter(|_| index.needs_wal()) else {
            return raw::btbulkdelete(info, stats, callback, state);
        };
        let mut question = Question { index, is_dead, state };
        raw::btbulkdelete(info, stats, Some(ask), (&raw mut question).cast())
    }
}

/// Core calls this with the leaf under a cleanup lock, and moves its tuples if any answer is yes.
unsafe extern "C-unwind" fn ask(row: sys::ItemPointer, question: *mut c_void) -> bool {
    // SAFETY: `row` points into that leaf, and `question` is the one above.
    unsafe {
        let Question { index, is_dead, state } = *question.cast();
        let dead = is_dead(row, state);
        if dead {
            boundary(|| LockedLeaf::around(index, row.cast(), room::before_moving));
        }
        dead
    }
}

unsafe extern "C-unwind" fn get_tuple(scan: sys::IndexScanDesc, direction: sys::ScanDirection::Type) -> bool {
    // SAFETY: the scan is a B-tree's, and has a table if it has met a dead row. An error jumps over nothing
    // that needs dropping.
    unsafe {
        if (*scan).kill_prior_tuple {
            boundary(|| {
                DeadEntry::of(scan).map(|entry| protection((*scan).heapRelation).before_scan_hint(entry))
            });
        }
        raw::btgettuple(scan, direction)
    }
}

/// The entry point of a parallel vacuum's worker.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn wal_delta_vacuum(segment: *mut sys::dsm_segment, contents: *mut sys::shm_toc) {
    // SAFETY: these are core's arguments.
    boundary(|| unsafe { workers::run(segment, contents) });
}
