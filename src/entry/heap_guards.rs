//! What other libraries get when they call heap's functions, which would change a wal_delta page by heap's
//! rules. On a wal_delta table a guard goes through the table's method, or fails before anything is changed.
//! On any other table it calls the original.

use crate::pg::relation::{Relation, repack};
use crate::pg::runtime::error::{Code, Report, boundary};
use crate::pg::runtime::imports::{self, StandIn};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::mem::{MaybeUninit, transmute};
use std::ptr;
use storage::page::{Form, Page};

/// A [`StandIn`] that gives `$instead` if `$ours`. Its frame owns nothing, so an error may jump over it.
macro_rules! guard {
    ($name:ident, |$($argument:ident: $type:ty),*| -> $result:ty, if $ours:expr => $instead:expr) => {{
        static ORIGINAL: BackendLocal<usize> = BackendLocal::new(0);
        unsafe extern "C-unwind" fn guard($($argument: $type),*) -> $result {
            type Original = unsafe extern "C-unwind" fn($($type),*) -> $result;
            // SAFETY: the caller keeps the original's contract, and so its pointers are valid.
            unsafe { if $ours { $instead } else { transmute::<usize, Original>(ORIGINAL.get())($($argument),*) } }
        }
        StandIn { name: stringify!($name), address: guard as *const () as usize, original: &ORIGINAL }
    }};
}

/// A register or stack slot, whether or not the caller has put an argument in it.
type Word = MaybeUninit<usize>;

/// Guards that fail if `$ours` holds for the first two arguments.
///
/// These functions' parameters differ even between minor releases. All are integers or pointers, which take a
/// word each, and none has more than 13. So a guard hands on that many words, and the original reads its own.
macro_rules! refusals {
    ($($ours:ident: $($name:ident)+;)+) => {
        [$($(guard!(
            $name,
            |a: Word, b: Word, c: Word, d: Word, e: Word, f: Word, g: Word, h: Word, i: Word, j: Word, k: Word,
             l: Word, m: Word| -> Word,
            if $ours([a, b]) => boundary(|| refusal(stringify!($name)).raise())
        )),+),+]
    };
}

pub fn install() {
    let mut guards = Vec::from(redirections());
    guards.extend(refusals());
    guards.extend(catalog_updates());
    // SAFETY: each guard takes its original's arguments, and does its job or raises an error.
    unsafe { imports::redirect(guards) };
}

fn redirections() -> [StandIn; 5] {
    [
        guard!(
            simple_heap_delete, |table: sys::Relation, row: sys::ItemPointer| -> (),
            if is_ours(table) => raw::simple_table_tuple_delete(table, row, ptr::null_mut())
        ),
        guard!(
            CatalogTupleDelete, |table: sys::Relation, row: sys::ItemPointer| -> (),
            if is_ours(table) => raw::simple_table_tuple_delete(table, row, ptr::null_mut())
        ),
        guard!(
            heap_delete,
            |table: sys::Relation, row: sys::ItemPointer, command: sys::CommandId, crosscheck: sys::Snapshot,
             wait: bool, failure: *mut sys::TM_FailureData, moves: bool| -> sys::TM_Result::Type,
            if is_ours(table) =>
                raw::table_tuple_delete(table, row, command, ptr::null_mut(), crosscheck, wait, failure, moves)
        ),
        guard!(
            heap_multi_insert,
            |table: sys::Relation, slots: *mut *mut sys::TupleTableSlot, count: c_int, command: sys::CommandId,
             options: c_int, bulk: *mut raw::BulkInsertStateData| -> (),
            if is_ours(table) => raw::table_multi_insert(table, slots, count, command, options, bulk)
        ),
        guard!(heap_page_prune_opt, |table: sys::Relation, page: sys::Buffer| -> (), if is_ours(table) => ()),
    ]
}

