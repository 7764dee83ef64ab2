//! The callbacks of table scans.

use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Report, boundary};
use crate::pg::runtime::memory::{hand_to_core, take_from_core};
use crate::pg::runtime::stats;
use crate::pg::scan::{self, ParallelShare, Sampler};
use crate::pg::tuple::slot::{Slot, tid};
use crate::pg::xact::snapshot::Snapshot;
use crate::pg::{raw, sys};
use crate::scan::sequential::{Manners, Sequential};
use std::ffi::c_int;
use std::ops::RangeInclusive;
use storage::ids::{Block, Tid};
use sys::ScanOptions as Options;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.scan_begin = Some(begin);
    routine.scan_end = Some(end);
    routine.scan_rescan = Some(rescan);
    routine.scan_getnextslot = Some(next_row);
    routine.scan_set_tidrange = Some(set_range);
    routine.scan_getnextslot_tidrange = Some(next_row_in_range);
    routine.scan_sample_next_block = Some(next_sampled_page);
    routine.scan_sample_next_tuple = Some(next_sampled_row);
    super::chosen_pages::install(routine);
    super::fetches::install(routine);
}

/// Core's descriptor, and behind it the state of the kind of scan. Core keeps the relation and the snapshot
/// until it ends the scan, and that is what `'static` stands for here.
#[repr(C)]
pub(super) struct Scan {
    pub base: sys::TableScanDescData,
    pub kind: Kind,
}

pub(super) enum Kind {
    InOrder(Sequential<'static>, RangeInclusive<Tid>),
    /// A bitmap or analyze scan, whose pages core chooses.
    Chosen(super::chosen_pages::Chosen),
    ByAddress {
        blocks: Block,
    },
}

impl Scan {
    /// # Safety
    /// `scan` came from [`begin`], and nothing else uses it during `'a`.
    #[inline]
    pub unsafe fn of<'a>(scan: sys::TableScanDesc) -> &'a mut Scan {
        // SAFETY: by the caller's promise.
        unsafe { &mut *scan.cast() }
    }

    #[inline]
    pub fn relation(&self) -> Relation<'static> {
        // SAFETY: the scan holds a reference to the relation.
        unsafe { Relation::from_raw(self.base.rs_rd) }
    }

    #[inline]
    pub fn snapshot(&self) -> Snapshot<'static> {
        // SAFETY: the snapshot is null or outlives the scan.
        unsafe { Snapshot::from_raw(self.base.rs_snapshot) }.unwrap_or_else(Snapshot::any)
    }

    fn has(&self, options: Options::Type) -> bool {
        self.base.rs_flags & options != 0
    }

    #[inline]
    pub fn in_order(&mut self) -> (&mut Sequential<'static>, &mut RangeInclusive<Tid>) {
        match &mut self.kind {
            Kind::InOrder(scan, range) => (scan, range),
            _ => Report::internal("scan does not read pages in order").raise(),
        }
    }

    /// # Safety
    /// `keys` is null or has as many keys as the scan.
    unsafe fn start(&mut self, keys: *mut sys::ScanKeyData) {
        if !keys.is_null() && self.base.rs_nkeys > 0 {
            // SAFETY: by the caller's promise; `begin` made room for them.
            unsafe { self.base.rs_key.copy_from(keys, self.base.rs_nkeys as usize) };
        }
        if self.has(Options::SO_TYPE_SEQSCAN) {
            stats::count_scan(self.relation());
        }
    }

    /// Ends a callback that looked for a row.
    #[inline]
    fn returned(&self, found: bool, slot: &mut Slot) -> bool {
        if found {
            stats::count_returned(self.relation());
        } else {
            slot.clear();
        }
        found
    }
}

unsafe extern "C-unwind" fn begin(
    relation: sys::Relation,
    snapshot: sys::Snapshot,
    key_count: c_int,
    keys: *mut sys::ScanKeyData,
    parallel: sys::ParallelTableScanDesc,
    flags: u32,
) -> sys::TableScanDesc {
    // SAFETY: core passes valid pointers, which outlive the scan.
    boundary(|| unsafe {
        call!(RelationIncrementReferenceCount(relation));
        let base = sys::TableScanDescData {
            rs_rd: relation,
            rs_snapshot: snapshot,
            rs_nkeys: key_count,
            rs_flags: flags,
            rs_parallel: parallel,
            ..Default::default()
        };
        let scan = hand_to_core(Scan { base, kind: Kind::ByAddress { blocks: 0 } }).as_mut();
        if key_count > 0 {
            scan.base.rs_key = call!(palloc0(key_count as usize * size_of::<sys::ScanKeyData>())).cast();
        }
        scan.kind = if scan.has(Options::SO_TYPE_BITMAPSCAN | Options::SO_TYPE_ANALYZE) {
            Kind::Chosen(super::chosen_pages::Chosen::new(scan))
        } else if scan.has(Options::SO_TYPE_TIDSCAN) {
            Kind::ByAddress { blocks: scan.relation().blocks() }
        } else {
            let manners = Manners {
                use_ring: scan.has(Options::SO_ALLOW_STRAT),
                synchronize: scan.has(Options::SO_ALLOW_SYNC),
            };
            let share = ParallelShare::from_raw(parallel);
            let in_order = Sequential::begin(scan.relation(), scan.snapshot(), manners, share);
            if scan.has(Options::SO_TYPE_SEQSCAN | Options::SO_TYPE_SAMPLESCAN) {
                in_order.lock_table();
            }
            Kind::InOrder(in_order, Tid::default()..=Tid::INVALID)
        };
        scan.start(keys);
        std::ptr::from_mut(scan).cast()
    })
}

