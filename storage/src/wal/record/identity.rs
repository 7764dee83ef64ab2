//! The main data of an update or a deletion: the old values of the row's replica identity.
//!
//! Only logical decoding reads it. Out-of-line values are in it whole, so it can be far longer than a page.

use super::bytes::{Bits, Input, Pack};
use super::new_row::{COLUMN_BITS, SHAPE_BITS};
use super::{Body, RecordError};
use crate::delta::{Anchor, Encoder};
use crate::row::{HEADER_SIZE, Header, Row, info};

const LEN_SIZE: usize = size_of::<u32>();
/// PostgreSQL allocates no more than this in one piece.
const MAX_LEN: usize = (1 << 30) - 1;
/// PostgreSQL's limit for a row. With many more, the start of the data would not fit its byte.
const MAX_COLUMNS: u16 = 1664;

/// A row with the old values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity<'a> {
    /// It has the row's shape, and names no transaction.
    pub header: Header,
    /// The length with the header.
    pub len: usize,
    /// A delta's source is the body of the update's new row, and is empty for a deletion.
    pub body: Body<'a>,
}

impl<'a> Identity<'a> {
    /// Empty main data means that there are no old values.
    pub fn decode(main_data: &'a [u8]) -> Result<Option<Identity<'a>>, RecordError> {
        if main_data.is_empty() {
            return Ok(None);
        }
        let mut input = Input(main_data);
        let mut form = Bits(input.u16()?.into());
        let header = Header::with_shape(form.take(COLUMN_BITS) as u16, form.take(SHAPE_BITS) as u16);
        let is_delta = form.flag();
        form.finish(())?;
        let (len, body) = match is_delta {
            true => (input.u32()? as usize, Body::Delta(input.0)),
            false => (HEADER_SIZE + input.0.len(), Body::Raw(input.0)),
        };
        if header.columns() > MAX_COLUMNS || !(header.data_at.into()..=MAX_LEN).contains(&len) {
            return Err(RecordError::Length);
        }
        Ok(Some(Identity { header, len, body }))
    }

    /// The main data for `old`. `anchors` lead from `new_body` to the body of `old`.
    pub fn encode(old: Row<'_>, new_body: &[u8], anchors: &[Anchor], encoder: &mut Encoder) -> Vec<u8> {
        let (header, body) = (old.header(), old.body());
        let form = Pack::default()
            .field(header.columns().into(), COLUMN_BITS)
            .field((header.infomask & info::SHAPE).into(), SHAPE_BITS);
        let mut out = Vec::with_capacity(64);
        out.extend(form.flag(true).u16());
        out.extend((old.bytes().len() as u32).to_le_bytes());
        let limit = body.len().checked_sub(LEN_SIZE + 1);
        if !limit.is_some_and(|limit| encoder.encode_within(new_body, body, anchors, limit, &mut out)) {
            out.clear();
            out.extend(form.flag(false).u16());
            out.extend_from_slice(body);
        }
        out
    }
}
