//! Each kind of damage is found at its line, and discarding that line leaves a sound page.

use crate::support::sheet::Sheet;
use crate::support::xacts::Xacts;
use wal_delta_storage::ids::{Line, MultiId, Xid};
use wal_delta_storage::mvcc::xact::Fate;
use wal_delta_storage::page::map::{ALL_FROZEN, ALL_VISIBLE};
use wal_delta_storage::page::{Damage, Flag, Pointer};
use wal_delta_storage::row::columns::Layout;
use wal_delta_storage::row::columns::Misfit;
use wal_delta_storage::row::{Header, info, info2};
use wal_delta_storage::upkeep::rebuild::without_line;
use wal_delta_storage::upkeep::verify::{Fault, Finding, IdRange, Verifier};

const IDS: IdRange =
    IdRange { oldest_xid: Xid(10), next_xid: Xid(100), oldest_multi: MultiId(1), next_multi: MultiId(1) };
const LAYOUTS: [Layout; 3] =
    [Layout { len: 1, align: 1 }, Layout { len: 1, align: 1 }, Layout { len: -1, align: 4 }];
/// Padding, two bytes, and a varlena of two.
const BODY: &[u8] = b"\0ab\x07cd";
const FAILED: u32 = 66;

fn xacts() -> Xacts {
    Xacts::with([(FAILED, Fate::Aborted)])
}

fn faults(sheet: &Sheet, bits: u8) -> Vec<Finding> {
    Verifier { xacts: &xacts(), ids: IDS, layouts: &LAYOUTS }.faults(&sheet.bytes, bits)
}

/// Line 1 redirects to the chain 3, 4, 5. Line 2 stands alone, and line 6 is its failed update.
fn chains() -> Sheet {
    let mut sheet = Sheet::new();
    (0..2).for_each(|_| _ = sheet.insert(10, BODY));
    [(20, 1), (30, 3), (40, 4)].into_iter().for_each(|(xid, line)| _ = sheet.update(xid, line, BODY));
    sheet.prune(&xacts(), 21, true);
    sheet.update(FAILED, 2, BODY);
    sheet.edit(2, |row| row.infomask |= info::XMAX_INVALID);
    assert_eq!(sheet.pointers()[0], Pointer::Redirect(3));
    sheet
}

fn discarded(sheet: &Sheet, line: Line) -> Sheet {
    Sheet { bytes: without_line(&sheet.page(), line, &IDS, &xacts()).unwrap(), ..Sheet::new() }
}

#[track_caller]
fn assert_found(sheet: &Sheet, line: Line, fault: Fault) {
    let found = faults(sheet, 0);
    assert!(found.contains(&(Some(line), fault)), "{found:?}");
    assert_eq!(faults(&discarded(sheet, line), 0), []);
}

fn edited(line: Line, edit: impl FnOnce(&mut Header)) -> Sheet {
    let mut sheet = chains();
    sheet.edit(line, edit);
    sheet
}

#[test]
fn a_sound_page_has_no_fault() {
    assert_eq!(faults(&chains(), 0), []);
    assert_eq!(faults(&Sheet { bytes: Box::new([0; 8192]), ..Sheet::new() }, 0), []);
}

#[test]
fn ids_outside_the_range_are_found_without_asking_about_them() {
    for xid in [9, 100, u32::MAX] {
        let fault = Fault::Xid { field: "xmax", xid: Xid(xid), oldest: Xid(10), next: Xid(100) };
        assert_found(&edited(4, |row| row.raw_xmax = xid), 4, fault);
    }
    let sheet = edited(3, |row| row.infomask |= info::XMAX_IS_MULTI);
    assert_found(&sheet, 3, Fault::Multi { multi: MultiId(30), oldest: MultiId(1), next: MultiId(1) });
    assert_eq!(IDS.check_page(sheet.page()), Err(Damage::Transaction(3)));
}

#[test]
fn the_range_may_wrap_around() {
    let ids = IdRange { oldest_xid: Xid(u32::MAX - 5), next_xid: Xid(10), ..IDS };
    let holds = |xid| ids.check(&Header { raw_xmin: Xid(xid), ..Header::default() }).is_ok();
    assert_eq!([u32::MAX - 6, u32::MAX - 5, 9, 10].map(holds), [false, true, true, false]);
}

