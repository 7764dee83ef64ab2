//! How redo takes in pages that are missing, torn or ahead of it.

use crate::support::sheet::Sheet;
use wal_delta_storage::page::map;
use wal_delta_storage::page::{Damage, LOCAL_FLAGS_AT, PAGE_SIZE, Page, REPAIRED};
use wal_delta_storage::wal::repair::{Found, admit, admit_map, stamp};

#[test]
fn a_missing_page_is_created_and_fails_its_digest() {
    let mut bytes = [0; PAGE_SIZE];
    assert_eq!(admit(&mut bytes, |_| panic!("zeros have no checksum")), Found::Missing);
    let page = Page::new(&bytes).unwrap();
    assert_eq!((page.is_new(), page.is_repaired(), page.check_digest()), (false, true, Err(Damage::Digest)));
}

#[test]
fn a_bad_checksum_changes_only_the_flag() {
    let (mut bytes, mut expected) = ([2; PAGE_SIZE], [2; PAGE_SIZE]);
    assert_eq!((admit(&mut bytes, |_| true), bytes), (Found::Sound, expected));
    expected[LOCAL_FLAGS_AT] |= REPAIRED;
    assert_eq!((admit(&mut bytes, |_| false), bytes), (Found::BadChecksum, expected));
}

#[test]
fn a_doubtful_map_page_is_cleared() {
    let mut empty = [0; PAGE_SIZE];
    map::init(&mut empty);
    let (mut set, mut headless) = (empty, [0; PAGE_SIZE]);
    (set[600], headless[600]) = (3, 3);
    for (mut bytes, checksum_holds, expected) in
        [(set, true, set), (set, false, empty), (headless, true, empty), ([0; PAGE_SIZE], true, empty)]
    {
        admit_map(&mut bytes, |_| checksum_holds);
        assert_eq!(bytes, expected);
    }
}

#[test]
fn a_pages_lsn_never_goes_back() {
    let mut sheet = Sheet::new();
    assert_eq!([5, 1 << 40, 7].map(|lsn| stamp(&mut sheet.bytes, lsn)), [5, 1 << 40, 1 << 40]);
}
