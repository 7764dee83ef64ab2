//! SELECT FOR UPDATE and its weaker kinds, and finding a row's newest version to lock.

use super::claim::{Contender, Reason, Refusal, superseded};
use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report, check_for_interrupts};
use crate::pg::tuple::slot::Slot;
use crate::pg::xact::Xacts;
use crate::pg::xact::lock::{self, Activity, Patience};
use crate::table::damage::{self, OrDamaged};
use crate::table::reader::PageReader;
use crate::table::writer::Writer;
use crate::wal::logical::Audience;
use storage::ids::{CommandId, Tid, Xid};
use storage::mvcc::locking::{self, Claim, Request};
use storage::mvcc::visibility::{Hints, Judge};
use storage::mvcc::xact::{Fate, Holder, LockMode, Transactions};
use storage::row::Header;

#[derive(Clone, Copy)]
pub struct LockTerms {
    pub mode: LockMode,
    pub command: CommandId,
    pub patience: Patience,
    /// Lock the versions that an update in progress has made too.
    pub follow_updates: bool,
    /// If the row has been updated, lock its newest version instead.
    pub find_newest: bool,
}

/// Locks the row at `tid` and puts it in the slot. `tid` and `traversed` say if it led elsewhere.
pub fn lock(
    relation: Relation,
    tid: &mut Tid,
    slot: &mut Slot,
    terms: LockTerms,
    traversed: &mut bool,
) -> Result<(), Refusal> {
    let locker = Locker { writer: Writer::for_audience(relation, Audience::Nobody), relation, terms };
    let result = loop {
        match locker.lock_version(*tid, slot) {
            Err(refusal) if refusal.reason == Reason::Updated && terms.find_newest => {
                *traversed = true;
                *tid = refusal.successor;
                if let Err(stop) = locker.find_newest(tid, refusal) {
                    break Err(stop);
                }
            }
            result => break result,
        }
    };
    if terms.patience == Patience::Fail && result.is_err_and(|refusal| refusal.reason == Reason::Busy) {
        let message = format!("could not obtain lock on row in relation \"{}\"", relation.name());
        Report::new(Code::ERRCODE_LOCK_NOT_AVAILABLE, message).raise();
    }
    result
}

struct Locker<'a> {
    writer: Writer<'a>,
    relation: Relation<'a>,
    terms: LockTerms,
}

/// The next version of a row, and the transaction that must have made it.
type Successor = (Tid, Xid);

fn successor(row: &Header, tid: Tid) -> Option<Successor> {
    let writer = Xacts::default().writer(row)?;
    (row.ctid != tid && row.ctid != Tid::MOVED).then_some((row.ctid, writer))
}

