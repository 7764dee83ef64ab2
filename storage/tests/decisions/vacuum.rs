//! What vacuum freezes, what it tells the visibility map, and which pages it reads.

use crate::support::sheet::Sheet;
use crate::support::xacts::Xacts;
use wal_delta_storage::ids::{Block, MultiId, Xid};
use wal_delta_storage::mvcc::freeze::{Cutoffs, Oldest};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::page::map::{ALL_FROZEN, ALL_VISIBLE, MapChange};
use wal_delta_storage::page::{Damage, Flag, PageMut, Pointer};
use wal_delta_storage::row::Xmax;
use wal_delta_storage::upkeep::prune;
use wal_delta_storage::upkeep::vacuum::{
    Census, Eagerness, FalseMark, Itinerary, Marking, Occasion, Skip, Survey, without_pruning,
};
use wal_delta_storage::wal::record::{Kind, Link};

const BOTH: u8 = ALL_VISIBLE | ALL_FROZEN;

fn cutoffs(must: u32, may: u32) -> Cutoffs {
    let multi = MultiId(1);
    let (table_xid, must_xid, may_xid) = (Xid(5), Xid(must), Xid(may));
    Cutoffs { table_xid, table_multi: multi, must_xid, must_multi: multi, may_xid, may_multi: multi }
}

fn rows_by(inserters: &[u32]) -> Sheet {
    let mut sheet = Sheet::new();
    inserters.iter().for_each(|&xid| _ = sheet.insert(xid, b"\0row"));
    sheet
}

fn flagged(mut sheet: Sheet) -> Sheet {
    PageMut(&mut sheet.bytes).set_flag(Flag::AllVisible, true);
    sheet
}

fn decide(sheet: &Sheet, xacts: &Xacts, cutoffs: Cutoffs, bits: u8) -> Result<(Survey, Marking), Damage> {
    decide_on(Occasion::Usual, sheet, xacts, cutoffs, bits)
}

fn decide_on(
    occasion: Occasion,
    sheet: &Sheet,
    xacts: &Xacts,
    cutoffs: Cutoffs,
    bits: u8,
) -> Result<(Survey, Marking), Damage> {
    let page = sheet.page();
    let pruning = prune::plan(page, xacts, |xid| xid.precedes(cutoffs.may_xid), true)?;
    let mut survey = Survey::of(page, &pruning, &cutoffs, xacts)?;
    survey.freeze_if_due(page, &pruning, occasion, &cutoffs, xacts)?;
    let marking = survey.marking(page, bits, &cutoffs);
    Ok((survey, marking))
}

fn marking(sheet: &Sheet, cutoffs: Cutoffs, bits: u8) -> (Option<MapChange>, u32, Option<FalseMark>) {
    let Marking { change, horizon, fault } = decide(sheet, &Xacts::default(), cutoffs, bits).unwrap().1;
    (change, if horizon.is_normal() { horizon.0 } else { 0 }, fault)
}

#[test]
fn nothing_is_frozen_until_something_must_be_and_then_all_that_may() {
    let frozen = |must| {
        let (survey, _) = decide(&rows_by(&[10, 20, 30]), &Xacts::default(), cutoffs(must, 25), 0).unwrap();
        (survey.freezes.len(), survey.oldest.xid.0)
    };
    assert_eq!([10, 11].map(frozen), [(0, 10), (2, 30)]);
}

fn frozen_on(occasion: Occasion, sheet: &Sheet, cutoffs: Cutoffs) -> usize {
    decide_on(occasion, sheet, &Xacts::default(), cutoffs, 0).unwrap().0.freezes.len()
}

#[test]
fn a_cold_page_is_frozen_early_if_all_of_it_can_be() {
    let mut sheet = rows_by(&[10, 20, 30]);
    assert_eq!([30, 31].map(|may| frozen_on(Occasion::Cold, &sheet, cutoffs(10, may))), [0, 3]);
    assert_eq!(frozen_on(Occasion::Cold, &sheet, cutoffs(11, 30)), 2);
    sheet.delete(40, 1);
    assert_eq!([31, 41].map(|may| frozen_on(Occasion::Cold, &sheet, cutoffs(10, may))), [0, 2]);
}

