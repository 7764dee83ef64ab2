//! Each kind of record: its exact bytes or size, and that it reads back as written.

use crate::support::sheet::{BLOCK, Sheet, header, noise};
use crate::support::xacts::Xacts;
use proptest::prelude::*;
use wal_delta_storage::ids::{Offset, Tid, Xid};
use wal_delta_storage::mvcc::freeze::Freeze;
use wal_delta_storage::page::{Form, MAX_LINES, Pointer};
use wal_delta_storage::row::{HEADER_SIZE, Header, Xmax, info, info2};
use wal_delta_storage::upkeep::prune::Pruning;
use wal_delta_storage::wal::record::{
    Basis, CleanupPlan, Identity, InsertFlags, Kind, Link, Logged, Mark, Record, RecordError, Restate,
    Settle, UpdatePlan,
};

const SHARED: Xmax =
    Xmax { raw: 0x0403_0201, bits: info::XMAX_IS_MULTI | info::EXCLUSIVE_LOCK, keys_updated: true };

fn last(sheet: &Sheet) -> Record<'_> {
    Record::decode(sheet.log.last().unwrap().0, sheet.last_payload()).unwrap()
}

fn one_row(body: &[u8]) -> Sheet {
    let mut sheet = Sheet::new();
    sheet.insert(10, body).unwrap();
    sheet
}

fn place(line: u32, offset: u32, rest: u32) -> [u8; 4] {
    (line | (offset / 8) << 9 | rest << 19).to_le_bytes()
}

#[test]
fn kinds_have_their_numbers() {
    let names = Kind::ALL.map(|kind| kind.name().to_str().unwrap()).join(" ");
    assert_eq!(names, "INSERT UPDATE DELTA DELETE LOCK CONFIRM ABANDON CLEANUP RESTATE IMAGE");
    let written = Kind::ALL.map(|kind| kind.info() >> 4);
    assert_eq!(written, [0, 10, 11, 3, 4, 5, 6, 7, 8, 9]);
    for (number, kind) in (0..).zip(Kind::ALL) {
        assert_eq!([number << 4 | 0x0f, kind.info()].map(Kind::from_info), [Ok(kind); 2]);
    }
    assert_eq!(Kind::from_info(13 << 4), Err(RecordError::UnknownKind(13)));
}

#[test]
fn a_payload_is_followed_by_the_digest_or_in_heap_form_by_the_kind() {
    let sheet = one_row(b"\0abcd");
    let record = last(&sheet);
    let parsed = |info, tail: &[u8]| {
        let data = [sheet.last_payload(), tail].concat();
        Logged::parse(info, &data).map(|logged| (logged.record == record, logged.form, logged.digest))
    };
    assert_eq!(parsed(0, &[1, 2]), Ok((true, Form::Current, Some(0x0201))));
    assert_eq!(parsed(12 << 4, &[0]), Ok((true, Form::Heap, None)));
    assert_eq!(parsed(12 << 4, &[10]), Err(RecordError::UnknownKind(10)));
}

#[test]
fn format_version_1_has_its_digests_within() {
    let row = [&place(1, 8152, 28)[..], &[3, 0], b"\0abcd"].concat();
    for (number, data, digest) in [
        (0, [&[0b11, 1, 2][..], &row].concat(), Some(0x0201)),
        (1, [&[0xfb, 3, 1, 2][..], &row].concat(), Some(0x0201)),
        (3, [&place(1, 8152, 1)[..], &[9, 0, 0, 0, 0]].concat(), None),
        (6, [&place(1, 8152, 0)[..], &[1, 2]].concat(), Some(0x0201)),
        (7, vec![0b11, 9, 0, 0, 0, 1, 2], Some(0x0201)),
        (7, vec![0], None),
    ] {
        let logged = Logged::parse(number << 4, &data).unwrap();
        assert_eq!((logged.kind as u8, logged.form, logged.digest), (number, Form::First, digest));
        assert_eq!(logged.record.needs_cleanup_lock(), number == 7 && digest.is_some());
    }
}

#[test]
fn an_insert_is_seven_bytes_and_the_body() {
    let sheet = one_row(b"\0abcd");
    assert_eq!(sheet.last_payload(), [&[0x83][..], &place(1, 8152, 28), &[3, 0], b"\0abcd"].concat());
    assert_eq!(last(&sheet).to_string(), "rows: 1, line: 1, offset: 8152, length: 28, raw: 5");
}

