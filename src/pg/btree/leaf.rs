//! A page of a B-tree under an exclusive lock, as a guard.

use super::damaged;
use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::Relation;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use storage::ids::{Block, Line};
use storage::leaf::{Leaf, Tuple};
use storage::page::{PAGE_SIZE, PageBytes};

pub(super) const WRITE: c_int = sys::BUFFER_LOCK_EXCLUSIVE as c_int;

/// A tuple that core made, and so one that core may be given.
#[derive(Clone, Copy)]
pub struct Item<'a>(pub(super) Tuple<'a>);

impl<'a> Item<'a> {
    #[inline]
    pub fn tuple(self) -> Tuple<'a> {
        self.0
    }

    pub(super) fn as_ptr(self) -> sys::IndexTuple {
        self.0.bytes().as_ptr().cast_mut().cast()
    }
}

/// A tuple in memory that core allocated.
pub struct OwnedItem(Item<'static>);

impl OwnedItem {
    /// # Safety
    /// The caller gives up an index tuple that core has formed.
    #[inline]
    pub(super) unsafe fn from_raw(tuple: sys::IndexTuple) -> OwnedItem {
        // SAFETY: a tuple holds its own size.
        let bytes = unsafe {
            std::slice::from_raw_parts(tuple.cast(), ((*tuple).t_info as u32 & sys::INDEX_SIZE_MASK) as usize)
        };
        OwnedItem(Item(Tuple::first_in(bytes).expect("core aligns an index tuple's size")))
    }

    #[inline]
    pub fn item(&self) -> Item<'_> {
        self.0
    }
}

impl Drop for OwnedItem {
    #[inline]
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: it is this value's own.
            unsafe { raw::pfree(self.0.as_ptr().cast()) };
        }
    }
}

/// Dropping it unlocks and unpins the page.
pub struct LockedLeaf<'a> {
    index: Relation<'a>,
    pin: Pin,
}

impl<'a> LockedLeaf<'a> {
    /// # Safety
    /// The caller gives up a pin and an exclusive lock on a buffer of this B-tree.
    #[inline]
    pub(super) unsafe fn from_raw(index: Relation<'a>, buffer: sys::Buffer) -> Self {
        // SAFETY: by the caller's promise.
        LockedLeaf { index, pin: unsafe { Pin::from_raw(buffer) } }
    }

    /// Raises an error if the page is unproved, as all of core's readers do.
    pub fn read(index: Relation<'a>, block: Block) -> Self {
        // SAFETY: the index is open, and the result is pinned and locked.
        unsafe { LockedLeaf::from_raw(index, call!(_bt_getbuf(index.as_ptr(), block, WRITE))) }
    }

    /// Any page of the index, even one that is unused or damaged.
    pub fn read_unchecked(index: Relation<'a>, block: Block, strategy: Strategy) -> Self {
        let mut pin = Pin::read(index, block, strategy);
        std::mem::forget(pin.exclusive());
        LockedLeaf { index, pin }
    }

    /// The page, unless another backend has it locked. Nothing about it has been checked.
    #[inline]
    pub fn try_read(index: Relation<'a>, block: Block) -> Option<Self> {
        // SAFETY: the index is open, and the buffer is pinned.
        unsafe {
            let pin = Pin::from_raw(call!(ReadBuffer(index.as_ptr(), block)));
            raw::ConditionalLockBuffer(pin.id()).then(|| LockedLeaf { index, pin })
        }
    }

    /// A page that is in no use. No error may be raised from now until it is filled and logged.
    #[cfg_attr(feature = "pg15", expect(unused_variables))]
    pub fn allocate(index: Relation<'a>, table: Relation) -> Self {
        #[cfg(feature = "pg15")]
        return LockedLeaf::read(index, Block::MAX);
        #[cfg(not(feature = "pg15"))]
        // SAFETY: both are open, and the result is pinned and locked.
        unsafe {
            LockedLeaf::from_raw(index, call!(_bt_allocbuf(index.as_ptr(), table.as_ptr())))
        }
    }

