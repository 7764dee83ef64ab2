//! Rows on their way between the executor and pages.

use crate::pg::buffer::{Extent, Locked, Pin};
use crate::pg::relation::Relation;
use crate::pg::relation::descriptor::attribute;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::stats;
use crate::pg::{raw, sys};
use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::marker::{PhantomData, PhantomPinned};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use storage::ids::{Block, Tid};
use storage::page::PAGE_SIZE;
use storage::row::{Header, Row, columns};

#[inline]
pub fn item_pointer(tid: Tid) -> sys::ItemPointerData {
    let ip_blkid = sys::BlockIdData { bi_hi: (tid.block >> 16) as u16, bi_lo: tid.block as u16 };
    sys::ItemPointerData { ip_blkid, ip_posid: tid.line }
}

#[inline]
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

/// A row as core's functions take it. They trust it to be aligned and to have the relation's columns, so that
/// is checked. Pointers into memory are real only in a [`Tuple`]: any other row must be `stored`, if core is to
/// follow them.
pub(in crate::pg) fn core_tuple(relation: Relation, row: Row<'_>, stored: bool) -> sys::HeapTupleData {
    assert!(row.bytes().as_ptr().cast::<u64>().is_aligned(), "row is not aligned");
    require_columns(relation, row, stored);
    unchecked(row)
}

fn require_columns(relation: Relation, row: Row<'_>, stored: bool) {
    if let Err(misfit) = columns::check(row, relation.layouts(), stored) {
        let message = format!("invalid row in table \"{}\": {misfit}", relation.name());
        Report::new(Code::ERRCODE_DATA_CORRUPTED, message).hint("Use wal_delta_verify() to find it.").raise();
    }
}

fn unchecked(row: Row<'_>) -> sys::HeapTupleData {
    let (t_len, t_data) = (row.bytes().len() as u32, row.bytes().as_ptr().cast_mut().cast());
    sys::HeapTupleData { t_len, t_data, ..Default::default() }
}

/// A row in this backend's memory.
pub struct Tuple {
    data: NonNull<sys::HeapTupleData>,
    owned: bool,
}

impl Tuple {
    /// # Safety
    /// `tuple` is valid while the result is used, and if `owned`, is a single palloc'd chunk.
    #[inline]
    pub unsafe fn from_raw(tuple: sys::HeapTuple, owned: bool) -> Tuple {
        // SAFETY: a valid tuple is not null.
        Tuple { data: unsafe { NonNull::new_unchecked(tuple) }, owned }
    }

    pub fn copy_of(relation: Relation, stored: Row<'_>) -> Tuple {
        require_columns(relation, stored, true);
        let mut tuple = unchecked(stored);
        // SAFETY: core only copies the bytes, to a single new chunk.
        unsafe { Tuple::from_raw(call!(heap_copytuple(&raw mut tuple)), true) }
    }

    #[inline]
    pub fn row(&self) -> Row<'_> {
        // SAFETY: a tuple has `t_len` bytes.
        let bytes = unsafe {
            std::slice::from_raw_parts(self.data.as_ref().t_data.cast(), self.data.as_ref().t_len as usize)
        };
        let Some(row) = Row::new(bytes) else { impossible("row is shorter than its header") };
        row
    }

    /// The row keeps its own shape.
    #[inline]
    pub fn set_header(&mut self, header: &Header) {
        let header = header.reshaped(&self.row().header());
        // SAFETY: the tuple is in this backend's memory, and starts with a header.
        unsafe { header.write(&mut *self.data.as_mut().t_data.cast()) };
    }
}

impl Drop for Tuple {
    #[inline]
    fn drop(&mut self) {
        if self.owned && !std::thread::panicking() {
            // SAFETY: this is its only owner.
            unsafe { raw::pfree(self.data.as_ptr().cast()) };
        }
    }
}

/// A slot's row, which lasts until the slot changes. The executor reads system columns from it, so it is
/// given the header and the address that its stored version got.
pub struct SlotTuple<'a>(Tuple, &'a mut Slot);

