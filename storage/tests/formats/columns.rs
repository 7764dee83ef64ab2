//! Finding columns in rows laid out as PostgreSQL does.

use proptest::prelude::*;
use wal_delta_storage::row::columns::Column::{Absent, At, Malformed, Null};
use wal_delta_storage::row::columns::{AnchorMemory, Column, Cursor, Layout, anchors, may_have_moved};
use wal_delta_storage::row::varlena::is_on_disk;
use wal_delta_storage::row::{HEADER_SIZE, Header, Row, info};

use crate::form::{fields, row_of};

pub const BOOL: Layout = Layout { len: 1, align: 1 };
pub const INT: Layout = Layout { len: 4, align: 4 };
pub const BIGINT: Layout = Layout { len: 8, align: 8 };
pub const TEXT: Layout = Layout { len: -1, align: 4 };
const CSTRING: Layout = Layout { len: -2, align: 1 };

/// A row of at most eight columns, whose data therefore starts at byte 24.
fn row(columns: u16, present: Option<u8>, data: &[u8]) -> Vec<u8> {
    let mut head = [0; HEADER_SIZE];
    Header::with_shape(columns, present.map_or(0, |_| info::HAS_NULL)).write(&mut head);
    [&head[..], &[present.unwrap_or(0)], data].concat()
}

fn columns<const N: usize>(row: &[u8], layouts: [Layout; N]) -> [Column; N] {
    let mut cursor = Cursor::new(Row::new(row).unwrap());
    layouts.map(|layout| cursor.step(layout))
}

#[test]
fn fixed_columns_are_aligned() {
    assert_eq!(columns(&row(3, None, &[1; 16]), [BOOL, INT, BIGINT]), [At(24..25), At(28..32), At(32..40)]);
}

#[test]
fn only_a_long_varlena_header_is_padded() {
    let row = row(4, None, b"\x01\x09abc\0\0\0\x18\0\0\0xyname\0");
    assert_eq!(columns(&row, [BOOL, TEXT, TEXT, CSTRING]), [At(24..25), At(25..29), At(32..38), At(38..43)]);
}

#[test]
fn a_long_header_may_start_with_a_zero() {
    let data = [&(64u32 << 2).to_le_bytes()[..], &[7; 61]].concat();
    assert_eq!(columns(&row(2, None, &data), [TEXT, BOOL]), [At(24..88), At(88..89)]);
}

#[test]
fn an_external_pointer_is_eighteen_unaligned_bytes() {
    let row = row(2, None, &[&[1, 1, 18][..], &[0; 16]].concat());
    assert_eq!(columns(&row, [BOOL, TEXT]), [At(24..25), At(25..43)]);
    assert!(is_on_disk(&row[25..43]) && !is_on_disk(&row[24..42]));
}

#[test]
fn nulls_take_no_room_and_later_columns_are_absent() {
    assert_eq!(columns(&row(3, Some(0b101), &[1; 8]), [INT; 4]), [At(24..28), Null, At(28..32), Absent]);
}

#[test]
fn the_null_bitmap_moves_the_data() {
    assert_eq!(
        [8, 9, 72, 73, 1600].map(|n| Header::with_shape(n, info::HAS_NULL).data_at),
        [24, 32, 32, 40, 224]
    );
}

#[test]
fn nothing_is_found_after_a_column_that_passes_the_end() {
    for (layout, data) in [(BIGINT, &b"1234"[..]), (TEXT, b"\x0fab"), (TEXT, b"\x04\0\0\0"), (CSTRING, b"ab")]
    {
        assert_eq!(columns(&row(2, None, data), [layout, BOOL]), [Malformed, Malformed]);
    }
}

#[test]
fn an_anchor_marks_each_change_of_shift() {
    let (old, new) = (row(4, None, b"\x05a\x05b\x05c\x05d"), row(4, Some(0b1011), b"\x09aaa\x05b\x05d"));
    assert_eq!(anchors_of(&old, &new, &[TEXT; 4]), [(3, 5), (7, 7)]);
}

