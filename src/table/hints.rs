//! When a reader may write hint bits.

use crate::pg::buffer::Locked;
use crate::pg::relation::Relation;
use crate::pg::wal::xlog;
use crate::pg::xact;
use std::cell::Cell;
use storage::ids::{Offset, Xid};
use storage::mvcc::visibility::Hints;
use storage::page;
use storage::row::{Header, info};

/// Whether hints reach the disk only along with a logged change. A write for hints alone could
/// tear with no record to repair it, and pg_rewind could keep a hint for a commit that it undid.
#[inline]
pub fn need_a_record(relation: Relation) -> bool {
    relation.is_permanent() && xlog::hints_need_wal()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    /// The buffer is dirty, so a hint would be written with no record after it.
    Never,
    /// The buffer is clean and stays so. Hints last while it is cached.
    Transient,
    /// Hints dirty the buffer.
    Lasting,
    /// Heap's rules on a page in heap form, except that the buffer is not dirtied, which would log an image.
    Passing,
}

/// Writes hints to one locked page, outside any logged change.
pub struct HintWriter<'a> {
    relation: Relation<'a>,
    locked: &'a Locked<'a>,
    policy: Cell<Option<Policy>>,
    /// The last transaction whose commit was found to reach the disk before the page can.
    durable: Cell<Xid>,
    dirtied: Cell<bool>,
}

impl<'a> HintWriter<'a> {
    #[inline]
    pub fn new(relation: Relation<'a>, locked: &'a Locked<'a>) -> HintWriter<'a> {
        HintWriter {
            relation,
            locked,
            policy: Cell::new(None),
            durable: Cell::default(),
            dirtied: Cell::new(false),
        }
    }

    #[inline(always)]
    pub fn offer(&self, offset: Offset, row: &Header, Hints(bits): Hints) {
        if bits == 0 {
            return;
        }
        match self.policy.get().unwrap_or_else(|| self.choose_policy()) {
            Policy::Never => {}
            Policy::Transient => self.locked.add_hints(offset, bits),
            policy @ (Policy::Lasting | Policy::Passing) => {
                let safe = |bit: u16, xid: Xid| bits & bit == 0 || self.is_durable(xid);
                if safe(info::XMIN_COMMITTED, row.raw_xmin) && safe(info::XMAX_COMMITTED, Xid(row.raw_xmax)) {
                    self.locked.add_hints(offset, bits);
                    self.dirtied.set(policy == Policy::Lasting);
                }
            }
        }
    }

    fn choose_policy(&self) -> Policy {
        let bytes = self.locked.bytes();
        let policy = match need_a_record(self.relation) {
            false => Policy::Lasting,
            true if page::Form::of(bytes) == page::Form::Heap => {
                match page::lsn(bytes) > xlog::redo_pointer() {
                    true => Policy::Lasting,
                    false => Policy::Passing,
                }
            }
            true if self.locked.is_dirty() => Policy::Never,
            true => Policy::Transient,
        };
        self.policy.set(Some(policy));
        policy
    }

    #[inline]
    fn is_durable(&self, xid: Xid) -> bool {
        if xid != self.durable.get() && self.relation.is_permanent() {
            let commit = xact::commit_lsn(xid);
            if commit > page::lsn(self.locked.bytes()) && xlog::needs_flush(commit) {
                return false;
            }
            self.durable.set(xid);
        }
        true
    }
}

impl Drop for HintWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.dirtied.get() && !std::thread::panicking() {
            self.locked.mark_dirty_for_hints();
        }
    }
}
