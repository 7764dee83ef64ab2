//! Snapshots, and the horizon behind which no snapshot looks.

use crate::pg::relation::Relation;
use crate::pg::xact::{from_core, to_core};
use crate::pg::{raw, sys};
use std::marker::PhantomData;
use std::ptr::NonNull;
use storage::ids::{CommandId, Xid};
use storage::mvcc::visibility::Pending;

#[derive(Clone, Copy)]
pub struct Snapshot<'a>(NonNull<sys::SnapshotData>, PhantomData<&'a ()>);

#[derive(Clone, Copy)]
pub enum SnapshotKind {
    Mvcc,
    /// Committed changes and the own transaction's, as of now.
    Now,
    Any,
    Toast,
    Dirty,
    /// Every row that some snapshot may still see.
    NotDead(Horizon),
    /// The past state of catalogs, for logical decoding.
    Historic,
}

impl Snapshot<'_> {
    /// # Safety
    /// `snapshot` is null, or valid while the result is used.
    #[inline]
    pub unsafe fn from_raw(snapshot: sys::Snapshot) -> Option<Self> {
        NonNull::new(snapshot).map(|snapshot| Snapshot(snapshot, PhantomData))
    }

    /// Sees every row.
    pub fn any() -> Self {
        // SAFETY: a static has an address.
        Snapshot(unsafe { NonNull::new_unchecked(&raw mut sys::SnapshotAnyData) }, PhantomData)
    }

    #[inline]
    pub fn as_ptr(self) -> sys::Snapshot {
        self.0.as_ptr()
    }

    #[inline]
    fn data(&self) -> &sys::SnapshotData {
        // SAFETY: the snapshot is valid.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn kind(self) -> SnapshotKind {
        use sys::SnapshotType as Type;
        match self.data().snapshot_type {
            Type::SNAPSHOT_MVCC => SnapshotKind::Mvcc,
            Type::SNAPSHOT_SELF => SnapshotKind::Now,
            Type::SNAPSHOT_ANY => SnapshotKind::Any,
            Type::SNAPSHOT_TOAST => SnapshotKind::Toast,
            Type::SNAPSHOT_DIRTY => SnapshotKind::Dirty,
            Type::SNAPSHOT_NON_VACUUMABLE => SnapshotKind::NotDead(Horizon(self.data().vistest)),
            _ => SnapshotKind::Historic,
        }
    }

    #[inline]
    pub fn is_mvcc(self) -> bool {
        matches!(self.kind(), SnapshotKind::Mvcc)
    }

    /// On a standby, a page that is all-visible on the primary may not yet be so for this snapshot.
    #[inline]
    pub fn trusts_all_visible(self) -> bool {
        self.is_mvcc() && !self.data().takenDuringRecovery
    }

    /// A dirty snapshot carries its findings back to the caller.
    pub fn report(self, pending: Pending) {
        assert!(matches!(self.kind(), SnapshotKind::Dirty));
        // SAFETY: the snapshot is valid, and these fields of a dirty one are for this purpose.
        let data = unsafe { &mut *self.as_ptr() };
        (data.xmin, data.xmax) = (to_core(pending.inserter), to_core(pending.deleter));
        data.speculativeToken = pending.token;
    }
}

impl storage::mvcc::xact::Snapshot for Snapshot<'_> {
    #[inline]
    fn hides(&self, xid: Xid) -> bool {
        !xid.precedes(from_core(self.data().xmin)) && {
            assert!(self.is_mvcc());
            // SAFETY: the snapshot is a valid multi-version one.
            unsafe { call!(XidInMVCCSnapshot(to_core(xid), self.as_ptr())) }
        }
    }

    #[inline]
    fn command(&self) -> CommandId {
        self.data().curcid
    }
}

/// Knows which committed transactions every snapshot sees.
#[derive(Clone, Copy)]
pub struct Horizon(*mut sys::GlobalVisState);

impl Horizon {
    #[inline]
    pub fn of(relation: Relation) -> Horizon {
        // SAFETY: the relation is open, and the result points to a static.
        Horizon(unsafe { raw::GlobalVisTestFor(relation.as_ptr()) })
    }

    #[inline]
    pub fn is_past(self, xid: Xid) -> bool {
        // SAFETY: the state is valid; core may recompute it under the process array's lock.
        unsafe { call!(GlobalVisTestIsRemovableXid(self.0, to_core(xid))) }
    }
}

/// No snapshot of this transaction misses a transaction that precedes this one.
#[inline]
pub fn transaction_xmin() -> Xid {
    // SAFETY: it is backend state.
    from_core(unsafe { sys::TransactionXmin })
}

/// No snapshot sees a row of the table that an earlier transaction deleted. Unlike the limits that
/// core gives to vacuum and rewrites, it takes no account of `old_snapshot_threshold`.
pub fn oldest_xmin(relation: Relation) -> Xid {
    // SAFETY: the relation is open.
    from_core(unsafe { call!(GetOldestNonRemovableTransactionId(relation.as_ptr())) })
}

/// Brings the [`Horizon`] up to date. Core does so by itself only once this backend has a newer snapshot.
pub fn renew_horizon(relation: Relation) {
    oldest_xmin(relation);
}
