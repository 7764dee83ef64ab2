//! The record of pruning, freezing, moving rows and setting the visibility map.

use super::RecordError;
use super::bytes::{Bits, Format, Input, LINE_BITS, Pack, checked_line, put_xmax};
use super::moved::{self, Moved};
use crate::ids::{Block, Line, Offset, Xid};
use crate::mvcc::freeze::Freeze;
use crate::page::{MAX_LINES, PAGE_HEADER_SIZE, PAGE_SIZE, Page, Pointer};
use crate::row::Xmax;
use crate::upkeep::moves::Move;
use crate::upkeep::prune::Pruning;
use serde::Serialize;

const RUN_BITS: u32 = 5;
const TAG_BITS: u32 = 2;
const UNUSED: u32 = 0;
const DEAD: u32 = 1;
const REDIRECT: u32 = 2;
const FREEZE: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Unused {
        first: Line,
        last: Line,
    },
    Dead {
        first: Line,
        last: Line,
    },
    /// A redirect usually comes with one line that becomes unused, so it has room for that.
    Redirect {
        from: Line,
        to: Line,
        unused: Option<Line>,
    },
    Freeze {
        offset: Offset,
        freeze: Freeze,
    },
}

impl Step {
    #[inline]
    fn decode(input: &mut Input<'_>) -> Result<Step, RecordError> {
        let mut bits = Bits(input.u16()?.into());
        let step = match bits.take(TAG_BITS) {
            tag @ (UNUSED | DEAD) => {
                let first = bits.line()?;
                let last = checked_line(u32::from(first) + bits.take(RUN_BITS))?;
                if tag == DEAD { Step::Dead { first, last } } else { Step::Unused { first, last } }
            }
            REDIRECT => {
                bits.0 |= u32::from(input.u16()?) << (16 - TAG_BITS);
                let (from, to, unused) = (bits.line()?, bits.line()?, bits.take(LINE_BITS));
                Step::Redirect { from, to, unused: (unused != 0).then(|| checked_line(unused)).transpose()? }
            }
            _ => {
                let (offset, xmin) = (Offset::from_units(bits.take(Offset::BITS)), bits.flag());
                let xmax = match bits.take(2) {
                    0 => None,
                    1 => Some(Xmax::NONE),
                    2 => Some(input.xmax()?),
                    _ => return Err(RecordError::UnknownFlag),
                };
                Step::Freeze { offset, freeze: Freeze { xmin, xmax } }
            }
        };
        bits.finish(step)
    }

    #[inline]
    fn encode(self, out: &mut Vec<u8>) {
        let tagged = |tag| Pack::default().field(tag, TAG_BITS);
        let run = |tag, first: Line, last: Line| {
            tagged(tag).line(first).field((last - first).into(), RUN_BITS).u16()
        };
        match self {
            Step::Unused { first, last } => out.extend(run(UNUSED, first, last)),
            Step::Dead { first, last } => out.extend(run(DEAD, first, last)),
            Step::Redirect { from, to, unused } => {
                out.extend(tagged(REDIRECT).line(from).line(to).line(unused.unwrap_or(0)).u32());
            }
            Step::Freeze { offset, freeze } => {
                let replaced = freeze.xmax.filter(|xmax| *xmax != Xmax::NONE);
                let form = u32::from(freeze.xmax.is_some()) + u32::from(replaced.is_some());
                out.extend(
                    tagged(FREEZE).field(offset.units(), Offset::BITS).flag(freeze.xmin).field(form, 2).u16(),
                );
                if let Some(xmax) = replaced {
                    put_xmax(out, xmax);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cleanup<'a> {
    /// Standby snapshots that do not see this transaction conflict with the record.
    pub horizon: Xid,
    /// Whether rows are removed.
    pub removes: bool,
    pub lines: Option<Line>,
    pub upper: Option<u16>,
    moves: Input<'a>,
    first_format: bool,
    steps: Input<'a>,
}

impl<'a> Cleanup<'a> {
    #[inline]
    pub(super) fn decode(mut input: Input<'a>, format: &mut Format) -> Result<Cleanup<'a>, RecordError> {
        let mut bits = Bits(input.u8()?.into());
        let horizon = if bits.flag() { Xid(input.u32()?) } else { Xid::INVALID };
        let has_digest = bits.flag();
        if has_digest {
            format.inner_digest(&mut input)?;
        }
        let mut optional = || bits.flag().then(|| input.u16()).transpose();
        let (lines, upper) = (optional()?, optional()?);
        let upper_fits =
            |upper: u16| upper.is_multiple_of(8) && (PAGE_HEADER_SIZE..=PAGE_SIZE).contains(&upper.into());
        if lines.is_some_and(|lines| lines > MAX_LINES) || !upper.is_none_or(upper_fits) {
            return Err(RecordError::OutOfBounds);
        }
        let one_copy = bits.flag();
        let removes = bits.version().flag() || has_digest;
        let moves_len = match (one_copy, bits.flag()) {
            (false, false) => 0,
            (false, true) => input.u16()?.into(),
            (true, false) if format.first => 6,
            _ => return Err(RecordError::UnknownFlag),
        };
        let moves = Input(input.take(moves_len)?);
        Ok(Cleanup { horizon, removes, lines, upper, moves, first_format: format.first, steps: input })
    }

    /// They are made after the steps. It ends after the first error.
    #[inline]
    pub fn moves(&self) -> impl Iterator<Item = Result<Moved<'a>, RecordError>> + use<'a> {
        let (mut input, first_format) = (self.moves, self.first_format);
        std::iter::from_fn(move || {
            (!input.0.is_empty())
                .then(|| Moved::decode(&mut input, first_format).inspect_err(|_| input.0 = &[]))
        })
    }

    /// Ends after the first error.
    #[inline]
    pub fn steps(&self) -> impl Iterator<Item = Result<Step, RecordError>> + use<'a> {
        let mut input = self.steps;
        std::iter::from_fn(move || {
            (!input.0.is_empty()).then(|| Step::decode(&mut input).inspect_err(|_| input.0 = &[]))
        })
    }
}

/// A cleanup that has been decided on.
#[derive(Clone, Copy)]
pub struct CleanupPlan<'a> {
    pub page: Page<'a>,
    pub block: Block,
    pub pruning: &'a Pruning,
    /// By the places that the rows have before any move.
    pub freezes: &'a [(Offset, Freeze)],
    pub moves: &'a [Move<'a>],
    /// The newest transaction that freezing or the map takes to be visible to all.
    pub horizon: Xid,
    /// Whether to drop unused line pointers from the end. An update would soon add them again.
    pub trim_lines: bool,
}

impl CleanupPlan<'_> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let horizon = self.horizon.newest(self.pruning.horizon);
        let (lines, upper) = self.bounds();
        let fields = [lines, upper];
        let present = [horizon.is_normal(), false, lines.is_some(), upper.is_some(), false];
        out.clear();
        out.push(
            present
                .into_iter()
                .fold(Pack::default(), Pack::flag)
                .version()
                .flag(self.pruning.removed > 0)
                .flag(!self.moves.is_empty())
                .u8(),
        );
        if horizon.is_normal() {
            out.extend(horizon.0.to_le_bytes());
        }
        out.extend(fields.into_iter().flatten().flat_map(u16::to_le_bytes));
        if !self.moves.is_empty() {
            self.encode_moves(if horizon.is_normal() { horizon } else { Xid::INVALID }, out);
        }
        self.encode_pointers(out);
        for &(offset, freeze) in self.freezes {
            Step::Freeze { offset, freeze }.encode(out);
        }
    }

