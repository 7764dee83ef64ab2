//! The dead lines that wait for a pass over the indexes, in the store that core's passes read.

use crate::pg::{raw, sys};
use storage::ids::Line;
use storage::page::MAX_LINES;
pub use store::DeadItems;

/// Some lines of one page.
#[derive(Clone, Copy, Default)]
pub struct Lines([u64; MAX_LINES as usize / 64 + 1]);

impl Lines {
    fn of(lines: impl Iterator<Item = Line>) -> Lines {
        let mut set = Lines::default();
        lines.for_each(|line| set.0[usize::from(line / 64)] |= 1 << (line % 64));
        set
    }

    #[inline]
    pub fn contains(&self, line: Line) -> bool {
        self.0.get(usize::from(line / 64)).is_some_and(|word| word >> (line % 64) & 1 != 0)
    }
}

/// The memory that the store may use, in kilobytes.
fn allowance() -> usize {
    // SAFETY: both are settings.
    let (automatic, manual) = unsafe { (raw::autovacuum_work_mem, sys::maintenance_work_mem) };
    (if super::is_autovacuum() && automatic != -1 { automatic } else { manual }) as usize
}

impl DeadItems {
    /// # Safety
    /// `info` describes an open index, and `stats` is null or that index's last result.
    pub(super) unsafe fn delete_from(
        &self,
        info: *mut sys::IndexVacuumInfo,
        stats: *mut sys::IndexBulkDeleteResult,
    ) -> *mut sys::IndexBulkDeleteResult {
        // SAFETY: by the caller's promise.
        unsafe {
            #[cfg(any(feature = "pg15", feature = "pg16"))]
            return call!(vac_bulkdel_one_index(info, stats, self.0));
            #[cfg(not(any(feature = "pg15", feature = "pg16")))]
            return call!(vac_bulkdel_one_index(info, stats, self.store, self.info));
        }
    }
}

#[cfg(any(feature = "pg15", feature = "pg16"))]
mod store {
    use super::{Line, Lines, MAX_LINES, allowance, sys};
    use crate::pg::buffer::stream::Source;
    use crate::pg::raw;
    use crate::pg::runtime::stats;
    use crate::pg::tuple::slot::{item_pointer, tid};
    use std::ffi::c_int;
    use storage::ids::{Block, Tid};

    const ITEM_SIZE: usize = size_of::<sys::ItemPointerData>();
    const LARGEST_ALLOCATION: usize = (1 << 30) - 1;

    /// Lives in core's memory until the vacuum's transaction ends.
    pub struct DeadItems(pub(super) *mut sys::VacDeadItems);

    impl DeadItems {
        /// The size to ask for, in core's unit, for a table of so many pages.
        pub(in crate::pg) fn capacity(blocks: Block) -> c_int {
            let bytes = (allowance() * 1024).min(LARGEST_ALLOCATION) - size_of::<sys::VacDeadItems>();
            let page = usize::from(MAX_LINES);
            (bytes / ITEM_SIZE).min(blocks as usize * page).max(page) as c_int
        }

        pub(in crate::pg) fn local(capacity: c_int) -> DeadItems {
            // SAFETY: core says how much memory so many items need.
            unsafe {
                let items: *mut sys::VacDeadItems =
                    call!(palloc(raw::vac_max_items_to_alloc_size(capacity))).cast();
                ((*items).max_items, (*items).num_items) = (capacity, 0);
                DeadItems(items)
            }
        }

        /// # Safety
        /// The parallel state outlives the use of the result.
        pub(in crate::pg) unsafe fn shared(parallel: *mut sys::ParallelVacuumState) -> DeadItems {
            // SAFETY: by the caller's promise.
            DeadItems(unsafe { raw::parallel_vacuum_get_dead_items(parallel) })
        }

        fn items(&self) -> &[sys::ItemPointerData] {
            // SAFETY: so many items have been written.
            unsafe { (*self.0).items.as_slice((*self.0).num_items as usize) }
        }

        fn room(&self) -> usize {
            // SAFETY: the store is valid.
            unsafe { (*self.0).max_items as usize - self.items().len() }
        }

        pub fn count(&self) -> usize {
            self.items().len()
        }

        pub fn bytes(&self) -> usize {
            self.count() * ITEM_SIZE
        }

        /// Whether another page's lines might not fit.
        pub fn is_full(&self) -> bool {
            self.room() < MAX_LINES.into()
        }

        pub(in crate::pg) fn add(&mut self, block: Block, lines: &[Line]) {
            assert!(lines.len() <= self.room());
            // SAFETY: there is room, and no worker runs between index passes.
            unsafe {
                let end = (&raw mut (*self.0).items).cast::<sys::ItemPointerData>().add(self.count());
                for (at, &line) in lines.iter().enumerate() {
                    end.add(at).write(item_pointer(Tid { block, line }));
                }
                (*self.0).num_items += lines.len() as c_int;
            }
            self.show_progress();
        }

        pub(in crate::pg) fn clear(&mut self, _: Option<*mut sys::ParallelVacuumState>) {
            // SAFETY: the store is valid.
            unsafe { (*self.0).num_items = 0 };
        }

        pub(in crate::pg) fn show_progress(&self) {
            stats::report_progress(sys::PROGRESS_VACUUM_MAX_DEAD_TUPLES, (self.count() + self.room()) as i64);
            stats::report_progress(sys::PROGRESS_VACUUM_NUM_DEAD_TUPLES, self.count() as i64);
        }

