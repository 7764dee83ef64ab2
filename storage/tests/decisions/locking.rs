//! Every set of up to three holders, in every mode and with every fate, against every request.

use crate::support::sheet::header;
use crate::support::xacts::{FATES, Xacts};
use wal_delta_storage::ids::Xid;
use wal_delta_storage::mvcc::locking::{
    Claim, Request, claim, claim_successor, holders, inherited_xmax, xmax_of, xmax_with,
};
use wal_delta_storage::mvcc::visibility::Judge;
use wal_delta_storage::mvcc::xact::LockMode::{Exclusive, KeyShare, NoKeyExclusive, Share};
use wal_delta_storage::mvcc::xact::{Fate, Holder, LockMode};
use wal_delta_storage::row::{Header, Xmax, info};

/// The manual's table of conflicting row-level locks, from FOR KEY SHARE to FOR UPDATE.
const CONFLICTS: [&str; 4] = ["...X", "..XX", ".XXX", "XXXX"];
/// The four locks, an update that keeps the key, and one that does not or a delete.
const HOLDS: [(LockMode, bool); 6] = [
    (KeyShare, false),
    (Share, false),
    (NoKeyExclusive, false),
    (Exclusive, false),
    (NoKeyExclusive, true),
    (Exclusive, true),
];
const INSERTER: u32 = 50;
/// A subtransaction of the asker that holds nothing yet.
const NEWCOMER: u32 = 200;
const COMMAND: u32 = 5;

fn conflict(a: LockMode, b: LockMode) -> bool {
    CONFLICTS[a as usize].as_bytes()[b as usize] == b'X'
}

/// A row as some holders have left it.
pub struct Case {
    pub holds: Vec<(Holder, Fate)>,
    pub xacts: Xacts,
    pub row: Header,
}

/// Holders have the IDs 100 to 102. A multixact cannot have two writers.
pub fn cases() -> Vec<Case> {
    let mut sets: Vec<Vec<(Holder, Fate)>> = vec![Vec::new()];
    for size in 0..3 {
        for smaller in sets.clone().into_iter().filter(|set| set.len() == size) {
            for ((mode, writes), fate) in HOLDS.into_iter().flat_map(|hold| FATES.map(|fate| (hold, fate))) {
                if !writes || smaller.iter().all(|(held, _)| !held.writes) {
                    let held = Holder { xid: Xid(100 + size as u32), mode, writes };
                    sets.push([&smaller[..], &[(held, fate)]].concat());
                }
            }
        }
    }
    assert_eq!(sets.len(), 1 + 24 + 512 + 10_240);
    let case = |holds: Vec<(Holder, Fate)>| {
        let xacts =
            Xacts::with(holds.iter().map(|(held, fate)| (held.xid.0, *fate)).chain([(NEWCOMER, Fate::Mine)]));
        let mut row = Header { command: COMMAND, ..header(INSERTER) };
        row.set_xmax(xmax_of(&holds.iter().map(|hold| hold.0).collect::<Vec<_>>(), &xacts));
        Case { holds, xacts, row }
    };
    sets.into_iter().map(case).collect()
}

impl Case {
    fn select(&self, wanted: impl Fn(Holder, Fate) -> bool) -> Vec<Holder> {
        self.holds.iter().filter(|(held, fate)| wanted(*held, *fate)).map(|hold| hold.0).collect()
    }

    /// Locks end with their transaction. A write lasts unless it is rolled back.
    pub fn lasting(&self) -> Vec<Holder> {
        self.select(|held, fate| fate != Fate::Aborted && (held.writes || fate != Fate::Committed))
    }

    fn expected(&self, request: Request) -> Claim {
        let mine = self.select(|_, fate| fate == Fate::Mine);
        let in_the_way = |of: Fate| self.select(|held, fate| fate == of && conflict(held.mode, request.mode));
        let shuts_out_as_much = |held: &Holder| {
            LockMode::ALL.iter().all(|&mode| conflict(held.mode, mode) || !conflict(request.mode, mode))
        };
        let blockers: Vec<Xid> = in_the_way(Fate::Running).iter().map(|held| held.xid).collect();
        let is_written = self.holds.iter().any(|(held, fate)| held.writes && *fate == Fate::Committed);
        if mine.iter().any(|held| held.writes) {
            if request.command > COMMAND { Claim::Invisible } else { Claim::SelfModified }
        } else if !request.writes && mine.iter().any(shuts_out_as_much) {
            Claim::Held
        } else if !blockers.is_empty() {
            Claim::Wait { blockers, queue: mine.is_empty() }
        } else if is_written && self.holds.iter().any(|(held, _)| held.mode == Exclusive)
            || in_the_way(Fate::Committed).iter().any(|held| held.writes)
        {
            Claim::Superseded
        } else {
            Claim::Granted { others: self.lasting() }
        }
    }

    fn read_back(&self, xmax: Xmax) -> Vec<Holder> {
        let mut row = self.row;
        row.set_xmax(xmax);
        holders(&row, &self.xacts)
    }
}

fn requests() -> impl Iterator<Item = Request> {
    let commands = [COMMAND - 1, COMMAND, COMMAND + 1];
    HOLDS
        .into_iter()
        .flat_map(move |(mode, writes)| commands.map(|command| Request { mode, writes, command }))
}

#[test]
fn modes_conflict_as_the_manual_says() {
    for a in LockMode::ALL {
        assert_eq!(LockMode::ALL.map(|b| a.conflicts_with(b)), LockMode::ALL.map(|b| conflict(a, b)));
    }
}

