//! Every history of an inserter and a deleter, with every form of xmax and every true hint.

use crate::support::sheet::header;
use crate::support::xacts::{Xacts, combo};
use wal_delta_storage::ids::{CommandId, Tid, Xid};
use wal_delta_storage::mvcc::locking::xmax_of;
use wal_delta_storage::mvcc::visibility::{Judge, Life, Pending};
use wal_delta_storage::mvcc::xact::{Fate, Holder, LockMode, Snapshot};
use wal_delta_storage::row::{Command, Header, info};

const INSERTER: Xid = Xid(100);
const DELETER: Xid = Xid(101);
const LOCKER: Xid = Xid(102);
const COMMAND: CommandId = 5;

/// Where an action stands in relation to the snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum When {
    CommittedBefore,
    CommittedSince,
    AbortedBefore,
    AbortedSince,
    Running,
    EarlierCommand,
    ThisCommand,
}

use When::*;

impl When {
    const ALL: [When; 7] =
        [CommittedBefore, CommittedSince, AbortedBefore, AbortedSince, Running, EarlierCommand, ThisCommand];

    fn fate(self) -> Fate {
        match self {
            CommittedBefore | CommittedSince => Fate::Committed,
            AbortedBefore | AbortedSince => Fate::Aborted,
            Running => Fate::Running,
            EarlierCommand | ThisCommand => Fate::Mine,
        }
    }

    fn command(self) -> CommandId {
        if self == EarlierCommand { COMMAND - 1 } else { COMMAND }
    }

    fn is_seen(self) -> bool {
        matches!(self, CommittedBefore | EarlierCommand)
    }

    fn has_happened(self) -> bool {
        matches!(self.fate(), Fate::Committed | Fate::Mine)
    }
}

#[derive(Debug)]
struct Case {
    inserted: When,
    deleted: Option<When>,
    row: Header,
    xacts: Xacts,
    true_hints: u16,
}

impl Snapshot for Case {
    fn hides(&self, xid: Xid) -> bool {
        let when =
            if xid == INSERTER { Some(self.inserted) } else { self.deleted.filter(|_| xid == DELETER) };
        matches!(when.expect("lockers do not matter"), CommittedSince | AbortedSince | Running)
    }

    fn command(&self) -> CommandId {
        COMMAND
    }
}

impl Case {
    fn new(inserted: When, deleted: Option<When>, locker: Option<When>) -> Case {
        let parties = [(INSERTER, Some(inserted)), (DELETER, deleted), (LOCKER, locker)];
        let xacts = Xacts::with(parties.into_iter().filter_map(|(xid, when)| Some((xid.0, when?.fate()))));
        let lock = locker.map(|_| Holder { xid: LOCKER, mode: LockMode::KeyShare, writes: false });
        let write = deleted.map(|_| Holder { xid: DELETER, mode: LockMode::NoKeyExclusive, writes: true });
        let mut row = header(INSERTER.0);
        row.set_xmax(xmax_of(&lock.into_iter().chain(write).collect::<Vec<_>>(), &xacts));
        row.set_command(match deleted {
            None => Command { id: inserted.command(), combo: false },
            Some(when) if inserted.fate() != Fate::Mine => Command { id: when.command(), combo: false },
            Some(when) => Command { id: combo(inserted.command(), when.command()), combo: true },
        });
        let hint = |when: Option<When>, committed, aborted| match when.map(When::fate) {
            Some(Fate::Committed) => committed,
            Some(Fate::Aborted) => aborted,
            _ => 0,
        };
        let true_hints = hint(Some(inserted), info::XMIN_COMMITTED, info::XMIN_ABORTED)
            | hint(deleted.filter(|_| locker.is_none()), info::XMAX_COMMITTED, info::XMAX_INVALID);
        Case { inserted, deleted, row, xacts, true_hints }
    }

    fn deleter(&self) -> Option<Fate> {
        self.deleted.map(When::fate).filter(|&fate| fate != Fate::Aborted)
    }
}

/// Nobody else can delete a row before its insertion has committed.
fn is_possible(inserted: When, deleted: Option<When>) -> bool {
    deleted.is_none_or(|deleted| {
        inserted.fate() == Fate::Committed || [inserted.fate(), Fate::Aborted].contains(&deleted.fate())
    })
}