unsafe extern "C-unwind" fn end(scan: sys::TableScanDesc) {
    // SAFETY: core passes a scan that `begin` made, and does not use it again.
    boundary(|| unsafe {
        let sys::TableScanDescData { rs_rd, rs_snapshot, rs_key, rs_flags, .. } = *scan;
        take_from_core(scan.cast::<Scan>());
        if !rs_key.is_null() {
            raw::pfree(rs_key.cast());
        }
        if rs_flags & Options::SO_TEMP_SNAPSHOT != 0 {
            call!(UnregisterSnapshot(rs_snapshot));
        }
        call!(RelationDecrementReferenceCount(rs_rd));
    });
}

unsafe extern "C-unwind" fn rescan(
    scan: sys::TableScanDesc,
    keys: *mut sys::ScanKeyData,
    set_options: bool,
    _use_ring: bool,
    synchronize: bool,
    _by_page: bool,
) {
    // SAFETY: core passes a scan that `begin` made, and its keys or none.
    boundary(|| unsafe {
        let scan = Scan::of(scan);
        let relation = scan.relation();
        match &mut scan.kind {
            Kind::InOrder(in_order, _) => in_order.restart(synchronize || !set_options),
            Kind::Chosen(chosen) => chosen.restart(),
            Kind::ByAddress { blocks } => *blocks = relation.blocks(),
        }
        scan.start(keys);
    });
}

unsafe extern "C-unwind" fn next_row(
    scan: sys::TableScanDesc,
    direction: sys::ScanDirection::Type,
    slot: *mut sys::TupleTableSlot,
) -> bool {
    // SAFETY: core passes a scan that `begin` made, and a slot of the table.
    boundary(|| unsafe {
        let (scan, slot, forward) = (Scan::of(scan), Slot::from_raw(slot), direction >= 0);
        let mut found = scan.in_order().0.next(forward, slot);
        if scan.base.rs_nkeys > 0 {
            let keys = std::slice::from_raw_parts_mut(scan.base.rs_key, scan.base.rs_nkeys as usize);
            while found && !scan::satisfies(slot, keys) {
                found = scan.in_order().0.next(forward, slot);
            }
        }
        scan.returned(found, slot)
    })
}

unsafe extern "C-unwind" fn set_range(
    scan: sys::TableScanDesc,
    first: sys::ItemPointer,
    last: sys::ItemPointer,
) {
    // SAFETY: core passes a scan that `begin` made, and two pointers.
    boundary(|| unsafe {
        let ((in_order, range), first, last) = (Scan::of(scan).in_order(), tid(*first), tid(*last));
        in_order.limit_to(first.block..last.block.saturating_add(1));
        *range = first..=last;
    });
}

unsafe extern "C-unwind" fn next_row_in_range(
    scan: sys::TableScanDesc,
    direction: sys::ScanDirection::Type,
    slot: *mut sys::TupleTableSlot,
) -> bool {
    // SAFETY: core passes a scan that `begin` made, and a slot of the table.
    boundary(|| unsafe {
        let (scan, slot) = (Scan::of(scan), Slot::from_raw(slot));
        let (in_order, range) = scan.in_order();
        let found = in_order.next_within(range, direction >= 0, slot);
        scan.returned(found, slot)
    })
}

unsafe extern "C-unwind" fn next_sampled_page(
    scan: sys::TableScanDesc,
    state: *mut sys::SampleScanState,
) -> bool {
    // SAFETY: core passes a scan that `begin` made, and its executor state.
    boundary(|| unsafe { Scan::of(scan).in_order().0.next_sampled_page(Sampler::from_raw(state)) })
}

unsafe extern "C-unwind" fn next_sampled_row(
    scan: sys::TableScanDesc,
    state: *mut sys::SampleScanState,
    slot: *mut sys::TupleTableSlot,
) -> bool {
    // SAFETY: core passes a scan that `begin` made, its executor state and a slot of the table.
    boundary(|| unsafe {
        let (scan, slot) = (Scan::of(scan), Slot::from_raw(slot));
        let found = scan.in_order().0.next_sampled_row(Sampler::from_raw(state), slot);
        scan.returned(found, slot)
    })
}