#[test]
fn a_lone_holder_has_heaps_bits() {
    let xmax = |(mode, writes)| xmax_of(&[Holder { xid: Xid(9), mode, writes }], &Xacts::default());
    assert_eq!(
        HOLDS.map(xmax).map(|xmax| (xmax.bits, xmax.keys_updated)),
        [(0x90, false), (0xd0, false), (0xc0, false), (0xc0, true), (0, false), (0, true)]
    );
}

#[test]
fn xmax_gives_back_its_holders() {
    for case in cases() {
        assert_eq!(holders(&case.row, &case.xacts), case.select(|_, _| true));
        assert_eq!(case.row.multi().is_some(), case.holds.len() > 1);
        assert_eq!(case.row.may_be_deleted(), case.holds.iter().any(|(held, _)| held.writes));
        assert_eq!(case.row.xmax().keys_updated, case.holds.iter().any(|(held, _)| held.mode == Exclusive));
    }
}

#[test]
fn every_claim_matches_the_oracle_with_and_without_hints() {
    for case in cases() {
        let mut judge = Judge::new(&case.xacts, &case.row);
        judge.life();
        let hinted = Header { infomask: case.row.infomask | judge.hints.0, ..case.row };
        for request in requests() {
            for row in [&case.row, &hinted] {
                let (verdict, _) = claim(row, request, &case.xacts);
                assert_eq!(verdict, case.expected(request), "{request:?} against {:?}", case.holds);
            }
        }
    }
}

#[test]
fn a_grant_adds_the_new_hold_and_loses_none() {
    for case in cases() {
        let own = case.select(|_, fate| fate == Fate::Mine).into_iter().map(|held| held.xid);
        for xid in own.chain([Xid(NEWCOMER)]) {
            for request @ Request { mode, writes, .. } in requests() {
                let (Claim::Granted { others }, _) = claim(&case.row, request, &case.xacts) else { continue };
                let mut expected = case.lasting();
                let earlier = expected.extract_if(.., |held| held.xid == xid).next();
                expected.push(Holder { xid, mode: earlier.map_or(mode, |held| held.mode.max(mode)), writes });
                let after = case.read_back(xmax_with(&others, Holder { xid, mode, writes }, &case.xacts));
                assert_eq!(after, expected, "{request:?} against {:?}", case.holds);
            }
        }
    }
}

#[test]
fn a_new_version_stays_locked_by_the_old_ones_lockers() {
    for case in cases() {
        let request = Request { mode: NoKeyExclusive, writes: true, command: COMMAND + 1 };
        let (Claim::Granted { others }, _) = claim(&case.row, request, &case.xacts) else { continue };
        let inherited = case.read_back(inherited_xmax(&others, &case.xacts));
        let xids = |holds: &[Holder]| holds.iter().map(|held| held.xid).collect::<Vec<_>>();
        assert_eq!(xids(&inherited), xids(&case.lasting()));
        for held in inherited {
            assert!(!held.writes && (held.mode == KeyShare || case.xacts.fate_of(held.xid) == Fate::Mine));
        }
    }
}

#[test]
fn a_later_version_is_granted_only_if_nothing_stands_against_it() {
    for case in cases() {
        for mode in LockMode::ALL {
            let held = case.select(|held, fate| fate == Fate::Mine && held.mode >= mode);
            let running = case.select(|held, fate| fate == Fate::Running && conflict(held.mode, mode));
            let written =
                case.select(|held, fate| fate == Fate::Committed && held.writes && conflict(held.mode, mode));
            let justified = match claim_successor(&case.row, mode, &case.xacts) {
                Claim::Held => !held.is_empty(),
                Claim::Superseded => !written.is_empty(),
                Claim::Wait { blockers, queue } => {
                    !queue && running.first().is_some_and(|held| blockers == [held.xid])
                }
                Claim::Granted { others } => {
                    [held, running, written].concat().is_empty() && others == case.lasting()
                }
                Claim::Invisible | Claim::SelfModified => false,
            };
            assert!(justified, "{mode:?} against {:?}", case.holds);
        }
    }
}

#[test]
fn only_a_visible_insertion_can_be_claimed() {
    for (fate, command, granted, hints) in [
        (Fate::Committed, 0, true, info::XMIN_COMMITTED),
        (Fate::Aborted, COMMAND + 1, false, info::XMIN_ABORTED),
        (Fate::Running, COMMAND + 1, false, 0),
        (Fate::Mine, COMMAND, false, 0),
        (Fate::Mine, COMMAND + 1, true, 0),
    ] {
        let row = Header { command: COMMAND, ..header(INSERTER) };
        let request = Request { mode: Exclusive, writes: true, command };
        let (verdict, learned) = claim(&row, request, &Xacts::with([(INSERTER, fate)]));
        assert_eq!(verdict, if granted { Claim::Granted { others: Vec::new() } } else { Claim::Invisible });
        assert_eq!(learned.0, hints);
    }
}

#[test]
fn only_the_key_of_an_own_version_is_held_without_a_lock() {
    for (fate, mode, is_held) in
        [(Fate::Mine, KeyShare, true), (Fate::Mine, Share, false), (Fate::Committed, KeyShare, false)]
    {
        let request = Request { mode, writes: false, command: COMMAND };
        let (verdict, _) = claim(&header(INSERTER), request, &Xacts::with([(INSERTER, fate)]));
        assert_eq!(verdict, if is_held { Claim::Held } else { Claim::Granted { others: Vec::new() } });
    }
}