    fn encode_moves(&self, horizon: Xid, out: &mut Vec<u8>) {
        let mut encoder = None;
        out.extend([0; 2]);
        let start = out.len();
        for moved in self.moves {
            let mut header = moved.row.row.header();
            let freeze = self.freezes.iter().find(|(offset, _)| *offset == moved.row.offset);
            freeze.inspect(|(_, freeze)| freeze.apply(&mut header));
            moved::encode(moved, header, horizon, self.block, &mut encoder, out);
        }
        let len = (out.len() - start) as u16;
        out[start - 2..start].copy_from_slice(&len.to_le_bytes());
    }

    /// The new count of line pointers and the new `pd_upper`, where they change.
    fn bounds(&self) -> (Option<Line>, Option<u16>) {
        if self.pruning.changes.is_empty() && self.moves.is_empty() {
            return (None, None);
        }
        let (mut lines, mut upper) = (0, self.page.end() as u16);
        for (line, pointer) in self.pruning.pointers_after(self.page) {
            if pointer != Pointer::Unused {
                lines = line;
            }
            if let Pointer::Row { offset, .. } = pointer {
                let moved = self.moves.iter().rfind(|moved| moved.row.line == line);
                upper = upper.min(moved.map_or(offset, |moved| moved.to.get() as u16));
            }
        }
        let trimmed = self.trim_lines && lines < self.page.lines();
        // One line pointer stays, so that a page that has held rows never looks unwritten. That is logged even where
        // there was only one, since another server may have an emptied page as zeros.
        (trimmed.then_some(lines.max(1)), (usize::from(upper) != self.page.upper()).then_some(upper))
    }

    fn encode_pointers(&self, out: &mut Vec<u8>) {
        let changes = &self.pruning.changes;
        let runs = || {
            let runs = changes.chunk_by(|a, b| b.0 == a.0 + 1 && a.1 == b.1);
            runs.flat_map(|run| run.chunks(1 << RUN_BITS))
                .map(|run| (run[0].0, run[run.len() - 1].0, run[0].1))
        };
        let mut lone =
            runs().filter(|&(first, last, to)| to == Pointer::Unused && first == last).map(|run| run.0);
        for &(from, pointer) in changes {
            if let Pointer::Redirect(to) = pointer {
                Step::Redirect { from, to, unused: lone.next() }.encode(out);
            }
        }
        lone.for_each(|line| Step::Unused { first: line, last: line }.encode(out));
        for (first, last, pointer) in runs() {
            match pointer {
                Pointer::Unused if first != last => Step::Unused { first, last }.encode(out),
                Pointer::Dead => Step::Dead { first, last }.encode(out),
                _ => {}
            }
        }
    }
}
