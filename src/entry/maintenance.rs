//! The callbacks of VACUUM, of CLUSTER and VACUUM FULL, and of building and cleaning indexes.

use super::scans::Scan;
use crate::maintain::index_build::{self, BuildOptions};
use crate::maintain::rewrite::{self, Order};
use crate::maintain::{index_delete, vacuum};
use crate::pg::btree::takeover;
use crate::pg::buffer::Strategy;
use crate::pg::maintain::index_build::{Feed, IndexedAddresses, Sink};
use crate::pg::maintain::index_delete::Inquiry;
use crate::pg::maintain::vacuum::Options;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::boundary;
use crate::pg::sys;
use crate::pg::xact::snapshot::{self, Snapshot};
use crate::pg::xact::{from_core, to_core};
use std::ffi::c_void;
use std::ptr;
use storage::ids::{Block, MultiId};
use storage::upkeep::rewrite::Limits;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.relation_vacuum = Some(vacuum_table);
    routine.relation_copy_for_cluster = Some(copy);
    routine.index_build_range_scan = Some(build);
    routine.index_validate_scan = Some(validate);
    routine.index_delete_tuples = Some(find_dead_entries);
}

unsafe extern "C-unwind" fn vacuum_table(
    relation: sys::Relation,
    options: *mut sys::VacuumParams,
    strategy: sys::BufferAccessStrategy,
) {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        vacuum::run(Relation::from_raw(relation), &Options(*options), Strategy::from_raw(strategy));
    });
}

unsafe extern "C-unwind" fn copy(
    old: sys::Relation,
    new: sys::Relation,
    index: sys::Relation,
    use_sort: bool,
    oldest_xmin: sys::TransactionId,
    freeze_xid: *mut sys::TransactionId,
    freeze_multi: *mut sys::MultiXactId,
    kept: *mut f64,
    removed: *mut f64,
    recently_dead: *mut f64,
) {
    // SAFETY: core passes valid pointers, though the index may be null.
    boundary(|| unsafe {
        let (old, new) = (Relation::from_raw(old), Relation::from_raw(new));
        let order = match (index.is_null(), use_sort) {
            (true, _) => Order::AsStored,
            (false, false) => Order::ByScanOf(Relation::from_raw(index)),
            (false, true) => Order::BySortFor(Relation::from_raw(index)),
        };
        let (table_xid, table_multi) = old.frozen_limits();
        let given = Limits {
            table_xid,
            table_multi,
            oldest_xmin: from_core(oldest_xmin),
            freeze_xid: from_core(*freeze_xid),
            freeze_multi: MultiId((*freeze_multi).into()),
        };
        let limits = given.sparing(snapshot::oldest_xmin(old));
        let tally = rewrite::copy(old, new, order, limits);
        *freeze_xid = to_core(limits.freeze_xid);
        (*kept, *removed, *recently_dead) =
            (tally.kept as f64, tally.removed as f64, tally.recently_dead as f64);
    });
}

/// A scan that is passed in, by a parallel build or by amcheck, is ended here too.
unsafe extern "C-unwind" fn build(
    table: sys::Relation,
    index: sys::Relation,
    info: *mut sys::IndexInfo,
    synchronize: bool,
    with_writers: bool,
    report_progress: bool,
    first_block: Block,
    blocks: Block,
    callback: sys::IndexBuildCallback,
    state: *mut c_void,
    mut scan: sys::TableScanDesc,
) -> f64 {
    // SAFETY: core passes valid pointers, though the scan may be null.
    boundary(|| unsafe {
        let mut feed = Feed::new(Relation::from_raw(table), index, info, Sink::Build(callback, state));
        let own_snapshot = (scan.is_null() && (*info).ii_Concurrent)
            .then(|| call!(RegisterSnapshot(call!(GetTransactionSnapshot()))));
        if scan.is_null() {
            let snapshot = own_snapshot.unwrap_or_else(|| Snapshot::any().as_ptr());
            scan = call!(table_beginscan_strat(table, snapshot, 0, ptr::null_mut(), true, synchronize));
        }
        let snapshot = Scan::of(scan).snapshot();
        let (pages, _) = Scan::of(scan).in_order();
        if !synchronize {
            pages.limit_to(first_block..first_block.saturating_add(blocks));
        }
        let live_rows =
            index_build::build(pages, snapshot, &mut feed, BuildOptions { with_writers, report_progress });
        call!(table_endscan(scan));
        if let Some(snapshot) = own_snapshot {
            call!(UnregisterSnapshot(snapshot));
        }
        live_rows as f64
    })
}

unsafe extern "C-unwind" fn validate(
    table: sys::Relation,
    index: sys::Relation,
    info: *mut sys::IndexInfo,
    snapshot: sys::Snapshot,
    state: *mut sys::ValidateIndexState,
) {
    // SAFETY: core passes valid pointers, and has sorted the index's addresses.
    boundary(|| unsafe {
        takeover::index(Relation::from_raw(index));
        let mut feed = Feed::new(Relation::from_raw(table), index, info, Sink::Insert);
        let scan = call!(table_beginscan_strat(table, snapshot, 0, ptr::null_mut(), true, false));
        let (snapshot, indexed) = (Scan::of(scan).snapshot(), IndexedAddresses::from_raw((*state).tuplesort));
        let rows = index_build::validate(Scan::of(scan).in_order().0, snapshot, &mut feed, indexed);
        call!(table_endscan(scan));
        (*state).htups += rows.visible as f64;
        (*state).tups_inserted += rows.added as f64;
    });
}

unsafe extern "C-unwind" fn find_dead_entries(
    table: sys::Relation,
    operation: *mut sys::TM_IndexDeleteOp,
) -> sys::TransactionId {
    // SAFETY: the table is open, and an index method has filled in the operation.
    boundary(|| unsafe {
        let mut inquiry = Inquiry::from_raw(&mut *operation);
        let newest_deleter = index_delete::find_dead(Relation::from_raw(table), &mut inquiry);
        inquiry.answer();
        to_core(newest_deleter)
    })
}
