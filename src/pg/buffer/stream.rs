//! Reading a series of pages: ahead of need through a read stream where core has them.

use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::Relation;
use crate::pg::runtime::memory::{hand_to_core, take_from_core};
use crate::pg::scan::Ring;
use std::ptr::NonNull;
use storage::ids::Block;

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
    reader: reader::Reader<'a>,
    ring: Option<Ring>,
}

impl<'a, S: Source> Stream<'a, S> {
    pub fn new(relation: Relation<'a>, strategy: Strategy<'a>, pattern: Pattern, source: S) -> Self {
        let source = hand_to_core(source);
        Stream { source, reader: reader::Reader::new(relation, strategy, pattern, source), ring: None }
    }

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

    #[inline]
    pub fn source(&mut self) -> &mut S {
        // SAFETY: core uses the source only during `next_page`, which borrows `self` too.
        unsafe { self.source.as_mut() }
    }

    #[inline]
    pub fn next_page(&mut self) -> Option<(Pin, S::Note)> {
        self.reader.next_page(self.source)
    }

    /// Forgets what was read ahead, and lets an ended stream go on.
    pub fn reset(&mut self) {
        self.reader.reset();
    }
}

impl<S: Source> Drop for Stream<'_, S> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.reader.end();
            // SAFETY: nothing uses the source any more.
            unsafe { take_from_core(self.source.as_ptr()) };
        }
    }
}

#[cfg(any(feature = "pg15", feature = "pg16"))]
mod reader {
    use super::{NonNull, Pattern, Pin, Relation, Source, Strategy};

    pub struct Reader<'a>(Relation<'a>, Strategy<'a>);

    impl<'a> Reader<'a> {
        pub fn new<S>(relation: Relation<'a>, strategy: Strategy<'a>, _: Pattern, _: NonNull<S>) -> Self {
            Reader(relation, strategy)
        }

        #[inline]
        pub fn next_page<S: Source>(&mut self, mut source: NonNull<S>) -> Option<(Pin, S::Note)> {
            // SAFETY: the stream owns the source, and is borrowed.
            let (block, note) = unsafe { source.as_mut() }.next_block()?;
            Some((Pin::read(self.0, block, self.1), note))
        }

        pub fn reset(&mut self) {}

        pub fn end(&mut self) {}
    }
}

#[cfg(not(any(feature = "pg15", feature = "pg16")))]
mod reader {
    use super::{Block, NonNull, Pattern, Pin, Relation, Source, Strategy};
    use crate::pg::runtime::error::boundary;
    use crate::pg::sys;
    use std::ffi::{c_int, c_void};
    use std::marker::PhantomData;

    pub struct Reader<'a>(*mut sys::ReadStream, PhantomData<Relation<'a>>);

    unsafe extern "C-unwind" fn choose<S: Source>(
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

    impl<'a> Reader<'a> {
        pub fn new<S: Source>(
            relation: Relation<'a>,
            strategy: Strategy<'a>,
            pattern: Pattern,
            source: NonNull<S>,
        ) -> Self {
            let flags = match pattern {
                Pattern::Sequential => sys::READ_STREAM_SEQUENTIAL,
                #[cfg(feature = "pg18")]
                Pattern::Scattered => sys::READ_STREAM_DEFAULT,
                Pattern::Maintenance => sys::READ_STREAM_MAINTENANCE,
            };
            // Only vacuum's sources read other pages, which a batch of requests does not allow.
            #[cfg(feature = "pg18")]
            let flags =
                flags | if pattern == Pattern::Maintenance { 0 } else { sys::READ_STREAM_USE_BATCHING };
            let choose: sys::ReadStreamBlockNumberCB = Some(choose::<S>);
            let (fork, source) = (sys::ForkNumber::MAIN_FORKNUM, source.as_ptr().cast());
            // SAFETY: the relation, strategy and source outlive the stream.
            let stream = unsafe {
                call!(read_stream_begin_relation(
                    flags as c_int,
                    strategy.0,
                    relation.as_ptr(),
                    fork,
                    choose,
                    source,
                    size_of::<S::Note>()
                ))
            };
            Reader(stream, PhantomData)
        }

        #[inline]
        pub fn next_page<S: Source>(&mut self, _: NonNull<S>) -> Option<(Pin, S::Note)> {
            let mut note = NonNull::<S::Note>::dangling().as_ptr().cast::<c_void>();
            let wanted = if size_of::<S::Note>() == 0 { std::ptr::null_mut() } else { &raw mut note };
            // SAFETY: a valid buffer comes pinned, with the note that `choose` wrote for it.
            unsafe {
                let buffer = call!(read_stream_next_buffer(self.0, wanted));
                (buffer != 0).then(|| (Pin::from_raw(buffer), note.cast::<S::Note>().read_unaligned()))
            }
        }

        pub fn reset(&mut self) {
            // SAFETY: the stream is open.
            unsafe { call!(read_stream_reset(self.0)) };
        }

        pub fn end(&mut self) {
            // SAFETY: the stream is open, and is not used again.
            unsafe { call!(read_stream_end(self.0)) };
        }
    }
}
