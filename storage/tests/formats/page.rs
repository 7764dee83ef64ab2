//! The page layout, and what readers refuse.

use crate::support::sheet::Sheet;
use wal_delta_storage::ids::Tid;
use wal_delta_storage::page::{self, Damage, PAGE_SIZE, Page, PageMut, Pointer};
use wal_delta_storage::upkeep::rebuild::{all_dead, with_pointers};

fn one_row() -> Sheet {
    let mut sheet = Sheet::new();
    sheet.insert(0x0403_0201, b"\0abcd").unwrap();
    sheet
}

#[test]
fn a_page_with_one_row() {
    let mut sheet = one_row();
    PageMut(&mut sheet.bytes).set_lsn(0x0a_0000_000b);
    let mut expected = [0; PAGE_SIZE];
    expected[..8].copy_from_slice(&[10, 0, 0, 0, 11, 0, 0, 0]);
    expected[12..20].copy_from_slice([28u16, 8152, 8184, 0x2004].map(u16::to_le_bytes).as_flattened());
    expected[24..28].copy_from_slice(&(8152u32 | 1 << 15 | 28 << 17).to_le_bytes());
    expected[8152..8156].copy_from_slice(&[1, 2, 3, 4]);
    expected[8164..8180].copy_from_slice(b"\0\0\x07\0\x01\0\x03\0\0\x08\x18\0abcd");
    expected[8184..].copy_from_slice(b"WD\x02\0\0\0\x02\0");
    expected[8188..8190].copy_from_slice(&page::digest::of_page(sheet.page()).unwrap().to_le_bytes());
    assert_eq!(*sheet.bytes, expected);
    assert_eq!(page::lsn(&expected), 0x0a_0000_000b);
}

#[test]
fn an_address_has_its_blocks_high_half_first() {
    let tid = Tid { block: 0x0102_0304, line: 0x0506 };
    assert_eq!((tid.to_bytes(), Tid::from_bytes([2, 1, 4, 3, 6, 5])), ([2, 1, 4, 3, 6, 5], tid));
}

#[test]
fn zeros_are_an_empty_page() {
    let page = Page::new(&[0; PAGE_SIZE]).unwrap();
    assert!(page.is_new() && !Sheet::new().page().is_new());
    assert_eq!((page.lines(), page.gap(), page.check_digest()), (0, Sheet::new().page().gap(), Ok(())));
}

#[test]
fn each_wrong_header_field_is_named() {
    for (at, value, damage) in [
        (8184, 0x1234, Damage::Magic(0x1234)),
        (8186, 3, Damage::Version(3)),
        (8186, 0, Damage::Version(0)),
        (12, 20, Damage::Header),
        (12, 30, Damage::Header),
        (12, 24 + 4 * 292, Damage::Header),
        (14, 0, Damage::Header),
        (14, 24, Damage::Header),
        (14, 8148, Damage::Header),
        (14, 8192, Damage::Header),
        (16, 8192u16, Damage::Header),
    ] {
        let mut sheet = one_row();
        sheet.bytes[at..at + 2].copy_from_slice(&value.to_le_bytes());
        assert_eq!(Page::new(&sheet.bytes).err(), Some(damage), "{value} at {at}");
    }
}

#[test]
fn a_line_pointer_must_name_a_whole_row_among_the_rows() {
    for (offset, len) in [(8144, 28), (8156, 28), (8152, 33), (8152, 23), (8152, 0), (32760, 28)] {
        let mut sheet = one_row();
        sheet.set_pointer(1, 1, offset, len);
        assert_eq!(sheet.page().row(1).err(), Some(Damage::Pointer(1)), "{len} bytes at {offset}");
    }
}

#[test]
fn discarding_a_damaged_row_makes_the_page_sound() {
    let mut sheet = one_row();
    sheet.insert(10, b"\0stays").unwrap();
    sheet.set_pointer(1, 1, 3, 3);
    sheet.bytes[page::LOCAL_FLAGS_AT] = page::REPAIRED;
    let mended = with_pointers(&sheet.page(), &[(1, Pointer::Dead)]).unwrap();
    let mended = Page::new(&mended).unwrap();
    assert_eq!((mended.check_digest(), mended.rows().count(), mended.is_repaired()), (Ok(()), 1, false));
    assert_eq!(with_pointers(&sheet.page(), &[(3, Pointer::Dead)]).err(), Some(Damage::Pointer(3)));
}

#[test]
fn a_discarded_page_takes_no_row_before_vacuum() {
    let mut sheet = Sheet { bytes: all_dead(), ..Sheet::new() };
    assert_eq!((sheet.page().check_digest(), sheet.pointers()), (Ok(()), vec![Pointer::Dead; 291]));
    assert_eq!(sheet.insert(10, b"\0refused"), None);
}