impl Locker<'_> {
    fn holder(&self) -> Holder {
        Holder { xid: self.writer.xid, mode: self.terms.mode, writes: false }
    }

    /// A link may lead past the end, where vacuum has cut off a failed update's page.
    fn read(&self, tid: Tid) -> Option<Pin> {
        check_for_interrupts();
        (tid.block < self.relation.blocks()).then(|| Pin::read(self.relation, tid.block, Strategy::NONE))
    }

    fn lock_version(&self, tid: Tid, slot: &mut Slot) -> Result<(), Refusal> {
        let LockTerms { mode, command, patience, follow_updates, .. } = self.terms;
        let mut pin = Pin::revisit(self.relation, tid.block);
        let request = Request { mode, writes: false, command };
        let mut contender = Contender::new(self.relation, tid, request, Activity::Lock, patience);
        let mut followed = None;
        let (extent, header, refused) = loop {
            let (mut found, claim) = contender.look(pin.exclusive()).ok_or(Refusal::gone(tid))?;
            let (extent, header) = (found.extent, found.header);
            let unfollowed = successor(&header, tid).filter(|next| follow_updates && followed != Some(*next));
            let refused = match claim {
                Claim::Held => None,
                Claim::Invisible => Some(Reason::Invisible),
                Claim::SelfModified => Some(Reason::SelfModified),
                Claim::Superseded => Some(superseded(&header, tid)),
                Claim::Granted { others }
                    if unfollowed.is_none() || !others.iter().any(|held| held.writes) =>
                {
                    let xmax = locking::xmax_with(&others, self.holder(), &Xacts::default());
                    self.writer.lock(&mut found.locked, tid.line, xmax, found.hints);
                    None
                }
                claim => {
                    drop(found);
                    if matches!(&claim, Claim::Wait { blockers, queue } if !contender.wait(blockers, *queue))
                    {
                        Some(Reason::Busy)
                    } else {
                        // Still at the head of this version's queue, so nobody overtakes on the next.
                        followed = unfollowed.or(followed);
                        match unfollowed.map_or(Ok(()), |next| self.lock_successors(next)) {
                            Ok(()) => continue,
                            Err(reason) => Some(reason),
                        }
                    }
                }
            };
            break (extent, header, refused);
        };
        slot.store_with(self.relation, pin, extent);
        refused.map_or(Ok(()), |reason| Err(Refusal::new(reason, &header)))
    }

    /// Locks every later version, so that the lock holds however their transactions end.
    fn lock_successors(&self, (mut tid, mut inserter): Successor) -> Result<(), Reason> {
        while let Some(mut pin) = self.read(tid) {
            let mut locked = pin.exclusive();
            let stored =
                damage::checked(self.relation, &locked).row(tid.line).or_damaged(self.relation, tid.block);
            let Some(header) = stored.map(|stored| stored.row.header()) else { break };
            let xacts = Xacts::default();
            if header.xmin() != inserter || Judge::new(&xacts, &header).inserter() == Fate::Aborted {
                break;
            }
            match locking::claim_successor(&header, self.terms.mode, &xacts) {
                Claim::Wait { blockers, .. } => {
                    drop(locked);
                    for xid in blockers {
                        lock::wait_for(xid, self.relation, tid, Activity::LockSuccessor, Patience::Wait);
                    }
                    continue;
                }
                Claim::Superseded => return Err(superseded(&header, tid)),
                Claim::Granted { others } => {
                    let xmax = locking::xmax_with(&others, self.holder(), &xacts);
                    self.writer.lock(&mut locked, tid.line, xmax, Hints::default());
                }
                Claim::Held | Claim::Invisible | Claim::SelfModified => {}
            }
            let Some(next) = successor(&header, tid) else { break };
            (tid, inserter) = next;
        }
        Ok(())
    }

    /// Moves `tid` along committed updates, waiting out those in progress, to a version worth locking.
    fn find_newest(&self, tid: &mut Tid, from: Refusal) -> Result<(), Refusal> {
        let stop = |reason| Refusal { reason, ..from };
        let mut inserter = from.writer;
        loop {
            if *tid == Tid::MOVED {
                let message =
                    "tuple to be locked was already moved to another partition due to concurrent update";
                Report::new(Code::ERRCODE_T_R_SERIALIZATION_FAILURE, message).raise();
            }
            let mut pin = self.read(*tid).ok_or(stop(Reason::Deleted))?;
            let (header, pending) = {
                let locked = pin.share();
                let reader = PageReader::new(self.relation, &locked);
                let stored = reader.row(tid.line).filter(|stored| stored.row.header().xmin() == inserter);
                let stored = stored.ok_or(stop(Reason::Deleted))?;
                (stored.row.header(), reader.judge(&stored, |judge| judge.visible_dirty()))
            };
            drop(pin);
            let xacts = Xacts::default();
            match pending {
                None if header.ctid == *tid => return Err(stop(Reason::Deleted)),
                None => (*tid, inserter) = (header.ctid, xacts.writer(&header).ok_or(stop(Reason::Deleted))?),
                Some(pending) if pending.inserter.is_valid() => {
                    let name = self.relation.name();
                    let message = format!(
                        "t_xmin {inserter} is uncommitted in tuple {tid} to be updated in table \"{name}\""
                    );
                    Report::new(Code::ERRCODE_DATA_CORRUPTED, message).raise();
                }
                Some(pending) if pending.deleter.is_valid() => {
                    if !lock::wait_for(
                        pending.deleter,
                        self.relation,
                        *tid,
                        Activity::FetchSuccessor,
                        self.terms.patience,
                    ) {
                        return Err(stop(Reason::Busy));
                    }
                }
                Some(_)
                    if xacts.is_mine(inserter) && xacts.inserting_command(&header) >= self.terms.command =>
                {
                    let command = Some(xacts.inserting_command(&header));
                    return Err(Refusal { writer: inserter, command, ..stop(Reason::SelfModified) });
                }
                Some(_) => return Ok(()),
            }
        }
    }
}
