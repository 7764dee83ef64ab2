//! What core provides for rewriting a table: an index's order, sorts, and a ring of buffers.

use crate::pg::buffer::Pin;
use crate::pg::buffer::maps::Bulk;
use crate::pg::maintain::index_build::next_sorted;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::Report;
use crate::pg::runtime::memory::Owned;
use crate::pg::tuple::slot::{Slot, Tuple, core_tuple, item_pointer, tid};
use crate::pg::xact::from_core;
use crate::pg::xact::snapshot::Snapshot;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::ptr;
use storage::ids::{Line, MultiId, Tid, Xid};
use storage::row::Row;

/// `maintenance_work_mem`, in bytes.
pub fn memory_limit() -> usize {
    // SAFETY: it is a setting.
    unsafe { sys::maintenance_work_mem as usize * 1024 }
}

/// Whether `wal_compression` is on.
pub fn images_are_compressed() -> bool {
    // SAFETY: it is a setting.
    unsafe { sys::wal_compression != 0 }
}

impl Relation<'_> {
    /// The table holds no transaction and no multixact older than these.
    pub fn frozen_limits(self) -> (Xid, MultiId) {
        (from_core(self.class().relfrozenxid), MultiId(self.class().relminmxid.into()))
    }

    pub fn has_dropped_columns(self) -> bool {
        // SAFETY: the descriptor has a column for each layout.
        (0..self.layouts().len())
            .any(|index| unsafe { crate::pg::relation::descriptor::attribute(self.descriptor(), index) }.attisdropped)
    }
}

fn require_index_of(table: Relation, index: Relation) {
    // SAFETY: only an index has a row of pg_index.
    let indexed = unsafe { index.data().rd_index.as_ref() }.map(|index| index.indrelid);
    assert!(indexed == Some(table.oid()), "not an index of the table");
}

/// The state of a run of inserts, with its ring of buffers.
pub struct BulkLoad(Owned<'static, sys::BulkInsertStateData>);

impl BulkLoad {
    pub fn begin() -> BulkLoad {
        // SAFETY: it allocates in the current memory context.
        BulkLoad(unsafe { Owned::new(call!(GetBulkInsertState()), raw::FreeBulkInsertState) })
    }

    pub fn state(&self) -> Option<Bulk<'_>> {
        // SAFETY: the state is valid.
        unsafe { Bulk::from_raw(self.0.as_ptr()) }
    }
}

/// Every version that an index leads to, in its order.
pub struct IndexOrder<'a> {
    scan: Owned<'a, sys::IndexScanDescData>,
    slot: Owned<'a, sys::TupleTableSlot>,
}

impl<'a> IndexOrder<'a> {
    pub fn begin(table: Relation<'a>, index: Relation<'a>) -> Self {
        require_index_of(table, index);
        let (table, index, snapshot) = (table.as_ptr(), index.as_ptr(), Snapshot::any().as_ptr());
        // SAFETY: both relations are open.
        unsafe {
            #[cfg(feature = "pg18")]
            let scan = call!(index_beginscan(table, index, snapshot, ptr::null_mut(), 0, 0));
            #[cfg(not(feature = "pg18"))]
            let scan = call!(index_beginscan(table, index, snapshot, 0, 0));
            call!(index_rescan(scan, ptr::null_mut(), 0, ptr::null_mut(), 0));
            let slot = call!(table_slot_create(table, ptr::null_mut()));
            let slot = Owned::new(slot, raw::ExecDropSingleTupleTableSlot);
            IndexOrder { scan: Owned::new(scan, raw::index_endscan), slot }
        }
    }

    /// The page and the line of the next version.
    pub fn next_version(&mut self) -> Option<(Pin, Line)> {
        let (scan, forward) = (self.scan.as_ptr(), sys::ScanDirection::ForwardScanDirection);
        // SAFETY: the scan is open, and the slot is one of its table's.
        unsafe {
            call!(index_getnext_slot(scan, forward, self.slot.as_ptr())).then_some(())?;
            if (*scan).xs_recheck {
                Report::internal("CLUSTER does not support lossy index conditions").raise();
            }
            let slot = Slot::from_raw(self.slot.as_ptr());
            Some((slot.pin()?, slot.tid().line))
        }
    }
}

