//! The visibility map's format and changes.

use crate::support::sheet::Sheet;
use wal_delta_storage::page::map::MapChange::{self, Clear, Frozen, Thaw, Visible};
use wal_delta_storage::page::map::{bits, init, map_block};
use wal_delta_storage::page::{Flag, PAGE_SIZE};

const CHANGES: [MapChange; 4] = [Clear, Visible, Thaw, Frozen];

#[test]
fn bits_lie_where_core_reads_them() {
    for (block, page, byte, value) in
        [(0, 0, 24, 3), (5, 0, 25, 0x0c), (32_671, 0, 8191, 0xc0), (32_672, 1, 24, 3)]
    {
        let (mut map, mut expected) = ([0; PAGE_SIZE], [0; PAGE_SIZE]);
        Frozen.apply_to_map(&mut map, block);
        expected[byte] = value;
        assert_eq!((map_block(block), map), (page, expected));
    }
}

#[test]
fn each_change_from_each_state_leaves_the_neighbours_alone() {
    for (before, after, flags) in [
        (Clear, [0, 1, 0, 3], [false, true, false, true]),
        (Visible, [0, 1, 1, 3], [false, true, true, true]),
        (Frozen, [0, 1, 1, 3], [false, true, true, true]),
    ] {
        for (index, change) in CHANGES.into_iter().enumerate() {
            let (mut map, mut sheet) = ([0; PAGE_SIZE], Sheet::new());
            init(&mut map);
            for change in [before, change] {
                change.apply_to_page(&mut sheet.bytes);
            }
            for (change, block) in [(Frozen, 8), (Frozen, 10), (before, 9), (change, 9)] {
                change.apply_to_map(&mut map, block);
            }
            assert_eq!([8, 9, 10, 11].map(|block| bits(&map, block)), [3, after[index], 3, 0]);
            assert_eq!(sheet.page().has(Flag::AllVisible), flags[index]);
        }
    }
}

#[test]
fn only_eight_bytes_are_changes() {
    for byte in 0..=u8::MAX {
        let expected = (byte < 8).then(|| (CHANGES[usize::from(byte % 4)], byte >= 4));
        assert_eq!(MapChange::decode(byte), expected);
        assert!(expected.is_none_or(|(change, old)| change.encode(old) == byte));
    }
}
