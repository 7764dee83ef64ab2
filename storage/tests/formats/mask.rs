//! Masking hides what may differ between primary and standby, and no more.

use crate::support::sheet::{BLOCK, Sheet, noise};
use wal_delta_storage::ids::Tid;
use wal_delta_storage::page::{PAGE_SIZE, PageBytes, map};
use wal_delta_storage::row::info;
use wal_delta_storage::wal::mask::mask;

fn masked(bytes: &PageBytes) -> PageBytes {
    let mut bytes = *bytes;
    mask(&mut bytes, BLOCK);
    bytes
}

fn one_row() -> Sheet {
    let mut sheet = Sheet::new();
    sheet.insert(1000, &noise(1, 10)).unwrap();
    sheet
}

#[test]
fn exactly_the_unlogged_bits_are_hidden() {
    const ROW: usize = 8144;
    let sheet = one_row();
    for (at, bit) in (0..40).chain(ROW - 8..PAGE_SIZE).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let hidden = match at {
            // Heap's two bits for a moved row go with the command field, which they give its meaning.
            ROW..8177 => matches!((at - ROW, bit), (8..12, _) | (20, 5) | (21, 0..4 | 6..8)),
            _ => matches!((at, bit), (0..10 | 20..24 | 28..8184 | 8187 | 8190.., _) | (10, 0..2)),
        };
        let mut changed = *sheet.bytes;
        changed[at] ^= 1 << bit;
        assert_eq!(masked(&changed) == masked(&sheet.bytes), hidden, "bit {bit} of byte {at}");
    }
}

#[test]
fn a_token_is_hidden_and_freezing_is_not() {
    let (mut sheet, plain) = (one_row(), masked(&one_row().bytes));
    sheet.edit(1, |header| header.ctid = Tid::speculative(5));
    assert_eq!(masked(&sheet.bytes), plain);
    sheet.edit(1, |header| header.infomask |= info::FROZEN);
    assert_ne!(masked(&sheet.bytes), plain);
}

#[test]
fn the_bits_of_a_map_page_are_hidden() {
    let mut empty = [0; PAGE_SIZE];
    map::init(&mut empty);
    let mut page = empty;
    page[24..].fill(0xff);
    page[..10].fill(1);
    assert_eq!(masked(&page), empty);
}
