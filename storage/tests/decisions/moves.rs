//! Borrowing, folding and joining holes.

use crate::support::sheet::{BLOCK, Sheet, noise};
use crate::support::xacts::Xacts;
use proptest::prelude::*;
use wal_delta_storage::ids::{Line, Xid};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::page::space::{Reserve, Space};
use wal_delta_storage::page::{Editor, Form, Pointer};
use wal_delta_storage::row::{Command, HEADER_SIZE, Xmax, info, info2};
use wal_delta_storage::upkeep::moves::Room;
use wal_delta_storage::wal::apply::{Origin, apply};
use wal_delta_storage::wal::record::{Basis, Kind, Link, Record};

const LENT: Basis = Basis::Lent { recent: false };

fn edited(len: usize) -> Vec<u8> {
    let mut body = noise(1, len);
    body[9] ^= 1;
    body
}

/// A row of 1000 bytes on line 1, and its version by transaction 11 on line 2.
fn borrowed() -> Sheet {
    let mut sheet = Sheet::new();
    sheet.insert(10, &noise(1, 1000));
    sheet.update_as(11, 1, &edited(1000), |plan| plan.basis = LENT);
    assert_eq!((state(&sheet, 2), sheet.last_payload().len()), (info2::BORROWED, 11));
    sheet
}

fn state(sheet: &Sheet, line: Line) -> u16 {
    sheet.row(line).row.header().infomask2 & info2::UNSETTLED
}

#[test]
fn a_fold_is_eleven_bytes_and_what_changed() {
    let mut sheet = borrowed();
    let home = sheet.row(1).offset;
    sheet.prune(&Xacts::default(), 20, true);
    assert_eq!(
        (sheet.row(2).offset, sheet.row(2).row.body(), state(&sheet, 2)),
        (home, &edited(1000)[..], info2::FOLDED)
    );
    let place = (2 | home.units() << 9 | 1023 << 19).to_le_bytes();
    let fold = [&[12, 0, 0b110][..], &place, &[3, 0x40, 3, 0], &[9, 1, edited(1000)[9]]].concat();
    assert_eq!(sheet.last_payload()[7..21], fold);
}

#[test]
fn a_fresh_row_returns_in_eight_bytes_with_its_redirect() {
    let mut sheet = Sheet::new();
    sheet.epoch = Epoch { redo: 1, first_xid: Xid(10) };
    // No hole that the two versions leave would take one of the longest rows.
    [1000, 1800, 1100, 1800].into_iter().for_each(|len| _ = sheet.insert(10, &noise(1, len)));
    let homes = [1, 3].map(|line| sheet.row(line).offset);
    sheet.update_as(11, 1, &edited(1000), |_| {});
    sheet.update_as(11, 3, &edited(1100), |_| {});
    let sources = [5, 6].map(|line| sheet.row(line).offset);
    sheet.prune(&Xacts::default(), 20, true);
    assert_eq!([sheet.pointers()[0], sheet.pointers()[2]], [Pointer::Redirect(5), Pointer::Redirect(6)]);
    assert_eq!([5, 6].map(|line| sheet.row(line).offset), homes);
    assert_eq!([sheet.row(5).row.body(), sheet.row(6).row.body()], [edited(1000), edited(1100)]);
    let words = [
        5 | homes[0].units() << 9 | 1023 << 19,
        sources[0].units() | 1 << 10 | 1 << 31,
        6 | homes[1].units() << 9 | 1123 << 19,
        sources[1].units() | 3 << 10,
    ];
    assert_eq!(sheet.last_payload()[7..], words.map(u32::to_le_bytes).concat());
}

#[test]
fn a_fold_keeps_what_only_the_primary_has() {
    let mut sheet = borrowed();
    sheet.mark(Kind::Delete, 2, Xmax::writer(Xid(30), true), Link::Own);
    sheet.edit(2, |header| {
        header.set_command(Command { id: 77, combo: true });
        header.infomask |= info::XMIN_COMMITTED;
    });
    let mut expected = sheet.row(2).row.header();
    expected.infomask2 ^= info2::UNSETTLED;
    sheet.prune(&Xacts::with([(30, Fate::Running)]), 20, true);
    assert_eq!(sheet.row(2).row.header(), expected);
}