#[test]
fn hints_must_agree_with_the_commit_log() {
    assert_found(&edited(6, |row| row.infomask |= info::XMIN_COMMITTED), 6, Fault::Hint("xmin"));
    assert_found(&edited(4, |row| row.infomask |= info::XMAX_INVALID), 4, Fault::Hint("xmax"));
}

#[test]
fn rows_must_fit_the_columns() {
    assert_found(&edited(2, |row| row.infomask2 += 1), 2, Misfit::Shape.into());
    for first_byte in [0x09, 0x01] {
        let mut sheet = chains();
        let at = sheet.row(2).offset.get() + 26;
        sheet.bytes[at] = first_byte;
        assert_found(&sheet, 2, Misfit::Column(3).into());
        assert_eq!(faults(&sheet, 0)[0], (None, Damage::Digest.into()));
        assert_eq!(IDS.check_page(sheet.page()), Err(Damage::Digest));
    }
}

#[test]
fn broken_pointers_and_chains_are_found() {
    let with_pointer = |line, state, offset, len| {
        let mut sheet = chains();
        sheet.set_pointer(line, state, offset, len);
        sheet
    };
    assert_found(&with_pointer(4, 1, 8180, 100), 4, Damage::Pointer(4).into());
    let over_line_2 = with_pointer(6, 1, chains().row(2).offset.get() as u32, 29);
    assert_found(&over_line_2, 6, Damage::Overlap(6).into());
    assert_found(&with_pointer(1, 2, 2, 0), 1, Fault::Redirect);
    assert_found(&with_pointer(1, 2, 30000, 0), 1, Fault::Redirect);
    assert_found(&with_pointer(6, 2, 4, 0), 4, Fault::Shared);
    assert_found(&edited(4, |row| row.set_flag2(info2::HOT_UPDATED, false)), 5, Fault::Orphan);
    let looped = edited(5, |row| {
        (row.raw_xmax, row.ctid.line) = (20, 3);
        row.infomask &= !info::XMAX_INVALID;
        row.set_flag2(info2::HOT_UPDATED, true);
    });
    assert_found(&looped, 3, Fault::Shared);
}

#[test]
fn discarding_any_line_of_a_chain_keeps_every_other_version() {
    let lines = |sheet: &Sheet| sheet.page().rows().map(|stored| stored.unwrap().line).collect::<Vec<_>>();
    for line in 1..=6 {
        let after = discarded(&chains(), line);
        assert_eq!((faults(&after, 0), after.page().pointer(line)), (vec![], Pointer::Dead));
        assert_eq!(lines(&after), (2..=6).filter(|&other| other != line).collect::<Vec<_>>());
    }
}

#[test]
fn the_map_may_claim_less_than_is_true_but_not_more() {
    let is_wrong = |sheet: &Sheet, bits| matches!(faults(sheet, bits)[..], [(None, Fault::Map(_))]);
    let all = |sheet: &Sheet| {
        [0, ALL_VISIBLE, ALL_FROZEN, ALL_VISIBLE | ALL_FROZEN].map(|bits| is_wrong(sheet, bits))
    };
    let mut sheet = Sheet::new();
    sheet.insert(10, BODY);
    assert_eq!(all(&sheet), [false, true, true, true]);
    sheet.change(|page| page.page.set_flag(Flag::AllVisible, true));
    assert_eq!(all(&sheet), [false, false, true, true]);
    let offset = sheet.row(1).offset;
    sheet.change(|page| page.edit_header(offset, |row| row.infomask |= info::FROZEN).unwrap());
    assert_eq!(all(&sheet), [false, false, true, false]);
    sheet.delete(20, 1);
    assert_eq!(all(&sheet), [true; 4]);
}

#[test]
fn a_borrowed_row_neither_lends_nor_is_folded() {
    for (first, second, expected) in [
        (info2::FOLDED, info2::BORROWED, None),
        (info2::UNSETTLED, 0, Some("folded")),
        (info2::BORROWED, info2::BORROWED, Some("the source of another")),
    ] {
        let mut sheet = Sheet::new();
        sheet.insert(10, BODY);
        sheet.update(11, 1, BODY);
        for (offset, bits) in [(sheet.row(1).offset, first), (sheet.row(2).offset, second)] {
            sheet.change(|page| page.edit_header(offset, |row| row.infomask2 |= bits).unwrap());
        }
        assert_eq!(faults(&sheet, 0), Vec::from_iter(expected.map(|what| (Some(1), Fault::Borrowed(what)))));
    }
}
