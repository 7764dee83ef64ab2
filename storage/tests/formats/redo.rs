//! How redo takes in pages that are missing or torn.

use wal_delta_storage::page::{Damage, LOCAL_FLAGS_AT, PAGE_SIZE, Page, REPAIRED, map};
use wal_delta_storage::wal::repair::{Found, admit, admit_map};

#[test]
fn a_missing_page_is_created_and_fails_its_digest() {
    let mut bytes = [0; PAGE_SIZE];
    admit(&mut bytes, Found::Missing);
    let page = Page::new(&bytes).unwrap();
    assert_eq!((page.is_new(), page.is_repaired(), page.check_digest()), (false, true, Err(Damage::Digest)));
}

#[test]
fn a_page_that_no_checksum_vouches_for_gets_only_the_flag() {
    for (found, flag) in [(Found::Sound, 0), (Found::BadChecksum, REPAIRED), (Found::Unchecked, REPAIRED)] {
        let (mut bytes, mut expected) = ([4; PAGE_SIZE], [4; PAGE_SIZE]);
        expected[LOCAL_FLAGS_AT] |= flag;
        admit(&mut bytes, found);
        assert_eq!(bytes, expected);
    }
}

#[test]
fn a_doubtful_map_page_is_cleared() {
    let mut empty = [0; PAGE_SIZE];
    map::init(&mut empty);
    let (mut set, mut headless) = (empty, [0; PAGE_SIZE]);
    (set[600], headless[600]) = (3, 3);
    for (mut bytes, found, expected) in [
        (set, Found::Sound, set),
        (set, Found::Unchecked, set),
        (set, Found::BadChecksum, empty),
        (headless, Found::Unchecked, empty),
        ([0; PAGE_SIZE], Found::Missing, empty),
    ] {
        admit_map(&mut bytes, found);
        assert_eq!(bytes, expected);
    }
}
