//! Laying out rows from values, and finding the values again.

use proptest::collection::vec;
use proptest::prelude::*;
use wal_delta_storage::form::{self, Value};
use wal_delta_storage::row::columns::{Column, Cursor, Layout};
use wal_delta_storage::row::{Row, info};

use crate::columns::{BIGINT, BOOL, INT, TEXT};

const UUID: Layout = Layout { len: 16, align: 1 };

/// The buffer is dirty, as one that is used again would be.
pub fn formed(values: &[(Layout, Value<'_>)], room: usize) -> Option<Vec<u8>> {
    let has_nulls = values.iter().any(|(_, value)| matches!(value, Value::Null));
    form::row(values.iter().copied(), has_nulls, &mut vec![0xa5; room]).map(|row| row.bytes().to_vec())
}

/// The shape and the body.
fn parts(values: &[(Layout, Value<'_>)]) -> (u16, Vec<u8>) {
    let bytes = formed(values, 1000).unwrap();
    let row = Row::new(&bytes).unwrap();
    assert_eq!(usize::from(row.header().columns()), values.len());
    (row.header().infomask & info::SHAPE, row.body().to_vec())
}

fn with_long_header(contents: &[u8]) -> Vec<u8> {
    [&((contents.len() as u32 + 4) << 2).to_le_bytes(), contents].concat()
}

#[test]
fn words_are_cut_to_length_and_padded_with_zeros() {
    let all_ones = Value::Word(u64::MAX);
    assert_eq!(
        parts(&[(BOOL, all_ones), (INT, Value::Word(7)), (BOOL, all_ones), (BIGINT, Value::Word(9))]),
        (0, b"\0\xff\0\0\0\x07\0\0\0\xff\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0".to_vec())
    );
    assert_eq!(parts(&[]), (0, vec![0]));
}

#[test]
fn nulls_take_a_bit_and_no_room() {
    let mut values = [(INT, Value::Null); 9];
    values[1] = (BOOL, Value::Word(1));
    values[8] = (BOOL, Value::Word(2));
    values[4] = (TEXT, Value::Null);
    assert_eq!(parts(&values), (info::HAS_NULL, b"\x02\x01\0\0\0\0\0\0\0\x01\x02".to_vec()));
}

#[test]
fn only_a_plain_value_of_up_to_126_bytes_gets_a_short_header() {
    let stored = |bytes: &[u8], packable| {
        let (shape, body) = parts(&[(BOOL, Value::Word(1)), (TEXT, Value::Varlena { bytes, packable })]);
        assert_eq!(shape, info::HAS_VARWIDTH);
        body[2..].to_vec()
    };
    let padded = |bytes: &[u8]| [&[0; 3], bytes].concat();
    let [fits, too_long] = [126, 127].map(|len| with_long_header(&vec![b'x'; len]));
    assert_eq!(stored(&fits, true), [&[0xff], &fits[4..]].concat());
    assert_eq!(stored(&fits, false), padded(&fits));
    assert_eq!(stored(&too_long, true), padded(&too_long));
    let compressed = b"\x26\0\0\0abcde";
    assert_eq!(stored(compressed, true), padded(compressed));
    assert_eq!(stored(b"\x05a", false), b"\x05a");
}

#[test]
fn unusual_rows_are_declined() {
    let pointer = Value::Varlena { bytes: b"\x01\x12sixteen of these", packable: true };
    assert_eq!(formed(&[(TEXT, pointer)], 1000), None);
    assert_eq!(formed(&[(TEXT, Value::Unsupported)], 1000), None);
    for room in 0..40 {
        assert_eq!(formed(&[(UUID, Value::Fixed(&[1; 16]))], room), None);
    }
}

/// A column and its contents, if it is not null.
pub type Field = (Layout, Option<Vec<u8>>);

pub fn fields() -> impl Strategy<Value = Vec<Field>> {
    let layouts = prop::sample::select(vec![BOOL, INT, BIGINT, UUID, TEXT]);
    let field = layouts.prop_flat_map(|layout| {
        let len = usize::try_from(layout.len).map_or(0..140, |len| len..len + 1);
        (Just(layout), prop::option::weighted(0.8, vec(any::<u8>(), len)))
    });
    prop_oneof![vec(field.clone(), 0..5), vec(field, 0..150)]
}

pub fn row_of(fields: &[Field]) -> Vec<u8> {
    let long: Vec<_> =
        fields.iter().map(|field| with_long_header(field.1.as_deref().unwrap_or(&[]))).collect();
    let values = fields.iter().zip(&long).map(|((layout, contents), bytes)| {
        let value = match (contents, layout.len) {
            (None, _) => Value::Null,
            (Some(_), -1) => Value::Varlena { bytes, packable: true },
            (Some(bytes), ..=8) => {
                Value::Word(bytes.iter().rfold(!0, |word, &byte| word << 8 | u64::from(byte)))
            }
            (Some(bytes), _) => Value::Fixed(bytes),
        };
        (*layout, value)
    });
    formed(&values.collect::<Vec<_>>(), 30_000).unwrap()
}

proptest! {
    #[test]
    fn every_value_is_found_again(fields in fields()) {
        let row = row_of(&fields);
        let mut cursor = Cursor::new(Row::new(&row).unwrap());
        for (layout, contents) in &fields {
            match (cursor.step(*layout), contents) {
                (Column::At(place), Some(contents)) => prop_assert!(row[place].ends_with(contents)),
                (column, contents) => prop_assert_eq!((column, contents), (Column::Null, &None)),
            }
        }
    }
}
