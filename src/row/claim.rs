//! Getting hold of a row: waiting for those who have it, or saying why it cannot be had.

use crate::pg::buffer::{Exclusive, Extent};
use crate::pg::relation::Relation;
use crate::pg::xact::lock::{self, Activity, Patience, QueuePlace};
use crate::pg::xact::snapshot::Snapshot;
use crate::pg::xact::{self, Xacts};
use crate::table::damage::{self, OrDamaged};
use crate::table::reader::PageReader;
use storage::ids::{CommandId, Tid, Xid};
use storage::mvcc::locking::{self, Claim, Request};
use storage::mvcc::visibility::Hints;
use storage::mvcc::xact::{Holder, Transactions};
use storage::row::Header;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Invisible,
    SelfModified,
    Updated,
    Deleted,
    /// Someone has the row, and the caller would not wait.
    Busy,
}

/// Why a row could not be had, and what the executor needs in order to go on.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub reason: Reason,
    pub successor: Tid,
    pub writer: Xid,
    /// The command of this transaction that changed the row.
    pub command: Option<CommandId>,
}

impl Refusal {
    pub fn new(reason: Reason, row: &Header) -> Refusal {
        let xacts = Xacts::default();
        let command = (reason == Reason::SelfModified).then(|| xacts.deleting_command(row));
        Refusal {
            reason,
            successor: row.ctid,
            writer: xacts.writer(row).unwrap_or(Xid(row.raw_xmax)),
            command,
        }
    }

    /// For a row that is no longer there at all.
    pub fn gone(tid: Tid) -> Refusal {
        Refusal { reason: Reason::Deleted, successor: tid, writer: Xid::INVALID, command: None }
    }
}

/// How a row that a committed transaction has ended looks to the executor.
pub fn superseded(row: &Header, tid: Tid) -> Reason {
    if row.ctid == tid { Reason::Deleted } else { Reason::Updated }
}

/// A row as it was found, with its page still locked.
pub struct Found<'p> {
    pub locked: Exclusive<'p>,
    pub extent: Extent,
    pub header: Header,
    pub hints: Hints,
}

/// One transaction's attempt on one row. It keeps its place in the row's queue until dropped.
pub struct Contender<'a> {
    relation: Relation<'a>,
    tid: Tid,
    request: Request,
    activity: Activity,
    patience: Patience,
    place: Option<QueuePlace<'a>>,
}

impl<'a> Contender<'a> {
    #[inline]
    pub fn new(
        relation: Relation<'a>,
        tid: Tid,
        request: Request,
        activity: Activity,
        patience: Patience,
    ) -> Self {
        xact::prepare_to_share_rows();
        Contender { relation, tid, request, activity, patience, place: None }
    }

    /// Looks at the row once. `None` if there is no such row.
    #[inline(always)]
    pub fn look<'p>(&self, locked: Exclusive<'p>) -> Option<(Found<'p>, Claim)> {
        let page = damage::checked(self.relation, &locked);
        let stored = page.row(self.tid.line).or_damaged(self.relation, self.tid.block)?;
        let (extent, header) = (Extent::from(&stored), stored.row.header());
        let (claim, hints) = locking::claim(&header, self.request, &Xacts::default());
        Some((Found { locked, extent, header, hints }, claim))
    }

    /// Waits, with no buffer locked. Returns false if that was needed and patience is short.
    pub fn wait(&mut self, blockers: &[Xid], queue: bool) -> bool {
        if queue && self.place.is_none() {
            self.place = QueuePlace::take(self.relation, self.tid, self.request.mode, self.patience);
            if self.place.is_none() {
                return false;
            }
        }
        blockers.iter().all(|&xid| lock::wait_for(xid, self.relation, self.tid, self.activity, self.patience))
    }

    /// Gets the row for an update or deletion. Returns the holds that stay in force with it.
    /// With `crosscheck`, a row that this snapshot does not see counts as updated.
    #[inline(always)]
    pub fn acquire<'p>(
        &mut self,
        mut locked: Exclusive<'p>,
        crosscheck: Option<Snapshot>,
    ) -> Result<(Found<'p>, Vec<Holder>), Refusal> {
        loop {
            let (found, claim) = self.look(locked).ok_or(Refusal::gone(self.tid))?;
            let header = found.header;
            let reason = match claim {
                Claim::Granted { others }
                    if crosscheck.is_none_or(|snapshot| self.sees(&found, snapshot)) =>
                {
                    return Ok((found, others));
                }
                Claim::Granted { .. } => Reason::Updated,
                Claim::Invisible | Claim::Held => Reason::Invisible,
                Claim::SelfModified => Reason::SelfModified,
                Claim::Superseded => superseded(&header, self.tid),
                Claim::Wait { blockers, queue } => {
                    let pin = found.locked.unlock();
                    if self.wait(&blockers, queue) {
                        locked = pin.exclusive();
                        continue;
                    }
                    Reason::Busy
                }
            };
            return Err(Refusal::new(reason, &header));
        }
    }

    fn sees(&self, found: &Found<'_>, snapshot: Snapshot) -> bool {
        let reader = PageReader::new(self.relation, &found.locked);
        reader.row(self.tid.line).is_some_and(|stored| reader.sees(&stored, snapshot))
    }
}

/// How an update or a deletion is to behave.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub command: CommandId,
    pub crosscheck: Option<Snapshot<'a>>,
    pub patience: Patience,
}
