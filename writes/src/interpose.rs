//! The exported symbols, and the set-up that the dynamic loader runs.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::OnceLock;

use rustix::mm::{MapFlags, ProtFlags};

use crate::bytes::Bytes;
use crate::writer::{LastWrite, Writer};

type Pwrite = unsafe extern "C" fn(c_int, *const c_void, usize, i64) -> isize;

/// The `pwrite` that the program would have called.
static NEXT_PWRITE: OnceLock<Pwrite> = OnceLock::new();
/// Set only in a server whose writes come here.
static WRITER: OnceLock<Writer<'static>> = OnceLock::new();

// Before `main`, so that the postmaster has the shared mapping before it forks.
// SAFETY: the section holds pointers to C functions, and `set_up` needs nothing but libc.
#[unsafe(link_section = ".init_array")]
#[used]
static SET_UP: extern "C" fn() = set_up;

extern "C" fn set_up() {
    let next = symbol(libc::RTLD_NEXT, c"pwrite");
    if !next.is_null() {
        // SAFETY: the address is that of a function named pwrite, whose signature POSIX fixes.
        NEXT_PWRITE.get_or_init(|| unsafe { std::mem::transmute::<*mut c_void, Pwrite>(next) });
    }
    // pg_ctl, archive commands and the like inherit LD_PRELOAD too.
    let is_server = !symbol(libc::RTLD_DEFAULT, c"PostmasterMain").is_null();
    // Not so if the library was opened with dlopen, or if another one was preloaded ahead of it.
    let is_first = object_of(symbol(libc::RTLD_DEFAULT, c"pwrite")) == object_of(set_up as *const c_void);
    if is_server
        && is_first
        && let Some(server) = map_last_write()
    {
        WRITER.get_or_init(|| Writer::new(server));
    }
}

fn symbol(scope: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the scope is one of dlsym's two pseudo-handles, and the name is a C string.
    unsafe { libc::dlsym(scope, name.as_ptr()) }
}

/// The base address of the shared object that holds `address`.
fn object_of(address: *const c_void) -> Option<*mut c_void> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: dladdr accepts any address, and has filled `info` when it returns other than 0.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase) }
}

fn map_last_write() -> Option<&'static LastWrite> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing. It is page-aligned, never
    // unmapped and all zero, which is a valid `LastWrite`.
    unsafe {
        let memory =
            rustix::mm::mmap_anonymous(ptr::null_mut(), size_of::<LastWrite>(), access, MapFlags::SHARED);
        memory.ok()?.cast::<LastWrite>().as_ref()
    }
}

/// # Safety
///
/// As for `pwrite`.
unsafe fn next_pwrite(fd: c_int, buffer: *const c_void, count: usize, offset: i64) -> isize {
    match NEXT_PWRITE.get() {
        // SAFETY: the caller keeps pwrite's contract.
        Some(next) => unsafe { next(fd, buffer, count, offset) },
        // Another library's constructor may write before `set_up` has run.
        // SAFETY: the same contract, and on 64-bit Linux the same arguments.
        None => unsafe { libc::syscall(libc::SYS_pwrite64, fd, buffer, count, offset) as isize },
    }
}

/// The exported names share this and do not call each other: such a call could bind to another library.
///
/// # Safety
///
/// As for `pwrite`.
unsafe fn trimmed_pwrite(fd: c_int, buffer: *const c_void, count: usize, offset: i64) -> isize {
    let well_formed = fd >= 0 && offset >= 0 && !buffer.is_null() && isize::try_from(count).is_ok();
    let Some(writer) = WRITER.get().filter(|_| well_formed) else {
        // SAFETY: the caller's own arguments.
        return unsafe { next_pwrite(fd, buffer, count, offset) };
    };
    // SAFETY: the caller lends both for this call. A closed descriptor only makes each use fail with EBADF.
    let (file, bytes) = unsafe { (BorrowedFd::borrow_raw(fd), Bytes::new(buffer.cast(), count)) };
    writer.pwrite(file, bytes, offset.cast_unsigned(), |part, at| {
        // SAFETY: `part` lies within the caller's buffer.
        unsafe { next_pwrite(fd, part.as_ptr().cast(), part.len(), at.cast_signed()) }
    })
}

/// Stands in for libc's `pwrite`.
///
/// # Safety
///
/// `count` bytes at `buffer` must be readable.
// SAFETY: taking libc's name is the purpose, and the signature is libc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pwrite(fd: c_int, buffer: *const c_void, count: usize, offset: i64) -> isize {
    // SAFETY: the caller's own arguments.
    unsafe { trimmed_pwrite(fd, buffer, count, offset) }
}

/// The name that a server built with `_FILE_OFFSET_BITS=64` calls, as Meson's builds are.
///
/// # Safety
///
/// As for [`pwrite`].
// SAFETY: taking libc's name is the purpose, and the signature is libc's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pwrite64(fd: c_int, buffer: *const c_void, count: usize, offset: i64) -> isize {
    // SAFETY: the caller's own arguments.
    unsafe { trimmed_pwrite(fd, buffer, count, offset) }
}

/// 1 if this process is a server whose WAL writes pass through this library, and otherwise 0.
// SAFETY: the name has this library's prefix, so nothing else defines it.
#[unsafe(no_mangle)]
pub extern "C" fn wal_delta_writes_active() -> c_int {
    WRITER.get().is_some().into()
}
