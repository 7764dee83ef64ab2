//! What must be logged before a leaf changes, so that redo can repair the leaf if it is torn.

use super::{Kind, Leaf, Posting, Skeleton};
use crate::ids::Line;
use crate::page::{PAGE_SIZE, PageBytes};

/// The mark that a skeleton leaves. The size of each posting list that is logged is added to it.
pub const BARE: u32 = 1;
/// Once its lists have cost this much since its skeleton, a leaf gets an image, and then needs no more.
const LIST_BUDGET: u32 = PAGE_SIZE as u32 / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// An insert, a hint or a link: every tuple stays as it is, and where it is.
    Small,
    /// An insert that rewrites the posting list at this line.
    List(Line),
    /// Deletion, deduplication or vacuum.
    Move,
}

#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// Core would log an image with the leaf's next change.
    pub cold: bool,
    /// Whether the leaf may get records of ours. If not, it may still be bare from earlier.
    pub skeletons: bool,
}

/// A leaf that stays locked exclusively until its change is logged (I1), and the log.
pub trait Journal {
    fn page(&self) -> &PageBytes;

    /// In one critical section: sets the mark, logs the record and sets the LSN. A skeleton never has an
    /// image, and a posting list has one whenever core's records would.
    fn log(&mut self, mark: u32, kind: Kind, payload: &[u8]);

    /// In one critical section: clears the mark, logs an image whatever the settings, and sets the LSN.
    fn log_image(&mut self);
}

/// Readies a leaf for a change that core's own record will describe.
#[inline]
pub fn before(change: Change, conditions: Conditions, journal: &mut impl Journal) {
    if change != Change::Move
        && conditions.cold
        && conditions.skeletons
        && let Some(skeleton) = Skeleton::encode(Leaf(journal.page()))
    {
        journal.log(BARE, Kind::Skeleton, &skeleton);
    }
    let leaf = Leaf(journal.page());
    match change {
        _ if !leaf.is_bare() => {}
        Change::Small => {}
        Change::List(line) => {
            let mark = leaf.mark().saturating_add(leaf.place(line).1 as u32);
            match (conditions.skeletons && mark <= LIST_BUDGET).then(|| Posting::encode(leaf, line)).flatten()
            {
                Some(list) => journal.log(mark, Kind::Posting, &list),
                None => journal.log_image(),
            }
        }
        Change::Move => journal.log_image(),
    }
}
