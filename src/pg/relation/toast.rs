//! A table's TOAST table, and that table's index.

use crate::pg::btree::takeover;
use crate::pg::relation::Relation;
use crate::pg::relation::descriptor::attribute;
use crate::pg::tuple::slot::{self, Tuple};
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::ptr;
use storage::ids::Tid;
use storage::page::LARGEST_ROW;
use storage::row::{HEADER_SIZE, Row, aligned};
use storage::toast::{CHUNK_ROW_LEN, Chunk};

/// The `attgenerated` of a column that is computed when read, which PostgreSQL 18 introduces.
const VIRTUAL: u8 = b'v';

impl Relation<'_> {
    /// The largest size that a row can have, or `None` if no column may be compressed or moved out.
    pub fn widest_toastable_row(self) -> Option<usize> {
        let (mut size, mut is_toastable) = (0_usize, false);
        for (index, layout) in self.layouts().enumerate() {
            // SAFETY: there is a layout for each column.
            let column = unsafe { attribute(self.descriptor(), index) };
            if column.attisdropped || column.attgenerated as u8 == VIRTUAL {
                continue;
            }
            let width = usize::try_from(layout.len).unwrap_or_else(|_| {
                is_toastable |= column.attstorage as u8 != sys::TYPSTORAGE_PLAIN;
                // SAFETY: any type and modifier will do. The answer is negative if there is no limit.
                unsafe { call!(type_maximum_size(column.atttypid, column.atttypmod)) as u32 as usize }
            });
            size = size.next_multiple_of(layout.align.into()) + width;
        }
        is_toastable.then(|| aligned(HEADER_SIZE + self.layouts().len().div_ceil(8)) + aligned(size))
    }

    pub fn access_method(self) -> sys::Oid {
        self.class().relam
    }

    pub fn toast_table(self) -> Option<sys::Oid> {
        Some(self.class().reltoastrelid).filter(|&oid| oid != sys::InvalidOid)
    }

    /// While this is the new copy in a rewrite: the old TOAST table, whose OID the new one will take over.
    pub fn inherited_toast_table(self) -> Option<sys::Oid> {
        Some(self.data().rd_toastoid).filter(|&oid| oid != sys::InvalidOid)
    }

    /// The length that the toaster shrinks rows to.
    #[inline]
    pub fn toast_target(self) -> usize {
        self.options().map_or(CHUNK_ROW_LEN, |options| LARGEST_ROW.min(options.toast_tuple_target as usize))
    }
}

/// The open indexes of a TOAST table. There is more than one only because of REINDEX CONCURRENTLY.
pub struct ChunkIndex<'a> {
    table: Relation<'a>,
    all: *mut sys::Relation,
    count: c_int,
    valid: sys::Relation,
    release: sys::LOCKMODE,
}

impl<'a> ChunkIndex<'a> {
    pub fn for_reading(table: Relation<'a>) -> Self {
        Self::open(table, sys::AccessShareLock, sys::AccessShareLock)
    }

    /// The locks last to the end of the transaction, which REINDEX CONCURRENTLY relies on.
    pub fn for_writing(table: Relation<'a>) -> Self {
        Self::open(table, sys::RowExclusiveLock, sys::NoLock)
    }

    fn open(table: Relation<'a>, mode: u32, release: u32) -> Self {
        assert!(table.is_toast(), "not a TOAST table");
        let (mut all, mut count) = (ptr::null_mut(), 0);
        // SAFETY: the table is open; core returns the position of a valid index, or raises an error.
        let valid = unsafe {
            let at = call!(toast_open_indexes(table.as_ptr(), mode as c_int, &raw mut all, &raw mut count));
            all.add(at as usize).read()
        };
        ChunkIndex { table, all, count, valid, release: release as c_int }
    }

