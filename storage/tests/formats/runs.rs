//! The quick way in which a load's equal rows are placed, logged and stored.

use crate::support::sheet::{BLOCK, Sheet};
use proptest::prelude::*;
use wal_delta_storage::delta::Encoder;
use wal_delta_storage::ids::{Tid, Xid};
use wal_delta_storage::page::space::{Reserve, Space};
use wal_delta_storage::page::{Flag, Page, PageMut};
use wal_delta_storage::row::{HEADER_SIZE, Header, Row, info};
use wal_delta_storage::wal::record::{InsertFlags, InsertWriter, Kind};

const XID: Xid = Xid(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Oddity {
    Longer,
    Compressible,
    OtherShape,
}

fn row(seed: usize, len: usize, oddity: Option<Oddity>) -> Vec<u8> {
    let mut head = [0; HEADER_SIZE];
    let shape = if oddity == Some(Oddity::OtherShape) { info::HAS_VARWIDTH } else { 0 };
    Header::with_shape(2, shape).write(&mut head);
    let body = (0..len + usize::from(oddity == Some(Oddity::Longer))).map(|at| (seed + at) as u8);
    head.into_iter()
        .chain(body.map(|byte| if oddity == Some(Oddity::Compressible) { 0 } else { byte }))
        .collect()
}

/// Offers `offered` of the rows as a run, and the rest one by one. Returns the payload, the run's length, and how
/// many rows the page took in all.
fn load(page: Page<'_>, rows: &[Row<'_>], offered: usize, reserve: Reserve) -> (Vec<u8>, usize, usize) {
    let (mut space, mut payload) = (Space::of(&page).unwrap(), Vec::new());
    let mut writer = InsertWriter::new(&mut payload, BLOCK, XID, InsertFlags::default());
    let run = writer.push_run(space.run(&page, rows[0].bytes().len(), reserve), &rows[..offered]);
    space.take_run(run);
    let mut stored = run.places().len();
    while let Some(row) = rows.get(stored).filter(|row| space.admits_on(&page, row.bytes().len(), reserve)) {
        writer.push_new(space.take(&page, row.bytes().len()).unwrap(), *row, &mut Encoder::default());
        stored += 1;
    }
    writer.finish();
    (payload, run.places().len(), stored)
}

#[test]
fn a_run_fills_an_empty_page() {
    let row = row(0, 9, None);
    let (_, in_run, stored) = load(Sheet::new().page(), &[Row::new(&row).unwrap(); 300], 300, Reserve::NONE);
    assert_eq!((in_run, stored), (226, 226));
}

proptest! {
    #[test]
    fn a_run_gives_the_record_and_rows_that_single_rows_do(
        earlier in prop::collection::vec((1..400usize, prop::bool::weighted(0.1)), 0..4),
        len in prop_oneof![1..20usize, 1..3000usize],
        count in 1..320usize,
        odd_one in prop_oneof![0..4usize, 0..600usize],
        oddity in prop::sample::select(&[Oddity::Longer, Oddity::Compressible, Oddity::OtherShape]),
        reserve in prop_oneof![Just(Reserve::OneRow), (10..=100u8).prop_map(Reserve::Fillfactor)],
    ) {
        let mut sheet = Sheet::new();
        for (len, freed) in earlier {
            let line = sheet.insert(9, &vec![1; len]).unwrap();
            if freed {
                sheet.set_pointer(line, 0, 0, 0);
                PageMut(&mut sheet.bytes).set_flag(Flag::Holes, true);
            }
        }
        let rows: Vec<_> = (0..count).map(|index| row(index, len, (index == odd_one).then_some(oddity))).collect();
        let rows: Vec<_> = rows.iter().map(|row| Row::new(row).unwrap()).collect();
        let (payload, _, stored) = load(sheet.page(), &rows, count, reserve);
        prop_assert_eq!(&payload, &load(sheet.page(), &rows, 0, reserve).0);

        sheet.apply(Kind::Insert, XID.0, payload);
        let found: Vec<_> = sheet.page().rows().flatten().filter(|it| it.row.header().raw_xmin == XID).collect();
        prop_assert_eq!(found.len(), stored);
        for (found, row) in found.iter().zip(&rows) {
            let header = Header { raw_xmin: XID, ctid: Tid { block: BLOCK, line: found.line }, ..row.header() };
            prop_assert_eq!((found.row.header(), found.row.body()), (header, row.body()));
        }
    }
}
