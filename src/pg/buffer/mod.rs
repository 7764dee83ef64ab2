//! Pins and locks on buffers, as guards.

pub mod maps;
pub(in crate::pg) mod recent;
pub mod stream;

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{self, NonNull};
use std::sync::atomic::{Ordering, fence};
use storage::ids::{Block, Line, Offset, Xid};
use storage::page::{Flag, LINE_SIZE, PAGE_HEADER_SIZE, PAGE_SIZE, PageBytes, Pointer, SPECIAL, Stored};
use storage::row::{INFOMASK_AT, Row, info};
use storage::wal::Buffer;

const CACHE_LINE: usize = 64;

/// A ring of buffers that keeps a big job from flushing the cache, or none.
#[derive(Clone, Copy)]
pub struct Strategy<'a>(pub(in crate::pg) sys::BufferAccessStrategy, PhantomData<&'a ()>);

impl Strategy<'_> {
    pub const NONE: Self = Strategy(ptr::null_mut(), PhantomData);

    /// # Safety
    /// `strategy` is null, or valid while the result is used.
    pub unsafe fn from_raw(strategy: sys::BufferAccessStrategy) -> Self {
        Strategy(strategy, PhantomData)
    }
}

/// Where a row lies in a pinned buffer.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub line: u16,
    pub(in crate::pg) offset: Offset,
    pub(in crate::pg) len: u16,
}

impl From<&Stored<'_>> for Extent {
    #[inline]
    fn from(stored: &Stored<'_>) -> Extent {
        Extent { line: stored.line, offset: stored.offset, len: stored.row.bytes().len() as u16 }
    }
}

/// Where [`Pin::copy_row`] puts a row, aligned.
pub struct RowRoom(MaybeUninit<[u64; PAGE_SIZE / 8]>);

impl RowRoom {
    pub const EMPTY: RowRoom = RowRoom(MaybeUninit::uninit());
}

/// While a page is pinned, none of its rows is removed or moved. Only a lock lends out its bytes, and a lock
/// borrows the pin.
pub struct Pin {
    buffer: sys::Buffer,
    block: Block,
    page: NonNull<PageBytes>,
}

impl Pin {
    #[inline]
    pub fn read(relation: Relation, block: Block, strategy: Strategy) -> Pin {
        let (fork, mode) = (sys::ForkNumber::MAIN_FORKNUM, sys::ReadBufferMode::RBM_NORMAL);
        // SAFETY: the relation is open, and the result is a pinned buffer with that block.
        unsafe {
            let buffer = call!(ReadBufferExtended(relation.as_ptr(), fork, block, mode, strategy.0));
            recent::note(relation, block, buffer);
            Pin::with_block(buffer, block)
        }
    }

    /// As [`Pin::read`], for a page that this backend has probably just read.
    #[inline(always)]
    pub fn revisit(relation: Relation, block: Block) -> Pin {
        Pin::at_hand(relation, block).unwrap_or_else(|| Pin::read(relation, block, Strategy::NONE))
    }

    /// The page, if it can be had with no search and no I/O, and so with another page locked.
    #[inline]
    pub fn at_hand(relation: Relation, block: Block) -> Option<Pin> {
        // SAFETY: the buffer comes pinned, with that block.
        recent::pin(relation, block).map(|buffer| unsafe { Pin::with_block(buffer, block) })
    }

    /// # Safety
    /// The caller gives up one pin on `buffer`.
    #[inline]
    pub unsafe fn from_raw(buffer: sys::Buffer) -> Pin {
        // SAFETY: the buffer is pinned.
        unsafe { Pin::with_block(buffer, raw::BufferGetBlockNumber(buffer)) }
    }

    #[inline]
    unsafe fn with_block(buffer: sys::Buffer, block: Block) -> Pin {
        // SAFETY: negative numbers index the local buffers, and positive ones the shared pool.
        let page = unsafe {
            NonNull::new_unchecked(if buffer < 0 {
                sys::LocalBufferBlockPointers.add(buffer.unsigned_abs() as usize - 1).read().cast()
            } else {
                sys::BufferBlocks.add((buffer as usize - 1) * PAGE_SIZE).cast()
            })
        };
        Pin { buffer, block, page }
    }

