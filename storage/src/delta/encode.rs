//! Finds what a target shares with a source, in one pass.
//!
//! The encoder lays the target over the source at some *shift* and follows that alignment while most bytes
//! agree. Anchors and the two ends give new shifts for free. Only where none of those fits does it hash.

use std::ops::Range;

use super::compare::{Differences, common_prefix, common_suffix, first_uniform_word};
use super::format::GROUP;
use super::in_place::InPlace;
use super::index::{self, Index, WINDOW};
use super::writer::{TooLong, Writer};
use crate::word;

/// A shorter match costs as much as its bytes.
const MIN_COPY: usize = 4;
/// After this many equal bytes, a copy is cheaper than more masks.
const CALM: usize = 3 * GROUP;
/// A group with this many changed bytes gains nothing from a mask, and suggests that the alignment is lost.
pub(super) const NOISY: usize = GROUP - 1;
/// A group with at most this many changed bytes suggests that the alignment holds again.
const SIMILAR: usize = GROUP / 2;
/// Fewer unmatched bytes than this are not worth hashing the source for.
const MIN_SEARCH: usize = 32;
/// A search skips ahead by this fraction of the way that it has come...
const SKIP_DIVISOR: usize = 8;
/// ...and by at most this many index steps.
const MAX_SKIP_STEPS: usize = 64;
/// Records of one layout look alike at a wrong shift too. So after this many bytes of small changes the
/// encoder looks for a better shift.
const PATIENCE: usize = 32;
/// The same for a row that keeps its length, where little tends to move and hashing would double the time.
const PATIENCE_IN_PLACE: usize = 256;
const MAX_ROW_LEN: usize = 8192;
/// The match that it takes to leave an alignment that still works, or to be believed in a large source.
const MIN_FAR_MATCH: usize = 48;
/// Past this size, text holds most short phrases somewhere, and following them only loses the way.
const LARGE_SOURCE: usize = 128 << 10;
/// From this many anchors on, finding a delta takes far longer than trying one.
const MANY_ANCHORS: usize = 8;

/// A place where the same column starts in both bodies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub source: usize,
    pub target: usize,
}

impl Anchor {
    fn shift(self) -> isize {
        self.source as isize - self.target as isize
    }
}

/// Makes deltas, and proves each by decoding it. Below [`MANY_ANCHORS`], its output depends on the arguments alone.
#[derive(Debug, Default)]
pub struct Encoder {
    index: Index,
    in_place: InPlace,
    rebuilt: Vec<u8>,
    /// The latest delta with many anchors, and whether it equalled the one before.
    last: Vec<u8>,
    repeats: bool,
}

impl Encoder {
    /// False only if [`Self::encode`] would find no delta. It is much quicker.
    #[inline]
    pub fn may_gain(source: &[u8], target: &[u8]) -> bool {
        !source.is_empty() || first_uniform_word(target).is_some()
    }

    /// Appends a delta to `out` if there is one shorter than `target`, and says whether there was.
    ///
    /// With an empty `source` it only looks for runs. `anchors` ascend. They are hints: wrong ones cost bytes,
    /// never correctness.
    #[inline]
    pub fn encode(&mut self, source: &[u8], target: &[u8], anchors: &[Anchor], out: &mut Vec<u8>) -> bool {
        if target.is_empty() {
            return false;
        }
        if anchors.len() >= MANY_ANCHORS {
            return self.encode_or_repeat(source, target, anchors, out);
        }
        source.len() == target.len() && anchors.is_empty() && self.encode_in_place(source, target, out)
            || self.encode_within(source, target, anchors, target.len() - 1, out)
    }

    /// A statement that sets many columns to constants or nulls makes the same delta for row after row.
    /// Finding it each time takes at least 17% more instructions, for fifty of a hundred columns.
    #[inline(never)]
    fn encode_or_repeat(
        &mut self,
        source: &[u8],
        target: &[u8],
        anchors: &[Anchor],
        out: &mut Vec<u8>,
    ) -> bool {
        let (start, mut last) = (out.len(), std::mem::take(&mut self.last));
        let repeated = self.repeats && last.len() < target.len() && self.rebuilds(source, &last, target);
        let done = repeated || self.encode_within(source, target, anchors, target.len() - 1, out);
        if repeated {
            out.extend_from_slice(&last);
        } else {
            self.repeats = done && out[start..] == last;
            out[start..].clone_into(&mut last);
        }
        self.last = last;
        done
    }

    #[inline(never)]
    fn encode_in_place(&mut self, source: &[u8], target: &[u8], out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let done = self.in_place.encode(&source[..target.len()], target, out).is_some()
            && out.len() - start < target.len()
            && self.proves(source, &out[start..], target);
        if !done {
            out.truncate(start);
        }
        done
    }

