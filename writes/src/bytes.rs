//! The buffer of one `pwrite` call.

use std::marker::PhantomData;
use std::ops::Range;

/// Readable memory that may change while it is read, and so cannot be a `&[u8]`.
///
/// Other backends go on inserting records into the last WAL page while it is being written. They only touch
/// bytes past the position that the write is meant to reach, and a later write carries those again, so it
/// does not matter which of their values is seen here.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    start: *const u8,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

impl Bytes<'_> {
    /// # Safety
    ///
    /// `len` bytes at `start` must stay readable for as long as the value is used.
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    pub fn as_ptr(self) -> *const u8 {
        self.start
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start.wrapping_add(range.start), len: range.len(), memory: PhantomData }
    }

    /// A copy of the first `N` bytes, which nobody may be changing.
    pub fn head<const N: usize>(self) -> [u8; N] {
        assert!(N <= self.len);
        // SAFETY: the bytes are readable and in bounds, and a byte array needs no alignment.
        unsafe { self.start.cast::<[u8; N]>().read() }
    }

    pub fn equals(self, other: &[u8]) -> bool {
        // SAFETY: both sides have `len` readable bytes. No reference to the changing side is made.
        self.len == other.len()
            && unsafe { libc::memcmp(self.start.cast(), other.as_ptr().cast(), self.len) } == 0
    }
}