    /// # Safety
    /// Something else has `buffer` pinned.
    #[inline]
    pub(in crate::pg) unsafe fn again(buffer: sys::Buffer) -> Pin {
        // SAFETY: by the caller's promise.
        unsafe {
            call!(IncrBufferRefCount(buffer));
            Pin::from_raw(buffer)
        }
    }

    #[inline]
    pub fn block(&self) -> Block {
        self.block
    }

    #[inline]
    pub(in crate::pg) fn id(&self) -> sys::Buffer {
        self.buffer
    }

    #[inline]
    pub(in crate::pg) fn page_ptr(&self) -> *mut u8 {
        self.page.as_ptr().cast()
    }

    /// A copy of a row that was found under a lock. Its header may be half changed; the rest cannot be.
    #[inline]
    pub fn copy_row<'a>(&self, extent: Extent, room: &'a mut RowRoom) -> Option<Row<'a>> {
        let (start, len, copy) = (extent.offset.get(), extent.len.into(), room.0.as_mut_ptr().cast::<u8>());
        // SAFETY: the pin keeps the buffer, the bytes lie on its page, and there is room for a page.
        (start + len <= PAGE_SIZE).then(|| unsafe {
            copy.copy_from_nonoverlapping(self.page_ptr().add(start), len);
            Row::new(std::slice::from_raw_parts(copy, len))
        })?
    }

    /// The page's hint of when to prune it, if it is crowded. No lock is needed.
    #[inline]
    pub fn prune_hint(&self) -> Option<Xid> {
        let header = self.page_ptr().cast::<sys::PageHeaderData>();
        // SAFETY: the pin keeps the buffer, and any value will do.
        unsafe {
            ((&raw const (*header).pd_flags).read_volatile() & Flag::Crowded as u16 != 0)
                .then(|| Xid((&raw const (*header).pd_prune_xid).read_volatile().into()))
        }
    }

    /// Starts loading what a reader of `line` needs: both ends of the page, and then the start of the row. The
    /// processor waits for the parts of each together, and not for one after another. No lock is needed.
    #[inline]
    pub fn warm(&self, line: Line) {
        let pointer = self.touch(PAGE_HEADER_SIZE - LINE_SIZE + usize::from(line) * LINE_SIZE);
        for at in [SPECIAL, 0] {
            self.touch(at);
        }
        if let Pointer::Row { offset, len } = Pointer::from_word(pointer) {
            for step in 0..3 {
                self.touch(usize::from(offset) + usize::from(len).saturating_sub(1).min(step * CACHE_LINE));
            }
        }
    }

    /// Starts loading all of the page.
    #[inline]
    pub(in crate::pg) fn warm_whole(&self) {
        (0..PAGE_SIZE).step_by(CACHE_LINE).for_each(|at| _ = self.touch(at));
    }

    /// The word around `at`, which someone may be changing.
    #[inline]
    fn touch(&self, at: usize) -> u32 {
        // SAFETY: the pin keeps the buffer, and the word is aligned and on the page.
        unsafe { self.page_ptr().cast::<u32>().add(at % PAGE_SIZE / size_of::<u32>()).read_volatile() }
    }

    /// `None` for a temporary table's buffer.
    #[inline]
    fn descriptor(&self) -> Option<*mut sys::BufferDesc> {
        let index = usize::try_from(self.buffer - 1).ok()?;
        // SAFETY: each shared buffer has a descriptor.
        Some(unsafe { &raw mut (*sys::BufferDescriptors.add(index)).bufferdesc })
    }

    /// The flags of a shared buffer.
    #[inline]
    fn state(&self) -> Option<u32> {
        // SAFETY: the state word is atomic.
        self.descriptor().map(|shared| unsafe { ptr::read_volatile(&raw const (*shared).state.value) })
    }

    /// Core writes a page under a share lock, so one that is dirty stays so, and needs no atomic operation.
    ///
    /// # Safety
    /// The buffer is locked exclusively.
    #[inline]
    pub(in crate::pg) unsafe fn mark_dirty(&self) {
        if self.state().is_none_or(|state| state & sys::BM_DIRTY == 0) {
            // SAFETY: by the caller's promise.
            unsafe { raw::MarkBufferDirty(self.buffer) };
        }
    }

    #[inline]
    fn lock(&mut self, mode: sys::LWLockMode::Type) -> Locked<'_> {
        match self.descriptor() {
            // SAFETY: the buffer is pinned. Only holding hundreds of locks could raise an error.
            Some(shared) => _ = unsafe { raw::LWLockAcquire(&raw mut (*shared).content_lock, mode) },
            None => note_local_lock(self.buffer, true),
        }
        Locked(self)
    }

    #[inline]
    pub fn share(&mut self) -> Locked<'_> {
        self.lock(sys::LWLockMode::LW_SHARED)
    }

    #[inline]
    pub fn exclusive(&mut self) -> Exclusive<'_> {
        Exclusive(self.lock(sys::LWLockMode::LW_EXCLUSIVE))
    }

    /// Waits until nobody else has the page pinned.
    pub fn cleanup(&mut self) -> Exclusive<'_> {
        // SAFETY: the buffer is pinned.
        unsafe { call!(LockBufferForCleanup(self.buffer)) };
        Exclusive(Locked::new(self))
    }

    pub fn try_cleanup(&mut self) -> Option<Exclusive<'_>> {
        // SAFETY: the buffer is pinned.
        unsafe { call!(ConditionalLockBufferForCleanup(self.buffer)) }.then(|| Exclusive(Locked::new(self)))
    }

    /// # Safety
    /// The caller gives up its exclusive lock on the buffer.
    pub(in crate::pg) unsafe fn already_exclusive(&mut self) -> Exclusive<'_> {
        Exclusive(Locked::new(self))
    }
}