#[test]
fn anchors_end_where_the_rest_has_the_same_length() {
    let (old, new) = (row(4, None, b"\x05a\x05b\x07cc\x05d"), row(4, None, b"\x07aa\x07bb\x05c\x05d"));
    assert_eq!(anchors_of(&old, &new, &[TEXT; 4]), [(3, 4)]);
}

#[test]
fn columns_move_with_a_new_length_or_other_nulls() {
    let moved = |present, data: &[u8]| {
        let (old, new) = (row(3, Some(0b011), b"\x05a\x05b"), row(3, present, data));
        may_have_moved(Row::new(&old).unwrap(), Row::new(&new).unwrap())
    };
    assert!(!moved(Some(0b011), b"\x05x\x05y"));
    assert!(moved(Some(0b011), b"\x05a\x07bb"));
    assert!(moved(Some(0b110), b"\x05b\x05c"));
    assert!(moved(None, b"\x03\x03\x05c"));
}

fn anchors_of(old: &[u8], new: &[u8], layouts: &[Layout]) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    anchors(Row::new(old).unwrap(), Row::new(new).unwrap(), layouts.iter().copied(), &mut found);
    found.iter().map(|anchor| (anchor.source, anchor.target)).collect()
}

#[test]
fn anchors_are_found_anew_unless_table_nulls_and_widths_are_the_same() {
    const SHORT: Layout = Layout { len: 2, align: 2 };
    let fixed = |layouts: [Layout; 3], null: Option<usize>| {
        let value = |at: usize| (Some(at) != null).then(|| vec![7; layouts[at].len as usize]);
        row_of(&[0, 1, 2].map(|at| (layouts[at], value(at))))
    };
    let texts = |values: [&[u8]; 3]| row_of(&values.map(|value| (TEXT, Some(value.to_vec()))));
    let (even, uneven) = ([SHORT; 3], [1, 2, 3].map(|len| Layout { len, align: 1 }));
    let before = texts([b"a", b"b", b"c"]);
    // The flag says whether the layouts must be read.
    let updates = [
        (1, even, fixed(even, None), fixed(even, Some(0)), true),
        (1, even, fixed(even, None), fixed(even, Some(0)), false),
        (1, even, fixed(even, None), fixed(even, Some(1)), true),
        (2, uneven, fixed(uneven, None), fixed(uneven, Some(1)), true),
        (2, uneven, fixed(uneven, Some(2)), fixed(uneven, Some(1)), true),
        (3, [TEXT; 3], before.clone(), texts([b"aa", b"b", b"c"]), true),
        (3, [TEXT; 3], before, texts([b"a", b"bb", b"c"]), true),
    ];
    let mut memory = AnchorMemory::default();
    for (table, layouts, old, new, walks) in updates {
        let mut walked = false;
        let watched = layouts.into_iter().inspect(|_| walked = true);
        let found = memory.between(table, Row::new(&old).unwrap(), Row::new(&new).unwrap(), watched);
        let found: Vec<_> = found.iter().map(|anchor| (anchor.source, anchor.target)).collect();
        assert_eq!((found, walked), (anchors_of(&old, &new, &layouts), walks));
    }
}

proptest! {
    #[test]
    fn anchors_are_where_cursors_find_a_new_shift(old in fields(), nulled in any::<[bool; 150]>()) {
        let new: Vec<_> =
            old.iter().zip(nulled).map(|((layout, value), null)| (*layout, value.clone().filter(|_| !null))).collect();
        let layouts: Vec<_> = old.iter().map(|field| field.0).collect();
        let (old, new) = (row_of(&old), row_of(&new));
        let [mut in_old, mut in_new] = [&old, &new].map(|row| Cursor::new(Row::new(row).unwrap()));
        let mut starts = vec![(0, 0)];
        for &layout in &layouts {
            if let (At(from), At(to)) = (in_old.step(layout), in_new.step(layout)) {
                starts.push((from.start - HEADER_SIZE, to.start - HEADER_SIZE));
            }
        }
        starts.dedup_by_key(|&mut (from, to)| to.wrapping_sub(from));
        prop_assert_eq!(&anchors_of(&old, &new, &layouts), &starts[1..]);
    }
}
