//! Parallel vacuum's workers open the indexes for themselves, so they must take them over too (I7).
//!
//! Core names its own function as their entry point and offers no hook. That name is overwritten, in the
//! memory that the workers start from, with the name of one that takes the indexes over and then calls it.

use super::takeover;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::Report;
use crate::pg::sys;
use std::ffi::c_int;
use std::ptr;

/// Core's private keys: of the library's and the function's name, and of a state that starts with the table.
const ENTRY_POINT_KEY: u64 = 0xffff_ffff_ffff_0009;
const SHARED_KEY: u64 = 1;
const CORE_ENTRY_POINT: &[u8] = b"postgres\0parallel_vacuum_main\0";
const ENTRY_POINT: &[u8] = b"wal_delta\0wal_delta_vacuum\0";
const _: () = assert!(ENTRY_POINT.len() <= CORE_ENTRY_POINT.len());

/// # Safety
/// `contents` are those of a parallel vacuum.
unsafe fn table_of(contents: *mut sys::shm_toc) -> sys::Oid {
    // SAFETY: by the caller's promise.
    unsafe { call!(shm_toc_lookup(contents, SHARED_KEY, false)).cast::<sys::Oid>().read() }
}

/// # Safety
/// `state` has just been made for this table, and no worker has been launched.
pub unsafe fn redirect(state: *mut sys::ParallelVacuumState, table: Relation) {
    // SAFETY: on 15 to 18 the state starts with its context. The names are checked before they are changed.
    unsafe {
        let context = &*state.cast::<*mut sys::ParallelContext>().read();
        if context.nworkers == 0 {
            return;
        }
        let names = call!(shm_toc_lookup(context.toc, ENTRY_POINT_KEY, false)).cast::<u8>();
        let names = std::slice::from_raw_parts_mut(names, CORE_ENTRY_POINT.len());
        if names != CORE_ENTRY_POINT || table_of(context.toc) != table.oid() {
            Report::internal("this server starts parallel vacuum in a way that wal_delta does not know")
                .hint("Run VACUUM (PARALLEL 0), and upgrade wal_delta.")
                .raise();
        }
        names[..ENTRY_POINT.len()].copy_from_slice(ENTRY_POINT);
    }
}

/// The body of a worker. The indexes stay open, and so ours, while core's function uses them.
///
/// # Safety
/// The arguments are those that core passed to the entry point.
pub unsafe fn run(segment: *mut sys::dsm_segment, contents: *mut sys::shm_toc) {
    const MODE: c_int = sys::RowExclusiveLock as c_int;
    let (mut count, mut list) = (0, ptr::null_mut());
    // SAFETY: by the caller's promise. The leader holds the same locks, and shares them.
    unsafe {
        let table = OpenTable::open(table_of(contents), sys::ShareUpdateExclusiveLock);
        call!(vac_open_indexes(table.relation().as_ptr(), MODE, &raw mut count, &raw mut list));
        (0..count as usize).for_each(|at| takeover::index(Relation::from_raw(list.add(at).read())));
        call!(parallel_vacuum_main(segment, contents));
        call!(vac_close_indexes(count, list, MODE));
    }
}
