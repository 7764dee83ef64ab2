//! Records that put whole rows on one page.

use super::RecordError;
use super::bytes::{Bits, Format, Input, Pack};
use super::new_row::{Draft, Implied, NewRow, RAW_HEAD, raw_head};
use crate::delta::Encoder;
use crate::ids::{Block, Offset, Xid};
use crate::page::space::{Place, Run};
use crate::row::{HEADER_SIZE, Header, Row, info, info2};
use crate::word;
use serde::Serialize;

/// What holds for all the rows of an insert.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct InsertFlags {
    pub frozen: bool,
    /// A confirm or abandon record follows.
    pub speculative: bool,
    /// Logical decoding should pass the rows on.
    pub decoded: bool,
    /// The rows are TOAST chunks.
    pub toast: bool,
    /// The next insert record belongs to the same batch, whose TOAST values all came before it.
    pub continued: bool,
}

impl InsertFlags {
    #[inline]
    fn implied(self, xid: Xid, block: Block) -> Implied {
        Implied { xid, block, infomask: if self.frozen { info::FROZEN } else { 0 }, infomask2: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Insert<'a> {
    pub flags: InsertFlags,
    /// The highest line of these rows is the page's last.
    pub last_line: bool,
    /// The lowest offset of these rows is the page's lowest.
    pub lowest: bool,
    rows: Input<'a>,
}

impl<'a> Insert<'a> {
    #[inline]
    pub(super) fn decode(mut input: Input<'a>, format: &mut Format) -> Result<Insert<'a>, RecordError> {
        let mut bits = Bits(input.u8()?.into());
        let (last_line, lowest) = (bits.flag(), bits.flag());
        let flags = InsertFlags {
            frozen: bits.flag(),
            speculative: bits.flag(),
            decoded: bits.flag(),
            toast: bits.flag(),
            continued: bits.flag(),
        };
        format.inner_digest(&mut input)?;
        bits.version().finish(Insert { flags, last_line, lowest, rows: input })
    }

    #[inline]
    pub fn rows(&self) -> Rows<'a> {
        Rows(self.rows)
    }

    /// The header of one of the rows, given the record's transaction and block.
    #[inline]
    pub fn header(&self, row: &NewRow<'_>, xid: Xid, block: Block) -> Header {
        row.header(self.flags.implied(xid, block))
    }
}

/// The rows of an insert. It ends after the first error.
#[derive(Clone, Copy)]
pub struct Rows<'a>(Input<'a>);

impl<'a> Iterator for Rows<'a> {
    type Item = Result<NewRow<'a>, RecordError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.is_empty()).then(|| NewRow::decode(&mut self.0, false).inspect_err(|_| self.0 = Input(&[])))
    }
}

impl<'a> Rows<'a> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.0.is_empty()
    }

    /// The next row, if it is sound, has its body as it is, and has the header that `other` implies.
    #[inline]
    pub(crate) fn next_like(&mut self, other: &NewRow<'_>) -> Option<NewRow<'a>> {
        let mut rest = self.0;
        NewRow::decode_like(&mut rest, other).inspect(|_| self.0 = rest)
    }
}

/// Writes the payload of an insert, row by row.
pub struct InsertWriter<'a> {
    out: &'a mut Vec<u8>,
    implied: Implied,
    last_line: bool,
    lowest: bool,
    pub flags: InsertFlags,
}

impl<'a> InsertWriter<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, block: Block, xid: Xid, flags: InsertFlags) -> Self {
        out.clear();
        out.push(0);
        let implied = flags.implied(xid, block);
        InsertWriter { out, implied, last_line: false, lowest: false, flags }
    }

    /// Adds a row. An invalid ctid in `header` stands for the row's own address.
    pub fn push(&mut self, place: Place, header: &Header, body: &[u8], encoder: &mut Encoder) {
        let header = Header { infomask2: header.infomask2 & !info2::UNSETTLED, ..*header };
        self.add(place, header, false, body, encoder);
    }

    /// Adds a row that the record's transaction inserts. Of its header, only the shape counts.
    #[inline(always)]
    pub fn push_new(&mut self, place: Place, row: Row<'_>, encoder: &mut Encoder) {
        let (given, body) = (row.header(), row.body());
        let header = self.implied.header(place.line, given.columns(), given.infomask);
        if header.data_at == given.data_at {
            self.add(place, header, true, body, encoder);
        } else {
            self.push(place, &Header { data_at: given.data_at, ..header }, body, encoder);
        }
    }

    /// [`Self::push_new`] for the rows at the start that have the run's length, one shape and nothing to compress, as
    /// in most loads of short rows. Returns the part of the run that they take.
    #[inline(never)]
    pub fn push_run(&mut self, run: Run, rows: &[Row<'_>]) -> Run {
        let first = rows.first().map(Row::header).unwrap_or_default();
        let header = self.implied.header(0, first.columns(), first.infomask);
        let shape = |header: Header| (header.infomask2, header.infomask, header.data_at);
        let wanted = shape(Header { data_at: header.data_at, ..first });
        let (start, size) = (self.out.len(), RAW_HEAD + run.len.saturating_sub(HEADER_SIZE));
        self.out.resize(start + run.count.min(rows.len()) * size, 0);
        let mut count = 0;
        for ((place, row), out) in run.places().zip(rows).zip(self.out[start..].chunks_exact_mut(size)) {
            let Some((head, body)) = out.split_first_chunk_mut() else { break };
            if row.body().len() != body.len()
                || shape(row.header()) != wanted
                || Encoder::may_gain(&[], row.body())
            {
                break;
            }
            *head = raw_head(place, &header, run.len);
            word::copy(row.body(), body);
            count += 1;
        }
        self.out.truncate(start + count * size);
        (self.last_line, self.lowest) = (self.last_line || count > 0, self.lowest || count > 0);
        Run { count, ..run }
    }

    #[inline]
    fn add(&mut self, place: Place, header: Header, usual: bool, body: &[u8], encoder: &mut Encoder) {
        self.last_line |= place.last_line;
        self.lowest |= place.lowest;
        let draft =
            Draft { line: place.line, offset: place.offset, header, usual, body, source: &[], anchors: &[] };
        draft.encode(self.implied, false, encoder, self.out);
    }

    #[inline]
    pub fn finish(self) {
        let InsertFlags { frozen, speculative, decoded, toast, continued } = self.flags;
        let flags = [self.last_line, self.lowest, frozen, speculative, decoded, toast, continued];
        self.out[0] = flags.into_iter().fold(Pack::default(), Pack::flag).version().u8();
    }
}

/// The body of a row that is already on the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restate<'a> {
    pub offset: Offset,
    pub body: &'a [u8],
}

impl<'a> Restate<'a> {
    pub(super) fn decode(mut input: Input<'a>) -> Result<Restate<'a>, RecordError> {
        let mut bits = Bits(input.u16()?.into());
        let offset = Offset::from_units(bits.take(Offset::BITS));
        bits.finish(Restate { offset, body: input.0 })
    }

    /// The payload in two parts, so that it can be logged without allocating.
    pub fn parts(&self) -> ([u8; 2], &'a [u8]) {
        (Pack::default().field(self.offset.units(), Offset::BITS).u16(), self.body)
    }
}
