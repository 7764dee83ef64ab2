//! The callbacks that change and lock rows.

use crate::pg::btree::takeover;
use crate::pg::buffer::maps::Bulk;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::boundary;
use crate::pg::tuple::slot::{IndexUpdates, Slot, index_updates, item_pointer, tid};
use crate::pg::xact::lock::Patience;
use crate::pg::xact::snapshot::Snapshot;
use crate::pg::{sys, xact};
use crate::row::claim::{Reason, Refusal, Terms};
use crate::row::lock::LockTerms;
use crate::row::update::Reindex;
use crate::row::{delete, insert, lock, update};
use crate::table::insert::InsertOptions;
use std::ffi::c_int;
use storage::mvcc::xact::LockMode;
use sys::TM_Result;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.tuple_insert = Some(insert_one);
    routine.tuple_insert_speculative = Some(insert_speculative);
    routine.tuple_complete_speculative = Some(complete_speculative);
    routine.multi_insert = Some(insert_many);
    routine.tuple_delete = Some(delete_row);
    routine.tuple_update = Some(update_row);
    routine.tuple_lock = Some(lock_row);
}

/// A table that is about to get a row, and its indexes an entry.
///
/// # Safety
/// `relation` is open.
#[inline]
unsafe fn written<'a>(relation: sys::Relation) -> Relation<'a> {
    // SAFETY: by the caller's promise.
    let table = unsafe { Relation::from_raw(relation) };
    takeover::before_writing(table);
    table
}

/// # Safety
/// `bulk` is null or valid.
#[inline]
unsafe fn insert_options<'a>(
    command: sys::CommandId,
    flags: c_int,
    bulk: *mut sys::BulkInsertStateData,
) -> InsertOptions<'a> {
    let has = |flag: u32| flags as u32 & flag != 0;
    InsertOptions {
        command,
        // SAFETY: by the caller's promise.
        bulk: unsafe { Bulk::from_raw(bulk) },
        frozen: has(sys::TABLE_INSERT_FROZEN),
        skip_free_space: has(sys::TABLE_INSERT_SKIP_FSM),
        skip_decoding: has(sys::TABLE_INSERT_NO_LOGICAL),
        ..InsertOptions::default()
    }
}

unsafe extern "C-unwind" fn insert_one(
    relation: sys::Relation,
    slot: *mut sys::TupleTableSlot,
    command: sys::CommandId,
    flags: c_int,
    bulk: *mut sys::BulkInsertStateData,
) {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        insert::insert(written(relation), Slot::from_raw(slot), &insert_options(command, flags, bulk))
    });
}

unsafe extern "C-unwind" fn insert_speculative(
    relation: sys::Relation,
    slot: *mut sys::TupleTableSlot,
    command: sys::CommandId,
    flags: c_int,
    bulk: *mut sys::BulkInsertStateData,
    token: u32,
) {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        let options = InsertOptions { token: Some(token), ..insert_options(command, flags, bulk) };
        insert::insert(written(relation), Slot::from_raw(slot), &options);
    });
}

unsafe extern "C-unwind" fn complete_speculative(
    relation: sys::Relation,
    slot: *mut sys::TupleTableSlot,
    _token: u32,
    stands: bool,
) {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        insert::complete_speculative(Relation::from_raw(relation), Slot::from_raw(slot).tid(), stands)
    });
}

unsafe extern "C-unwind" fn insert_many(
    relation: sys::Relation,
    slots: *mut *mut sys::TupleTableSlot,
    count: c_int,
    command: sys::CommandId,
    flags: c_int,
    bulk: *mut sys::BulkInsertStateData,
) {
    // SAFETY: core passes `count` distinct slots, and a reference to a `Slot` is such a pointer.
    boundary(|| unsafe {
        let slots = std::slice::from_raw_parts_mut(slots.cast::<&mut Slot>(), count as usize);
        insert::insert_many(written(relation), slots, &insert_options(command, flags, bulk));
    });
}