#[test]
fn eagerness_freezes_no_page_that_has_a_fresh_row() {
    let frozen = |(first_xid, must)| {
        let occasion = Occasion::Eager(Epoch { redo: 1, first_xid: Xid(first_xid) });
        frozen_on(occasion, &rows_by(&[10, 20]), cutoffs(must, 30))
    };
    assert_eq!([(20, 11), (21, 11), (21, 10), (0, 11)].map(frozen), [0, 2, 0, 2]);
}

#[test]
fn the_horizon_is_the_newest_inserter_that_is_taken_to_be_visible() {
    let sheet = rows_by(&[10, 30, 20]);
    assert_eq!(marking(&sheet, cutoffs(10, 30), 0), (None, 0, None));
    assert_eq!(marking(&sheet, cutoffs(11, 30), 0), (None, 20, None));
    assert_eq!(marking(&sheet, cutoffs(10, 31), 0), (Some(MapChange::Visible), 30, None));
    assert_eq!(marking(&sheet, cutoffs(11, 31), 0), (Some(MapChange::Frozen), 30, None));
    assert_eq!(marking(&Sheet::new(), cutoffs(10, 31), 0), (Some(MapChange::Frozen), 0, None));
}

#[test]
fn a_marked_page_changes_only_to_become_frozen_or_to_mend_the_map() {
    let sheet = flagged(rows_by(&[10, 20]));
    assert_eq!(marking(&sheet, cutoffs(10, 30), ALL_VISIBLE), (None, 0, None));
    assert_eq!(marking(&sheet, cutoffs(10, 15), ALL_VISIBLE), (None, 0, None), "the cutoff moved back");
    assert_eq!(marking(&sheet, cutoffs(11, 30), ALL_VISIBLE), (Some(MapChange::Frozen), 20, None));
    assert_eq!(marking(&sheet, cutoffs(10, 30), 0), (Some(MapChange::Visible), 20, None));
    assert_eq!(marking(&sheet, cutoffs(10, 30), BOTH), (Some(MapChange::Visible), 0, None));
}

#[test]
fn false_marks_are_taken_back() {
    let mut sheet = rows_by(&[10, 20]);
    assert_eq!(marking(&sheet, cutoffs(10, 15), BOTH), (Some(MapChange::Clear), 0, Some(FalseMark::InMap)));
    sheet.delete(21, 1);
    for may in [21, 22] {
        let found = marking(&flagged(sheet.clone()), cutoffs(10, may), ALL_VISIBLE);
        assert_eq!(found, (Some(MapChange::Clear), 0, Some(FalseMark::OnPage)));
    }
}

#[test]
fn a_lock_leaves_a_page_visible_but_not_frozen() {
    let mut sheet = rows_by(&[10]);
    sheet.mark(Kind::Lock, 1, Xmax::key_sharer(Xid(40)), Link::Own);
    let (survey, marking) = decide(&sheet, &Xacts::with([(40, Fate::Running)]), cutoffs(30, 30), 0).unwrap();
    assert_eq!(
        (survey.oldest, marking.change),
        (Oldest { xid: Xid(40), multi: None }, Some(MapChange::Visible))
    );
}

#[test]
fn rows_are_counted_alike_with_and_without_pruning() {
    let mut sheet = rows_by(&[10, 10, 10, 10, 11, 41]);
    [(20, 1), (35, 2), (40, 3)].into_iter().for_each(|(xid, line)| sheet.delete(xid, line));
    let xacts = Xacts::with([(11, Fate::Aborted), (40, Fate::Running), (41, Fate::Running)]);
    let (pruned, marking) = decide(&sheet, &xacts, cutoffs(10, 30), 0).unwrap();
    assert_eq!(pruned.census, Census { live: 2, recently_dead: 1, missed: 0 });
    assert_eq!((pruned.dead_lines, marking.change), (vec![1, 5], None));

    let rows = without_pruning(sheet.page(), &xacts).unwrap();
    let looked = Survey::of(sheet.page(), &rows, &cutoffs(10, 30), &xacts).unwrap();
    assert_eq!((looked.census, looked.dead_lines), (Census { missed: 2, ..pruned.census }, vec![]));
    assert_eq!(rows.next_prune_xid, sheet.page().prune_xid());
}

