//! Which row versions a new index needs entries for.

use crate::ids::Xid;
use crate::mvcc::visibility::Life;
use crate::row::Header;

/// A build that serves every snapshot, and so judges rows by none.
#[derive(Clone, Copy, Debug)]
pub struct Build {
    /// No snapshot sees a version that an earlier transaction deleted.
    pub oldest_xmin: Xid,
    /// The index is unique, or backs an exclusion constraint.
    pub checks_conflicts: bool,
    /// Writers are not locked out, and what they have done so far counts: BRIN's summarising.
    pub with_writers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No snapshot can see the version.
    Omit,
    /// Only the last version of a heap-only chain gets an entry, so a snapshot that still sees this
    /// one must not use the index.
    BreaksChain,
    /// Judge it again once this transaction has ended.
    Await(Xid),
    Enter {
        /// It can conflict with another entry.
        alive: bool,
        /// It counts in the table's row estimate.
        counted: bool,
    },
}

impl Verdict {
    pub const LIVE: Verdict = Verdict::Enter { alive: true, counted: true };
}

impl Build {
    /// `foreign` says whether the insertion or deletion in progress is another transaction's.
    #[inline]
    pub fn verdict(&self, row: &Header, life: Life, foreign: bool) -> Verdict {
        match life {
            Life::Live => Verdict::LIVE,
            Life::Aborted => Verdict::Omit,
            Life::Deleted(xid) if xid.precedes(self.oldest_xmin) => Verdict::Omit,
            Life::Inserting if self.with_writers || !foreign => Verdict::LIVE,
            Life::Inserting if self.checks_conflicts => Verdict::Await(row.xmin()),
            Life::Inserting => Verdict::Enter { alive: true, counted: false },
            Life::Deleting(_) if self.with_writers => Verdict::Enter { alive: false, counted: true },
            // Its outcome decides whether there is a conflict, and which version ends the chain.
            Life::Deleting(xid) if foreign && (self.checks_conflicts || row.is_hot_updated()) => {
                Verdict::Await(xid)
            }
            Life::Deleting(_) if foreign => Verdict::Enter { alive: false, counted: true },
            // If the own deletion is rolled back, so is the index.
            Life::Deleting(_) | Life::Deleted(_) if row.is_hot_updated() => Verdict::BreaksChain,
            Life::Deleting(_) | Life::Deleted(_) => Verdict::Enter { alive: false, counted: false },
        }
    }
}
