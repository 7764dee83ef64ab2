//! The rows that a cleanup moves.

use super::RecordError;
use super::bytes::{Bits, Input, Pack};
use super::new_row::{Draft, Implied, NewRow, decode_place, place_word};
use crate::delta::Encoder;
use crate::ids::{Block, Line, Offset, Xid};
use crate::page::{PAGE_HEADER_SIZE, SPECIAL};
use crate::row::{Command, Header, info, info2};
use crate::upkeep::moves::{Move, Way};

const COPY: u32 = 0;
const WHOLE: u32 = 1;
const FOLD: u32 = 2;
const WAY_BITS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moved<'a> {
    /// Both places are known to lie within the page.
    Copied { line: Line, from: Offset, to: Offset, len: usize },
    /// The encoded body of a folded row is an overlay.
    Written { row: NewRow<'a>, folded: bool, heap_only: bool },
}

/// Most often the row was made by the update whose old version goes, and so has the cleanup's horizon as its xmin.
fn implied(horizon: Xid, block: Block, folded: bool, heap_only: bool) -> Implied {
    let infomask2 = if folded { info2::FOLDED } else { 0 } | if heap_only { info2::HEAP_ONLY } else { 0 };
    Implied { xid: horizon, block, infomask: info::UPDATED, infomask2 }
}

impl<'a> Moved<'a> {
    /// Format version 1 has only a copy, with no byte before it.
    pub(super) fn decode(input: &mut Input<'a>, first_format: bool) -> Result<Moved<'a>, RecordError> {
        let mut bits = Bits(if first_format { COPY } else { input.u8()?.into() });
        let moved = match bits.take(WAY_BITS) {
            COPY => {
                let (place, mut source) = (decode_place(input)?, Bits(input.u16()?.into()));
                let copy = Moved::checked_copy(place, &mut source)?;
                source.finish(copy)?
            }
            way @ (WHOLE | FOLD) => Moved::Written {
                row: NewRow::decode(input, false)?,
                folded: way == FOLD,
                heap_only: bits.flag(),
            },
            _ => return Err(RecordError::UnknownFlag),
        };
        bits.finish(moved)
    }

    #[inline]
    fn checked_copy((line, to, len): (Line, Offset, usize), source: &mut Bits) -> Result<Self, RecordError> {
        let from = Offset::from_units(source.take(Offset::BITS));
        if from.get() <= PAGE_HEADER_SIZE || from.max(to).get() + len > SPECIAL {
            return Err(RecordError::OutOfBounds);
        }
        Ok(Moved::Copied { line, from, to, len })
    }

    pub fn line(&self) -> Line {
        match *self {
            Moved::Copied { line, .. } | Moved::Written { row: NewRow { line, .. }, .. } => line,
        }
    }

    /// The header of a row that is written, given the cleanup's horizon and block.
    pub(crate) fn header(
        row: &NewRow<'_>,
        folded: bool,
        heap_only: bool,
        horizon: Xid,
        block: Block,
    ) -> Header {
        row.header(implied(horizon, block, folded, heap_only))
    }
}

pub(super) const RETURN_SIZE: usize = 8;

/// A redirect together with a copy of the row that it leads to, which is all that most prunings of a busy page do.
pub(super) struct Return {
    pub root: Line,
    pub unused: Option<Line>,
    pub copy: Moved<'static>,
}

impl Return {
    /// The top bit of each says that another follows.
    #[inline]
    pub fn take_all<'a>(input: &mut Input<'a>) -> Result<&'a [[u8; RETURN_SIZE]], RecordError> {
        let last =
            input.0.as_chunks::<RETURN_SIZE>().0.iter().position(|bytes| bytes[RETURN_SIZE - 1] < 0x80);
        Ok(input.take((last.ok_or(RecordError::Length)? + 1) * RETURN_SIZE)?.as_chunks().0)
    }

    #[inline]
    pub fn decode(bytes: &[u8; RETURN_SIZE]) -> Result<Return, RecordError> {
        let mut input = Input(bytes);
        let (place, mut bits) = (decode_place(&mut input)?, Bits(input.u32()? & u32::MAX >> 1));
        let (copy, root, unused) =
            (Moved::checked_copy(place, &mut bits)?, bits.line()?, bits.optional_line()?);
        bits.finish(Return { root, unused, copy })
    }

    /// `moved` is a copy from `from`.
    pub fn encode(
        moved: &Move<'_>,
        from: Offset,
        root: Line,
        unused: Option<Line>,
        more: bool,
    ) -> [u8; RETURN_SIZE] {
        let lines = Pack::default().field(from.units(), Offset::BITS).line(root).line(unused.unwrap_or(0));
        let words = [
            place_word(moved.row.line, moved.to, moved.row.row.bytes().len()),
            lines.field(0, 3).flag(more).u32(),
        ];
        std::array::from_fn(|at| words[at / 4][at % 4])
    }
}

/// `header` is the row's once the cleanup's freezing is done.
pub(super) fn encode(
    moved: &Move<'_>,
    mut header: Header,
    horizon: Xid,
    block: Block,
    encoder: &mut Option<Encoder>,
    out: &mut Vec<u8>,
) {
    let (line, row) = (moved.row.line, moved.row.row);
    let onto = match moved.way {
        Way::Copy(from) => {
            out.push(COPY as u8);
            out.extend(place_word(line, moved.to, row.bytes().len()));
            return out.extend(Pack::default().field(from.units(), Offset::BITS).u16());
        }
        Way::Fold(onto) => Some(onto.row.body()),
        Way::Whole => None,
    };
    header.infomask = header.without_hints();
    header.set_command(Command::default());
    let (start, heap_only) = (out.len(), header.is_heap_only());
    let mut begin = |folded: bool, out: &mut Vec<u8>| {
        out.truncate(start);
        out.push(Pack::default().field(if folded { FOLD } else { WHOLE }, WAY_BITS).flag(heap_only).u8());
        header.set_flag2(info2::UNSETTLED, false);
        header.set_flag2(info2::FOLDED, folded);
        (header, implied(horizon, block, folded, heap_only))
    };
    let draft = |header| Draft {
        line,
        offset: moved.to,
        header,
        usual: false,
        body: row.body(),
        source: &[],
        anchors: &[],
    };
    if let Some(onto) = onto {
        let (header, implied) = begin(true, out);
        if draft(header).encode_overlay(implied, onto, out) {
            return;
        }
    }
    let (header, implied) = begin(false, out);
    draft(header).encode(implied, false, encoder.get_or_insert_default(), out);
}