#[test]
fn padding_shrinks_in_an_insert() {
    let body = [&b"\0abcd"[..], &[b' '; 200]].concat();
    let sheet = one_row(&body);
    assert_eq!(sheet.row(1).row.body(), body);
    assert!(sheet.last_payload().len() <= 7 + 2 + 5 + 8, "{:?}", sheet.last_payload());
}

#[test]
fn each_insert_flag_has_its_bit() {
    for bit in 2..7 {
        let [frozen, speculative, decoded, toast, continued] = [2, 3, 4, 5, 6].map(|own| own == bit);
        let flags = InsertFlags { frozen, speculative, decoded, toast, continued };
        let mut header = header(10);
        header.infomask |= if frozen { info::FROZEN } else { 0 };
        let mut sheet = Sheet::new();
        sheet.insert_as(10, flags, &header, b"x").unwrap();
        assert_eq!((sheet.last_payload()[0], sheet.last_payload().len()), (0x83 | 1 << bit, 8));
        assert!(matches!(last(&sheet), Record::Insert(insert) if insert.flags == flags));
        assert_eq!(sheet.row(1).row.header().is_frozen(), frozen);
    }
}

#[test]
fn a_rewritten_row_adds_its_xmin_or_its_header_without_the_command() {
    let extra = |header: Header| {
        let mut sheet = Sheet::new();
        sheet.insert_as(10, InsertFlags::default(), &header, b"x").unwrap();
        assert_eq!(
            sheet.row(1).row.header(),
            Header { command: 0, ctid: Tid { block: BLOCK, line: 1 }, ..header }
        );
        sheet.last_payload()[7..].strip_suffix(b"x").unwrap().to_vec()
    };
    let row = Header { command: 9, ..header(0x0403_0201) };
    for (bits, tag) in [(0, 8), (info::XMIN_COMMITTED, 9), (info::FROZEN, 11), (info::UPDATED, 12)] {
        assert_eq!(extra(Header { infomask: row.infomask | bits, ..row }), [tag, 1, 2, 3, 4]);
    }
    let deleted = extra(Header { raw_xmax: 5, infomask: 0, ..row });
    assert_eq!((&deleted[..9], deleted.len()), (&[2, 1, 2, 3, 4, 5, 0, 0, 0][..], 20));
}

#[test]
fn an_update_is_eight_bytes_and_the_body() {
    let mut sheet = one_row(b"\0abcd");
    sheet.update_as(11, 1, b"\0wxyz", |plan| plan.basis = Basis::Nothing).unwrap();
    let first = ((8152u16 / 8) | 0b111 << 10).to_le_bytes();
    assert_eq!(sheet.last_payload(), [&first[..], &place(2, 8120, 28), &[3, 0], b"\0wxyz"].concat());
    assert_eq!(sheet.log[1].0, Kind::Update);

    let (old, new) = (sheet.row(1).row.header(), sheet.row(2).row.header());
    assert_eq!((old.raw_xmax, old.ctid, old.infomask2, old.infomask), (11, new.ctid, 0x4003, 0));
    assert_eq!((new.raw_xmin, new.ctid.line, new.infomask2, new.infomask), (Xid(11), 2, 0x8003, 0x2800));
}

#[test]
fn a_delta_costs_what_changed_and_what_is_unusual() {
    let size = |changed: bool, adjust: fn(&mut UpdatePlan<'_>)| {
        let mut body = noise(1, 1000);
        let mut sheet = one_row(&body);
        body[9] ^= u8::from(changed);
        sheet.update_as(11, 1, &body, adjust).unwrap();
        assert_eq!((sheet.log[1].0, sheet.row(2).row.body()), (Kind::Delta, &body[..]));
        sheet.last_payload().len()
    };
    assert_eq!([false, true].map(|changed| size(changed, |_| {})), [8, 11]);
    assert_eq!(size(false, |plan| plan.new_xmax = Xmax::key_sharer(plan.xid)), 9);
    assert_eq!(size(false, |plan| plan.new_xmax = Xmax::key_sharer(Xid(5))), 14);
    assert_eq!(size(false, |plan| plan.old_xmax = SHARED), 13);
    assert_eq!(size(false, |plan| plan.old_xmax.keys_updated = true), 8);
}