    /// As [`Self::encode`], for a delta of at most `limit` bytes.
    pub(crate) fn encode_within(
        &mut self,
        source: &[u8],
        target: &[u8],
        anchors: &[Anchor],
        limit: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        let start = out.len();
        let writer = Writer::new(target, limit, out);
        let outcome = if source.is_empty() {
            writer.finish()
        } else {
            self.index.forget();
            let in_place = source.len() == target.len() && target.len() <= MAX_ROW_LEN;
            let patience = if in_place { PATIENCE_IN_PLACE } else { PATIENCE };
            let index = &mut self.index;
            Matcher { source, target, index, writer, at: 0, known: 0, shift: 0, patience, spent: 0 }
                .run(anchors)
        };
        let done = outcome.is_ok() && self.proves(source, &out[start..], target);
        if !done {
            out.truncate(start);
        }
        done
    }

    /// The primary has the target at hand, so a wrong delta would damage only standbys and backups. One that
    /// fails here is dropped, and the target is logged whole. Tests stop instead.
    #[inline]
    fn proves(&mut self, source: &[u8], delta: &[u8], target: &[u8]) -> bool {
        let right = self.rebuilds(source, delta, target);
        debug_assert!(right, "the encoder made a wrong delta");
        right
    }

    /// Whether `delta` makes `target` from `source`.
    #[inline(always)]
    pub fn rebuilds(&mut self, source: &[u8], delta: &[u8], target: &[u8]) -> bool {
        if self.rebuilt.len() < target.len() {
            self.rebuilt = vec![0; target.len().max(MAX_ROW_LEN)];
        }
        let rebuilt = &mut self.rebuilt[..target.len()];
        let right = super::decode(source, delta, rebuilt).is_ok() && word::equal(rebuilt, target);
        if target.len() > MAX_ROW_LEN {
            self.rebuilt = Vec::new();
        }
        right
    }
}

/// Small changes that lie close together, from the matcher's position on.
struct Stretch {
    /// The position after the last changed byte.
    end: usize,
    changed: usize,
    /// What follows does not resemble the source at this shift.
    lost: bool,
}

struct Matcher<'a> {
    source: &'a [u8],
    target: &'a [u8],
    index: &'a mut Index,
    writer: Writer<'a>,
    /// The next target byte to look at.
    at: usize,
    /// How many bytes from `at` on are already known to match.
    known: usize,
    /// Target byte `i` faces source byte `i + shift`.
    shift: isize,
    patience: usize,
    /// Bytes of small changes since the last look for a better shift.
    spent: usize,
}

impl<'a> Matcher<'a> {
    fn run(mut self, anchors: &[Anchor]) -> Result<(), TooLong> {
        let ends = Anchor { source: self.source.len(), target: self.target.len() };
        let mut previous = Anchor { source: 0, target: 0 };
        for &anchor in anchors {
            let usable =
                anchor.source <= ends.source && (previous.target..ends.target).contains(&anchor.target);
            if usable && anchor.shift() != previous.shift() {
                self.advance_to(anchor)?;
                previous = anchor;
            }
        }
        self.advance_to(ends)?;
        if self.known > 0 {
            self.writer.copy(self.at..ends.target, self.shift)?;
        }
        self.writer.finish()
    }

    /// Deals with the target up to `anchor`, less the bytes just before it that match at its shift.
    #[inline]
    fn advance_to(&mut self, anchor: Anchor) -> Result<(), TooLong> {
        self.copy_equal(anchor.target)?;
        if self.at < anchor.target {
            let tail = common_suffix(&self.source[..anchor.source], &self.target[self.at..anchor.target]);
            let tail = if tail >= MIN_COPY { tail } else { 0 };
            let end = anchor.target - tail;
            while self.at < end {
                self.pass_changes(end)?;
                self.copy_equal(end)?;
            }
            self.known = tail;
        }
        self.shift = anchor.shift();
        Ok(())
    }

