//! A new row version as inserts and updates carry it.

use super::RecordError;
use super::bytes::{Bits, Input, LEN_BITS, Pack, put_xmax};
use crate::delta::{self, Anchor, Encoder, overlay};
use crate::ids::{Block, Line, Offset, Tid, Xid};
use crate::page::space::Place;
use crate::page::{PAGE_HEADER_SIZE, PAGE_SIZE};
use crate::row::{HEADER_SIZE, Header, Xmax, info, info2};
use crate::word;
use std::ops::Range;

pub(super) const COLUMN_BITS: u32 = 11;
pub(super) const SHAPE_BITS: u32 = 3;
pub(super) const RAW_HEAD: usize = 6;

/// How a header differs from the one that its record implies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extra {
    None,
    /// The record's transaction has a key-share lock.
    OwnLock,
    Xmax(Xmax),
    /// A rewritten row that nobody holds: its xmin, and which of [`INSERTER_BITS`] it has.
    Inserter(Xid, u8),
    /// Any other header. Its command is not logged.
    Verbatim(Header),
}

const INSERTER_BITS: [u16; 3] = [info::XMIN_COMMITTED, info::XMIN_ABORTED, info::UPDATED];
/// The first of the tags that stand for [`Extra::Inserter`], one for each set of bits.
const INSERTER_TAG: u8 = 8;
/// Where the command lies in a header.
const COMMAND: Range<usize> = 8..12;

