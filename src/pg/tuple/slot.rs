//! Rows on their way between the executor and pages.

use crate::pg::buffer::{Extent, Pin};
use crate::pg::relation::Relation;
use crate::pg::relation::descriptor::attribute;
use crate::pg::runtime::error::Report;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use storage::ids::Tid;
use storage::row::{Header, Row};

#[inline(always)]
pub fn item_pointer(tid: Tid) -> sys::ItemPointerData {
    let ip_blkid = sys::BlockIdData { bi_hi: (tid.block >> 16) as u16, bi_lo: tid.block as u16 };
    sys::ItemPointerData { ip_blkid, ip_posid: tid.line }
}

#[inline(always)]
pub fn tid(pointer: sys::ItemPointerData) -> Tid {
    Tid {
        block: u32::from(pointer.ip_blkid.bi_hi) << 16 | u32::from(pointer.ip_blkid.bi_lo),
        line: pointer.ip_posid,
    }
}

#[cold]
#[inline(never)]
fn impossible(message: &str) -> ! {
    Report::internal(message).raise()
}

/// A row as core's functions take it. It borrows the row's bytes, which must be aligned.
#[inline(always)]
pub(in crate::pg) fn core_tuple(row: Row<'_>) -> sys::HeapTupleData {
    let bytes = row.bytes();
    sys::HeapTupleData {
        t_len: bytes.len() as u32,
        t_data: bytes.as_ptr().cast_mut().cast(),
        ..Default::default()
    }
}

/// A row in this backend's memory.
pub struct Tuple {
    data: NonNull<sys::HeapTupleData>,
    owned: bool,
}

impl Tuple {
    /// # Safety
    /// `tuple` is valid while the result is used, and if `owned`, is a single palloc'd chunk.
    #[inline(always)]
    pub unsafe fn from_raw(tuple: sys::HeapTuple, owned: bool) -> Tuple {
        // SAFETY: a valid tuple is not null.
        Tuple { data: unsafe { NonNull::new_unchecked(tuple) }, owned }
    }

    #[inline(always)]
    pub fn row(&self) -> Row<'_> {
        // SAFETY: a tuple has `t_len` bytes.
        let bytes = unsafe {
            std::slice::from_raw_parts(self.data.as_ref().t_data.cast(), self.data.as_ref().t_len as usize)
        };
        let Some(row) = Row::new(bytes) else { impossible("row is shorter than its header") };
        row
    }

    /// Gives the row the header and address that its stored version got, since the executor reads
    /// system columns from this copy.
    #[inline(always)]
    pub fn mirror(&mut self, header: &Header, tid: Tid) {
        self.set_header(header);
        self.set_tid(tid);
    }

    #[inline(always)]
    pub fn set_header(&mut self, header: &Header) {
        // SAFETY: the tuple is in this backend's memory, and starts with a header.
        unsafe { header.write(&mut *self.data.as_mut().t_data.cast()) };
    }

    #[inline(always)]
    pub fn set_tid(&mut self, tid: Tid) {
        // SAFETY: the tuple is valid.
        unsafe { self.data.as_mut().t_self = item_pointer(tid) };
    }
}

impl Drop for Tuple {
    #[inline(always)]
    fn drop(&mut self) {
        if self.owned && !std::thread::panicking() {
            // SAFETY: this is its only owner.
            unsafe { raw::pfree(self.data.as_ptr().cast()) };
        }
    }
}

