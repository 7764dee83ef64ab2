//! Placement: rows never overlap, hints are harmless, and inserts leave their reserve.

use crate::support::sheet::{Sheet, noise};
use crate::support::xacts::Xacts;
use proptest::prelude::*;
use wal_delta_storage::ids::Xid;
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::page::space::{Reserve, Space};
use wal_delta_storage::page::{
    Damage, Flag, MAX_LINES, MAX_ROW_SIZE, Page, PageMut, Pointer, SPECIAL, is_vacant,
};
use wal_delta_storage::row::HEADER_SIZE;

fn body(len: usize) -> Vec<u8> {
    noise(len as u32, len - HEADER_SIZE)
}

fn filled(len: usize, reserve: Reserve) -> Sheet {
    let mut sheet = Sheet::new();
    while Space::of(&sheet.page()).unwrap().admits(len, reserve) {
        sheet.insert(10, &body(len)).unwrap();
    }
    sheet
}

/// Rows of the given lengths, of which those marked have been deleted and pruned.
fn with_holes(rows: &[(usize, bool)]) -> Sheet {
    let mut sheet = Sheet::new();
    for &(len, deleted) in rows {
        if let Some(line) = sheet.insert(10, &body(len)).filter(|_| deleted) {
            sheet.delete(11, line);
        }
    }
    sheet.prune(&Xacts::default(), 12, false);
    sheet
}

/// Which bytes before the special area nothing uses.
fn free_bytes(page: &Page<'_>) -> Vec<bool> {
    let mut free = vec![true; SPECIAL];
    free[..24 + 4 * usize::from(page.lines())].fill(false);
    for stored in page.rows().flatten() {
        free[stored.offset.get()..][..stored.row.bytes().len().next_multiple_of(8)].fill(false);
    }
    free
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 24..40usize, 4 => 24..400usize, 1 => 24..3000usize]
}

proptest! {
    #[test]
    fn whatever_the_hints_a_row_gets_a_free_line_and_free_bytes(
        rows in prop::collection::vec((lengths(), any::<bool>()), 0..120),
        hint in prop_oneof![0..100u16, any::<u16>()],
        holes_flag: bool,
        wanted in prop::collection::vec(lengths(), 1..100),
    ) {
        let mut sheet = with_holes(&rows);
        sheet.bytes[8190..].copy_from_slice(&u16::to_le_bytes(hint));
        PageMut(&mut sheet.bytes).set_flag(Flag::Holes, holes_flag);
        let mut space = Space::of(&sheet.page()).unwrap();
        // The first record initialises such a page.
        if is_vacant(&sheet.bytes) {
            sheet = Sheet::new();
        }
        let page = sheet.page();
        let mut free = free_bytes(&page);
        let (mut lines, mut upper, mut given) = (page.lines(), page.upper(), Vec::new());
        for len in wanted {
            let fits = space.fits(len);
            prop_assert_eq!(fits, len <= space.largest());
            let place = space.take(&page, len);
            prop_assert_eq!(place.is_some(), fits);
            let Some(place) = place else { continue };

            prop_assert!(page.pointer(place.line) == Pointer::Unused && !given.contains(&place.line));
            prop_assert!(place.line <= MAX_LINES.min(lines + 1));
            prop_assert_eq!((place.last_line, place.lowest), (place.line > lines, place.offset.get() <= upper));
            (lines, upper) = (lines.max(place.line), upper.min(place.offset.get()));
            given.push(place.line);
            let pointer = 20 + 4 * usize::from(place.line);
            let bytes = (place.offset.get()..place.offset.get() + len).chain((pointer..pointer + 4).filter(|_| place.last_line));
            for at in bytes {
                prop_assert!(std::mem::take(&mut free[at]), "byte {} was in use", at);
            }
        }
    }

    #[test]
    fn exact_space_is_every_free_stretch(
        rows in prop::collection::vec((lengths(), any::<bool>()), 1..120),
    ) {
        let sheet = with_holes(&rows);
        let (page, free) = (sheet.page(), free_bytes(&sheet.page()));
        let stretches = free[page.upper()..].split(|free| !free).map(<[bool]>::len);
        let holes: usize = stretches.filter(|&len| len >= 24).sum();
        let pointer = if sheet.pointers().contains(&Pointer::Unused) { 0 } else { 4 };
        let expected = page.gap().checked_sub(pointer).map_or(0, |gap| gap + holes);
        prop_assert_eq!(Space::exact(&page).unwrap().total(), expected);
    }
}

#[test]
fn the_default_reserve_leaves_a_line_pointer_too() {
    let mut sheet = filled(24, Reserve::OneRow);
    assert!(sheet.update(11, 1, &body(24)).is_some());
}

#[test]
fn large_rows_keep_no_default_reserve() {
    assert_eq!([2024, 2025].map(|len| Reserve::OneRow.bytes(len)), [2044, 0]);
}

#[test]
fn the_default_reserve_costs_few_rows() {
    let rows = |reserve| [32, 64, 121, 500].map(|len| filled(len, reserve).page().lines());
    assert_eq!((rows(Reserve::NONE), rows(Reserve::OneRow)), ([226, 120, 61, 16], [216, 112, 59, 15]));
}

#[test]
fn the_default_reserve_adds_at_most_a_tenth_to_rows_of_up_to_500_bytes() {
    let adds_more = |&len: &usize| {
        let on_heap = 8168 / (len + 4);
        10 * on_heap > 11 * usize::from(filled(len, Reserve::OneRow).page().lines())
    };
    assert_eq!(Vec::from_iter((24..=504).step_by(8).filter(adds_more)), [0; 0]);
}