#[test]
fn a_mark_is_nine_bytes_and_any_address() {
    let to = Link::To(Tid { block: 5, line: 6 });
    for (number, link) in (0..).zip([Link::Keep, Link::Own, Link::Moved, to]) {
        let mark = Mark { line: 291, offset: Offset::from_units(1019), xmax: SHARED, link, decoded: true };
        let mut payload = Vec::new();
        mark.encode(&mut payload);
        let address: &[u8] = if link == to { &[0, 0, 5, 0, 6, 0] } else { &[] };
        assert_eq!(
            payload,
            [&place(291, 8152, number | 0b1100)[..], &[1, 2, 3, 4, 0b11010], address].concat()
        );
        assert_eq!(Record::decode(Kind::Delete, &payload), Ok(Record::Delete(mark)));
        assert_eq!(Record::decode(Kind::Lock, &payload), Ok(Record::Lock(mark)));
    }
}

#[test]
fn settling_is_four_bytes_and_restating_two_and_the_body() {
    let offset = Offset::from_units(1019);
    let (settle, mut payload) = (Settle { line: 2, offset, decoded: true }, Vec::new());
    settle.encode(&mut payload);
    assert_eq!(payload, place(2, 8152, 0b11));
    assert_eq!(Record::decode(Kind::Confirm, &payload), Ok(Record::Confirm(settle)));
    assert_eq!(Record::decode(Kind::Abandon, &payload), Ok(Record::Abandon(settle)));

    let restate = Restate { offset, body: b"body" };
    assert_eq!(restate.parts(), ([0xfb, 3], &b"body"[..]));
    assert_eq!(Record::decode(Kind::Restate, b"\xfb\x03body"), Ok(Record::Restate(restate)));
}

#[test]
fn pruning_after_one_update_is_nine_bytes() {
    let mut sheet = one_row(b"first");
    for (xid, unused, upper) in [(11u8, 0, &[][..]), (12, 2, &8152u16.to_le_bytes())] {
        let to = sheet.update(xid.into(), u16::from(xid) - 10, b"later").unwrap();
        sheet.prune(&Xacts::default(), 20, true);
        let head = [if upper.is_empty() { 0b110_0001 } else { 0b110_1001 }, xid, 0, 0, 0];
        let step = (2 | 1 << 2 | u32::from(to) << 11 | unused << 20).to_le_bytes();
        assert_eq!(sheet.last_payload(), [&head[..], upper, &step].concat());
        assert!(last(&sheet).needs_cleanup_lock());
    }
    assert_eq!(sheet.log[2].2.len(), 9);
}

#[test]
fn a_run_of_32_lines_is_two_bytes() {
    let mut sheet = Sheet::new();
    for line in 1..=40 {
        sheet.insert(10, b"x").unwrap();
        sheet.delete(11, line);
    }
    sheet.prune(&Xacts::default(), 20, true);
    let runs = |tag: u16| [tag | 1 << 2 | 31 << 11, tag | 33 << 2 | 7 << 11].map(u16::to_le_bytes).concat();
    assert_eq!(sheet.last_payload()[7..], runs(1));
    sheet.prune(&Xacts::default(), 20, false);
    assert_eq!(sheet.last_payload(), [&[0b10_0100, 1, 0][..], &runs(0)].concat());
    assert!(!last(&sheet).needs_cleanup_lock());
}

#[test]
fn freezing_is_two_bytes_a_row_and_any_new_xmax() {
    for (form, xmax, extra) in
        [(0, None, &[][..]), (1, Some(Xmax::NONE), &[]), (2, Some(SHARED), &[1, 2, 3, 4, 0b11010])]
    {
        let (mut sheet, mut payload) = (one_row(b"x"), Vec::new());
        sheet.mark(Kind::Lock, 1, Xmax::key_sharer(Xid(5)), Link::Own);
        let freezes = &[(sheet.row(1).offset, Freeze { xmin: true, xmax })];
        CleanupPlan {
            block: 7,
            moves: &[],
            page: sheet.page(),
            pruning: &Pruning::default(),
            freezes,
            horizon: Xid(10),
            trim_lines: true,
        }
        .encode(&mut payload);
        let step = (3 | (8160u16 / 8) << 2 | 1 << 12 | form << 13).to_le_bytes();
        assert_eq!(payload, [&[0x21, 10, 0, 0, 0][..], &step, extra].concat());
        sheet.apply(Kind::Cleanup, 0, payload);
        let header = sheet.row(1).row.header();
        assert_eq!((header.is_frozen(), header.xmax()), (true, xmax.unwrap_or(Xmax::key_sharer(Xid(5)))));
    }
}

