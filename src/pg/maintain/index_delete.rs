//! An index's question about which of its entries are dead.

use crate::pg::relation::Relation;
use crate::pg::sys;
use crate::pg::tuple::slot::tid;
use std::ffi::c_int;
use storage::ids::{Block, Line, Tid};

/// One index entry.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Entry(sys::TM_IndexDelete);

impl Entry {
    #[inline]
    pub fn tid(&self) -> Tid {
        tid(self.0.tid)
    }
}

/// What the index knows about its entries, and is told.
pub struct Statuses<'a>(&'a mut [sys::TM_IndexStatus]);

impl Statuses<'_> {
    #[inline]
    fn of(&self, entry: &Entry) -> &sys::TM_IndexStatus {
        &self.0[entry.0.id as usize]
    }

    #[inline]
    pub fn is_dead(&self, entry: &Entry) -> bool {
        self.of(entry).knowndeletable
    }

    #[inline]
    pub fn is_promising(&self, entry: &Entry) -> bool {
        self.of(entry).promising
    }

    /// Where the entry lies on the index's page.
    pub fn index_line(&self, entry: &Entry) -> Line {
        self.of(entry).idxoffnum
    }

    /// Returns how many bytes that frees in the index.
    #[inline]
    pub fn set_dead(&mut self, entry: &Entry) -> usize {
        self.0[entry.0.id as usize].knowndeletable = true;
        self.of(entry).freespace.max(0) as usize
    }
}

pub struct Inquiry<'a> {
    pub index: Relation<'a>,
    pub index_block: Block,
    /// For a bottom-up deletion, how many bytes the index would like to free.
    pub space_wanted: Option<usize>,
    /// They may be put in any order.
    pub entries: &'a mut [Entry],
    pub statuses: Statuses<'a>,
    count: &'a mut c_int,
}

impl<'a> Inquiry<'a> {
    /// # Safety
    /// An index method has filled in `operation`, with at least one entry.
    pub unsafe fn from_raw(operation: &'a mut sys::TM_IndexDeleteOp) -> Inquiry<'a> {
        let count = operation.ndeltids as usize;
        // SAFETY: by the caller's promise, the index is open and both arrays have that length.
        unsafe {
            Inquiry {
                index: Relation::from_raw(operation.irel),
                index_block: operation.iblknum,
                space_wanted: operation.bottomup.then_some(operation.bottomupfreespace.max(0) as usize),
                entries: std::slice::from_raw_parts_mut(operation.deltids.cast(), count),
                statuses: Statuses(std::slice::from_raw_parts_mut(operation.status, count)),
                count: &mut operation.ndeltids,
            }
        }
    }

    /// Leaves the index with the dead entries only. It relies on getting none if none is dead.
    pub fn answer(self) {
        let mut dead = 0;
        for at in 0..self.entries.len() {
            if self.statuses.is_dead(&self.entries[at]) {
                self.entries[dead] = self.entries[at];
                dead += 1;
            }
        }
        *self.count = dead as c_int;
    }
}
