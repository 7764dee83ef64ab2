//! Row locks: who may take a row, who must wait, and what its xmax becomes.

use crate::ids::{CommandId, Xid};
use crate::mvcc::visibility::{Hints, Judge};
use crate::mvcc::xact::{Fate, Holder, LockMode, Transactions};
use crate::row::{Header, Xmax, info};

/// What a transaction wants with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub mode: LockMode,
    /// To update or delete it, not only lock it.
    pub writes: bool,
    pub command: CommandId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The row's insertion is not visible, or an earlier command of this transaction removed it.
    Invisible,
    /// This command, or a later one of this transaction, has updated or deleted it.
    SelfModified,
    /// A committed transaction has updated or deleted it.
    Superseded,
    /// This transaction already has a lock at least as strong.
    Held,
    /// These transactions must end first. One that already holds the row must not queue behind
    /// others for it, since they are waiting for that very transaction.
    Wait { blockers: Vec<Xid>, queue: bool },
    /// Go ahead. `others` are the holds that stay in force; if one of them writes, the request is
    /// for a key-share lock, which must reach the later versions too.
    Granted { others: Vec<Holder> },
}

/// Everyone that xmax names, whatever has become of them.
pub fn holders(row: &Header, xacts: &impl Transactions) -> Vec<Holder> {
    if row.has(info::XMAX_INVALID) || row.raw_xmax == 0 || row.has_old_multi() {
        return Vec::new();
    }
    let xmax = row.xmax();
    if let Some(multi) = row.multi() {
        return xacts.members(multi, xmax.is_lock_only());
    }
    let mode = match (row.has(info::KEY_SHARE_LOCK), row.has(info::EXCLUSIVE_LOCK)) {
        (true, false) => LockMode::KeyShare,
        (true, true) => LockMode::Share,
        (false, _) if xmax.keys_updated => LockMode::Exclusive,
        (false, _) => LockMode::NoKeyExclusive,
    };
    vec![Holder { xid: Xid(xmax.raw), mode, writes: row.may_be_deleted() }]
}

/// The holds that still matter: those of running transactions, and a committed write.
pub fn holds_in_force(row: &Header, xacts: &impl Transactions) -> Vec<(Holder, Fate)> {
    let in_force = |held: Holder| {
        let fate = if xacts.is_mine(held.xid) {
            Fate::Mine
        } else if xacts.is_running(held.xid) {
            Fate::Running
        } else if held.writes && xacts.did_commit(held.xid) {
            Fate::Committed
        } else {
            return None;
        };
        Some((held, fate))
    };
    holders(row, xacts).into_iter().filter_map(in_force).collect()
}

/// Decides a request against a row's header.
#[inline(always)]
pub fn claim(row: &Header, request: Request, xacts: &impl Transactions) -> (Claim, Hints) {
    let mut judge = Judge::new(xacts, row);
    let claim = match judge.inserter() {
        Fate::Running | Fate::Aborted => Claim::Invisible,
        Fate::Mine if xacts.inserting_command(row) >= request.command => Claim::Invisible,
        // Nobody else can end this version before its transaction does, which is all that such a lock is for.
        // So checking a foreign key against a row that the transaction has just written logs nothing.
        Fate::Mine if request.mode == LockMode::KeyShare && !row.may_be_deleted() => Claim::Held,
        _ if row.has(info::XMAX_INVALID) => Claim::Granted { others: Vec::new() },
        _ => contest(row, request, xacts),
    };
    (claim, judge.hints)
}

