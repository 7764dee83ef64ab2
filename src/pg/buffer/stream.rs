//! Reading a series of pages: ahead of need through a read stream where core has them.

use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::Relation;
use crate::pg::runtime::memory::{hand_to_core, take_from_core};
use crate::pg::scan::Ring;
use std::ptr::NonNull;
use storage::ids::Block;
#[cfg(not(any(feature = "pg15", feature = "pg16")))]
use {crate::pg::runtime::error::boundary, crate::pg::sys, std::ffi::c_void};

/// Chooses the pages to read. It may be asked well before the reader gets to them.
pub trait Source {
    /// What the reader needs to know about each page.
    type Note: Copy;
    fn next_block(&mut self) -> Option<(Block, Self::Note)>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Sequential,
    #[cfg(feature = "pg18")]
    Scattered,
    /// Paced by `maintenance_io_concurrency`.
    Maintenance,
}

/// Lives in the current memory context, so the source must own no Rust allocation.
pub struct Stream<'a, S: Source> {
    source: NonNull<S>,
    #[cfg(any(feature = "pg15", feature = "pg16"))]
    from: (Relation<'a>, Strategy<'a>),
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    from: (*mut sys::ReadStream, std::marker::PhantomData<Relation<'a>>),
    ring: Option<Ring>,
}

impl<'a, S: Source> Stream<'a, S> {
    /// Reads through a ring of its own, if it is given one.
    pub fn sequential(relation: Relation<'a>, ring: Option<Ring>, source: S) -> Self {
        // SAFETY: the stream keeps the ring until its reader has ended.
        let strategy = unsafe { Strategy::from_raw(ring.as_ref().map_or(Strategy::NONE, Ring::strategy).0) };
        let mut stream = Stream::new(relation, strategy, Pattern::Sequential, source);
        stream.ring = ring;
        stream
    }

    pub fn own_ring(&self) -> Strategy<'_> {
        self.ring.as_ref().map_or(Strategy::NONE, Ring::strategy)
    }

    pub fn source(&mut self) -> &mut S {
        // SAFETY: core uses the source only during `next_page`, which borrows `self` too.
        unsafe { self.source.as_mut() }
    }
}

impl<S: Source> Drop for Stream<'_, S> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the stream is open, and once it has ended nothing uses the source.
            unsafe {
                #[cfg(not(any(feature = "pg15", feature = "pg16")))]
                call!(read_stream_end(self.from.0));
                take_from_core(self.source.as_ptr());
            }
        }
    }
}

#[cfg(any(feature = "pg15", feature = "pg16"))]
impl<'a, S: Source> Stream<'a, S> {
    pub fn new(relation: Relation<'a>, strategy: Strategy<'a>, _: Pattern, source: S) -> Self {
        Stream { source: hand_to_core(source), from: (relation, strategy), ring: None }
    }

    pub fn next_page(&mut self) -> Option<(Pin, S::Note)> {
        let (block, note) = self.source().next_block()?;
        Some((Pin::read(self.from.0, block, self.from.1), note))
    }

    pub fn reset(&mut self) {}
}

#[cfg(not(any(feature = "pg15", feature = "pg16")))]
impl<'a, S: Source> Stream<'a, S> {
    pub fn new(relation: Relation<'a>, strategy: Strategy<'a>, pattern: Pattern, source: S) -> Self {
        let flags = match pattern {
            Pattern::Sequential => sys::READ_STREAM_SEQUENTIAL,
            #[cfg(feature = "pg18")]
            Pattern::Scattered => sys::READ_STREAM_DEFAULT,
            Pattern::Maintenance => sys::READ_STREAM_MAINTENANCE,
        };
        // Only vacuum's sources read other pages, which a batch of requests does not allow.
        #[cfg(feature = "pg18")]
        let flags = flags | if pattern == Pattern::Maintenance { 0 } else { sys::READ_STREAM_USE_BATCHING };
        let choose: sys::ReadStreamBlockNumberCB = Some(Self::choose);
        let (table, fork, source) = (relation.as_ptr(), sys::ForkNumber::MAIN_FORKNUM, hand_to_core(source));
        let (state, note_size) = (source.as_ptr().cast(), size_of::<S::Note>());
        // SAFETY: the relation, strategy and source outlive the stream.
        let stream = unsafe {
            call!(read_stream_begin_relation(flags as _, strategy.0, table, fork, choose, state, note_size))
        };
        Stream { source, from: (stream, std::marker::PhantomData), ring: None }
    }

    unsafe extern "C-unwind" fn choose(
        _: *mut sys::ReadStream,
        source: *mut c_void,
        note: *mut c_void,
    ) -> Block {
        // SAFETY: core passes the source that it was given, and room for a note.
        let choose = || unsafe {
            let Some((block, value)) = (*source.cast::<S>()).next_block() else { return Block::MAX };
            note.cast::<S::Note>().write_unaligned(value);
            block
        };
        // SAFETY: core has called this frame, which owns nothing.
        unsafe { boundary(choose) }
    }

    pub fn next_page(&mut self) -> Option<(Pin, S::Note)> {
        let mut note = NonNull::<S::Note>::dangling().as_ptr().cast::<c_void>();
        let wanted = if size_of::<S::Note>() == 0 { std::ptr::null_mut() } else { &raw mut note };
        // SAFETY: a valid buffer comes pinned, with the note that `choose` wrote for it.
        unsafe {
            let buffer = call!(read_stream_next_buffer(self.from.0, wanted));
            (buffer != 0).then(|| (Pin::from_raw(buffer), note.cast::<S::Note>().read_unaligned()))
        }
    }

    /// Forgets what was read ahead, and lets an ended stream go on.
    pub fn reset(&mut self) {
        // SAFETY: the stream is open.
        unsafe { call!(read_stream_reset(self.from.0)) };
    }
}