/// One of core's sorts, which go to disk when their memory is full.
type Sort<'a> = Owned<'a, sys::Tuplesortstate>;

fn finish(sort: &mut Sort) {
    // SAFETY: the sort is open.
    unsafe { call!(tuplesort_performsort(sort.as_ptr())) };
}

fn kilobytes(bytes: usize) -> c_int {
    (bytes / 1024) as c_int
}

/// Puts rows in the order of a B-tree index.
pub struct RowSort<'a>(Sort<'a>, Relation<'a>);

impl<'a> RowSort<'a> {
    pub fn begin(table: Relation<'a>, index: Relation<'a>) -> Self {
        require_index_of(table, index);
        assert!(index.is_btree(), "not a B-tree");
        let (columns, memory) = (table.descriptor(), kilobytes(memory_limit()));
        // SAFETY: both relations are open, and outlive the sort.
        unsafe {
            let sort = call!(tuplesort_begin_cluster(columns, index.as_ptr(), memory, ptr::null_mut(), 0));
            RowSort(Owned::new(sort, raw::tuplesort_end), table)
        }
    }

    /// This may run user code, so no buffer may be locked.
    pub fn put(&mut self, row: Row<'_>, address: Tid) {
        let mut tuple = sys::HeapTupleData {
            t_self: item_pointer(address),
            t_tableOid: self.1.oid(),
            ..core_tuple(self.1, row, true)
        };
        // SAFETY: the sort copies the row.
        unsafe { call!(tuplesort_putheaptuple(self.0.as_ptr(), &raw mut tuple)) };
    }

    pub fn finish(&mut self) {
        finish(&mut self.0);
    }

    /// Lends out each row of a finished sort, with the address that it was put in with.
    pub fn drain(self, mut take: impl FnMut(Row<'_>, Tid)) {
        // SAFETY: a row stays valid until the next is asked for.
        unsafe {
            while let Some(tuple) = call!(tuplesort_getheaptuple(self.0.as_ptr(), true)).as_mut() {
                let address = tid(tuple.t_self);
                take(Tuple::from_raw(tuple, false).row(), address);
            }
        }
    }
}

/// Sorts strings of `N` bytes.
pub struct ByteSort<const N: usize>(Sort<'static>);

#[repr(C)]
struct Bytea<const N: usize> {
    length_word: u32,
    bytes: [u8; N],
}

impl<const N: usize> ByteSort<N> {
    pub fn begin(memory: usize) -> ByteSort<N> {
        let (bytea, less, collation) = (sys::BYTEAOID, raw::ByteaLessOperator.into(), sys::InvalidOid);
        let (memory, serial) = (kilobytes(memory), ptr::null_mut());
        // SAFETY: the operator is the type's own.
        unsafe {
            let sort = call!(tuplesort_begin_datum(bytea, less, collation, false, memory, serial, 0));
            ByteSort(Owned::new(sort, raw::tuplesort_end))
        }
    }

    pub fn put(&mut self, bytes: [u8; N]) {
        let value = Bytea { length_word: (size_of::<u32>() + N) as u32 * 4, bytes };
        // SAFETY: it is a plain varlena, which the sort copies.
        unsafe { call!(tuplesort_putdatum(self.0.as_ptr(), (&raw const value).into(), false)) };
    }

    pub fn into_sorted(mut self) -> impl Iterator<Item = [u8; N]> {
        finish(&mut self.0);
        // SAFETY: each value is a copy of one that was put in.
        std::iter::from_fn(move || unsafe {
            let value = next_sorted(self.0.as_ptr())?.cast_mut_ptr::<Bytea<N>>();
            let bytes = (&raw const (*value).bytes).read();
            raw::pfree(value.cast());
            Some(bytes)
        })
    }
}
