//! What core provides for scans: rings of buffers, shared positions, bitmaps, samples and keys.

use crate::pg::buffer::Strategy;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::protect;
use crate::pg::runtime::memory::Owned;
use crate::pg::tuple::slot::Slot;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::NonNull;
use storage::ids::{Block, Line};
use storage::page::MAX_LINES;

pub(in crate::pg) fn valid(block: Block) -> Option<Block> {
    (block != Block::MAX).then_some(block)
}

/// Whether a scan of so many pages would push much else out of the cache.
pub fn is_large(relation: Relation, blocks: Block) -> bool {
    // SAFETY: the setting is fixed at start.
    !relation.is_temporary() && blocks > unsafe { sys::NBuffers } as Block / 4
}

/// How many pages maintenance may ask the table's disk for ahead of need.
pub fn prefetch_distance(relation: Relation) -> usize {
    // SAFETY: it may read a catalog, whose indexes are not among those that the caller has locked.
    unsafe { call!(get_tablespace_maintenance_io_concurrency(relation.class().reltablespace)) }.max(0)
        as usize
}

pub fn prefetch(relation: Relation, block: Block) {
    // SAFETY: the relation is open.
    unsafe { call!(PrefetchBuffer(relation.as_ptr(), sys::ForkNumber::MAIN_FORKNUM, block)) };
}

/// A ring of buffers for one large scan.
pub struct Ring(Owned<'static, sys::BufferAccessStrategyData>);

impl Ring {
    fn new(kind: sys::BufferAccessStrategyType::Type) -> Ring {
        // SAFETY: it allocates in the current memory context.
        Ring(unsafe { Owned::new(call!(GetAccessStrategy(kind)), raw::FreeAccessStrategy) })
    }

    pub fn for_reading() -> Ring {
        Ring::new(sys::BufferAccessStrategyType::BAS_BULKREAD)
    }

    /// For a scan that may change every page, and should not have to flush WAL for each.
    pub fn for_writing() -> Ring {
        Ring::new(sys::BufferAccessStrategyType::BAS_BULKWRITE)
    }

    pub fn strategy(&self) -> Strategy<'_> {
        // SAFETY: the ring is borrowed.
        unsafe { Strategy::from_raw(self.0.as_ptr()) }
    }
}

/// Where other large scans of the table are, if `synchronize_seqscans` lets this one join them.
pub fn shared_position(relation: Relation, blocks: Block) -> Option<Block> {
    // SAFETY: the relation is open.
    unsafe { sys::synchronize_seqscans.then(|| call!(ss_get_location(relation.as_ptr(), blocks))) }
}

pub fn share_position(relation: Relation, block: Block) {
    // SAFETY: the relation is open. It takes a lock only if that is free.
    unsafe { raw::ss_report_location(relation.as_ptr(), block) };
}

/// One process's part in a parallel scan.
pub struct ParallelShare<'a> {
    scan: PhantomData<&'a ()>,
    shared: NonNull<sys::ParallelBlockTableScanDescData>,
    own: Option<sys::ParallelBlockTableScanWorkerData>,
}

impl ParallelShare<'_> {
    /// # Safety
    /// `shared` is null, or was set up by `table_block_parallelscan_initialize` and outlives the scan.
    pub unsafe fn from_raw(shared: sys::ParallelTableScanDesc) -> Option<Self> {
        NonNull::new(shared).map(|shared| ParallelShare {
            shared: shared.cast(),
            own: None,
            scan: PhantomData,
        })
    }

    pub fn blocks(&self) -> Block {
        // SAFETY: it is valid, and this field does not change.
        unsafe { (*self.shared.as_ptr()).phs_nblocks }
    }

    /// The first page of the whole scan, once any process has begun.
    pub fn first_block(&self) -> Option<Block> {
        // SAFETY: it is valid, and the field is set once.
        valid(unsafe { (&raw const (*self.shared.as_ptr()).phs_startblock).read_volatile() })
    }

    pub fn restart(&mut self) {
        self.own = None;
    }

    pub fn next_block(&mut self, relation: Relation) -> Option<Block> {
        let shared = self.shared.as_ptr();
        // SAFETY: all three are valid, and the worker's state is set up before it is used.
        unsafe {
            let own = self.own.get_or_insert_with(|| {
                let mut own = sys::ParallelBlockTableScanWorkerData::default();
                call!(table_block_parallelscan_startblock_init(relation.as_ptr(), &raw mut own, shared));
                own
            });
            valid(call!(table_block_parallelscan_nextpage(relation.as_ptr(), own, shared)))
        }
    }
}