#[test]
fn spare_bits_spare_bytes_and_places_off_the_page_are_refused() {
    let mark = |place: [u8; 4], rest: &[u8]| [&place[..], &[1, 0, 0, 0], rest].concat();
    for (kind, payload, error) in [
        (Kind::Cleanup, vec![0x22], RecordError::UnknownFlag),
        (Kind::Cleanup, vec![0x30], RecordError::Length),
        (Kind::Cleanup, vec![0x30, 0, 0, 0, 0, 0, 0, 0, 0x80], RecordError::Length),
        (Kind::Restate, vec![0, 4], RecordError::UnknownFlag),
        (Kind::Lock, mark(place(1, 64, 16), &[0]), RecordError::UnknownFlag),
        (Kind::Lock, mark(place(1, 64, 0), &[0x20]), RecordError::UnknownFlag),
        (Kind::Lock, mark(place(1, 64, 0), &[0, 0]), RecordError::Length),
        (Kind::Lock, mark(place(1, 64, 0), &[]), RecordError::Length),
        (Kind::Image, vec![0], RecordError::Length),
        (Kind::Lock, mark(place(0, 64, 0), &[0]), RecordError::OutOfBounds),
        (Kind::Lock, mark(place(292, 64, 0), &[0]), RecordError::OutOfBounds),
        (Kind::Update, [&[0; 2][..], &place(1, 8168, 25)].concat(), RecordError::OutOfBounds),
        (Kind::Update, [&[0; 2][..], &place(1, 24, 25)].concat(), RecordError::OutOfBounds),
        (Kind::Cleanup, vec![0b1000, 8, 0x20], RecordError::OutOfBounds),
    ] {
        assert_eq!(Record::decode(kind, &payload), Err(error), "{kind:?} {payload:?}");
    }
}

#[test]
fn an_identity_with_too_many_columns_for_its_header_is_refused() {
    let accepted = |columns: u16| {
        let with_nulls = columns | 1 << 11;
        Identity::decode(&[&with_nulls.to_le_bytes()[..], &[0; 300]].concat()).is_ok()
    };
    assert_eq!([1664, 1665, 1801, 2047].map(accepted), [true, false, false, false]);
}

proptest! {
    /// A table rewrite inserts rows with headers of their own.
    #[test]
    fn any_header_survives_an_insert(bytes: [u8; HEADER_SIZE]) {
        let header = Header { data_at: 24, command: 0, ..Header::from_bytes(&bytes) };
        let mut sheet = Sheet::new();
        sheet.insert_as(10, InsertFlags::default(), &header, b"x").unwrap();
        prop_assert_eq!(sheet.row(1).row.header(), Header { infomask2: header.infomask2 & !info2::UNSETTLED, ..header });
        prop_assert_eq!((sheet.last_payload().len(), sheet.page().check_digest()), (8 + 20, Ok(())));
    }

    #[test]
    fn any_xmax_survives_an_update(raw in [1..30u32, 1..30u32], bits: [u16; 2], keys_updated: [bool; 2]) {
        let [old, new] = [0, 1].map(|i| Xmax { raw: raw[i], bits: bits[i] & Xmax::BITS, keys_updated: keys_updated[i] });
        let mut sheet = one_row(b"x");
        sheet.update_as(11, 1, b"y", |plan| (plan.old_xmax, plan.new_xmax) = (old, new)).unwrap();
        prop_assert_eq!([1, 2].map(|line| sheet.row(line).row.header().xmax()), [old, new]);
        prop_assert_eq!(sheet.row(1).row.header().ctid, Tid { block: BLOCK, line: 2 });
    }

    #[test]
    fn any_new_line_pointers_survive_a_cleanup(runs in prop::collection::vec((0..4u8, prop_oneof![1..3usize, 1..80usize]), 0..40)) {
        let mut sheet = Sheet::new();
        while sheet.insert(10, b"x").is_some() {}
        let (mut expected, mut pruning, mut payload) = (sheet.pointers(), Pruning::default(), Vec::new());
        for (line, choice) in (1..=MAX_LINES).zip(runs.into_iter().flat_map(|(choice, len)| vec![choice; len])) {
            let choices = [Pointer::Unused, Pointer::Dead, Pointer::Redirect(MAX_LINES + 1 - line)];
            if let Some(&pointer) = choices.get(usize::from(choice)) {
                pruning.changes.push((line, pointer));
                expected[usize::from(line) - 1] = pointer;
            }
        }
        CleanupPlan { block: 7, moves: &[], page: sheet.page(), pruning: &pruning, freezes: &[], horizon: Xid::INVALID, trim_lines: false }
            .encode(&mut payload);
        sheet.apply(Kind::Cleanup, 0, payload);
        prop_assert_eq!(sheet.pointers(), expected);
    }
}