impl Drop for Pin {
    #[inline]
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this guard owns one pin.
            unsafe { raw::ReleaseBuffer(self.buffer) };
        }
    }
}

/// A page that nobody else is changing, hints apart.
pub struct Locked<'a>(&'a mut Pin);

/// A second pin cannot lock a shared buffer against the first. Core does not lock those of temporary tables.
static LOCKED_LOCAL_BUFFERS: BackendLocal<Vec<sys::Buffer>> = BackendLocal::new(Vec::new());

#[cold]
fn note_local_lock(buffer: sys::Buffer, taken: bool) {
    let mut locked = LOCKED_LOCAL_BUFFERS.take();
    let twice = taken && locked.contains(&buffer);
    if taken {
        locked.push(buffer)
    } else {
        locked.retain(|&other| other != buffer)
    }
    LOCKED_LOCAL_BUFFERS.set(locked);
    assert!(!twice, "page is already locked");
}

impl<'a> Locked<'a> {
    /// For a lock that core has taken.
    #[inline]
    fn new(pin: &'a mut Pin) -> Self {
        if pin.buffer < 0 {
            note_local_lock(pin.buffer, true);
        }
        Locked(pin)
    }

    #[inline]
    fn release(&self) {
        match self.0.descriptor() {
            Some(_) if std::thread::panicking() => {}
            // SAFETY: this guard owns the lock.
            Some(shared) => unsafe { raw::LWLockRelease(&raw mut (*shared).content_lock) },
            None => note_local_lock(self.0.buffer, false),
        }
    }

    #[inline]
    pub fn pin(&self) -> &Pin {
        self.0
    }

    #[inline]
    pub fn block(&self) -> Block {
        self.0.block
    }

    #[inline]
    pub fn bytes(&self) -> &PageBytes {
        // SAFETY: the lock keeps writers out. A hint is true whether or not a reader sees it.
        unsafe { self.0.page.as_ref() }
    }

