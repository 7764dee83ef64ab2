//! What an index build enters, and how far a bottom-up deletion looks.

use crate::support::sheet::header;
use wal_delta_storage::ids::Xid;
use wal_delta_storage::mvcc::indexing::{Build, Verdict};
use wal_delta_storage::mvcc::visibility::Life;
use wal_delta_storage::row::{Xmax, info2};
use wal_delta_storage::upkeep::bottom_up::{Effort, MAX_PAGES, Prospect, choose};

const PLAIN: Build = Build { oldest_xmin: Xid(100), checks_conflicts: false, with_writers: false };
const UNIQUE: Build = Build { checks_conflicts: true, ..PLAIN };
const SUMMARY: Build = Build { with_writers: true, ..PLAIN };

/// The verdicts on a version at the end of its chain, and on one with a heap-only successor.
fn verdicts(build: Build, life: Life, foreign: bool) -> [Verdict; 2] {
    [false, true].map(|hot_updated| {
        let mut row = header(50);
        row.set_xmax(Xmax::writer(Xid(100), false));
        row.set_flag2(info2::HOT_UPDATED, hot_updated);
        build.verdict(&row, life, foreign)
    })
}

#[test]
fn a_deleted_version_is_entered_while_a_snapshot_may_see_it() {
    let kept = [Verdict::Enter { alive: false, counted: false }, Verdict::BreaksChain];
    for build in [PLAIN, UNIQUE, SUMMARY] {
        assert_eq!(verdicts(build, Life::Deleted(Xid(99)), false), [Verdict::Omit; 2]);
        assert_eq!(verdicts(build, Life::Aborted, false), [Verdict::Omit; 2]);
        assert_eq!(verdicts(build, Life::Deleted(Xid(100)), false), kept);
        assert_eq!(verdicts(build, Life::Live, false), [Verdict::LIVE; 2]);
    }
    assert_eq!(verdicts(UNIQUE, Life::Deleting(Xid(100)), false), kept);
}

#[test]
fn a_build_waits_only_for_an_outcome_that_matters() {
    let (deleting, doomed) = (Life::Deleting(Xid(100)), Verdict::Enter { alive: false, counted: true });
    assert_eq!(verdicts(UNIQUE, Life::Inserting, false)[0], Verdict::LIVE);
    assert_eq!(verdicts(UNIQUE, Life::Inserting, true)[0], Verdict::Await(Xid(50)));
    assert_eq!(verdicts(PLAIN, Life::Inserting, true)[0], Verdict::Enter { alive: true, counted: false });
    assert_eq!(verdicts(UNIQUE, deleting, true), [Verdict::Await(Xid(100)); 2]);
    assert_eq!(verdicts(PLAIN, deleting, true), [doomed, Verdict::Await(Xid(100))]);
    assert_eq!(verdicts(SUMMARY, Life::Inserting, true), [Verdict::LIVE; 2]);
    assert_eq!(verdicts(SUMMARY, deleting, true), [doomed; 2]);
}

#[test]
fn the_most_promising_pages_come_first_and_similar_ones_in_order() {
    let counts = [(1, 0), (3, 1), (4, 4), (20, 0), (7, 5), (8, 7), (9, 9), (1, 1)];
    let mut pages: Vec<_> = (0..)
        .zip(counts)
        .map(|(block, (entries, promising))| Prospect { block, entries, promising })
        .collect();
    choose(&mut pages, |page| *page);
    let blocks: [u32; MAX_PAGES] = [6, 4, 5, 3, 1, 2];
    assert_eq!(pages.iter().map(|page| page.block).collect::<Vec<_>>(), blocks);
}

#[test]
fn the_search_ends_on_success_or_failure_and_settles_for_less_far_afield() {
    let pages_visited = |freed: usize, stride: u32| {
        let mut effort = Effort::new(1000);
        (1..).find(|page| !effort.goes_on(page * stride, freed, (page + 1) * stride)).unwrap()
    };
    assert_eq!([0, 1000, 200].map(|freed| pages_visited(freed, 1)), [1, 1, 5]);
    assert_eq!(pages_visited(200, 50), 3);
}
