//! The callbacks of CLUSTER and VACUUM FULL.

use crate::maintain::rewrite::{self, Order};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::boundary;
use crate::pg::sys;
use crate::pg::xact::snapshot;
use crate::pg::xact::{from_core, to_core};
use storage::ids::MultiId;
use storage::upkeep::rewrite::Limits;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.relation_copy_for_cluster = Some(copy);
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