impl std::ops::Deref for SlotTuple<'_> {
    type Target = Tuple;

    #[inline]
    fn deref(&self) -> &Tuple {
        &self.0
    }
}

impl SlotTuple<'_> {
    #[inline]
    pub fn set_header(&mut self, header: &Header) {
        self.0.set_header(header);
    }

    #[inline]
    pub fn set_tid(&mut self, tid: Tid) {
        // SAFETY: the tuple is valid.
        unsafe { self.0.data.as_mut().t_self = item_pointer(tid) };
        self.1.set_tid(tid);
    }

    /// The address is the header's.
    #[inline]
    pub fn mirror(&mut self, header: &Header) {
        self.set_header(header);
        self.set_tid(header.ctid);
    }
}

/// Whether a column has the same bytes in both rows, taking a default for one that a row lacks.
pub fn same_value(relation: Relation, rows: [Row<'_>; 2], index: usize) -> bool {
    let (descriptor, number) = (relation.descriptor(), index as c_int + 1);
    assert!(index < relation.layouts().len(), "no such column");
    // SAFETY: both rows have the relation's descriptor, which has that column.
    unsafe {
        let [a, b] = rows.map(|row| {
            let (mut tuple, mut is_null) = (core_tuple(relation, row, false), false);
            let value = call!(heap_getattr(&raw mut tuple, number, descriptor, &raw mut is_null));
            (!is_null).then_some(value)
        });
        let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
        let column = attribute(descriptor, index);
        call!(datumIsEqual(a, b, column.attbyval, column.attlen.into()))
    }
}

/// One of the executor's slots. A reference to it is core's pointer.
pub struct Slot(UnsafeCell<PhantomData<(*mut u8, PhantomPinned)>>);

impl Slot {
    /// # Safety
    /// `slot` is valid for `'a`, and nothing else changes it while the result is borrowed.
    #[inline]
    pub unsafe fn from_raw<'a>(slot: *mut sys::TupleTableSlot) -> &'a mut Slot {
        // SAFETY: a valid slot is not null.
        unsafe { &mut *slot.cast() }
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut sys::TupleTableSlot {
        self.0.get().cast()
    }

    #[inline]
    pub(in crate::pg) fn data(&self) -> &sys::TupleTableSlot {
        // SAFETY: the slot is valid, and changes only through `&mut self`.
        unsafe { &*self.as_ptr() }
    }

    /// The slot's contents as a row in memory.
    #[inline]
    pub fn tuple(&mut self, relation: Relation) -> SlotTuple<'_> {
        let mut owned = false;
        // SAFETY: the slot is not empty; core says whether the result is a copy.
        unsafe {
            let tuple = match self.own_copy() {
                Some(tuple) => tuple.as_ptr(),
                None if self.data().tts_flags & sys::TTS_FLAG_EMPTY as u16 != 0 => {
                    impossible("slot is empty")
                }
                None => call!(ExecFetchSlotHeapTuple(self.as_ptr(), true, &raw mut owned)),
            };
            self.set_table(relation);
            (*tuple).t_tableOid = relation.oid();
            SlotTuple(Tuple::from_raw(tuple, owned), self)
        }
    }

    /// The row of a table's slot that the executor has already materialised, as it mostly has.
    #[inline]
    fn own_copy(&self) -> Option<NonNull<sys::HeapTupleData>> {
        // SAFETY: the slot is valid, and its operations tell its type.
        unsafe {
            let slot = self.data();
            let has_copy = ptr::eq(slot.tts_ops, &raw const sys::TTSOpsBufferHeapTuple)
                && slot.tts_flags & sys::TTS_FLAG_SHOULDFREE as u16 != 0;
            NonNull::new(has_copy.then(|| (*self.buffer_slot()).base.tuple)?)
        }
    }

    #[inline]
    pub fn tid(&self) -> Tid {
        tid(self.data().tts_tid)
    }

    #[inline]
    pub fn set_tid(&mut self, tid: Tid) {
        // SAFETY: the slot is valid.
        unsafe { (*self.as_ptr()).tts_tid = item_pointer(tid) };
    }

    #[inline]
    pub fn set_table(&mut self, relation: Relation) {
        // SAFETY: the slot is valid.
        unsafe { (*self.as_ptr()).tts_tableOid = relation.oid() };
    }

    #[inline]
    fn buffer_slot(&self) -> *mut sys::BufferHeapTupleTableSlot {
        if !ptr::eq(self.data().tts_ops, &raw const sys::TTSOpsBufferHeapTuple) {
            impossible("trying to store an on-disk heap tuple into wrong type of slot");
        }
        self.as_ptr().cast()
    }

    /// Makes the slot show a row in place. The slot takes a pin of its own.
    #[inline(always)]
    pub fn store(&mut self, relation: Relation, pin: &Pin, extent: Extent) {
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
    #[inline]
    pub fn store_with(&mut self, relation: Relation, pin: Pin, extent: Extent) {
        let tuple = self.describe(relation, &pin, extent);
        // SAFETY: it is a buffer slot, so core only frees what it held, and raises no error.
        unsafe { raw::ExecStorePinnedBufferHeapTuple(tuple, self.as_ptr(), ManuallyDrop::new(pin).id()) };
    }

    /// Makes the slot show the row that `find` picks on a page, if any. A statement's rows mostly come page by
    /// page, so the pin that the slot has from the last one often serves.
    #[inline]
    pub fn fetch(
        &mut self,
        relation: Relation,
        block: Block,
        find: impl FnOnce(&Locked<'_>) -> Option<Extent>,
    ) -> bool {
        // SAFETY: a buffer slot has its buffer pinned, for a row of the table that its description names. That pin
        // is only borrowed: it is never dropped, and storing a row of the same page keeps it.
        let held = unsafe {
            let sys::BufferHeapTupleTableSlot { ref base, buffer } = *self.buffer_slot();
            let is_of_table = ptr::eq(base.tuple, &base.tupdata) && base.tupdata.t_tableOid == relation.oid();
            (buffer != 0 && is_of_table).then(|| ManuallyDrop::new(Pin::from_raw(buffer)))
        };
        let (mut held, mut own) = (held.filter(|pin| pin.block() == block), None);
        if let Some(pin) = &held {
            stats::count_pinned_hit(relation, pin.id());
        }
        let pin = held.as_deref_mut().unwrap_or_else(|| own.insert(Pin::revisit(relation, block)));
        let Some(extent) = find(&pin.share()) else { return false };
        if let Some(pin) = own {
            self.store_with(relation, pin, extent);
        } else if let Some(pin) = held {
            self.store(relation, &pin, extent);
        }
        true
    }

    /// Fills in the slot's own description of a row on a page.
    #[inline]
    fn describe(&mut self, relation: Relation, pin: &Pin, extent: Extent) -> sys::HeapTuple {
        if extent.offset.get() + usize::from(extent.len) > PAGE_SIZE {
            impossible("row does not lie on its page");
        }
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
    pub fn pin(&self) -> Option<Pin> {
        // SAFETY: a buffer slot has its buffer pinned.
        unsafe {
            Some((*self.buffer_slot()).buffer).filter(|&buffer| buffer != 0).map(|buffer| Pin::again(buffer))
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        // SAFETY: the slot is valid.
        unsafe { call!(ExecClearTuple(self.as_ptr())) };
    }
}

/// Lends out a slot for the table's rows.
pub fn with_slot<R>(table: Relation, body: impl FnOnce(&mut Slot) -> R) -> R {
    // SAFETY: the table is open. After an error the abort frees the slot and its pin.
    unsafe {
        let slot = call!(table_slot_create(table.as_ptr(), ptr::null_mut()));
        let result = body(Slot::from_raw(slot));
        call!(ExecDropSingleTupleTableSlot(slot));
        result
    }
}

/// How an update tells the executor which indexes need new entries.
#[cfg(feature = "pg15")]
pub type IndexUpdates = bool;
#[cfg(not(feature = "pg15"))]
pub type IndexUpdates = sys::TU_UpdateIndexes::Type;

#[inline]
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
