//! Finding pages for new rows: the free space map, extending the file, and the visibility map.

use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::Relation;
use crate::pg::scan::valid;
use crate::pg::{raw, sys};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use storage::ids::Block;

/// The most pages that one extension adds.
const MAX_EXTENSION: u32 = 64;

/// A page that the free space map believes to have `needed` bytes free.
pub fn find_free_space(relation: Relation, needed: usize) -> Option<Block> {
    // SAFETY: the relation is open.
    valid(unsafe { call!(GetPageWithFreeSpace(relation.as_ptr(), needed)) })
}

/// Corrects the map for a page that had too little room, and asks for another.
pub fn find_other_free_space(relation: Relation, block: Block, free: usize, needed: usize) -> Option<Block> {
    // SAFETY: the relation is open.
    valid(unsafe { call!(RecordAndGetPageWithFreeSpace(relation.as_ptr(), block, free, needed)) })
}

pub fn record_free_space(relation: Relation, block: Block, free: usize) {
    // SAFETY: the relation is open.
    unsafe { call!(RecordPageWithFreeSpace(relation.as_ptr(), block, free)) };
}

/// Lets searches find what has been recorded for these pages.
pub fn publish_free_space(relation: Relation, blocks: Range<Block>) {
    // SAFETY: the relation is open.
    unsafe { call!(FreeSpaceMapVacuumRange(relation.as_ptr(), blocks.start, blocks.end)) };
}

/// Pins the visibility map's page for `block`, and makes it if need be.
pub fn pin_visibility(relation: Relation, block: Block) -> Pin {
    let mut buffer = 0;
    // SAFETY: the relation is open, and the call leaves a pin in `buffer`.
    unsafe {
        call!(visibilitymap_pin(relation.as_ptr(), block, &raw mut buffer));
        Pin::from_raw(buffer)
    }
}

/// Reads the visibility map without locks, keeping its last page pinned.
pub struct VisibilityReader<'a> {
    relation: Relation<'a>,
    buffer: sys::Buffer,
}

impl<'a> VisibilityReader<'a> {
    pub fn new(relation: Relation<'a>) -> Self {
        VisibilityReader { relation, buffer: 0 }
    }

    /// The bits of [`storage::page::map`] for a page.
    pub fn bits(&mut self, block: Block) -> u8 {
        // SAFETY: the relation is open, and `buffer` is invalid or pinned by this reader.
        unsafe { call!(visibilitymap_get_status(self.relation.as_ptr(), block, &raw mut self.buffer)) }
    }
}

impl Drop for VisibilityReader<'_> {
    fn drop(&mut self) {
        if self.buffer != 0 {
            // SAFETY: this reader owns the pin.
            drop(unsafe { Pin::from_raw(self.buffer) });
        }
    }
}

/// Core's state for a run of inserts: a ring of buffers, the current page and pages added ahead.
#[derive(Clone, Copy)]
pub struct Bulk<'a>(NonNull<raw::BulkInsertStateData>, PhantomData<&'a ()>);

impl<'a> Bulk<'a> {
    /// # Safety
    /// `state` is null, or valid while the result is used.
    #[inline]
    pub unsafe fn from_raw(state: *mut sys::BulkInsertStateData) -> Option<Self> {
        NonNull::new(state.cast()).map(|state| Bulk(state, PhantomData))
    }

    pub fn strategy(self) -> Strategy<'a> {
        // SAFETY: the state is valid.
        unsafe { Strategy::from_raw(self.0.as_ref().strategy) }
    }

    /// Takes over the pin on the page that the last insert used.
    #[inline]
    pub fn take_current(self) -> Option<Pin> {
        // SAFETY: the state is valid, and owns one pin on its current buffer.
        unsafe {
            let buffer = std::mem::take(&mut (*self.0.as_ptr()).current_buf);
            (buffer != 0).then(|| Pin::from_raw(buffer))
        }
    }

    /// Keeps the page pinned for the next insert.
    #[inline]
    pub fn set_current(self, pin: Pin) {
        drop(self.take_current());
        // SAFETY: the state is valid, and now owns the pin.
        unsafe { (*self.0.as_ptr()).current_buf = ManuallyDrop::new(pin).id() };
    }

    /// The next of the pages that an earlier extension added ahead.
    #[cfg(not(feature = "pg15"))]
    pub fn take_spare(self) -> Option<Block> {
        // SAFETY: the state is valid.
        let state = unsafe { &mut *self.0.as_ptr() };
        let block = valid(state.next_free)?;
        state.next_free = if block < state.last_free { block + 1 } else { Block::MAX };
        Some(block)
    }

    #[cfg(feature = "pg15")]
    pub fn take_spare(self) -> Option<Block> {
        None
    }
}