#[inline]
fn with_inserter(mut header: Header, xmin: Xid, bits: u8) -> Header {
    header.raw_xmin = xmin;
    for (at, bit) in INSERTER_BITS.into_iter().enumerate() {
        header.infomask = header.infomask & !bit | if bits >> at & 1 == 0 { 0 } else { bit };
    }
    header
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    Raw(&'a [u8]),
    Delta(&'a [u8]),
}

impl Body<'_> {
    /// Writes the body into `out`, which has its length. `source` starts with the old body, if any.
    #[inline(always)]
    pub fn expand(self, source: &[u8], out: &mut [u8]) -> Result<(), RecordError> {
        match self {
            Body::Raw(bytes) if bytes.len() == out.len() => {
                word::copy(bytes, out);
                Ok(())
            }
            Body::Raw(_) => Err(RecordError::Length),
            Body::Delta(bytes) => delta::decode(source, bytes, out).map_err(|_| RecordError::Delta),
        }
    }

    /// How many bytes of the record the body takes.
    pub fn logged_len(self) -> usize {
        let (Body::Raw(bytes) | Body::Delta(bytes)) = self;
        bytes.len()
    }
}

/// What a record says about all its rows.
#[derive(Clone, Copy)]
pub(super) struct Implied {
    pub xid: Xid,
    pub block: Block,
    pub infomask: u16,
    pub infomask2: u16,
}

impl Implied {
    #[inline]
    pub fn header(self, line: Line, columns: u16, shape: u16) -> Header {
        let mut header = Header::with_shape(columns, shape);
        header.raw_xmin = self.xid;
        header.ctid = Tid { block: self.block, line };
        header.infomask |= self.infomask;
        header.infomask2 |= self.infomask2;
        header
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewRow<'a> {
    pub line: Line,
    pub offset: Offset,
    /// The length with the header. The row is known to lie within the page.
    pub len: usize,
    pub body: Body<'a>,
    columns: u16,
    shape: u16,
    extra: Extra,
}

impl<'a> NewRow<'a> {
    /// The delta of the `last` row runs to the end of the payload; any other has its length first.
    #[inline(always)]
    pub(super) fn decode(input: &mut Input<'a>, last: bool) -> Result<NewRow<'a>, RecordError> {
        let (line, offset, len) = decode_place(input)?;
        let mut form = Bits(input.u16()?.into());
        let (columns, shape) = (form.take(COLUMN_BITS) as u16, form.take(SHAPE_BITS) as u16);
        let (is_delta, has_extra) = (form.flag(), form.flag());
        let extra = if has_extra { Extra::decode(input)? } else { Extra::None };
        let body = match (is_delta, last) {
            (false, _) => Body::Raw(input.take(len - HEADER_SIZE)?),
            (true, true) => Body::Delta(input.take(input.0.len())?),
            (true, false) => Body::Delta(input.u16().and_then(|size| input.take(size.into()))?),
        };
        Ok(NewRow { line, offset, len, body, columns, shape, extra })
    }

    /// The row with the header that its record implies.
    #[inline]
    pub(crate) fn plain(self) -> Self {
        NewRow { extra: Extra::None, ..self }
    }

    /// [`Self::decode`] for a row with a raw body, nothing extra, and `other`'s columns and shape.
    #[inline]
    pub(super) fn decode_like(input: &mut Input<'a>, other: &NewRow<'_>) -> Option<NewRow<'a>> {
        let NewRow { columns, shape, .. } = *other;
        let (line, offset, len) = decode_place(input).ok()?;
        if input.array() != Ok(form(columns, shape).u16()) {
            return None;
        }
        let body = Body::Raw(input.take(len - HEADER_SIZE).ok()?);
        Some(NewRow { line, offset, len, body, columns, shape, extra: Extra::None })
    }

    #[inline(always)]
    pub(super) fn header(&self, implied: Implied) -> Header {
        let mut header = implied.header(self.line, self.columns, self.shape);
        match self.extra {
            Extra::None => {}
            Extra::OwnLock => header.set_xmax(Xmax::key_sharer(implied.xid)),
            Extra::Xmax(xmax) => header.set_xmax(xmax),
            Extra::Inserter(xmin, bits) => header = with_inserter(header, xmin, bits),
            Extra::Verbatim(whole) => header = whole,
        }
        header
    }
}

/// A row's line, offset and length.
#[inline(always)]
pub(super) fn decode_place(input: &mut Input<'_>) -> Result<(Line, Offset, usize), RecordError> {
    let mut place = Bits(input.u32()?);
    let (line, offset) = (place.line()?, Offset::from_units(place.take(Offset::BITS)));
    let len = place.take(LEN_BITS) as usize;
    if offset.get() <= PAGE_HEADER_SIZE || len <= HEADER_SIZE || offset.get() + len > PAGE_SIZE {
        return Err(RecordError::OutOfBounds);
    }
    Ok((line, offset, len))
}

/// The flags for a delta and for an [`Extra`] come next.
#[inline]
fn form(columns: u16, shape: u16) -> Pack {
    Pack::default().field(columns.into(), COLUMN_BITS).field(shape.into(), SHAPE_BITS)
}

#[inline]
pub(super) fn place_word(line: Line, offset: Offset, len: usize) -> [u8; 4] {
    Pack::default().line(line).field(offset.units(), Offset::BITS).field(len as u32, LEN_BITS).u32()
}

#[inline]
fn head(line: Line, offset: Offset, len: usize, form: Pack) -> [u8; RAW_HEAD] {
    let mut head = [0; RAW_HEAD];
    head[..4].copy_from_slice(&place_word(line, offset, len));
    head[4..].copy_from_slice(&form.u16());
    head
}

/// All that comes before the raw body of a row that has the header which its record implies.
#[inline]
pub(super) fn raw_head(place: Place, header: &Header, len: usize) -> [u8; RAW_HEAD] {
    head(place.line, place.offset, len, form(header.columns(), header.infomask & info::SHAPE))
}

impl Extra {
    #[inline(always)]
    fn decode(input: &mut Input<'_>) -> Result<Extra, RecordError> {
        match input.u8()? {
            0 => Ok(Extra::OwnLock),
            1 => input.xmax().map(Extra::Xmax),
            2 => {
                let mut bytes = [0; HEADER_SIZE];
                bytes[..COMMAND.start].copy_from_slice(input.take(COMMAND.start)?);
                bytes[COMMAND.end..].copy_from_slice(input.take(HEADER_SIZE - COMMAND.end)?);
                Ok(Extra::Verbatim(Header::from_bytes(&bytes)))
            }
            tag @ INSERTER_TAG..16 => Ok(Extra::Inserter(Xid(input.u32()?), tag - INSERTER_TAG)),
            _ => Err(RecordError::UnknownFlag),
        }
    }

    /// `given` is as [`Draft::header`].
    #[inline(always)]
    fn of(given: Header, mut implied: Header) -> Extra {
        let ctid = if given.ctid == Tid::INVALID { implied.ctid } else { given.ctid };
        let wanted = &Header { command: 0, ctid, ..given };
        if implied == *wanted {
            return Extra::None;
        }
        let bits = INSERTER_BITS.iter().rfold(0, |bits, &bit| bits << 1 | u8::from(wanted.has(bit)));
        if with_inserter(implied, wanted.raw_xmin, bits) == *wanted {
            return Extra::Inserter(wanted.raw_xmin, bits);
        }
        implied.set_xmax(wanted.xmax());
        if implied != *wanted {
            Extra::Verbatim(*wanted)
        } else if wanted.xmax() == Xmax::key_sharer(implied.raw_xmin) {
            Extra::OwnLock
        } else {
            Extra::Xmax(wanted.xmax())
        }
    }

    #[inline(always)]
    fn encode(self, out: &mut Vec<u8>) {
        match self {
            Extra::None => {}
            Extra::OwnLock => out.push(0),
            Extra::Xmax(xmax) => {
                out.push(1);
                put_xmax(out, xmax);
            }
            Extra::Inserter(xmin, bits) => {
                out.push(INSERTER_TAG + bits);
                out.extend(xmin.0.to_le_bytes());
            }
            Extra::Verbatim(header) => {
                let mut bytes = [0; HEADER_SIZE];
                header.write(&mut bytes);
                out.push(2);
                out.extend_from_slice(&bytes[..COMMAND.start]);
                out.extend_from_slice(&bytes[COMMAND.end..]);
            }
        }
    }
}

/// A row to log.
#[derive(Clone, Copy)]
pub(super) struct Draft<'a> {
    pub line: Line,
    pub offset: Offset,
    /// Its command is left out, and an invalid ctid stands for the row's own address.
    pub header: Header,
    /// The caller knows that the header is the one that the record implies.
    pub usual: bool,
    pub body: &'a [u8],
    pub source: &'a [u8],
    pub anchors: &'a [Anchor],
}

impl Draft<'_> {
    /// Returns whether the body went as a delta.
    #[inline]
    pub fn encode(&self, implied: Implied, last: bool, encoder: &mut Encoder, out: &mut Vec<u8>) -> bool {
        self.encode_with(
            implied,
            out,
            #[inline(always)]
            |out| {
                Encoder::may_gain(self.source, self.body)
                    && self.if_shorter(
                        last,
                        out,
                        #[inline]
                        |out| encoder.encode(self.source, self.body, self.anchors, out),
                    )
            },
        )
    }

    /// Writes the row with an overlay for the body `onto`. Returns whether that was shorter than its own body.
    pub fn encode_overlay(&self, implied: Implied, onto: &[u8], out: &mut Vec<u8>) -> bool {
        self.encode_with(implied, out, |out| {
            self.if_shorter(false, out, |out| overlay::encode(onto, self.body, out))
        })
    }

    /// The body goes as it is unless `encode` writes something else, and says so.
    #[inline(always)]
    fn encode_with(
        &self,
        implied: Implied,
        out: &mut Vec<u8>,
        encode: impl FnOnce(&mut Vec<u8>) -> bool,
    ) -> bool {
        let line = self.line;
        let (columns, shape) = (self.header.infomask2 & info2::COLUMNS, self.header.infomask & info::SHAPE);
        let usual = implied.header(line, columns, shape);
        debug_assert!(!self.usual || Extra::of(self.header, usual) == Extra::None);
        let extra = if self.usual { Extra::None } else { Extra::of(self.header, usual) };

        let form = |is_delta| form(columns, shape).flag(is_delta).flag(!matches!(extra, Extra::None));
        out.extend_from_slice(&head(line, self.offset, HEADER_SIZE + self.body.len(), form(false)));
        let form_end = out.len();
        extra.encode(out);
        let is_delta = encode(out);
        if is_delta {
            out[form_end - 2..form_end].copy_from_slice(&form(true).u16());
        } else {
            out.extend_from_slice(self.body);
        }
        is_delta
    }

    /// Writes nothing unless it is shorter than the body.
    #[inline(always)]
    fn if_shorter(&self, last: bool, out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>) -> bool) -> bool {
        let start = out.len();
        if !last {
            out.extend([0, 0]);
        }
        if encode(out) && out.len() - start < self.body.len() {
            if !last {
                let size = (out.len() - start - 2) as u16;
                out[start..start + 2].copy_from_slice(&size.to_le_bytes());
            }
            return true;
        }
        out.truncate(start);
        false
    }
}