    /// The source from the byte that faces target byte `at`; empty if there is none.
    fn facing(&self, at: usize) -> &'a [u8] {
        self.source.get(at.wrapping_add_signed(self.shift)..).unwrap_or_default()
    }

    #[inline]
    fn copy_equal(&mut self, end: usize) -> Result<(), TooLong> {
        let from = self.at + std::mem::take(&mut self.known);
        let until = from + common_prefix(self.facing(from), &self.target[from..end]);
        if until - self.at >= MIN_COPY || (until == self.target.len() && until > self.at) {
            self.writer.copy(self.at..until, self.shift)?;
            self.at = until;
        }
        Ok(())
    }

    /// Moves past the changes at the current position, to where the source may match again.
    fn pass_changes(&mut self, end: usize) -> Result<(), TooLong> {
        let mut stretch = self.stretch(end);
        self.spent += stretch.changed + 1;
        if self.spent >= self.patience {
            self.spent = 0;
            if let Some(shift) = self.better_shift(end) {
                self.shift = shift;
                return Ok(());
            }
        }
        let (resume, shift) =
            if stretch.lost { self.search(stretch.end..end)? } else { (stretch.end, self.shift) };
        if resume < stretch.end {
            stretch = self.stretch(resume);
        }
        // A search that ran out of budget has already written these bytes.
        if self.writer.done() <= self.at {
            let facing = &self.facing(self.at)[..stretch.end - self.at];
            self.writer.masked(self.at, facing, self.shift, stretch.changed)?;
        }
        (self.at, self.shift) = (resume, shift);
        Ok(())
    }

    fn stretch(&self, end: usize) -> Stretch {
        let (old, new) = (self.facing(self.at), &self.target[self.at..end]);
        let (mut len, mut changed, mut seen) = (0, 0, 0);
        let comparable = old.len().min(new.len());
        while seen < comparable {
            let differences = Differences::at(seen, &old[..comparable], &new[..comparable]);
            match differences.count() {
                0 => {}
                NOISY.. => break,
                count => (len, changed) = (seen + differences.end(), changed + count),
            }
            seen += GROUP;
            if len > 0 && (seen - len >= CALM || changed >= self.patience) {
                return Stretch { end: self.at + len, changed, lost: false };
            }
        }
        let noise_follows = seen < comparable && common_prefix(&old[len..], &new[len..]) < MIN_COPY;
        Stretch { end: self.at + len, changed, lost: len == 0 || noise_follows }
    }

    /// A shift at which the changed bytes at the current position are the start of a long match.
    fn better_shift(&mut self, end: usize) -> Option<isize> {
        let wanted = self.target[self.at..end].get(..MIN_FAR_MATCH)?;
        // Windows that hold the changed bytes, because those are what tells similar records apart.
        let first = self.at.saturating_sub(WINDOW / 2);
        (first..end.min(first + index::step(self.source))).find_map(|probe| {
            let from = self.index.find(self.source, &self.target[probe..end])? + self.at;
            let from = from.checked_sub(probe)?;
            self.source.get(from..)?.starts_with(wanted).then(|| from as isize - self.at as isize)
        })
    }

    /// The next position at which the source matches or resembles the target, and the shift there; else the
    /// end of `range`. A match may reach back before `range`, as far as the current position.
    fn search(&mut self, range: Range<usize>) -> Result<(usize, isize), TooLong> {
        let step = index::step(self.source);
        let worth_hashing = range.len() >= MIN_SEARCH;
        let mut at = range.start;
        while at + GROUP <= range.end {
            let (old, new) = (self.facing(at), &self.target[at..range.end]);
            if at > range.start
                && old.len() >= GROUP
                && Differences::at(0, &old[..GROUP], &new[..GROUP]).count() <= SIMILAR
            {
                let start = self.match_start(at, self.shift).max(range.start + 1);
                return Ok((start, self.shift));
            }
            // A whole step of probes, so that one of them meets an indexed place.
            let probes =
                if worth_hashing && (self.index.is_built() || at >= range.start + WINDOW) { step } else { 0 };
            for probe in at..range.end.min(at + probes) {
                if let Some(found) = self.moved_block(probe..range.end) {
                    return Ok(found);
                }
            }
            let skip = ((at - range.start) / SKIP_DIVISOR).min(MAX_SKIP_STEPS * step);
            // A match found later may still reach back, though hardly past several rounds of probes.
            self.writer.give_up_before(at.saturating_sub(4 * (skip + step + WINDOW)), range.end)?;
            at = self.writer.done().max(at + if probes > 0 { probes + skip } else { GROUP });
        }
        Ok((range.end, self.shift))
    }

    /// The start and shift of a match that holds the first bytes of `range`.
    #[inline]
    fn moved_block(&mut self, range: Range<usize>) -> Option<(usize, isize)> {
        let wanted = &self.target[range.clone()];
        let from = self.index.find(self.source, wanted)?;
        let shift = from as isize - range.start as isize;
        let start = self.match_start(range.start, shift);
        let ahead = common_prefix(&self.source[from..], &wanted[..wanted.len().min(MIN_FAR_MATCH)]);
        (self.source.len() <= LARGE_SOURCE || range.start - start + ahead >= MIN_FAR_MATCH)
            .then_some((start, shift))
    }

    /// How far back from `at` the bytes not yet dealt with match at `shift`.
    fn match_start(&self, at: usize, shift: isize) -> usize {
        let floor = self.at.max(self.writer.done());
        at - common_suffix(&self.source[..at.wrapping_add_signed(shift)], &self.target[floor..at])
    }
}