fn contest(row: &Header, request: Request, xacts: &impl Transactions) -> Claim {
    let holds = holds_in_force(row, xacts);
    match holds.iter().find(|(held, _)| held.writes) {
        Some((_, Fate::Mine)) if xacts.deleting_command(row) >= request.command => {
            return Claim::SelfModified;
        }
        Some((_, Fate::Mine)) => return Claim::Invisible,
        _ => {}
    }
    let mine = || holds.iter().filter(|(_, fate)| *fate == Fate::Mine);
    if !request.writes && mine().any(|(held, _)| held.mode >= request.mode) {
        return Claim::Held;
    }
    let of_fate = |wanted: Fate| holds.iter().filter(move |hold| hold.1 == wanted).map(|hold| hold.0);
    let conflicts = |held: &Holder| held.mode.conflicts_with(request.mode);
    // As on heap, a locker that outlives an update comes first, so SKIP LOCKED passes the version over.
    let blockers: Vec<Xid> = of_fate(Fate::Running).filter(conflicts).map(|held| held.xid).collect();
    if !blockers.is_empty() {
        return Claim::Wait { blockers, queue: mine().next().is_none() };
    }
    // An update under FOR UPDATE has that strength even if another subtransaction took the lock.
    if of_fate(Fate::Committed).any(|held| conflicts(&held) || row.xmax().keys_updated) {
        return Claim::Superseded;
    }
    Claim::Granted { others: holds.iter().map(|(held, _)| *held).collect() }
}

/// Decides a lock on a later version of a row that is being locked. That version need not be
/// visible, since its transaction may still be running.
pub fn claim_successor(row: &Header, mode: LockMode, xacts: &impl Transactions) -> Claim {
    let holds = holds_in_force(row, xacts);
    for (held, fate) in &holds {
        match fate {
            Fate::Mine if held.mode >= mode => return Claim::Held,
            Fate::Running if held.mode.conflicts_with(mode) => {
                return Claim::Wait { blockers: vec![held.xid], queue: false };
            }
            Fate::Committed if held.mode.conflicts_with(mode) => return Claim::Superseded,
            _ => {}
        }
    }
    Claim::Granted { others: holds.iter().map(|(held, _)| *held).collect() }
}

/// The xmax that stands for exactly these holds, which is a multixact if there are several.
#[inline(always)]
pub fn xmax_of(holds: &[Holder], xacts: &impl Transactions) -> Xmax {
    let Some(strongest) = holds.iter().map(|held| held.mode).max() else { return Xmax::NONE };
    let keys_updated = strongest == LockMode::Exclusive;
    let mut bits = match strongest {
        LockMode::KeyShare => info::KEY_SHARE_LOCK,
        LockMode::Share => info::KEY_SHARE_LOCK | info::EXCLUSIVE_LOCK,
        LockMode::NoKeyExclusive | LockMode::Exclusive => info::EXCLUSIVE_LOCK,
    };
    if !holds.iter().any(|held| held.writes) {
        bits |= info::LOCK_ONLY;
    }
    match holds {
        [only] if only.writes => Xmax::writer(only.xid, keys_updated),
        [only] => Xmax { raw: only.xid.0, bits, keys_updated },
        _ => Xmax { raw: xacts.create_multi(holds).0, bits: bits | info::XMAX_IS_MULTI, keys_updated },
    }
}

/// The xmax of a row once `new` has joined `others`. A transaction's own holds merge into one.
#[inline(always)]
pub fn xmax_with(others: &[Holder], mut new: Holder, xacts: &impl Transactions) -> Xmax {
    if others.is_empty() {
        return xmax_of(&[new], xacts);
    }
    let (same, mut holds): (Vec<Holder>, Vec<Holder>) = others.iter().partition(|held| held.xid == new.xid);
    for held in same {
        new.mode = new.mode.max(held.mode);
        new.writes |= held.writes;
    }
    holds.push(new);
    xmax_of(&holds, xacts)
}

/// The xmax of the version that an update makes: the old version's lockers go on holding its key.
#[inline]
pub fn inherited_xmax(others: &[Holder], xacts: &impl Transactions) -> Xmax {
    match others {
        [only] => Xmax::key_sharer(only.xid),
        _ => xmax_of(others, xacts),
    }
}
