//! The callbacks that fetch a row by its address.

use super::scans::{Kind, Scan};
use crate::pg::btree::takeover;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::boundary;
use crate::pg::runtime::memory::{hand_to_core, take_from_core};
use crate::pg::sys;
use crate::pg::tuple::slot::{Slot, item_pointer, tid};
use crate::pg::xact::snapshot::Snapshot;
use crate::scan::fetch::{self, Fetched, IndexFetch};
use crate::wal::standby;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.index_fetch_begin = Some(begin);
    routine.index_fetch_reset = Some(reset);
    routine.index_fetch_end = Some(end);
    routine.index_fetch_tuple = Some(fetch_indexed);
    routine.tuple_fetch_row_version = Some(fetch_version);
    routine.tuple_tid_valid = Some(is_valid_address);
    routine.tuple_get_latest_tid = Some(find_latest);
    routine.tuple_satisfies_snapshot = Some(is_visible);
}

#[repr(C)]
struct Fetcher {
    base: sys::IndexFetchTableData,
    state: IndexFetch,
}

/// # Safety
/// `snapshot` is null or valid.
#[inline]
unsafe fn snapshot_of<'a>(snapshot: sys::Snapshot) -> Snapshot<'a> {
    // SAFETY: by the caller's promise.
    unsafe { Snapshot::from_raw(snapshot) }.unwrap_or_else(Snapshot::any)
}

unsafe extern "C-unwind" fn begin(rel: sys::Relation) -> *mut sys::IndexFetchTableData {
    boundary(|| {
        // SAFETY: the table is open.
        takeover::before_reading(unsafe { Relation::from_raw(rel) });
        // On a standby that opened too early, a leaf that is not yet proved must not pass for a damaged one.
        standby::check_page_lsn(0);
        hand_to_core(Fetcher { base: sys::IndexFetchTableData { rel }, state: IndexFetch::default() })
            .as_ptr()
            .cast()
    })
}

unsafe extern "C-unwind" fn reset(fetcher: *mut sys::IndexFetchTableData) {
    // SAFETY: core passes what `begin` made.
    boundary(|| unsafe { (*fetcher.cast::<Fetcher>()).state.release() });
}

unsafe extern "C-unwind" fn end(fetcher: *mut sys::IndexFetchTableData) {
    // SAFETY: core passes what `begin` made, and does not use it again.
    boundary(|| unsafe { take_from_core(fetcher.cast::<Fetcher>()) });
}

unsafe extern "C-unwind" fn fetch_indexed(
    fetcher: *mut sys::IndexFetchTableData,
    pointer: sys::ItemPointer,
    snapshot: sys::Snapshot,
    slot: *mut sys::TupleTableSlot,
    call_again: *mut bool,
    all_dead: *mut bool,
) -> bool {
    // SAFETY: core passes what `begin` made and valid pointers, though `all_dead` may be null.
    boundary(|| unsafe {
        let Fetcher { base, state } = &mut *fetcher.cast();
        let (relation, snapshot) = (Relation::from_raw(base.rel), snapshot_of(snapshot));
        let fetched = state.fetch(
            relation,
            tid(*pointer),
            snapshot,
            Slot::from_raw(slot),
            *call_again,
            !all_dead.is_null(),
        );
        if let Some(all_dead) = all_dead.as_mut() {
            *all_dead = matches!(fetched, Fetched::Dead);
        }
        // Only a snapshot that is not multi-version can see two versions of a row.
        *call_again = matches!(fetched, Fetched::Row(_)) && !snapshot.is_mvcc();
        let Fetched::Row(found) = fetched else { return false };
        *pointer = item_pointer(found);
        true
    })
}

unsafe extern "C-unwind" fn fetch_version(
    relation: sys::Relation,
    pointer: sys::ItemPointer,
    snapshot: sys::Snapshot,
    slot: *mut sys::TupleTableSlot,
) -> bool {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        fetch::version(
            Relation::from_raw(relation),
            tid(*pointer),
            snapshot_of(snapshot),
            Slot::from_raw(slot),
        )
    })
}

unsafe extern "C-unwind" fn is_valid_address(scan: sys::TableScanDesc, pointer: sys::ItemPointer) -> bool {
    // SAFETY: core passes one of this method's scans, and a pointer.
    boundary(|| unsafe {
        let (scan, address) = (Scan::of(scan), tid(*pointer));
        let blocks =
            if let Kind::ByAddress { blocks } = scan.kind { blocks } else { scan.relation().blocks() };
        address.line != 0 && address.block < blocks
    })
}

unsafe extern "C-unwind" fn find_latest(scan: sys::TableScanDesc, pointer: sys::ItemPointer) {
    // SAFETY: core passes one of this method's scans, and a pointer.
    boundary(|| unsafe {
        let scan = Scan::of(scan);
        *pointer = item_pointer(fetch::latest(scan.relation(), tid(*pointer), scan.snapshot()));
    });
}

unsafe extern "C-unwind" fn is_visible(
    relation: sys::Relation,
    slot: *mut sys::TupleTableSlot,
    snapshot: sys::Snapshot,
) -> bool {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        fetch::is_visible(Relation::from_raw(relation), Slot::from_raw(slot), snapshot_of(snapshot))
    })
}