/// Tells the executor why a row could not be had. `busy` is the result for one that is in use.
fn refuse(refusal: Refusal, failure: &mut sys::TM_FailureData, busy: TM_Result::Type) -> TM_Result::Type {
    failure.ctid = item_pointer(refusal.successor);
    failure.xmax = xact::to_core(refusal.writer);
    failure.cmax = refusal.command.unwrap_or(sys::CommandId::MAX);
    match refusal.reason {
        Reason::Invisible => TM_Result::TM_Invisible,
        Reason::SelfModified => TM_Result::TM_SelfModified,
        Reason::Updated => TM_Result::TM_Updated,
        Reason::Deleted => TM_Result::TM_Deleted,
        Reason::Busy => busy,
    }
}

/// # Safety
/// `crosscheck` is null or valid.
#[inline]
unsafe fn terms<'a>(command: sys::CommandId, crosscheck: sys::Snapshot, wait: bool) -> Terms<'a> {
    Terms {
        command,
        // SAFETY: by the caller's promise.
        crosscheck: unsafe { Snapshot::from_raw(crosscheck) },
        patience: if wait { Patience::Wait } else { Patience::Skip },
    }
}

unsafe extern "C-unwind" fn delete_row(
    relation: sys::Relation,
    pointer: sys::ItemPointer,
    command: sys::CommandId,
    _: sys::Snapshot,
    crosscheck: sys::Snapshot,
    wait: bool,
    failure: *mut sys::TM_FailureData,
    changing_partition: bool,
) -> TM_Result::Type {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        match delete::delete(
            Relation::from_raw(relation),
            tid(*pointer),
            terms(command, crosscheck, wait),
            changing_partition,
        ) {
            Ok(()) => TM_Result::TM_Ok,
            Err(refusal) => refuse(refusal, &mut *failure, TM_Result::TM_BeingModified),
        }
    })
}

unsafe extern "C-unwind" fn update_row(
    relation: sys::Relation,
    pointer: sys::ItemPointer,
    slot: *mut sys::TupleTableSlot,
    command: sys::CommandId,
    _: sys::Snapshot,
    crosscheck: sys::Snapshot,
    wait: bool,
    failure: *mut sys::TM_FailureData,
    lock_mode: *mut sys::LockTupleMode::Type,
    reindex: *mut IndexUpdates,
) -> TM_Result::Type {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        let (mut mode, terms) = (LockMode::Exclusive, terms(command, crosscheck, wait));
        let result = update::update(written(relation), tid(*pointer), Slot::from_raw(slot), terms, &mut mode);
        let wanted = result.unwrap_or(Reindex::None);
        *lock_mode = mode as sys::LockTupleMode::Type;
        *reindex = index_updates(wanted == Reindex::All, wanted == Reindex::Summarizing);
        result.map_or_else(
            |refusal| refuse(refusal, &mut *failure, TM_Result::TM_BeingModified),
            |_| TM_Result::TM_Ok,
        )
    })
}

unsafe extern "C-unwind" fn lock_row(
    relation: sys::Relation,
    pointer: sys::ItemPointer,
    _: sys::Snapshot,
    slot: *mut sys::TupleTableSlot,
    command: sys::CommandId,
    mode: sys::LockTupleMode::Type,
    policy: sys::LockWaitPolicy::Type,
    flags: u8,
    failure: *mut sys::TM_FailureData,
) -> TM_Result::Type {
    // SAFETY: core passes valid pointers.
    boundary(|| unsafe {
        let terms = LockTerms {
            mode: LockMode::ALL[mode as usize],
            command,
            patience: match policy {
                sys::LockWaitPolicy::LockWaitBlock => Patience::Wait,
                sys::LockWaitPolicy::LockWaitSkip => Patience::Skip,
                _ => Patience::Fail,
            },
            follow_updates: u32::from(flags) & sys::TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS != 0,
            find_newest: u32::from(flags) & sys::TUPLE_LOCK_FLAG_FIND_LAST_VERSION != 0,
        };
        // The pointer may lie in the failure data or the slot, so neither is borrowed meanwhile.
        let (start, mut traversed) = (tid(*pointer), false);
        let mut address = start;
        let result = lock::lock(
            Relation::from_raw(relation),
            &mut address,
            Slot::from_raw(slot),
            terms,
            &mut traversed,
        );
        if address != start {
            *pointer = item_pointer(address);
        }
        (*failure).traversed = traversed;
        result.map_or_else(
            |refusal| refuse(refusal, &mut *failure, TM_Result::TM_WouldBlock),
            |()| TM_Result::TM_Ok,
        )
    })
}
