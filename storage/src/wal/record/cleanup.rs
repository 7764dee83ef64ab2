//! The record of pruning, freezing, moving rows and setting the visibility map.

use super::RecordError;
use super::bytes::{Bits, Format, Input, Pack, checked_line, put_xmax};
use super::moved::{self, Moved, RETURN_SIZE, Return};
use crate::ids::{Block, Line, Offset, Xid};
use crate::mvcc::chain::PerLine;
use crate::mvcc::freeze::Freeze;
use crate::page::{MAX_LINES, PAGE_HEADER_SIZE, PAGE_SIZE, Page, Pointer};
use crate::row::Xmax;
use crate::upkeep::moves::{Move, Way};
use crate::upkeep::prune::{Pruning, Survivor};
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
                Step::Redirect { from: bits.line()?, to: bits.line()?, unused: bits.optional_line()? }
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
    returns: &'a [[u8; RETURN_SIZE]],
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
        match (has_digest, format.first) {
            (true, true) => format.inner_digest(&mut input)?,
            (true, false) => return Err(RecordError::UnknownFlag),
            (false, _) => {}
        }
        let mut optional = || bits.flag().then(|| input.u16()).transpose();
        let (lines, upper) = (optional()?, optional()?);
        let upper_fits =
            |upper: u16| upper.is_multiple_of(8) && (PAGE_HEADER_SIZE..=PAGE_SIZE).contains(&upper.into());
        if lines.is_some_and(|lines| lines > MAX_LINES) || !upper.is_none_or(upper_fits) {
            return Err(RecordError::OutOfBounds);
        }
        let copies = bits.flag();
        let removes = bits.version().flag() || has_digest;
        let returns = if copies && !format.first { Return::take_all(&mut input)? } else { &[] };
        let moves_len = match (copies && format.first, bits.flag()) {
            (false, false) => 0,
            (false, true) => input.u16()?.into(),
            (true, false) => 6,
            (true, true) => return Err(RecordError::UnknownFlag),
        };
        let moves = Input(input.take(moves_len)?);
        Ok(Cleanup {
            horizon,
            removes,
            lines,
            upper,
            returns,
            moves,
            first_format: format.first,
            steps: input,
        })
    }

    /// They are made after the steps. No item after an error means anything.
    #[inline]
    pub fn moves(&self) -> impl Iterator<Item = Result<Moved<'a>, RecordError>> + use<'a> {
        let (mut returns, mut input, first_format) = (self.returns.iter(), self.moves, self.first_format);
        std::iter::from_fn(move || match returns.next() {
            Some(bytes) => Some(Return::decode(bytes).map(|home| home.copy)),
            None => (!input.0.is_empty())
                .then(|| Moved::decode(&mut input, first_format).inspect_err(|_| input.0 = &[])),
        })
    }

    /// No item after an error means anything.
    #[inline]
    pub fn steps(&self) -> impl Iterator<Item = Result<Step, RecordError>> + use<'a> {
        let (mut returns, mut input) = (self.returns.iter(), self.steps);
        std::iter::from_fn(move || match returns.next() {
            Some(bytes) => Some(Return::decode(bytes).map(|Return { root, unused, copy }| Step::Redirect {
                from: root,
                to: copy.line(),
                unused,
            })),
            None => (!input.0.is_empty()).then(|| Step::decode(&mut input).inspect_err(|_| input.0 = &[])),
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
        let changes = &self.pruning.changes;
        let runs = || {
            let runs = changes.chunk_by(|a, b| b.0 == a.0 + 1 && a.1 == b.1);
            runs.flat_map(|run| run.chunks(1 << RUN_BITS))
                .map(|run| (run[0].0, run[run.len() - 1].0, run[0].1))
        };
        let mut lone =
            runs().filter(|&(first, last, to)| to == Pointer::Unused && first == last).map(|run| run.0);
        let returns = self.returns();
        let moves = &self.moves[returns.len()..];

        let present = [horizon.is_normal(), false, lines.is_some(), upper.is_some(), !returns.is_empty()];
        let flags = present.into_iter().fold(Pack::default(), Pack::flag).version();
        out.clear();
        out.push(flags.flag(self.pruning.removed > 0).flag(!moves.is_empty()).u8());
        if horizon.is_normal() {
            out.extend(horizon.0.to_le_bytes());
        }
        fields.into_iter().flatten().for_each(|field| out.extend(field.to_le_bytes()));
        for (index, (&(root, from), moved)) in returns.iter().zip(self.moves).enumerate() {
            out.extend(Return::encode(moved, from, root, lone.next(), index + 1 < returns.len()));
        }
        if !moves.is_empty() {
            self.encode_moves(moves, if horizon.is_normal() { horizon } else { Xid::INVALID }, out);
        }
        for &(from, pointer) in changes {
            if let Pointer::Redirect(to) = pointer
                && returns.iter().all(|&(root, _)| root != from)
            {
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
        for &(offset, freeze) in self.freezes {
            Step::Freeze { offset, freeze }.encode(out);
        }
    }

    /// The first moves, for as long as each copies a row that a root is now redirected to. Gives that root,
    /// and the copy's source.
    fn returns(&self) -> Vec<(Line, Offset)> {
        let mut returns = Vec::with_capacity(self.moves.len());
        for moved in self.moves {
            let root =
                self.pruning.changes.iter().find(|change| change.1 == Pointer::Redirect(moved.row.line));
            match (root, moved.way) {
                (Some(&(root, _)), Way::Copy(from)) if returns.iter().all(|&(taken, _)| taken != root) => {
                    returns.push((root, from));
                }
                _ => break,
            }
        }
        returns
    }

    fn encode_moves(&self, moves: &[Move<'_>], horizon: Xid, out: &mut Vec<u8>) {
        let mut encoder = None;
        out.extend([0; 2]);
        let start = out.len();
        for moved in moves {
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
        let (page, pruning, moves) = (self.page, self.pruning, self.moves);
        let lines = (self.trim_lines && !(pruning.changes.is_empty() && moves.is_empty())).then(|| {
            (1..=page.lines())
                .rfind(|&line| pruning.pointer_after(page, line) != Pointer::Unused)
                .unwrap_or(0)
        });
        let upper = (pruning.removed > 0 || !moves.is_empty()).then(|| {
            let mut places: PerLine<u16> = [0; MAX_LINES as usize + 1];
            moves.iter().for_each(|moved| places[usize::from(moved.row.line)] = moved.to.get() as u16);
            let place = |row: &Survivor| match places[usize::from(row.line)] {
                0 => row.offset.get() as u16,
                moved => moved,
            };
            pruning.survivors.iter().map(place).min().unwrap_or(page.end() as u16)
        });
        // One line pointer stays, so that a page that has held rows never looks unwritten. That is logged even where
        // there was only one, since another server may have an emptied page as zeros.
        (
            lines.filter(|&lines| lines < page.lines()).map(|lines| lines.max(1)),
            upper.filter(|&upper| usize::from(upper) != page.upper()),
        )
    }
}
