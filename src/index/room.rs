//! Making room on a full leaf without a split. Each way moves tuples, so a bare leaf gets its image first (I2).

use super::protect::Protection;
use crate::pg::btree::insertion::Insertion;
use crate::pg::btree::leaf::LockedLeaf;
use storage::leaf::deletion;
use storage::leaf::protect::Change;

/// What is known of why the leaf is full.
#[derive(Clone, Copy)]
pub struct Clues {
    /// The new entry's key has had other row versions.
    pub versions: bool,
    /// The key was checked for uniqueness, so without `versions` the leaf is unlikely to have duplicates.
    pub unique: bool,
}

/// Tries the ways from cheapest to dearest. There may still be no room afterwards.
pub fn make(insertion: &mut Insertion, leaf: &mut LockedLeaf, clues: Clues) {
    let had_dead_entries = delete_hinted(insertion, leaf);
    let versions = clues.versions || had_dead_entries;
    if leaf.view().has_room_for(insertion.size()) || clues.unique && !versions {
        return;
    }
    if versions {
        before_moving(leaf);
        if insertion.delete_old_versions(leaf) {
            return;
        }
    }
    // An image for nothing would be twice as large as the one that the split needs.
    if insertion.may_deduplicate() && (!leaf.view().is_bare() || insertion.has_duplicates(leaf)) {
        before_moving(leaf);
        insertion.deduplicate(leaf, versions);
    }
}

/// Returns whether any entry was hinted dead.
pub fn delete_hinted(insertion: &mut Insertion, leaf: &mut LockedLeaf) -> bool {
    let candidates = deletion::candidates(leaf.view(), insertion.row().block);
    if !candidates.is_empty() {
        before_moving(leaf);
        insertion.delete(leaf, &candidates);
    }
    !candidates.is_empty()
}

/// Also for vacuum.
#[inline]
pub fn before_moving(leaf: &mut LockedLeaf) {
    Protection::WITHOUT_SKELETONS.before(Change::Move, leaf);
}
