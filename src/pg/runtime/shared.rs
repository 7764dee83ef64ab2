//! The extension's shared memory, which exists only if the library was preloaded.

use crate::pg::runtime::error::boundary;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::AtomicU64;
use storage::mvcc::fresh::Epoch;

const NAME: &CStr = c"wal_delta";
pub const COUNTERS: usize = 48;

/// One process's counters, on cache lines of their own.
#[repr(C, align(128))]
pub struct Counters(pub [AtomicU64; COUNTERS]);

/// All zeros is a valid state.
#[repr(C, align(128))]
pub struct Shared {
    epoch: std::cell::UnsafeCell<Epoch>,
    /// The highest LSN that redo has found on a page.
    pub highest_page_lsn: AtomicU64,
    /// The latest commit whose rows were pruned to dead lines before it was flushed.
    pub latest_pruned_commit: AtomicU64,
    /// A bit for each element of `leaving` that is in use.
    pub leaving_slots: AtomicU64,
    /// The relations that are on their way back to heap, or zeros.
    pub leaving: [AtomicU64; u64::BITS as usize],
    /// The totals at the last reset, and its time.
    pub baseline: Counters,
    pub reset_at: AtomicU64,
}

#[derive(Clone, Copy)]
struct Attached {
    shared: &'static Shared,
    counters: &'static [Counters],
    lock: *mut sys::LWLock,
}

// SAFETY: shared memory lasts as long as the process.
unsafe impl Send for Attached {}

static ATTACHED: BackendLocal<Option<Attached>> = BackendLocal::new(None);
static NEXT_REQUEST: BackendLocal<sys::shmem_request_hook_type> = BackendLocal::new(None);
static NEXT_STARTUP: BackendLocal<sys::shmem_startup_hook_type> = BackendLocal::new(None);

pub fn is_being_preloaded() -> bool {
    // SAFETY: it is process state.
    unsafe { sys::process_shared_preload_libraries_in_progress }
}

/// Asks for the memory. Call it while being preloaded.
pub fn request() {
    // SAFETY: hooks are set while the postmaster loads libraries.
    unsafe {
        NEXT_REQUEST.set(ptr::replace(&raw mut sys::shmem_request_hook, Some(on_request)));
        NEXT_STARTUP.set(ptr::replace(&raw mut sys::shmem_startup_hook, Some(on_startup)));
    }
}

fn processes() -> usize {
    // SAFETY: it is fixed before shared memory is requested.
    unsafe { sys::MaxBackends as usize + sys::NUM_AUXILIARY_PROCS as usize }
}

fn size() -> usize {
    size_of::<Shared>() + processes() * size_of::<Counters>()
}

unsafe extern "C-unwind" fn on_request() {
    // SAFETY: core calls this hook at the time for such requests.
    unsafe {
        NEXT_REQUEST.get().inspect(|next| next());
        raw::RequestAddinShmemSpace(size());
        raw::RequestNamedLWLockTranche(NAME.as_ptr(), 1);
    }
}

unsafe extern "C-unwind" fn on_startup() {
    // SAFETY: the postmaster runs this alone, and core aligns the memory to 128 bytes.
    unsafe {
        NEXT_STARTUP.get().inspect(|next| next());
        boundary(|| {
            let mut found = false;
            let shared = call!(ShmemInitStruct(NAME.as_ptr(), size(), &raw mut found)).cast::<Shared>();
            if !found {
                shared.cast::<u8>().write_bytes(0, size());
            }
            let counters = std::slice::from_raw_parts(shared.add(1).cast(), processes());
            let lock = call!(GetNamedLWLockTranche(NAME.as_ptr())).cast();
            ATTACHED.set(Some(Attached { shared: &*shared, counters, lock }));
        });
    }
}

#[inline]
pub fn get() -> Option<&'static Shared> {
    ATTACHED.get().map(|attached| attached.shared)
}

/// Replaces the shared epoch by what `renew` makes of it, under a lock, and returns the result.
pub fn renew_epoch(renew: impl FnOnce(Epoch) -> Epoch) -> Epoch {
    let Some(Attached { shared, lock, .. }) = ATTACHED.get() else { return Epoch::default() };
    // SAFETY: the lock guards the epoch; after an error the abort releases it.
    unsafe {
        call!(LWLockAcquire(lock, sys::LWLockMode::LW_EXCLUSIVE));
        let epoch = renew(*shared.epoch.get());
        *shared.epoch.get() = epoch;
        raw::LWLockRelease(lock);
        epoch
    }
}

pub fn all_counters() -> &'static [Counters] {
    ATTACHED.get().map_or(&[], |attached| attached.counters)
}

/// The counters that no other running process writes.
#[inline]
pub fn own_counters() -> Option<&'static Counters> {
    static OWN: BackendLocal<(usize, Option<&Counters>)> = BackendLocal::new((0, None));
    // SAFETY: it is process state.
    let process = unsafe { sys::MyProc };
    if OWN.get().0 != process.addr() {
        OWN.set((process.addr(), counters_of(process)));
    }
    OWN.get().1
}

#[cold]
fn counters_of(process: *mut sys::PGPROC) -> Option<&'static Counters> {
    // SAFETY: `MyProc` is null or an element of the array of all processes.
    let number = unsafe { (!process.is_null()).then(|| process.offset_from((*sys::ProcGlobal).allProcs)) };
    all_counters().get(usize::try_from(number?).ok()?)
}

/// Has `clean_up` run when this backend exits, since a fatal error drops nothing. It replaces any earlier one.
pub fn at_exit(clean_up: fn()) {
    static CLEAN_UP: BackendLocal<Option<fn()>> = BackendLocal::new(None);
    extern "C-unwind" fn exiting(_: std::ffi::c_int, _: sys::Datum) {
        CLEAN_UP.get().inspect(|clean_up| clean_up());
    }
    if CLEAN_UP.replace(Some(clean_up)).is_none() {
        let exiting: sys::pg_on_exit_callback = Some(exiting);
        // SAFETY: the library is never unloaded.
        unsafe { call!(on_shmem_exit(exiting, sys::Datum::null())) };
    }
}

/// The OID of this backend's database.
pub fn database() -> u32 {
    // SAFETY: it is process state.
    unsafe { sys::MyDatabaseId }.into()
}

/// The time, as core's `timestamptz` counts it.
pub fn now() -> i64 {
    // SAFETY: it only reads the clock.
    unsafe { raw::GetCurrentTimestamp() }
}
