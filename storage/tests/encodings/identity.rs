use proptest::collection::vec;
use proptest::prelude::*;
use wal_delta_storage::delta::Encoder;
use wal_delta_storage::row::{HEADER_SIZE, Header, Row, info};
use wal_delta_storage::wal::record::{Body, Identity, RecordError};

use crate::samples::{Random, related};

fn row(header: &Header, data: &[u8]) -> Vec<u8> {
    let mut head = [0; HEADER_SIZE];
    header.write(&mut head);
    [&head[..], &vec![0; usize::from(header.data_at) - HEADER_SIZE], data].concat()
}

/// The main data for a row, once it has been read back.
fn logged(header: &Header, data: &[u8], new_body: &[u8]) -> Vec<u8> {
    let bytes = row(header, data);
    let old = Row::new(&bytes).unwrap();
    let main_data = Identity::encode(old, new_body, &[], &mut Encoder::default());
    let identity = Identity::decode(&main_data).unwrap().unwrap();
    assert_eq!(identity.header, Header::with_shape(header.columns(), header.infomask));
    let mut body = vec![0xa5; identity.len - HEADER_SIZE];
    identity.body.expand(new_body, &mut body).unwrap();
    assert!(body == old.body());
    assert!(main_data.len() <= 2 + body.len());
    main_data
}

#[test]
fn the_format_is_fixed() {
    let header = Header::with_shape(3, info::HAS_VARWIDTH);
    assert_eq!(logged(&header, b"abc", &[]), b"\x03\x10\0abc");
    assert_eq!(logged(&header, b"0123456789", b"\x000123456789"), [0x03, 0x50, 34, 0, 0, 0]);
    assert_eq!(Identity::decode(&[]), Ok(None));
}

#[test]
fn damage_is_named() {
    let error = |main_data: &[u8]| Identity::decode(main_data).unwrap_err();
    assert_eq!(error(&[1]), RecordError::Length);
    assert_eq!(error(&[1, 0]), RecordError::Length);
    assert_eq!(error(&[1, 0x80, 0]), RecordError::UnknownFlag);
    assert_eq!(error(&[1, 0x40, 24, 0, 0]), RecordError::Length);
    assert_eq!(error(&[1, 0x40, 23, 0, 0, 0]), RecordError::Length);
    assert_eq!(error(&[1, 0x40, 0, 0, 0, 0x40]), RecordError::Length);
}

#[test]
fn a_row_may_be_longer_than_sixteen_bits_can_say() {
    let (header, mut random) = (Header::with_shape(2, info::HAS_VARWIDTH), Random(1));
    let (shared, value) = (random.bytes(500), random.bytes(200_000));
    let main_data = logged(&header, &[&shared[..], &value].concat(), &[&[0][..], &shared].concat());
    assert!(matches!(Identity::decode(&main_data), Ok(Some(Identity { body: Body::Delta(_), .. }))));
    assert!(main_data.len() < value.len() + 20);
    assert_eq!(logged(&header, &value, &[]).len(), 3 + value.len());
}

proptest! {
    #[test]
    fn any_row_comes_back(columns in 0..=1600u16, infomask: u16, (new_body, data) in related(3000), deleted: bool) {
        let header = Header { infomask, raw_xmax: 7, ..Header::with_shape(columns, infomask) };
        logged(&header, &data, if deleted { &[] } else { &new_body });
    }

    #[test]
    fn any_bytes_are_refused_or_make_a_row(
        form: u16, len in 0..400u32, rest in vec(any::<u8>(), 0..40), source in vec(any::<u8>(), 0..400),
    ) {
        let main_data = [&form.to_le_bytes()[..], &len.to_le_bytes(), &rest].concat();
        if let Ok(Some(identity)) = Identity::decode(&main_data) {
            let mut bytes = vec![0; identity.len];
            identity.header.write(bytes.first_chunk_mut().unwrap());
            let expanded = identity.body.expand(&source, &mut bytes[HEADER_SIZE..]);
            prop_assert!(matches!(expanded, Ok(()) | Err(RecordError::Delta)));
            prop_assert!(Row::new(&bytes).is_some());
        }
    }
}