    /// A row that has been found on this page.
    #[inline]
    pub fn row_at(&self, Extent { line, offset, len }: Extent) -> Option<Stored<'_>> {
        let row = Row::new(self.bytes().get(offset.get()..offset.get() + usize::from(len))?)?;
        Some(Stored { line, offset, row })
    }

    /// Whether the page differs from its copy on disk. A clean one stays so while it is locked.
    #[inline]
    pub fn is_dirty(&self) -> bool {
        self.0.state().is_none_or(|state| state & sys::BM_DIRTY != 0)
    }

    /// Adds hint bits to the infomask of the row at `offset`.
    #[inline]
    pub fn add_hints(&self, offset: Offset, bits: u16) {
        self.change_hints(offset, |infomask| infomask | bits);
    }

    /// Changes the infomask of the row at `offset`, in its hint bits only.
    #[inline]
    pub fn change_hints(&self, offset: Offset, change: impl FnOnce(u16) -> u16) {
        if offset.get() + INFOMASK_AT < PAGE_SIZE && offset.get().is_multiple_of(2) {
            // SAFETY: the word is aligned and on the page. Under a share lock others only change hints
            // too, and losing one is harmless.
            unsafe {
                let infomask = self.0.page_ptr().add(offset.get() + INFOMASK_AT).cast::<u16>();
                let old = infomask.read_volatile();
                infomask.write_volatile(old & !info::HINTS | change(old) & info::HINTS);
            }
        }
    }

    /// Sets the flags of a page that has been proved. Whoever sees them, on disk too, also sees the hints that
    /// were changed before: while the page is being written they are left for the next reader to set.
    pub fn set_local_flags(&self, flags: u8) {
        fence(Ordering::SeqCst);
        if self.0.state().is_none_or(|state| state & sys::BM_IO_IN_PROGRESS == 0) {
            // SAFETY: the byte is on the page, and others under a share lock write the same value.
            unsafe { self.0.page_ptr().add(storage::page::LOCAL_FLAGS_AT).write_volatile(flags) };
        }
    }

    /// Has hints written to disk some time. With checksums or `wal_log_hints` this logs an image.
    pub fn mark_dirty_for_hints(&self) {
        // SAFETY: the buffer is pinned and locked, and has the standard layout.
        unsafe { call!(MarkBufferDirtyHint(self.0.buffer, true)) };
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

/// A page that only this backend may read or change.
pub struct Exclusive<'a>(Locked<'a>);

impl<'a> std::ops::Deref for Exclusive<'a> {
    type Target = Locked<'a>;

    #[inline]
    fn deref(&self) -> &Locked<'a> {
        &self.0
    }
}

impl<'a> Exclusive<'a> {
    /// Gives the pin back, to be locked again.
    #[inline]
    pub fn unlock(self) -> &'a mut Pin {
        let locked = ManuallyDrop::new(self.0);
        locked.release();
        // SAFETY: the guard is not used again, so its borrow is moved.
        unsafe { ptr::read(&raw const locked.0) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut PageBytes {
        // SAFETY: the lock is exclusive. Those who hold only a pin read the bodies of rows, which
        // no change touches without a cleanup lock.
        unsafe { &mut *self.0.0.page.as_ptr() }
    }

    /// Whether this guard's pin is the only one, so that rows may be moved.
    pub fn is_cleanup_lock(&self) -> bool {
        // SAFETY: the buffer is pinned and locked exclusively.
        unsafe { call!(IsBufferCleanupOK(self.0.0.buffer)) }
    }

    #[inline]
    pub fn frame(&mut self) -> Frame<'_> {
        Frame(self.0.0, PhantomData)
    }
}

/// An [`Exclusive`] that is lent for a change, so that pages locked at different times have one type.
pub struct Frame<'a>(&'a Pin, PhantomData<&'a mut PageBytes>);

impl Frame<'_> {
    #[inline]
    pub(in crate::pg) fn id(&self) -> sys::Buffer {
        self.0.buffer
    }
}

impl Buffer for Frame<'_> {
    #[inline]
    fn block(&self) -> Block {
        self.0.block
    }

    #[inline]
    fn bytes(&self) -> &PageBytes {
        // SAFETY: the lock is exclusive, and its guard is borrowed.
        unsafe { self.0.page.as_ref() }
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut PageBytes {
        // SAFETY: as for `bytes`.
        unsafe { &mut *self.0.page.as_ptr() }
    }

    #[inline]
    fn mark_dirty(&mut self) {
        // SAFETY: the buffer is pinned and locked exclusively.
        unsafe { self.0.mark_dirty() };
    }
}