    /// Lends out the leaf that `address` points into.
    ///
    /// # Safety
    /// If it lies in a shared buffer, the caller has that page of this B-tree locked exclusively.
    pub unsafe fn around(index: Relation, address: *const u8, visit: impl FnOnce(&mut LockedLeaf)) {
        // SAFETY: the pool's place and size are fixed at start.
        let (pool, buffers) = unsafe { (sys::BufferBlocks.addr(), sys::NBuffers as usize) };
        let number = address.addr().wrapping_sub(pool) / PAGE_SIZE;
        assert!(number < buffers, "core asked about an index entry that lies in no shared buffer");
        // SAFETY: by the caller's promise. The guard is not dropped.
        visit(&mut ManuallyDrop::new(unsafe { LockedLeaf::from_raw(index, number as sys::Buffer + 1) }));
    }

    /// For a function of core that unlocks and unpins the page.
    pub(super) fn into_raw(self) -> sys::Buffer {
        ManuallyDrop::new(self).id()
    }

    #[inline]
    pub(super) fn id(&self) -> sys::Buffer {
        self.pin.id()
    }

    #[inline]
    pub(super) fn page_ptr(&self) -> sys::Page {
        self.pin.page_ptr().cast()
    }

    #[inline]
    pub fn index(&self) -> Relation<'a> {
        self.index
    }

    #[inline]
    pub fn block(&self) -> Block {
        self.pin.block()
    }

    #[inline]
    pub fn view(&self) -> Leaf<'_> {
        // SAFETY: the lock keeps everyone else out.
        Leaf(unsafe { &*self.pin.page_ptr().cast() })
    }

    /// Starts loading all of the page into the processor's cache.
    #[inline]
    pub fn warm(&self) {
        self.pin.warm_whole();
    }

    /// The page, which is dirty from now on. The change must be logged in this critical section.
    #[inline]
    pub fn change(&mut self, _: &crate::pg::wal::xlog::CriticalSection) -> &mut PageBytes {
        // SAFETY: the lock is exclusive, and those who hold only a pin do not read the page.
        unsafe {
            self.pin.mark_dirty();
            self.bytes_mut()
        }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut PageBytes {
        // SAFETY: the lock is exclusive.
        unsafe { &mut *self.pin.page_ptr().cast() }
    }

    /// Hints that a line is dead. With checksums or `wal_log_hints`, a cold leaf then gets an image.
    pub fn hint_dead(&mut self, line: Line) {
        storage::leaf::page::LeafMut(self.bytes_mut()).set_dead(line);
        // SAFETY: the buffer is pinned and locked, and has the standard layout.
        unsafe { call!(MarkBufferDirtyHint(self.id(), true)) };
    }

    /// Raises an error if the line is damaged.
    #[inline]
    pub fn item(&self, line: Line) -> Item<'_> {
        Item(self.view().tuple(line).unwrap_or_else(|| self.damaged(&format!("Line {line} is invalid."))))
    }

    #[cold]
    #[track_caller]
    pub fn damaged(&self, detail: &str) -> ! {
        damaged(self.index, self.block(), detail)
    }

    /// The vacuum that is now scanning the index, or 0.
    pub fn running_vacuum(&self) -> u16 {
        // SAFETY: it reads shared memory under its own lock.
        unsafe { raw::_bt_vacuum_cycleid(self.index.as_ptr()) as raw::BTCycleId }
    }

    /// Raises a serialization failure if writing here would close a dangerous cycle.
    #[inline]
    pub fn check_predicate_locks(&self) {
        // SAFETY: the index is open.
        unsafe {
            call!(CheckForSerializableConflictIn(self.index.as_ptr(), std::ptr::null_mut(), self.block()));
        }
    }

    /// Those who have read this leaf have also read what its new sibling holds.
    pub fn share_predicate_locks(&self, right: &LockedLeaf) {
        // SAFETY: the index is open.
        unsafe { call!(PredicateLockPageSplit(self.index.as_ptr(), self.block(), right.block())) };
    }
}

impl Drop for LockedLeaf<'_> {
    #[inline]
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this guard owns the lock. Its pin is dropped next.
            unsafe { raw::LockBuffer(self.id(), sys::BUFFER_LOCK_UNLOCK as c_int) };
        }
    }
}
