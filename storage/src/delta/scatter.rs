//! Rebuilds a window of a target from a source that comes piece by piece, and is never in memory whole.

use std::ops::Range;

use super::DeltaError;
use super::decode::overlay;
use super::format::{Content, Parser};

/// Bytes of the source, and where they go in the window. No value has 4 GB.
#[derive(Clone, Copy)]
struct Stretch {
    from: u32,
    to: u32,
    len: u32,
}

impl Stretch {
    fn source(self) -> Range<usize> {
        self.from as usize..(self.from + self.len) as usize
    }
}

/// Marked bytes that wait for the source's to be in place beneath them.
struct Marks {
    groups: Range<usize>,
    skipped: usize,
    over: Range<usize>,
}

/// It is given deltas, then asked for its spans, then given those of the source in order.
pub(crate) struct Scatter<'a> {
    out: &'a mut [u8],
    offset: usize,
    source_len: usize,
    stretches: Vec<Stretch>,
    /// The stretches that the source has reached and not yet passed.
    open: Range<usize>,
    bytes_missing: usize,
    marks: Vec<Marks>,
    groups: Vec<u8>,
}

impl<'a> Scatter<'a> {
    /// `out` is to get the target's bytes from `offset` on.
    pub fn new(source_len: usize, offset: usize, out: &'a mut [u8]) -> Self {
        let (stretches, marks, groups) = Default::default();
        Scatter { out, offset, source_len, stretches, open: 0..0, bytes_missing: 0, marks, groups }
    }

    /// Takes a delta from the source to `part` of the target.
    pub fn add(&mut self, delta: &[u8], part: Range<usize>) -> Result<(), DeltaError> {
        let mut parser = Parser::new(delta, part.len());
        while let Some(operation) = parser.next_operation()? {
            let start = part.start + operation.at;
            let wanted = start.max(self.offset)..(start + operation.len).min(self.offset + self.out.len());
            if wanted.is_empty() {
                continue;
            }
            let (skipped, over) =
                (wanted.start - start, wanted.start - self.offset..wanted.end - self.offset);
            match operation.content {
                Content::Literal(bytes) => self.out[over].copy_from_slice(&bytes[skipped..][..wanted.len()]),
                Content::Fill(byte) => self.out[over].fill(byte),
                Content::Source => self.copy(operation.at + skipped, operation.shift, over)?,
                Content::Masked(groups) => {
                    self.copy(operation.at + skipped, operation.shift, over.clone())?;
                    let kept = self.groups.len()..self.groups.len() + groups.len();
                    self.groups.extend_from_slice(groups);
                    self.marks.push(Marks { groups: kept, skipped, over });
                }
            }
        }
        Ok(())
    }

    fn copy(&mut self, at: usize, shift: isize, to: Range<usize>) -> Result<(), DeltaError> {
        let last_start = self.source_len.checked_sub(to.len());
        let from = at.checked_add_signed(shift).filter(|&from| Some(from) <= last_start);
        let from = from.ok_or(DeltaError::OutsideSource)? as u32;
        self.stretches.push(Stretch { from, to: to.start as u32, len: to.len() as u32 });
        self.bytes_missing += to.len();
        Ok(())
    }

    /// The parts of the source that the window is made from, in order, and more than `gap` bytes apart.
    pub fn spans(&mut self, gap: usize) -> Vec<Range<usize>> {
        self.stretches.sort_unstable_by_key(|stretch| stretch.from);
        let mut spans: Vec<Range<usize>> = Vec::new();
        for next in self.stretches.iter().map(|stretch| stretch.source()) {
            match spans.last_mut() {
                Some(last) if next.start <= last.end + gap => last.end = last.end.max(next.end),
                _ => spans.push(next),
            }
        }
        spans
    }

    /// Takes the source's bytes from `at` on.
    pub fn take(&mut self, at: usize, bytes: &[u8]) {
        let end = at + bytes.len();
        self.open.end += self.stretches[self.open.end..].partition_point(|next| next.source().start < end);
        for index in self.open.clone() {
            let (source, to) = (self.stretches[index].source(), self.stretches[index].to as usize);
            let part = source.start.max(at)..source.end.min(end);
            if !part.is_empty() {
                self.out[to + part.start - source.start..][..part.len()]
                    .copy_from_slice(&bytes[part.start - at..part.end - at]);
                self.bytes_missing -= part.len();
            }
            if source.end <= end {
                self.stretches.swap(index, self.open.start);
                self.open.start += 1;
            }
        }
    }

    pub fn finish(self) -> Result<(), DeltaError> {
        for Marks { groups, skipped, over } in self.marks {
            overlay(&self.groups[groups], skipped, &mut self.out[over]);
        }
        if self.bytes_missing == 0 { Ok(()) } else { Err(DeltaError::OutsideSource) }
    }
}
