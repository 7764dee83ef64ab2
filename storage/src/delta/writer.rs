//! Turns the matches that the encoder finds into operations, within a budget.

use std::ops::Range;

use super::compare::{Differences, common_prefix, find_run};
use super::format::{COPY, FILL, GROUP, JUMP, LITERAL, MASKED, put_signed};
use crate::word;

/// The delta would pass its limit.
pub(super) struct TooLong;

/// Takes matches in target order. Whatever lies between them becomes literals and fills.
pub(super) struct Writer<'a> {
    target: &'a [u8],
    out: &'a mut Vec<u8>,
    /// The length that `out` may reach.
    max_len: usize,
    /// The target is described up to here.
    done: usize,
    /// The decoder's shift at `done`.
    shift: isize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(target: &'a [u8], limit: usize, out: &'a mut Vec<u8>) -> Self {
        Self { target, max_len: out.len().saturating_add(limit), out, done: 0, shift: 0 }
    }

    /// The target's bytes in `range` equal the source's at `shift`.
    #[inline(always)]
    pub(super) fn copy(&mut self, range: Range<usize>, shift: isize) -> Result<(), TooLong> {
        self.unmatched_until(range.start)?;
        let implied = range.end == self.target.len();
        if shift != self.shift {
            self.jump(shift, if implied { 0 } else { range.len() });
        } else if !implied {
            COPY.put(range.len(), self.out);
        }
        self.done = range.end;
        self.reserve(0)
    }

    /// The target's bytes from `at` on equal `facing`, the source's at `shift`, but for `changed` of them.
    /// They are left to a literal if that is no longer.
    pub(super) fn masked(
        &mut self,
        at: usize,
        facing: &[u8],
        shift: isize,
        changed: usize,
    ) -> Result<(), TooLong> {
        let len = facing.len();
        let extra_heads = usize::from(at > self.done) + 2 * usize::from(shift != self.shift);
        if extra_heads + len.div_ceil(GROUP) + changed >= len {
            return Ok(());
        }
        self.unmatched_until(at)?;
        if shift != self.shift {
            self.jump(shift, 0);
        }
        MASKED.put(len, self.out);
        let start = self.out.len();
        self.out.resize(start + len.div_ceil(GROUP) + changed, 0);
        write_groups(facing, &self.target[at..at + len], &mut self.out[start..]);
        self.done = at + len;
        self.reserve(0)
    }

    /// The bytes before `at` have no match. If they are too many for a literal, only runs can save the delta,
    /// so they are written now, with the rest of a run that goes on towards `end`.
    pub(super) fn give_up_before(&mut self, at: usize, end: usize) -> Result<(), TooLong> {
        if at > self.done && self.reserve(at - self.done).is_err() {
            self.unmatched_until(at + common_prefix(&self.target[at - 1..end], &self.target[at..end]))?;
        }
        Ok(())
    }

    pub(super) fn done(&self) -> usize {
        self.done
    }

    #[inline]
    pub(super) fn finish(mut self) -> Result<(), TooLong> {
        self.unmatched_until(self.target.len())
    }

    #[inline]
    fn jump(&mut self, shift: isize, len: usize) {
        JUMP.put(len, self.out);
        put_signed(shift - self.shift, self.out);
        self.shift = shift;
    }

    #[inline]
    fn unmatched_until(&mut self, end: usize) -> Result<(), TooLong> {
        if self.done == end { Ok(()) } else { self.literals_and_fills(end) }
    }

    fn literals_and_fills(&mut self, end: usize) -> Result<(), TooLong> {
        let mut rest = &self.target[self.done..end];
        while let Some(run) = find_run(rest) {
            self.literal(&rest[..run.start])?;
            FILL.put(run.len(), self.out);
            self.out.push(rest[run.start]);
            rest = &rest[run.end..];
        }
        self.literal(rest)?;
        self.done = end;
        self.reserve(0)
    }

    #[inline]
    fn literal(&mut self, bytes: &[u8]) -> Result<(), TooLong> {
        if !bytes.is_empty() {
            // Checked first, so that a row with nothing to gain is never copied.
            self.reserve(bytes.len())?;
            LITERAL.put(bytes.len(), self.out);
            self.out.extend_from_slice(bytes);
        }
        Ok(())
    }

    #[inline]
    fn reserve(&self, len: usize) -> Result<(), TooLong> {
        if self.out.len() + len <= self.max_len { Ok(()) } else { Err(TooLong) }
    }
}

/// Fills `out` with each group's mask and the bytes of `new` that it marks.
fn write_groups(old: &[u8], new: &[u8], out: &mut [u8]) {
    let mut written = 0;
    for offset in (0..new.len()).step_by(GROUP) {
        let (differences, word) = (Differences::at(offset, old, new), word::at(offset, new));
        for byte in [differences.mask()].into_iter().chain(differences.select(word)) {
            out[written] = byte;
            written += 1;
        }
    }
    debug_assert_eq!(written, out.len());
}