#[test]
fn a_fillfactor_leaves_its_share_of_the_page() {
    let rows = |percent| filled(128, Reserve::Fillfactor(percent)).page().lines();
    assert_eq!([100, 85, 50, 10].map(rows), [61, 52, 30, 5]);
}

#[test]
fn an_empty_page_takes_the_largest_row_whatever_the_reserve() {
    for reserve in [Reserve::OneRow, Reserve::Fillfactor(10)] {
        assert_eq!(filled(MAX_ROW_SIZE, reserve).page().lines(), 1);
        assert!(Space::of(&Sheet::new().page()).unwrap().advertised() >= reserve.needed(MAX_ROW_SIZE));
    }
    assert_eq!(Sheet::new().insert(10, &body(MAX_ROW_SIZE + 1)), None);
}

#[test]
fn line_pointers_run_out_before_bytes_do() {
    let mut sheet = filled(24, Reserve::NONE);
    (1..=200).for_each(|line| sheet.delete(11, line));
    sheet.prune(&Xacts::default(), 12, true);
    assert_eq!((sheet.page().lines(), Space::exact(&sheet.page()).unwrap().total()), (MAX_LINES, 0));
}

#[test]
fn a_row_takes_the_smallest_hole_that_holds_it() {
    let mut sheet =
        with_holes(&[(400, true), (32, false), (96, true), (32, false), (200, true), (32, false)]);
    let line = sheet.insert(12, &body(200)).unwrap();
    assert_eq!((line, sheet.row(line).offset.get()), (1, SPECIAL - 760));
}

/// Updates random rows of a page that inserts have filled, pruning when it is crowded. Returns
/// how many had to leave it.
fn rows_displaced(seed: u32, len: usize, updates: usize) -> usize {
    let mut sheet = filled(len, Reserve::OneRow);
    let mut lines: Vec<_> = (1..=sheet.page().lines()).map(Some).collect();
    for (xid, choice) in (20..).zip(noise(seed, updates)) {
        let row = usize::from(choice) % lines.len();
        let Some(line) = lines[row] else { continue };
        lines[row] = sheet.update(xid, line, &noise(xid, len - HEADER_SIZE));
        if lines[row].is_none() {
            sheet.delete(xid, line);
        }
        if lines[row]
            .is_none_or(|new| Space::of(&sheet.page()).unwrap().is_crowded(&sheet.page(), new, [len; 2]))
        {
            sheet.prune(&Xacts::default(), xid + 1, true);
        }
    }
    lines.iter().filter(|line| line.is_none()).count()
}

/// The exceptions fill a page so nearly that room for all their redirects would cost a second row.
#[test]
fn the_default_reserve_keeps_updates_on_their_page() {
    for len in (56..=2024).step_by(8) {
        let updates = 4 * usize::from(filled(len, Reserve::OneRow).page().lines());
        let expected = usize::from([384, 424, 448, 504].contains(&len));
        assert_eq!(rows_displaced(len as u32, len, 4), 0, "rows of {len} bytes");
        assert_eq!(rows_displaced(len as u32, len, updates), expected, "rows of {len} bytes");
    }
}

#[test]
fn overlapping_rows_are_damage() {
    for offset in [SPECIAL - 64, SPECIAL - 72, SPECIAL - 120] {
        let mut sheet = with_holes(&[(64, false), (64, false)]);
        sheet.set_pointer(2, 1, offset as u32, 64);
        assert_eq!(Space::exact(&sheet.page()).err(), Some(Damage::Overlap(2)));
    }
}

/// As [`rows_displaced`], for rows that keep their sizes, which differ by up to a fifth.
fn mixed_rows_displaced(seed: u32, epoch: Epoch) -> usize {
    let (mut sheet, mut rows) = (Sheet::new(), Vec::new());
    sheet.epoch = epoch;
    for len in noise(seed, 40).into_iter().map(|byte| 400 + usize::from(byte) / 3) {
        if Space::of(&sheet.page()).unwrap().admits_on(&sheet.page(), len, Reserve::OneRow) {
            rows.push((sheet.insert(10, &body(len)).unwrap(), len));
        }
    }
    let mut displaced = 0;
    for (xid, choice) in (20..).zip(noise(seed + 1, 40)) {
        let row = usize::from(choice) % rows.len();
        let (line, len) = rows[row];
        let Some(new) = sheet.update(xid, line, &body(len)) else {
            displaced += 1;
            sheet.delete(xid, rows.swap_remove(row).0);
            sheet.prune(&Xacts::default(), xid + 1, true);
            continue;
        };
        rows[row].0 = new;
        let space = Space::of(&sheet.page()).unwrap();
        if space.is_crowded(&sheet.page(), new, [len; 2]) {
            sheet.prune(&Xacts::default(), xid + 1, true);
        }
    }
    displaced
}

#[test]
fn going_home_keeps_mixed_sizes_on_their_page_unless_it_is_busy() {
    let displaced = |epoch| (0..200).map(|seed| mixed_rows_displaced(seed, epoch)).sum::<usize>();
    let (cold, busy) = (displaced(Epoch::default()), displaced(Epoch { redo: 1, first_xid: Xid(20) }));
    // Of 40 updates on each of 200 pages.
    assert!(
        cold <= 80 && (cold..=2 * 200).contains(&busy),
        "{cold} rows left cold pages, and {busy} busy ones"
    );
}
