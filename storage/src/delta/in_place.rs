//! The usual update: a few bytes change in each of some columns, and nothing moves.
//!
//! One pass finds such changes and writes them. Any other kind is left to the general encoder, with which alone
//! an update of a hundred integers takes 15% more instructions.

use super::compare::{Differences, common_prefix};
use super::encode::NOISY;
use super::format::{COPY, FEW, GROUP, LITERAL, MARKED, MASKED, Marked};
use crate::word;
use std::ops::Range;

/// A copy of fewer bytes than this is no cheaper than their share of a mask.
const MIN_COPY: usize = 2;
/// This many masks that mark nothing cost as much as the heads of a copy and of the operation after it.
const CALM_GROUPS: usize = 2;
/// Changes that take more bytes than this may be similar values that have moved, which are worth a search.
const BUDGET: usize = 512;

/// Memory for an operation's groups, which are found before its head can be written.
#[derive(Debug)]
pub(super) struct InPlace(Box<[u8; BUDGET + GROUP]>);

impl Default for InPlace {
    fn default() -> Self {
        Self(Box::new([0; BUDGET + GROUP]))
    }
}

impl InPlace {
    /// Appends a delta between two strings of one length. After `None`, what it appended is of no use.
    #[inline]
    pub(super) fn encode(&mut self, source: &[u8], target: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (mut at, mut budget) = (0, BUDGET);
        loop {
            let same = common_prefix(&source[at..], &target[at..]);
            if at + same == target.len() {
                return Some(());
            }
            if same >= MIN_COPY {
                COPY.put(same, out);
                at += same;
            }
            let mut groups = Groups { bytes: &mut self.0, written: 0, calm: 0 };
            let len = groups.follow(&source[at..], &target[at..])?;
            let size = groups.written - groups.calm;
            budget = budget.checked_sub(groups.written)?;
            let (tag, bytes) =
                if len <= size { (LITERAL, &target[at..at + len]) } else { (MASKED, &self.0[..size]) };
            tag.put(len, out);
            out.extend_from_slice(bytes);
            at += len;
        }
    }
}

/// Each group's mask, and the new bytes that it marks.
struct Groups<'a> {
    /// Of no use once more has been written than it holds.
    bytes: &'a mut [u8; BUDGET + GROUP],
    written: usize,
    /// How many groups at the end have no change.
    calm: usize,
}

impl Groups<'_> {
    /// Adds groups, of which the first has a change, up to a calm stretch. Gives the end of the last change.
    #[inline]
    fn follow(&mut self, old: &[u8], new: &[u8]) -> Option<usize> {
        let mut seen = 0;
        for (old, new) in old.as_chunks().0.iter().zip(new.as_chunks().0) {
            seen += GROUP;
            if old != new {
                self.add(*old, *new)?;
            } else if self.add_calm() == CALM_GROUPS {
                break;
            }
        }
        if self.calm < CALM_GROUPS && seen < new.len() {
            match [word::at(seen, old).to_le_bytes(), word::at(seen, new).to_le_bytes()] {
                [old, new] if old != new => self.add(old, new)?,
                _ => _ = self.add_calm(),
            }
            seen += GROUP;
        }
        let last = seen - (self.calm + 1) * GROUP;
        Some(last + Differences::at(last, old, new).end())
    }

    /// Adds a group with no change, and returns how many such there are at the end.
    #[inline]
    fn add_calm(&mut self) -> usize {
        self.bytes[self.written % BUDGET] = 0;
        self.written += 1;
        self.calm += 1;
        self.calm
    }

    /// Adds a group with a change. `None` if it has changed too much to be still in its place.
    #[inline]
    fn add(&mut self, old: [u8; GROUP], new: [u8; GROUP]) -> Option<()> {
        let mask = Differences::between(u64::from_le_bytes(old), u64::from_le_bytes(new)).mask();
        let (Marked { size, few, places }, out) =
            (&MARKED[usize::from(mask)], &mut self.bytes[self.written % BUDGET..]);
        let mut copy = |range: Range<usize>| range.for_each(|at| out[1 + at] = new[places[at] as usize]);
        // What is copied past the marked bytes is overwritten, and costs less than a branch for each byte.
        copy(0..FEW);
        if !few {
            if usize::from(*size) > NOISY {
                return None;
            }
            copy(FEW..NOISY - 1);
        }
        out[0] = mask;
        self.written += usize::from(*size);
        self.calm = 0;
        Some(())
    }
}