        pub fn pages(&self) -> DeadPages<'_> {
            DeadPages(self.items())
        }
    }

    pub struct DeadPages<'a>(&'a [sys::ItemPointerData]);

    impl Source for DeadPages<'_> {
        type Note = Lines;

        fn next_block(&mut self) -> Option<(Block, Lines)> {
            let page = self.0.chunk_by(|a, b| tid(*a).block == tid(*b).block).next()?;
            self.0 = &self.0[page.len()..];
            Some((tid(page[0]).block, Lines::of(page.iter().map(|item| item.ip_posid))))
        }
    }
}

#[cfg(not(any(feature = "pg15", feature = "pg16")))]
mod store {
    use super::{Line, Lines, allowance, sys};
    use crate::pg::buffer::stream::Source;
    use crate::pg::raw;
    use crate::pg::runtime::memory::{Owned, hand_to_core};
    use crate::pg::runtime::stats;
    use std::ffi::c_int;
    use storage::ids::Block;

    /// Lives in core's memory until the vacuum's transaction ends.
    pub struct DeadItems {
        pub(super) store: *mut sys::TidStore,
        pub(super) info: *mut sys::VacDeadItemsInfo,
    }

    impl DeadItems {
        /// The size to ask for, in core's unit. The store grows only as needed.
        pub(in crate::pg) fn capacity(_blocks: Block) -> c_int {
            allowance() as c_int
        }

        pub(in crate::pg) fn local(capacity: c_int) -> DeadItems {
            let max_bytes = capacity as usize * 1024;
            let info = hand_to_core(sys::VacDeadItemsInfo { max_bytes, num_items: 0 }).as_ptr();
            // SAFETY: it only allocates.
            DeadItems { store: unsafe { call!(TidStoreCreateLocal(max_bytes, true)) }, info }
        }

        /// # Safety
        /// The parallel state outlives the use of the result.
        pub(in crate::pg) unsafe fn shared(parallel: *mut sys::ParallelVacuumState) -> DeadItems {
            let mut info = std::ptr::null_mut();
            // SAFETY: by the caller's promise.
            let store = unsafe { raw::parallel_vacuum_get_dead_items(parallel, &raw mut info) };
            DeadItems { store, info }
        }

        fn info(&self) -> &sys::VacDeadItemsInfo {
            // SAFETY: it is valid, and only this backend writes it.
            unsafe { &*self.info }
        }

        pub fn count(&self) -> usize {
            self.info().num_items as usize
        }

        pub fn bytes(&self) -> usize {
            // SAFETY: the store is valid.
            unsafe { call!(TidStoreMemoryUsage(self.store)) }
        }

        pub fn is_full(&self) -> bool {
            self.count() > 0 && self.bytes() > self.info().max_bytes
        }

        pub(in crate::pg) fn add(&mut self, block: Block, lines: &[Line]) {
            let (first, count) = (lines.as_ptr().cast_mut(), lines.len() as c_int);
            // SAFETY: core only reads the lines, and no worker runs between index passes.
            unsafe {
                call!(TidStoreSetBlockOffsets(self.store, block, first, count));
                (*self.info).num_items += lines.len() as i64;
            }
            self.show_progress();
        }

        pub(in crate::pg) fn clear(&mut self, parallel: Option<*mut sys::ParallelVacuumState>) {
            // SAFETY: the old store is replaced as soon as it is gone.
            unsafe {
                if let Some(parallel) = parallel {
                    call!(parallel_vacuum_reset_dead_items(parallel));
                    *self = DeadItems::shared(parallel);
                } else {
                    call!(TidStoreDestroy(self.store));
                    self.store = call!(TidStoreCreateLocal(self.info().max_bytes, true));
                    (*self.info).num_items = 0;
                }
            }
        }

        pub(in crate::pg) fn show_progress(&self) {
            stats::report_progress(sys::PROGRESS_VACUUM_MAX_DEAD_TUPLE_BYTES, self.info().max_bytes as i64);
            stats::report_progress(sys::PROGRESS_VACUUM_NUM_DEAD_ITEM_IDS, self.count() as i64);
            let bytes = if self.count() == 0 { 0 } else { self.bytes() };
            stats::report_progress(sys::PROGRESS_VACUUM_DEAD_TUPLE_BYTES, bytes as i64);
        }

        pub fn pages(&self) -> DeadPages<'_> {
            // SAFETY: the store is valid, and cannot change while it is borrowed.
            DeadPages(unsafe { Owned::new(call!(TidStoreBeginIterate(self.store)), raw::TidStoreEndIterate) })
        }
    }

    pub struct DeadPages<'a>(Owned<'a, sys::TidStoreIter>);

    impl Source for DeadPages<'_> {
        type Note = Lines;

        fn next_block(&mut self) -> Option<(Block, Lines)> {
            // SAFETY: the iterator is open, and its result lasts until the next call.
            unsafe {
                let page = call!(TidStoreIterateNext(self.0.as_ptr())).as_mut()?;
                #[cfg(feature = "pg17")]
                let lines = std::slice::from_raw_parts(page.offsets, page.num_offsets as usize);
                #[cfg(not(feature = "pg17"))]
                let mut room = [0; super::MAX_LINES as usize];
                #[cfg(not(feature = "pg17"))]
                let lines = {
                    let count = raw::TidStoreGetBlockOffsets(page, room.as_mut_ptr(), room.len() as c_int);
                    &room[..count as usize]
                };
                Some((page.blkno, Lines::of(lines.iter().copied())))
            }
        }
    }
}