fn for_all<T: PartialEq + std::fmt::Debug>(
    decide: impl Fn(&mut Judge<'_, Xacts>, &Case) -> T,
    oracle: impl Fn(&Case) -> T,
) {
    let optional = || When::ALL.map(Some).into_iter().chain([None]);
    for inserted in When::ALL {
        for deleted in optional().filter(|&deleted| is_possible(inserted, deleted)) {
            for case in optional().map(|locker| Case::new(inserted, deleted, locker)) {
                let mut hints = [0, info::FROZEN, info::XMAX, !0].map(|part| case.true_hints & part).to_vec();
                hints.extend((inserted == CommittedBefore).then_some(info::FROZEN));
                for hints in hints {
                    let row = Header { infomask: case.row.infomask | hints, ..case.row };
                    let mut judge = Judge::new(&case.xacts, &row);
                    assert_eq!(decide(&mut judge, &case), oracle(&case), "hints {hints:#x} in {case:?}");
                    assert_eq!(judge.hints.0 & !case.true_hints, 0, "a false hint in {case:?}");
                }
            }
        }
    }
}

#[test]
fn a_snapshot_sees_what_was_inserted_and_not_deleted_before_it() {
    for_all(
        |judge, case| judge.visible_in(case),
        |case| case.inserted.is_seen() && !case.deleted.is_some_and(When::is_seen),
    );
}

#[test]
fn the_present_has_all_that_has_happened() {
    for_all(
        |judge, _| judge.visible_now(),
        |case| case.inserted.has_happened() && !case.deleted.is_some_and(When::has_happened),
    );
}

#[test]
fn a_dirty_snapshot_names_whom_to_wait_for() {
    for_all(
        |judge, _| judge.visible_dirty(),
        |case| match (case.inserted.fate(), case.deleter()) {
            (Fate::Running, _) => Some(Pending { inserter: INSERTER, ..Pending::default() }),
            (Fate::Aborted, _) | (_, Some(Fate::Mine | Fate::Committed)) => None,
            (_, Some(_)) => Some(Pending { deleter: DELETER, ..Pending::default() }),
            (_, None) => Some(Pending::default()),
        },
    );
}

#[test]
fn vacuum_sees_each_stage_of_life() {
    for_all(
        |judge, _| judge.life(),
        |case| match (case.inserted.fate(), case.deleter()) {
            (Fate::Aborted, _) => Life::Aborted,
            (Fate::Running, _) | (Fate::Mine, None) => Life::Inserting,
            (_, None) => Life::Live,
            (_, Some(Fate::Committed)) => Life::Deleted(DELETER),
            (_, Some(_)) => Life::Deleting(DELETER),
        },
    );
}

#[test]
fn a_reader_learns_both_hints() {
    let case = Case::new(CommittedBefore, Some(CommittedBefore), None);
    let mut judge = Judge::new(&case.xacts, &case.row);
    assert!(!judge.visible_in(&case));
    assert_eq!(judge.hints.0, info::XMIN_COMMITTED | info::XMAX_COMMITTED);
}

#[test]
fn a_speculative_row_shows_its_token_and_an_abandoned_one_is_gone() {
    let mut case = Case::new(Running, None, None);
    case.row.ctid = Tid::speculative(77);
    assert_eq!(Judge::new(&case.xacts, &case.row).visible_dirty().map(|pending| pending.token), Some(77));
    assert!(Judge::new(&case.xacts, &case.row).visible_as_chunk());

    case.row.raw_xmin = Xid::INVALID;
    let mut judge = Judge::new(&case.xacts, &case.row);
    assert!(!judge.visible_in(&case) && !judge.visible_now() && !judge.visible_as_chunk());
    assert_eq!((judge.visible_dirty(), judge.life()), (None, Life::Aborted));
}

#[test]
fn a_chunk_is_hidden_only_by_a_hint_that_its_insertion_failed() {
    let case = Case::new(AbortedBefore, None, None);
    let visible = |hints| Judge::new(&case.xacts, &Header { infomask: hints, ..case.row }).visible_as_chunk();
    assert_eq!([0, info::XMIN_ABORTED, info::FROZEN].map(visible), [true, false, true]);
}
