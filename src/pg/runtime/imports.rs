//! Pointing other libraries' imports of the server's functions at stand-ins.
//!
//! The server's calls of its own functions do not pass through the loader, and stay as they are.

use crate::pg::runtime::error::{Code, Level, Report, boundary};
use crate::pg::runtime::memory::BackendLocal;
use plt_rs::{DynamicLibrary, LoadedLibrary};
use std::ffi::{CString, c_char, c_int, c_void};

pub struct StandIn {
    pub name: &'static str,
    /// The address of a function that can be called as the server's is.
    pub address: usize,
    /// Is given the address of the server's function before the stand-in is first called.
    pub original: &'static BackendLocal<usize>,
}

/// In the order of their names' lengths, and then of their names.
static STAND_INS: BackendLocal<&[StandIn]> = BackendLocal::new(&[]);
/// The addresses of the libraries that need no second look.
static SEEN: BackendLocal<Vec<usize>> = BackendLocal::new(Vec::new());

/// Rebinds the libraries that are loaded, and each that the server loads later. A name that this server
/// lacks is passed over.
///
/// # Safety
/// Each stand-in keeps the contract of the function that it is named after.
pub unsafe fn redirect(mut stand_ins: Vec<StandIn>) {
    stand_ins.retain(|stand_in| {
        let name = CString::new(stand_in.name).unwrap_or_default();
        // SAFETY: the name is terminated.
        stand_in.original.set(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize);
        stand_in.original.get() != 0
    });
    stand_ins.sort_unstable_by_key(|stand_in| (stand_in.name.len(), stand_in.name));
    STAND_INS.set(stand_ins.leak());
    rebind_unseen();
}

/// The files of this process that can still call an original, or load a library unnoticed.
pub fn unbound_files() -> Vec<String> {
    let unbound = libraries().filter(|library| !slots_to_change(library).is_empty());
    unbound.map(|library| file_name(library.library())).collect()
}

/// Core calls a library's `_PG_init` only after this.
unsafe extern "C-unwind" fn load(file: *const c_char, flags: c_int) -> *mut c_void {
    // An unloaded library's address may go to the new one.
    let loaded: Vec<_> = plt_rs::collect_modules().iter().map(LoadedLibrary::addr).collect();
    SEEN.set(SEEN.take().into_iter().filter(|address| loaded.contains(address)).collect());
    drop(loaded);
    // SAFETY: these are the server's arguments to the same function.
    let handle = unsafe { libc::dlopen(file, flags) };
    if !handle.is_null() {
        // SAFETY: the server has called this frame, which owns nothing by now.
        unsafe { boundary(rebind_unseen) };
    }
    handle
}

fn rebind_unseen() {
    let mut seen = SEEN.take();
    for library in libraries() {
        if !seen.contains(&library.base_addr()) {
            seen.push(library.base_addr());
            slots_to_change(&library).into_iter().for_each(|(slot, to)| write(library.library(), slot, to));
        }
    }
    SEEN.set(seen);
}

fn libraries() -> impl Iterator<Item = DynamicLibrary<'static>> {
    // What has no dynamic section imports nothing.
    plt_rs::collect_modules().into_iter().filter_map(|library| DynamicLibrary::initialize(library).ok())
}

fn is_server(library: &LoadedLibrary<'_>) -> bool {
    library.name().is_empty()
}

fn file_name(library: &LoadedLibrary<'_>) -> String {
    if is_server(library) { "postgres" } else { library.name() }.to_owned()
}

/// Each place that the loader fills with an original's address, with the address that it should hold.
fn slots_to_change(library: &DynamicLibrary<'_>) -> Vec<(*mut usize, usize)> {
    let stand_ins = STAND_INS.get();
    let original_and_stand_in = |name: &str| match name {
        // Another caller's own search path would be lost on the way through this library.
        "dlopen" if is_server(library.library()) => {
            Some((libc::dlopen as *const () as usize, load as *const () as usize))
        }
        _ => {
            let at =
                stand_ins.binary_search_by_key(&(name.len(), name), |it| (it.name.len(), it.name)).ok()?;
            Some((stand_ins[at].original.get(), stand_ins[at].address))
        }
    };
    let holds_original = test_for_originals(library.library());
    let calls = library.plt_rela().into_iter().flat_map(|table| table.entries()).map(|entry| (entry, true));
    let pointers = library.addend_relocs().into_iter().flat_map(|table| table.entries());
    let pointers =
        pointers.filter(|entry| entry.symbol_index() != 0 && holds_original(entry.r_offset as usize));
    let entries = calls.chain(pointers.map(|entry| (entry, false)));
    let slots = entries.filter(|(entry, _)| entry.symbol_index() != 0).filter_map(|(entry, is_call)| {
        let name = library.symbols()?.resolve_name(entry.symbol_index() as usize, library.string_table())?;
        let (original, stand_in) = original_and_stand_in(&name)?;
        let slot = (library.base_addr() + entry.r_offset as usize) as *mut usize;
        // SAFETY: a relocation that names a function has filled a word of the loaded library.
        let held = unsafe { slot.read_unaligned() };
        // A call may not be bound yet. A pointer may be a variable, which the library has since changed.
        (held == original || is_call && held != stand_in).then_some((slot, stand_in))
    });
    slots.collect()
}

/// Gives a test of whether the word at an offset holds an original's address. A large library has tens of
/// thousands of pointers, and what they hold is quicker to read than their names.
fn test_for_originals(library: &LoadedLibrary<'_>) -> impl Fn(usize) -> bool {
    let mut originals: Vec<_> = STAND_INS.get().iter().map(|it| it.original.get()).collect();
    originals.push(libc::dlopen as *const () as usize);
    originals.sort_unstable();
    let segments = library.program_headers().filter(|header| header.header_type() == libc::PT_LOAD);
    let segments: Vec<_> =
        segments.map(|it| it.virtual_addr()..it.virtual_addr() + it.memory_size()).collect();
    let base = library.addr();
    move |offset| {
        let is_loaded =
            segments.iter().rev().any(|it| it.start <= offset && offset + size_of::<usize>() <= it.end);
        // SAFETY: the word lies in a loaded segment, which the loader has written to.
        is_loaded
            && originals.binary_search(&unsafe { ((base + offset) as *const usize).read_unaligned() }).is_ok()
    }
}

fn write(library: &LoadedLibrary<'_>, slot: *mut usize, address: usize) {
    // SAFETY: it only reads a constant.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // The loader protects this range after filling it, but for a last page that it covers only in part.
    let is_read_only = library.program_headers().any(|header| {
        let start = library.addr() + header.virtual_addr();
        let pages = start / page_size..(start + header.memory_size()) / page_size;
        header.header_type() == libc::PT_GNU_RELRO && pages.contains(&(slot as usize / page_size))
    });
    if !is_read_only {
        // SAFETY: the loader has written here, and the backend has one thread.
        unsafe { slot.write_unaligned(address) };
    } else if let Err(error) = plt_rs::patch(slot as usize, address) {
        let message = format!("could not guard wal_delta tables against \"{}\"", file_name(library));
        Report::new(Code::ERRCODE_SYSTEM_ERROR, message).detail(format!("{error}.")).emit(Level::Warning);
    }
}