#[test]
fn a_page_is_visible_only_once_all_its_dead_lines_are_freed() {
    let (mut sheet, xacts, cutoffs) = (rows_by(&[10, 10, 12]), Xacts::default(), cutoffs(10, 30));
    (1..=2).for_each(|line| sheet.delete(20, line));
    sheet.prune(&xacts, 30, true);
    let after_freeing = |lines: &[u16]| {
        let mut pruning = without_pruning(sheet.page(), &xacts).unwrap();
        pruning.changes.extend(lines.iter().map(|&line| (line, Pointer::Unused)));
        Survey::of(sheet.page(), &pruning, &cutoffs, &xacts)
            .unwrap()
            .marking(sheet.page(), 0, &cutoffs)
            .change
    };
    assert_eq!((after_freeing(&[2]), after_freeing(&[1, 2])), (None, Some(MapChange::Visible)));
}

#[test]
fn a_row_from_before_the_table_is_damage() {
    let outcome = decide(&rows_by(&[10, 4]), &Xacts::default(), cutoffs(5, 30), 0);
    assert_eq!(outcome.err(), Some(Damage::Transaction(2)));
}

/// The pages left out of a table made of these runs, and whether any of them is not frozen.
fn skipped(runs: &[(usize, u8)], skip: Skip) -> (Vec<Block>, bool) {
    let map: Vec<u8> = runs.iter().flat_map(|&(pages, bits)| vec![bits; pages]).collect();
    let mut itinerary = Itinerary::new(0..map.len() as Block, skip, Eagerness::default());
    let read: Vec<_> =
        std::iter::from_fn(|| itinerary.next_block(|block| map[block as usize])).map(|next| next.0).collect();
    assert!(read.is_sorted_by(|a, b| a < b));
    ((0..map.len() as Block).filter(|block| !read.contains(block)).collect(), itinerary.skipped_unfrozen())
}

#[test]
fn only_long_runs_are_skipped_and_never_the_last_page() {
    let runs = [(31, ALL_VISIBLE), (1, 0), (32, BOTH), (1, 0), (40, BOTH)];
    assert_eq!(skipped(&runs, Skip::Visible), ((32..64).chain(65..104).collect(), false));
    assert_eq!(skipped(&runs, Skip::Nothing), (vec![], false));
    assert_eq!(skipped(&[], Skip::Visible), (vec![], false));
}

#[test]
fn an_aggressive_vacuum_skips_only_frozen_pages() {
    let runs = [(40, BOTH), (1, ALL_VISIBLE), (10, BOTH)];
    assert_eq!(skipped(&runs, Skip::Visible), ((0..50).collect(), true));
    assert_eq!(skipped(&runs, Skip::Frozen), ((0..40).collect(), false));
}

/// The pages that are read eagerly in a table that is all-visible, of which those from `first_old` on can be frozen.
fn read_eagerly(rate: f64, blocks: Block, cutoffs: Cutoffs, first_old: Block) -> Vec<Block> {
    let eagerness = Eagerness::new(rate, blocks, &cutoffs, || blocks);
    let (mut itinerary, mut read) = (Itinerary::new(0..blocks, Skip::Visible, eagerness), Vec::new());
    while let Some((block, eager)) = itinerary.next_block(|_| ALL_VISIBLE) {
        if eager {
            itinerary.eagerness.note(block >= first_old);
            read.push(block);
        }
    }
    assert!(itinerary.skipped_unfrozen());
    read
}

#[test]
fn a_large_table_with_old_ids_has_a_fifth_of_its_pages_frozen_eagerly() {
    assert_eq!(read_eagerly(0.03, 10_000, cutoffs(6, 30), 0), Vec::from_iter(0..2000));
    for (rate, blocks, must) in [(0.0, 10_000, 6), (0.03, 8191, 6), (0.03, 10_000, 5)] {
        assert_eq!(read_eagerly(rate, blocks, cutoffs(must, 30), 0), []);
    }
}

#[test]
fn failures_end_eagerness_until_the_next_region() {
    let [first, second] = [30, 31].map(|may| read_eagerly(0.03, 100_000, cutoffs(6, may), 50_000));
    for read in [&first, &second] {
        let failures = read.partition_point(|&block| block < 50_000);
        assert!((1500..1650).contains(&failures) && read.len() - failures == 20_000, "{failures}");
    }
    assert_ne!(first, second);
}