/// Whether a column has the same bytes in both rows, taking a default for one that a row lacks.
pub fn same_value(relation: Relation, rows: [Row<'_>; 2], index: usize) -> bool {
    let (descriptor, number) = (relation.descriptor(), index as c_int + 1);
    // SAFETY: both rows have the relation's descriptor, which has that column.
    unsafe {
        let [a, b] = rows.map(|row| {
            let (mut tuple, mut is_null) = (core_tuple(row), false);
            let value = call!(heap_getattr(&raw mut tuple, number, descriptor, &raw mut is_null));
            (!is_null).then_some(value)
        });
        let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
        let column = attribute(descriptor, index);
        call!(datumIsEqual(a, b, column.attbyval, column.attlen.into()))
    }
}

#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Slot(NonNull<sys::TupleTableSlot>);

impl Slot {
    /// # Safety
    /// `slot` is valid while the result is used.
    #[inline(always)]
    pub unsafe fn from_raw(slot: *mut sys::TupleTableSlot) -> Slot {
        // SAFETY: a valid slot is not null.
        Slot(unsafe { NonNull::new_unchecked(slot) })
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut sys::TupleTableSlot {
        self.0.as_ptr()
    }

    /// The slot's contents as a row in memory, which stays valid until the slot changes.
    #[inline(always)]
    pub fn tuple(self, relation: Relation) -> Tuple {
        let mut owned = false;
        // SAFETY: the slot is not empty; core says whether the result is a copy.
        unsafe {
            let tuple = match self.own_copy() {
                Some(tuple) => tuple.as_ptr(),
                None => call!(ExecFetchSlotHeapTuple(self.as_ptr(), true, &raw mut owned)),
            };
            self.set_table(relation);
            (*tuple).t_tableOid = relation.oid();
            Tuple::from_raw(tuple, owned)
        }
    }

    /// The row of a table's slot that the executor has already materialised, as it mostly has.
    #[inline(always)]
    fn own_copy(self) -> Option<NonNull<sys::HeapTupleData>> {
        // SAFETY: the slot is valid, and its operations tell its type.
        unsafe {
            let slot = self.0.as_ref();
            let has_copy = ptr::eq(slot.tts_ops, &raw const sys::TTSOpsBufferHeapTuple)
                && slot.tts_flags & sys::TTS_FLAG_SHOULDFREE as u16 != 0;
            NonNull::new(has_copy.then(|| (*self.buffer_slot()).base.tuple)?)
        }
    }

    #[inline(always)]
    pub fn tid(self) -> Tid {
        // SAFETY: the slot is valid.
        tid(unsafe { self.0.as_ref() }.tts_tid)
    }

    #[inline(always)]
    pub fn set_tid(self, tid: Tid) {
        // SAFETY: the slot is valid.
        unsafe { (*self.as_ptr()).tts_tid = item_pointer(tid) };
    }

    #[inline(always)]
    pub fn set_table(self, relation: Relation) {
        // SAFETY: the slot is valid.
        unsafe { (*self.as_ptr()).tts_tableOid = relation.oid() };
    }

    #[inline(always)]
    fn buffer_slot(self) -> *mut sys::BufferHeapTupleTableSlot {
        // SAFETY: the slot is valid.
        if !ptr::eq(unsafe { self.0.as_ref() }.tts_ops, &raw const sys::TTSOpsBufferHeapTuple) {
            impossible("trying to store an on-disk heap tuple into wrong type of slot");
        }
        self.as_ptr().cast()
    }

    /// Makes the slot show a row in place. The slot takes a pin of its own.
    #[inline(always)]
    pub fn store(self, relation: Relation, pin: &Pin, extent: Extent) {
        const HAS_OWN_COPY_OR_NOTHING: u16 = (sys::TTS_FLAG_SHOULDFREE | sys::TTS_FLAG_EMPTY) as u16;
        let (slot, tuple) = (self.buffer_slot(), self.describe(relation, pin, extent));
        // SAFETY: it is a buffer slot, and the tuple lies on the pinned page.
        unsafe {
            let base = &mut (*slot).base;
            if (*slot).buffer == pin.id() && base.base.tts_flags & HAS_OWN_COPY_OR_NOTHING == 0 {
                // The next row of the same page: the pin stays, so only the row changes.
                (base.tuple, base.off, base.base.tts_nvalid) = (tuple, 0, 0);
                (base.base.tts_tid, base.base.tts_tableOid) = (base.tupdata.t_self, relation.oid());
            } else {
                call!(ExecStoreBufferHeapTuple(tuple, self.as_ptr(), pin.id()));
            }
        }
    }

    /// As [`Slot::store`], but the slot takes over the pin.
    #[inline(always)]
    pub fn store_with(self, relation: Relation, pin: Pin, extent: Extent) {
        let tuple = self.describe(relation, &pin, extent);
        // SAFETY: it is a buffer slot, so core only frees what it held, and raises no error.
        unsafe { raw::ExecStorePinnedBufferHeapTuple(tuple, self.as_ptr(), ManuallyDrop::new(pin).id()) };
    }

    /// Fills in the slot's own description of a row on a page.
    #[inline(always)]
    fn describe(self, relation: Relation, pin: &Pin, extent: Extent) -> sys::HeapTuple {
        // SAFETY: it is a buffer slot, and the extent lies on the pinned page.
        unsafe {
            let tuple = &raw mut (*self.buffer_slot()).base.tupdata;
            tuple.write(sys::HeapTupleData {
                t_len: extent.len.into(),
                t_self: item_pointer(Tid { block: pin.block(), line: extent.line }),
                t_tableOid: relation.oid(),
                t_data: pin.page_ptr().add(extent.offset.get()).cast(),
            });
            tuple
        }
    }

    /// The page that the slot's row lies on, unless the slot has a copy.
    pub fn pin(self) -> Option<Pin> {
        // SAFETY: a buffer slot has its buffer pinned.
        unsafe {
            Some((*self.buffer_slot()).buffer).filter(|&buffer| buffer != 0).map(|buffer| Pin::again(buffer))
        }
    }

    #[inline(always)]
    pub fn clear(self) {
        // SAFETY: the slot is valid.
        unsafe { call!(ExecClearTuple(self.as_ptr())) };
    }
}

/// How an update tells the executor which indexes need new entries.
#[cfg(feature = "pg15")]
pub type IndexUpdates = bool;
#[cfg(not(feature = "pg15"))]
pub type IndexUpdates = sys::TU_UpdateIndexes::Type;

#[inline(always)]
pub fn index_updates(all: bool, summarizing: bool) -> IndexUpdates {
    #[cfg(feature = "pg15")]
    return all || summarizing;
    #[cfg(not(feature = "pg15"))]
    return match (all, summarizing) {
        (true, _) => sys::TU_UpdateIndexes::TU_All,
        (false, true) => sys::TU_UpdateIndexes::TU_Summarizing,
        (false, false) => sys::TU_UpdateIndexes::TU_None,
    };
}