fn extension_waiters(relation: Relation) -> u32 {
    if relation.is_private() {
        0
    } else {
        // SAFETY: the relation is open.
        unsafe { call!(RelationExtensionLockWaiterCount(relation.as_ptr())) as u32 }
    }
}

fn offer_empty_pages(relation: Relation, blocks: Range<Block>) {
    if !blocks.is_empty() {
        blocks.clone().for_each(|block| record_free_space(relation, block, storage::page::space::EMPTY_PAGE));
        publish_free_space(relation, blocks);
    }
}

/// Adds a page of zeros, which anyone may use first. It adds more for a bulk load that `wants`
/// them, and for backends that are waiting to extend too if the free space map is `shared`.
#[cfg(not(feature = "pg15"))]
pub fn extend(relation: Relation, bulk: Option<Bulk>, wants: u32, shared: bool) -> Pin {
    let strategy = bulk.map_or(Strategy::NONE, Bulk::strategy);
    // SAFETY: the state is valid, and nothing else uses it during this call.
    let mut state = bulk.map(|bulk| unsafe { &mut *bulk.0.as_ptr() });
    let own = state.as_ref().map_or(1, |state| wants.max(state.already_extended_by).clamp(1, MAX_EXTENSION));
    let others = if shared { extension_waiters(relation) } else { 0 };
    let mut buffers = [0; MAX_EXTENSION as usize];
    let mut added = 0;
    let target = sys::BufferManagerRelation { rel: relation.as_ptr(), ..Default::default() };
    let (count, fork) = ((own * (1 + others)).min(MAX_EXTENSION), sys::ForkNumber::MAIN_FORKNUM);
    // SAFETY: there is room for as many buffers as are asked for; each comes back pinned.
    let (first, pin) = unsafe {
        let room = buffers.as_mut_ptr();
        let first = call!(ExtendBufferedRelBy(target, fork, strategy.0, 0, count, room, &raw mut added));
        buffers[1..added as usize].iter().for_each(|&buffer| raw::ReleaseBuffer(buffer));
        (first, Pin::from_raw(buffers[0]))
    };
    let own = own.min(added);
    if let Some(state) = &mut state {
        state.next_free = if own > 1 { first + 1 } else { Block::MAX };
        state.last_free = first + own - 1;
        state.already_extended_by = state.already_extended_by.saturating_add(added);
    }
    offer_empty_pages(relation, first + own..first + added);
    pin
}

/// Adds a page of zeros, which anyone may use first. It adds more for backends that are waiting to
/// extend too, if the free space map is `shared`.
#[cfg(feature = "pg15")]
pub fn extend(relation: Relation, bulk: Option<Bulk>, _wants: u32, shared: bool) -> Pin {
    const MODE: i32 = sys::ExclusiveLock as i32;
    let strategy = bulk.map_or(Strategy::NONE, Bulk::strategy);
    let add_page = || {
        let (fork, mode) = (sys::ForkNumber::MAIN_FORKNUM, sys::ReadBufferMode::RBM_NORMAL);
        // SAFETY: the extension lock is held or not needed, and the new buffer comes back pinned.
        unsafe {
            Pin::from_raw(call!(ReadBufferExtended(relation.as_ptr(), fork, Block::MAX, mode, strategy.0)))
        }
    };
    if relation.is_private() {
        return add_page();
    }
    // SAFETY: the relation is open. After an error the abort releases the lock.
    let waited = unsafe { !call!(ConditionalLockRelationForExtension(relation.as_ptr(), MODE)) };
    if waited {
        // SAFETY: as above.
        unsafe { call!(LockRelationForExtension(relation.as_ptr(), MODE)) };
    }
    let pin = add_page();
    let extra = if waited && shared { (extension_waiters(relation) * 8).min(MAX_EXTENSION) } else { 0 };
    (0..extra).for_each(|_| drop(add_page()));
    // SAFETY: the lock is held.
    unsafe { call!(UnlockRelationForExtension(relation.as_ptr(), MODE)) };
    offer_empty_pages(relation, pin.block() + 1..pin.block() + 1 + extra);
    pin
}