/// These are refused too, and on `pg_class` they are how a tool swaps the files of two tables.
fn catalog_updates() -> [StandIn; 3] {
    macro_rules! updates {
        ($($name:ident)+) => {
            [$(guard!(
                $name, |table: sys::Relation, old: Word, new: sys::HeapTuple, indexes: Word| -> (),
                if { check_files(table, new); is_ours(table) } => boundary(|| refusal(stringify!($name)).raise())
            )),+]
        };
    }
    updates!(simple_heap_update CatalogTupleUpdate CatalogTupleUpdateWithInfo)
}

/// # Safety
/// The table is open, and `row` is one of its rows.
unsafe fn check_files(table: sys::Relation, row: sys::HeapTuple) {
    // SAFETY: by the caller's promise.
    unsafe {
        if (*table).rd_id == sys::RelationRelationId {
            boundary(|| repack::refuse_other_method(&*sys::heap_tuple_get_struct(row)));
        }
    }
}

/// From `heapam.h`, `heapam_xlog.h`, `hio.h`, `heaptoast.h`, `toast_internals.h`, `toast_helper.h`,
/// `rewriteheap.h`, `visibilitymap.h`, `indexing.h` and `genam.h` of every supported major. What is not here
/// only reads, sets hints or clears bits of the map, needs the result of one that is here, or checks the method.
fn refusals() -> impl IntoIterator<Item = StandIn> {
    refusals! {
        table:
            heap_insert heap_update heap_lock_tuple heap_finish_speculative heap_abort_speculative
            simple_heap_insert
            heap_inplace_update heap_inplace_lock heap_inplace_update_and_unlock systable_inplace_update_begin
            CatalogTupleInsert CatalogTupleInsertWithInfo CatalogTuplesMultiInsertWithInfo
            heap_toast_insert_or_update heap_toast_delete toast_save_datum toast_delete_datum toast_delete_external
            RelationGetBufferForTuple RelationPutHeapTuple
            heap_vacuum_rel heap_page_prune heap_page_prune_and_freeze heap_freeze_execute_prepared
            log_heap_freeze log_heap_prune_and_freeze visibilitymap_set
            // Heap's scans prune, and take any scan for one of theirs.
            heap_beginscan;
        table_within:
            heap_getnextslot heap_getnextslot_tidrange heap_rescan heap_endscan heap_set_tidrange
            heap_setscanlimits heapgetpage heap_prepare_pagescan
            toast_tuple_externalize toast_tuple_cleanup;
        second_table: begin_heap_rewrite;
        page: heap_page_prune_execute heap_freeze_prepared_tuples;
    }
}

fn refusal(function: &str) -> Report {
    Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, format!("cannot call {function} on a wal_delta table"))
        .detail("Another extension has called a function that works only on heap tables.")
        .hint("Run ALTER TABLE ... SET ACCESS METHOD heap on the table that it uses.")
}

/// # Safety
/// The table is open, or null.
unsafe fn is_ours(table: sys::Relation) -> bool {
    // SAFETY: by the caller's promise.
    !table.is_null() && unsafe { Relation::from_raw(table) }.uses_wal_delta()
}

/// # Safety
/// The first argument is an open table.
unsafe fn table([first, _]: [Word; 2]) -> bool {
    // SAFETY: by the caller's promise.
    unsafe { is_ours(first.assume_init() as sys::Relation) }
}

/// # Safety
/// The second argument is an open table.
unsafe fn second_table([first, second]: [Word; 2]) -> bool {
    // SAFETY: by the caller's promise.
    unsafe { table([second, first]) }
}

/// # Safety
/// The first argument points to a scan or a toaster's context, both of which begin with their open table.
unsafe fn table_within([first, _]: [Word; 2]) -> bool {
    // SAFETY: by the caller's promise.
    unsafe { is_ours(*(first.assume_init() as *const sys::Relation)) }
}

/// # Safety
/// The first argument is a locked buffer.
unsafe fn page([first, _]: [Word; 2]) -> bool {
    // SAFETY: by the caller's promise; the machine is little-endian.
    let bytes = unsafe { &*sys::BufferGetPage(first.as_ptr().cast::<sys::Buffer>().read()).cast() };
    Page::new(bytes).is_ok_and(|page| !page.is_new() && page.form() != Form::Heap)
}