    pub fn table(&self) -> Relation<'a> {
        self.table
    }

    /// Visits a value's chunk rows in order, or only those with the given numbers. No buffer is
    /// locked meanwhile.
    pub fn scan<E>(
        &self,
        value_id: u32,
        numbers: Option<RangeInclusive<i32>>,
        mut visit: impl FnMut(Tid, Row<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut keys, count) = scan_keys(value_id, numbers);
        #[cfg(not(feature = "pg18"))]
        let mut snapshot = sys::SnapshotData::default();
        // SAFETY: the keys and the snapshot outlive the scan, and each row stays pinned until the next.
        unsafe {
            #[cfg(not(feature = "pg18"))]
            let snapshot = {
                call!(init_toast_snapshot(&raw mut snapshot));
                &raw mut snapshot
            };
            #[cfg(feature = "pg18")]
            let snapshot = call!(get_toast_snapshot());
            let (table, keys) = (self.table.as_ptr(), keys.as_mut_ptr());
            let scan = call!(systable_beginscan_ordered(table, self.valid, snapshot, count, keys));
            let mut result = Ok(());
            while result.is_ok() {
                let tuple = call!(systable_getnext_ordered(scan, sys::ScanDirection::ForwardScanDirection));
                let Some(found) = tuple.as_ref() else { break };
                result = visit(slot::tid(found.t_self), Tuple::from_raw(tuple, false).row());
            }
            call!(systable_endscan_ordered(scan));
            result
        }
    }

    pub fn has_chunks(&self, value_id: u32, numbers: Option<RangeInclusive<i32>>) -> bool {
        self.scan(value_id, numbers, |_, _| Err(())).is_err()
    }

    /// An ID that no chunk has, not even a dead one.
    pub fn new_value_id(&self) -> u32 {
        // SAFETY: both relations are open, and the index's first column is the value ID.
        unsafe { call!(GetNewOidWithIndex(self.table.as_ptr(), (*self.valid).rd_id, 1)) }.into()
    }

    pub fn insert(&self, chunk: &Chunk<'_>, tid: Tid) {
        let mut key = [sys::Datum::from(chunk.value_id), chunk.number.into()];
        let (mut nulls, mut address) = ([false; 2], slot::item_pointer(tid));
        let (key, nulls, address) = (key.as_mut_ptr(), nulls.as_mut_ptr(), &raw mut address);
        let (table, check) = (self.table.as_ptr(), sys::IndexUniqueCheck::UNIQUE_CHECK_YES);
        // SAFETY: there are `count` open indexes, each on those two columns.
        unsafe {
            for &index in std::slice::from_raw_parts(self.all, self.count as usize) {
                if (*(*index).rd_index).indisready {
                    takeover::index(Relation::from_raw(index));
                    call!(index_insert(index, key, nulls, address, table, check, false, ptr::null_mut()));
                }
            }
        }
    }
}

impl Drop for ChunkIndex<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: they were opened with at least this lock.
            unsafe { call!(toast_close_indexes(self.all, self.count, self.release)) };
        }
    }
}

fn scan_keys(value_id: u32, numbers: Option<RangeInclusive<i32>>) -> ([sys::ScanKeyData; 3], c_int) {
    let (mut keys, mut count) = ([sys::ScanKeyData::default(); 3], 0);
    let mut add = |column, strategy: u32, function: u32, argument: sys::Datum| {
        // SAFETY: the comparisons are built in, so looking them up cannot fail.
        unsafe { raw::ScanKeyInit(&raw mut keys[count], column, strategy as u16, function.into(), argument) };
        count += 1;
    };
    add(1, sys::BTEqualStrategyNumber, sys::F_OIDEQ, value_id.into());
    if let Some((first, last)) = numbers.map(RangeInclusive::into_inner) {
        add(2, sys::BTGreaterEqualStrategyNumber, sys::F_INT4GE, first.into());
        add(2, sys::BTLessEqualStrategyNumber, sys::F_INT4LE, last.into());
    }
    (keys, count as c_int)
}
