//! Memory that core frees, and memory that lasts as long as the backend.

use crate::pg::runtime::error::protect;
use crate::pg::{raw, sys};
use std::cell::Cell;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::NonNull;

/// Moves state that core keeps between callbacks into the current memory context. After an error
/// that memory is freed without `Drop`, so the state must own no Rust allocation.
pub fn hand_to_core<T>(value: T) -> NonNull<T> {
    const { assert!(align_of::<T>() <= 8) };
    // SAFETY: palloc returns enough memory, aligned to 8, or raises an error.
    unsafe {
        let place = NonNull::new_unchecked(call!(palloc(size_of::<T>())).cast::<T>());
        place.write(value);
        place
    }
}

/// Drops and frees what [`hand_to_core`] made.
///
/// # Safety
/// `state` came from [`hand_to_core`] and is not used again.
pub unsafe fn take_from_core<T>(state: *mut T) {
    // SAFETY: by the caller's promise.
    unsafe {
        state.drop_in_place();
        raw::pfree(state.cast());
    }
}

/// A child of the current memory context, which frees it after an error.
pub(in crate::pg) fn child_context(name: &'static CStr) -> sys::MemoryContext {
    let (least, first) = (sys::ALLOCSET_DEFAULT_MINSIZE as usize, sys::ALLOCSET_DEFAULT_INITSIZE as usize);
    let most = sys::ALLOCSET_DEFAULT_MAXSIZE as usize;
    // SAFETY: the name outlives the context.
    unsafe {
        call!(AllocSetContextCreateInternal(sys::CurrentMemoryContext, name.as_ptr(), least, first, most))
    }
}

/// An object of core's, which may use what lives for `'a`. It is released when dropped, or after an error by
/// the abort.
pub(in crate::pg) struct Owned<'a, T>(*mut T, unsafe extern "C-unwind" fn(*mut T), PhantomData<&'a ()>);

impl<T> Owned<'_, T> {
    /// # Safety
    /// The caller gives up `object`, and `release` is core's function for ending it.
    pub unsafe fn new(object: *mut T, release: unsafe extern "C-unwind" fn(*mut T)) -> Self {
        Owned(object, release, PhantomData)
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0
    }
}

impl<T> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this is its only owner.
            unsafe { protect(|| self.1(self.0)) };
        }
    }
}

/// A variable of this backend. Unlike a thread-local in a shared library, it costs no call to read.
/// It outlives transactions, so it holds only what is `Send`, which no guard or handle of core's is.
pub struct BackendLocal<T>(Cell<T>);

// SAFETY: a backend has one thread.
unsafe impl<T: Send> Sync for BackendLocal<T> {}

impl<T> BackendLocal<T> {
    pub const fn new(value: T) -> BackendLocal<T> {
        BackendLocal(Cell::new(value))
    }
}

impl<T> std::ops::Deref for BackendLocal<T> {
    type Target = Cell<T>;

    #[inline]
    fn deref(&self) -> &Cell<T> {
        &self.0
    }
}

impl<T: Default> BackendLocal<Option<Box<T>>> {
    /// Lends out a value that is kept for reuse. A nested use, or one after an error, gets a new one.
    #[inline(always)]
    pub fn reuse<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.take().unwrap_or_default();
        let result = body(&mut value);
        self.set(Some(value));
        result
    }
}