/// One page of a bitmap.
#[derive(Clone, Copy)]
pub struct BitmapPage<'a>(
    #[cfg(feature = "pg18")] sys::TBMIterateResult,
    #[cfg(not(feature = "pg18"))] NonNull<sys::TBMIterateResult>,
    PhantomData<&'a ()>,
);

#[cfg(not(feature = "pg18"))]
impl BitmapPage<'_> {
    /// # Safety
    /// `page` is valid while the result is used.
    pub unsafe fn from_raw(page: *mut sys::TBMIterateResult) -> Self {
        // SAFETY: a valid page is not null.
        BitmapPage(unsafe { NonNull::new_unchecked(page) }, PhantomData)
    }

    pub fn block(&self) -> Block {
        // SAFETY: the page is valid.
        unsafe { self.0.as_ref() }.blockno
    }

    /// The lines that the bitmap names, or `None` if it has lost them and means the whole page.
    pub fn lines<'a>(&'a mut self, _: &'a mut [Line; MAX_LINES as usize]) -> Option<&'a [Line]> {
        // SAFETY: the page is valid, and has `ntuples` lines.
        unsafe {
            usize::try_from(self.0.as_ref().ntuples).ok().map(|count| self.0.as_ref().offsets.as_slice(count))
        }
    }
}

#[cfg(feature = "pg18")]
impl BitmapPage<'_> {
    /// The next page of a bitmap scan's iterator.
    ///
    /// # Safety
    /// The executor has set up `iterator`, whose bitmap lasts while the result is used.
    pub unsafe fn next(iterator: *mut sys::TBMIterator) -> Option<Self> {
        let mut page = sys::TBMIterateResult::default();
        // SAFETY: by the caller's promise.
        unsafe { call!(tbm_iterate(iterator, &raw mut page)) }.then_some(BitmapPage(page, PhantomData))
    }

    pub fn block(&self) -> Block {
        self.0.blockno
    }

    pub fn is_lossy(&self) -> bool {
        self.0.lossy
    }

    pub fn needs_recheck(&self) -> bool {
        self.0.recheck
    }

    /// The lines that the bitmap names, or `None` if it has lost them and means the whole page.
    pub fn lines<'a>(&'a mut self, room: &'a mut [Line; MAX_LINES as usize]) -> Option<&'a [Line]> {
        if self.0.lossy {
            return None;
        }
        // SAFETY: it writes at most as many lines as there is room for.
        let count =
            unsafe { raw::tbm_extract_page_tuple(&raw mut self.0, room.as_mut_ptr(), MAX_LINES.into()) };
        room.get(..count as usize)
    }
}

/// Asks a TABLESAMPLE method what to read.
#[derive(Clone, Copy)]
pub struct Sampler<'a>(NonNull<sys::SampleScanState>, PhantomData<&'a ()>);

impl Sampler<'_> {
    /// # Safety
    /// `state` is valid while the result is used.
    pub unsafe fn from_raw(state: *mut sys::SampleScanState) -> Self {
        // SAFETY: a valid state is not null.
        Sampler(unsafe { NonNull::new_unchecked(state) }, PhantomData)
    }

    fn method(&self) -> &sys::TsmRoutine {
        // SAFETY: a running sample scan has its method.
        unsafe { &*self.0.as_ref().tsmroutine }
    }

    /// `None` if the method reads every page, and `Some(None)` when it has had enough.
    pub fn next_block(self, blocks: Block) -> Option<Option<Block>> {
        let choose = self.method().NextSampleBlock?;
        // SAFETY: this is the method's contract.
        Some(valid(unsafe { protect(|| choose(self.0.as_ptr(), blocks)) }))
    }

    pub fn next_line(self, block: Block, lines: Line) -> Option<Line> {
        let choose = self.method().NextSampleTuple?;
        // SAFETY: this is the method's contract.
        Some(unsafe { protect(|| choose(self.0.as_ptr(), block, lines)) }).filter(|&line| line != 0)
    }
}

/// Whether the row in a slot satisfies every key. Few scans have keys, so this stays out of the others' loop.
///
/// # Safety
/// The keys are initialised, and name columns that the slot has.
#[inline(never)]
pub unsafe fn satisfies(slot: &mut Slot, keys: &mut [sys::ScanKeyData]) -> bool {
    // SAFETY: by the caller's promise.
    keys.iter_mut().all(|key| unsafe {
        if key.sk_flags & sys::SK_ISNULL as c_int != 0 {
            return false;
        }
        let (function, mut is_null) = (&raw mut key.sk_func, false);
        let value = call!(slot_getattr(slot.as_ptr(), key.sk_attno.into(), &raw mut is_null));
        !is_null && call!(FunctionCall2Coll(function, key.sk_collation, value, key.sk_argument)).value() != 0
    })
}
