//! A table's files as a whole: making, emptying and copying them.

use crate::pg::relation::Relation;
use crate::pg::sys;
use std::ffi::c_char;
use sys::ForkNumber::{FSM_FORKNUM, INIT_FORKNUM, MAIN_FORKNUM, VISIBILITYMAP_FORKNUM};

#[cfg(feature = "pg15")]
pub type Locator = sys::RelFileNode;
#[cfg(not(feature = "pg15"))]
pub type Locator = sys::RelFileLocator;

/// The tablespace, database and file number.
pub fn numbers(locator: Locator) -> (u32, u32, u32) {
    #[cfg(feature = "pg15")]
    return (locator.spcNode.into(), locator.dbNode.into(), locator.relNode.into());
    #[cfg(not(feature = "pg15"))]
    return (locator.spcOid.into(), locator.dbOid.into(), locator.relNumber.into());
}

/// Makes an empty table. Returns the oldest transaction and multixact that it can ever hold.
pub fn create(locator: &Locator, persistence: c_char) -> (sys::TransactionId, sys::MultiXactId) {
    // SAFETY: the locator is new, and the file is closed only once.
    unsafe {
        let oldest = (sys::RecentXmin, call!(GetOldestMultiXactId()));
        let file = call!(RelationCreateStorage(*locator, persistence, true));
        if persistence as u8 == sys::RELPERSISTENCE_UNLOGGED {
            // Recovery resets an unlogged table to this empty fork, so the fork itself is durable.
            call!(smgrcreate(file, INIT_FORKNUM, false));
            call!(log_smgrcreate(locator, INIT_FORKNUM));
            call!(smgrimmedsync(file, INIT_FORKNUM));
        }
        call!(smgrclose(file));
        oldest
    }
}

pub fn truncate(relation: Relation, blocks: u32) {
    // SAFETY: the caller holds an exclusive lock on the table.
    unsafe { call!(RelationTruncate(relation.as_ptr(), blocks)) };
}

/// Copies every fork to a new place, and has the old files removed at commit.
pub fn move_to(relation: Relation, locator: &Locator) {
    let persistence = relation.class().relpersistence;
    let unlogged = persistence as u8 == sys::RELPERSISTENCE_UNLOGGED;
    // SAFETY: the table is locked exclusively, so its files are complete once its buffers are out.
    unsafe {
        call!(FlushRelationBuffers(relation.as_ptr()));
        let target = call!(RelationCreateStorage(*locator, persistence, true));
        call!(RelationCopyStorage(relation.smgr(), target, MAIN_FORKNUM, persistence));
        for fork in [FSM_FORKNUM, VISIBILITYMAP_FORKNUM, INIT_FORKNUM] {
            if call!(smgrexists(relation.smgr(), fork)) {
                call!(smgrcreate(target, fork, false));
                if relation.is_permanent() || unlogged && fork == INIT_FORKNUM {
                    call!(log_smgrcreate(locator, fork));
                }
                call!(RelationCopyStorage(relation.smgr(), target, fork, persistence));
            }
        }
        call!(RelationDropStorage(relation.as_ptr()));
        call!(smgrclose(target));
    }
}

/// Writes out the pages of a table that only this backend can see, and frees their buffers.
pub fn evict(relation: Relation) {
    let (mut fork, mut first) = (MAIN_FORKNUM, 0);
    // SAFETY: nobody can dirty a page between the two calls, and this backend has none pinned.
    unsafe {
        call!(FlushRelationBuffers(relation.as_ptr()));
        #[cfg(feature = "pg15")]
        call!(DropRelFileNodeBuffers(relation.smgr(), &raw mut fork, 1, &raw mut first));
        #[cfg(not(feature = "pg15"))]
        call!(DropRelationBuffers(relation.smgr(), &raw mut fork, 1, &raw mut first));
    }
}
