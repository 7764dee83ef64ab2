//! Handing rows to an index that is being built or validated.

use crate::pg::buffer::{Extent, Pin};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::protect;
use crate::pg::tuple::slot::{Slot, item_pointer, tid};
use crate::pg::{raw, sys};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use storage::ids::Tid;

const MAX_KEYS: usize = sys::INDEX_MAX_KEYS as usize;

/// Where the entries go.
#[derive(Clone, Copy)]
pub enum Sink {
    /// The index method's function, and its state.
    Build(sys::IndexBuildCallback, *mut c_void),
    /// Ordinary insertion into an index that is already built.
    Insert,
}

/// Computes index entries from rows, and passes them on.
pub struct Feed<'a> {
    table: Relation<'a>,
    index: sys::Relation,
    info: NonNull<sys::IndexInfo>,
    sink: Sink,
    executor: *mut sys::EState,
    context: *mut sys::ExprContext,
    predicate: *mut sys::ExprState,
    slot: &'a mut Slot,
    values: [sys::Datum; MAX_KEYS],
    nulls: [bool; MAX_KEYS],
}

impl<'a> Feed<'a> {
    /// # Safety
    /// `index` is an open index of the table, which `info` describes. They and the sink are valid
    /// while the result is used.
    pub unsafe fn new(
        table: Relation<'a>,
        index: sys::Relation,
        info: *mut sys::IndexInfo,
        sink: Sink,
    ) -> Self {
        // SAFETY: by the caller's promise.
        unsafe {
            let executor = call!(CreateExecutorState());
            let context = call!(MakePerTupleExprContext(executor));
            let slot = Slot::from_raw(call!(table_slot_create(table.as_ptr(), ptr::null_mut())));
            (*context).ecxt_scantuple = slot.as_ptr();
            Feed {
                table,
                index,
                info: NonNull::new_unchecked(info),
                sink,
                executor,
                context,
                predicate: call!(ExecPrepareQual((*info).ii_Predicate, executor)),
                slot,
                values: [0.into(); MAX_KEYS],
                nulls: [false; MAX_KEYS],
            }
        }
    }

    pub fn table(&self) -> Relation<'a> {
        self.table
    }

    pub fn checks_conflicts(&self) -> bool {
        // SAFETY: the description is valid.
        let info = unsafe { self.info.as_ref() };
        info.ii_Unique || !info.ii_ExclusionOps.is_null()
    }

    /// Whether making an entry may read the column, counted from 0.
    pub fn may_read(&self, column: usize) -> bool {
        // SAFETY: the description is valid.
        let info = unsafe { self.info.as_ref() };
        let keys = &info.ii_IndexAttrNumbers[..info.ii_NumIndexAttrs as usize];
        !info.ii_Expressions.is_null() || !info.ii_Predicate.is_null() || keys.contains(&(column as i16 + 1))
    }

    /// Keeps the index from snapshots that are older than it.
    pub fn note_broken_chain(&mut self) {
        // SAFETY: the description is valid, and this field is for the scan to set.
        unsafe { self.info.as_mut() }.ii_BrokenHotChain = true;
    }

    /// Enters a row under the address `root`, and returns false if the index's predicate leaves it
    /// out. This runs user code, so no buffer may be locked.
    #[inline]
    pub fn enter(&mut self, pin: &Pin, row: Extent, root: Tid, alive: bool) -> bool {
        self.slot.store(self.table, pin, row);
        let mut root = item_pointer(root);
        let (index, table, info, root) = (self.index, self.table.as_ptr(), self.info.as_ptr(), &raw mut root);
        // SAFETY: all pointers are valid, and the arrays have room for any index's columns.
        unsafe {
            protect(|| {
                let memory = (*self.context).ecxt_per_tuple_memory;
                if !(*memory).isReset || !(*memory).firstchild.is_null() {
                    raw::MemoryContextReset(memory);
                }
                if !self.predicate.is_null() && !raw::ExecQual(self.predicate, self.context) {
                    return false;
                }
                let (values, nulls) = (self.values.as_mut_ptr(), self.nulls.as_mut_ptr());
                raw::FormIndexDatum(info, self.slot.as_ptr(), self.executor, values, nulls);
                match self.sink {
                    Sink::Build(None, _) => {}
                    Sink::Build(Some(add), state) => add(index, root, values, nulls, alive, state),
                    Sink::Insert => {
                        let check = match (*info).ii_Unique {
                            true => sys::IndexUniqueCheck::UNIQUE_CHECK_YES,
                            false => sys::IndexUniqueCheck::UNIQUE_CHECK_NO,
                        };
                        raw::index_insert(index, values, nulls, root, table, check, false, info);
                    }
                }
                true
            })
        }
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this owns the slot and the executor, in whose memory the two states lie.
            unsafe {
                call!(ExecDropSingleTupleTableSlot(self.slot.as_ptr()));
                call!(FreeExecutorState(self.executor));
                let info = self.info.as_mut();
                (info.ii_ExpressionsState, info.ii_PredicateState) = (ptr::null_mut(), ptr::null_mut());
            }
        }
    }
}

/// The addresses that an index already has entries for, in order.
pub struct IndexedAddresses<'a>(*mut sys::Tuplesortstate, PhantomData<&'a ()>);

impl IndexedAddresses<'_> {
    /// # Safety
    /// `sorted` is the finished sort of a `ValidateIndexState`, and is valid while the result is used.
    pub unsafe fn from_raw(sorted: *mut sys::Tuplesortstate) -> Self {
        IndexedAddresses(sorted, PhantomData)
    }
}

impl Iterator for IndexedAddresses<'_> {
    type Item = Tid;

    fn next(&mut self) -> Option<Tid> {
        let mut pointer = sys::ItemPointerData::default();
        // SAFETY: the sort holds encoded addresses, which are passed by value.
        unsafe {
            let encoded = next_sorted(self.0)?;
            raw::itemptr_decode(&raw mut pointer, encoded.value() as i64);
        }
        Some(tid(pointer))
    }
}

/// The next value of a sort. One that is passed by reference is a copy.
///
/// # Safety
/// `sorted` is a finished sort of values that are not null.
pub(in crate::pg) unsafe fn next_sorted(sorted: *mut sys::Tuplesortstate) -> Option<sys::Datum> {
    let (mut value, mut is_null) = (sys::Datum::from(0), false);
    // SAFETY: by the caller's promise.
    unsafe {
        #[cfg(feature = "pg15")]
        let found =
            call!(tuplesort_getdatum(sorted, true, &raw mut value, &raw mut is_null, ptr::null_mut()));
        #[cfg(not(feature = "pg15"))]
        let found =
            call!(tuplesort_getdatum(sorted, true, true, &raw mut value, &raw mut is_null, ptr::null_mut()));
        found.then_some(value)
    }
}