/// B4. Replay rebuilds a borrowed row wrongly once its source's place has been reused, and a fold onto it would
/// keep those bytes.
#[test]
fn no_fold_goes_onto_a_borrowed_row() {
    let mut sheet = Sheet::new();
    (1..=2).for_each(|seed| _ = sheet.insert(10, &noise(seed, 1000)));
    let checkpoint = sheet.log.len();
    sheet.delete(11, 2);
    // The last version is too long for the first one's place, but would fit at the borrowed one's.
    sheet.update_as(11, 1, &edited(1000), |plan| plan.basis = LENT);
    sheet.update_as(12, 3, &noise(1, 1010), |plan| plan.basis = Basis::Nothing);
    sheet.update_as(13, 4, &edited(1010), |plan| plan.basis = LENT);
    assert_eq!([3, 4, 5].map(|line| state(&sheet, line)), [info2::BORROWED, 0, info2::BORROWED]);
    sheet.prune(&Xacts::default(), 20, true);
    assert_eq!(state(&sheet, 5), info2::FOLDED);
    while sheet.insert(20, &noise(3, 100)).is_some() {}

    for (kind, xid, payload) in &sheet.log[checkpoint..] {
        let origin = Origin { xid: *xid, block: BLOCK, ..Origin::default() };
        let mut page = Editor::blind(&mut sheet.bytes, Form::Current);
        apply(&Record::decode(*kind, payload).unwrap(), origin, &mut page, None).unwrap();
    }
    assert!(sheet.row(5).row.body() == edited(1010), "replay has changed the folded row");
}

#[test]
fn only_a_row_that_is_not_borrowed_lends_and_only_on_its_page() {
    let (mut sheet, epoch) = (borrowed(), Epoch { redo: 1, first_xid: Xid(11) });
    let basis = |sheet: &Sheet, line, forms| Basis::of(epoch, &sheet.row(line).row.header(), forms);
    let (same, other) = ((Form::Current, None), (Form::Current, Some(Form::Current)));
    assert_eq!([basis(&sheet, 1, same), basis(&sheet, 1, other)], [LENT, Basis::Nothing]);
    assert_eq!([basis(&sheet, 1, (Form::Heap, None)), basis(&sheet, 2, same)], [Basis::Nothing; 2]);
    sheet.prune(&Xacts::default(), 20, true);
    assert_eq!(
        [basis(&sheet, 2, same), basis(&sheet, 2, other)],
        [Basis::Lent { recent: true }, Basis::Nothing]
    );
}

#[test]
fn a_row_that_grows_shifts_or_is_short_is_logged_whole() {
    let shifted = [&noise(1, 1000)[1..], b"x"].concat();
    for (old, new) in [(noise(1, 1000), edited(1010)), (noise(1, 1000), shifted), (noise(1, 20), edited(20))]
    {
        let mut sheet = Sheet::new();
        sheet.insert(10, &old);
        sheet.update_as(11, 1, &new, |plan| plan.basis = LENT);
        assert_eq!((sheet.log[1].0, state(&sheet, 2)), (Kind::Update, 0));
    }
}

#[test]
fn a_source_stays_put_while_holes_are_joined() {
    let mut sheet = Sheet::new();
    (0..5).for_each(|_| _ = sheet.insert(10, &noise(1, 1000)));
    [1, 3, 5].into_iter().for_each(|line| sheet.delete(11, line));
    sheet.update_as(30, 2, &edited(1000), |plan| plan.basis = LENT);
    let place = sheet.pointers()[1];
    sheet.prune_for(Room::ForRow(4000), &Xacts::with([(30, Fate::Running)]), 20, true);
    assert_eq!((sheet.pointers()[1], Space::of(&sheet.page()).unwrap().fits(4000)), (place, true));
}

proptest! {
    #[test]
    fn joining_makes_any_room_that_the_page_advertises(
        rows in prop::collection::vec((1..600usize, any::<bool>()), 1..200),
        first_fresh in 0..200u32,
        len in 24..4000usize,
    ) {
        let mut sheet = Sheet::new();
        sheet.epoch = Epoch { redo: 1, first_xid: Xid(10 + first_fresh) };
        let added: Vec<_> =
            (10..).zip(rows).map_while(|(xid, (len, goes))| Some((sheet.insert(xid, &noise(xid, len))?, goes))).collect();
        added.iter().filter(|row| row.1).for_each(|row| sheet.delete(300, row.0));
        sheet.prune_for(Room::AsItFalls, &Xacts::default(), 400, true);
        let bodies = |sheet: &Sheet| Vec::from_iter(sheet.page().rows().flatten().map(|row| (row.line, row.row.bytes().to_vec())));
        let (before, dead) = (bodies(&sheet), sheet.pointers().contains(&Pointer::Dead));
        if Space::of(&sheet.page()).unwrap().is_in_pieces(len, Reserve::NONE) {
            sheet.prune_for(Room::ForRow(len), &Xacts::default(), 400, true);
            prop_assert_eq!((bodies(&sheet), sheet.pointers().contains(&Pointer::Dead)), (before, dead));
            prop_assert!(sheet.insert(400, &noise(1, len - HEADER_SIZE)).is_some());
        }
    }
}
