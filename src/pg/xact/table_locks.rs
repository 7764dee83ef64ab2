//! Locks on tables that outlast a transaction, and waits that give up.

use crate::pg::runtime::error::{Code, check_for_interrupts, unless};
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::time::Duration;
use storage::ids::Xid;

fn id(table: sys::Oid) -> sys::LockRelId {
    // SAFETY: it is process state.
    sys::LockRelId { relId: table, dbId: unsafe { sys::MyDatabaseId } }
}

fn tag(table: sys::Oid) -> sys::LOCKTAG {
    sys::LOCKTAG {
        locktag_field1: id(table).dbId.into(),
        locktag_field2: table.into(),
        locktag_type: sys::LockTagType::LOCKTAG_RELATION as u8,
        locktag_lockmethodid: sys::DEFAULT_LOCKMETHOD as u8,
        ..Default::default()
    }
}

/// Keeps vacuum and changes of definition off a table, across commits. An abort releases it.
pub struct MaintenanceLock(sys::LockRelId);

impl MaintenanceLock {
    pub const MODE: u32 = sys::ShareUpdateExclusiveLock;

    pub fn take(table: sys::Oid) -> MaintenanceLock {
        let mut id = id(table);
        // SAFETY: any OID can be locked.
        unsafe {
            call!(InvalidateCatalogSnapshot());
            call!(LockRelationIdForSession(&raw mut id, Self::MODE as c_int));
        }
        MaintenanceLock(id)
    }
}

impl Drop for MaintenanceLock {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: this guard holds that lock.
            unsafe { call!(UnlockRelationIdForSession(&raw mut self.0, Self::MODE as c_int)) };
        }
    }
}

/// The user's `lock_timeout`.
pub fn timeout() -> Option<Duration> {
    // SAFETY: it is a setting.
    u64::try_from(unsafe { sys::LockTimeout }).ok().filter(|&limit| limit > 0).map(Duration::from_millis)
}

/// Whether `wait` got through without waiting longer than `limit` for a lock.
///
/// # Safety
/// `wait` does nothing but wait for locks. Core leaves the queue before it raises the timeout.
unsafe fn within(limit: Option<Duration>, wait: impl FnOnce()) -> bool {
    struct Restore(c_int);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: it is the value that the setting has.
            unsafe { sys::LockTimeout = self.0 };
        }
    }
    let milliseconds = limit.map_or(0, |limit| limit.as_millis().clamp(1, c_int::MAX as u128) as c_int);
    // SAFETY: by the caller's promise. A timeout that comes just as the lock is granted is still pending.
    unsafe {
        let _restore = Restore((&raw mut sys::LockTimeout).replace(milliseconds));
        unless(Code::ERRCODE_LOCK_NOT_AVAILABLE, || {
            wait();
            check_for_interrupts();
        })
        .is_some()
    }
}

/// Queues for `ACCESS EXCLUSIVE`, for no longer than `limit`. The lock lasts until the transaction ends.
pub fn try_exclusive(table: sys::Oid, limit: Duration) -> bool {
    let (tag, mode) = (tag(table), sys::AccessExclusiveLock as c_int);
    // SAFETY: unlike the functions for tables, this one reads no catalog once it has the lock.
    unsafe { within(Some(limit), || _ = call!(LockAcquire(&raw const tag, mode, false, false))) }
}

/// Waits for the transactions whose locks on the table now conflict with `mode`. Nobody queues behind this,
/// and yet it shows in deadlocks. Returns false if one of them took longer than `limit`.
pub fn wait_for_holders(table: sys::Oid, mode: u32, limit: Option<Duration>) -> bool {
    // SAFETY: it waits for the locks that those transactions hold on their own IDs.
    unsafe { within(limit, || call!(WaitForLockers(tag(table), mode as c_int, false))) }
}

/// The same for the transactions of this database whose snapshots may not see `xid`.
pub fn wait_for_snapshots(xid: Xid, limit: Option<Duration>) -> bool {
    // SAFETY: as above. This backend's own snapshot of the catalogs must not keep others waiting meanwhile.
    unsafe {
        call!(InvalidateCatalogSnapshot());
        within(limit, || call!(WaitForOlderSnapshots(super::to_core(xid), false)))
    }
}

/// The same for one transaction.
pub fn wait_for_end(xid: Xid, limit: Option<Duration>) -> bool {
    let (none, no_row) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: as above.
    unsafe {
        call!(InvalidateCatalogSnapshot());
        within(limit, || {
            call!(XactLockTableWait(super::to_core(xid), none, no_row, sys::XLTW_Oper::XLTW_None))
        })
    }
}

/// Sleeps, unless the statement is cancelled.
pub fn sleep(time: Duration) {
    // SAFETY: a signal ends the sleep early.
    unsafe { raw::pg_usleep(time.as_micros() as _) };
    check_for_interrupts();
}
