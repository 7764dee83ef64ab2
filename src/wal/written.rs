//! The pages in heap form that this backend has written to, and has yet to adopt.

use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::sys;
use storage::ids::Block;

/// A statement may still have this many of the latest pages pinned.
const IN_USE: usize = 8;
/// A long transaction adopts pages as it goes, while they are cached.
const BACKLOG: usize = 32;

pub type Written = (sys::Oid, Block);

static PAGES: BackendLocal<Vec<Written>> = BackendLocal::new(Vec::new());
static HAS_BACKLOG: BackendLocal<bool> = BackendLocal::new(false);

#[cold]
pub(super) fn note(relation: Relation, block: Block) {
    let (mut pages, page) = (PAGES.take(), (relation.oid(), block));
    if !pages.iter().rev().take(IN_USE).any(|&known| known == page) {
        pages.push(page);
    }
    HAS_BACKLOG.set(pages.len() >= BACKLOG);
    PAGES.set(pages);
}

#[inline]
pub fn has_backlog() -> bool {
    HAS_BACKLOG.get()
}

pub fn take_all() -> Vec<Written> {
    HAS_BACKLOG.set(false);
    PAGES.take()
}

/// Those that the running statement has probably let go of.
pub fn take_backlog() -> Vec<Written> {
    let mut pages = take_all();
    PAGES.set(pages.split_off(pages.len().saturating_sub(IN_USE)));
    pages
}
