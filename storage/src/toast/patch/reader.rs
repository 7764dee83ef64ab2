//! Reading a range of a patched value at the cost of that range.

use std::ops::Range;

use super::checksum::Checksum;
use super::{Patch, PatchError, segments};
use crate::delta::Scatter;
use crate::toast::CHUNK_LEN;

/// Reading a page of the base's chunks costs about what another search of the index does.
const GAP: usize = 4 * CHUNK_LEN;

/// It is given the segments that it needs, then asked for its spans of the base, then given those in order.
pub struct Reader<'a> {
    patch: Patch<'a>,
    scatter: Scatter<'a>,
    window: Range<usize>,
    /// Deltas have described the window up to here.
    described: usize,
    /// Of the base, if all of it is read.
    checksum: Option<Checksum>,
}

impl<'a> Reader<'a> {
    /// `out` is to get the result's bytes from `offset` on.
    pub fn new(patch: Patch<'a>, offset: usize, out: &'a mut [u8]) -> Result<Self, PatchError> {
        let window = offset..offset + out.len();
        if window.end > patch.result_len() {
            return Err(PatchError::WrongLength);
        }
        let scatter = Scatter::new(patch.base.data_len(), offset, out);
        let mut reader = Reader { patch, scatter, window, described: offset, checksum: None };
        if !patch.has_segments() {
            reader.add(0..patch.result_len(), patch.delta)?;
        }
        Ok(reader)
    }

    fn add(&mut self, part: Range<usize>, delta: &[u8]) -> Result<(), PatchError> {
        self.described = part.end;
        Ok(self.scatter.add(delta, part)?)
    }

    pub fn needs_segment(&self) -> bool {
        self.described < self.window.end
    }

    pub fn add_segment(&mut self, segment: &[u8]) -> Result<(), PatchError> {
        let (part, delta) = segments::parse(segment)?;
        let is_first = self.described == self.window.start;
        if !part.contains(&self.described) || !is_first && part.start != self.described {
            return Err(PatchError::MissingSegment(self.described));
        }
        self.add(part, delta)
    }

    /// The whole result takes the whole base, so that it is verified.
    pub fn spans(&mut self) -> Result<Vec<Range<usize>>, PatchError> {
        if self.needs_segment() {
            return Err(PatchError::MissingSegment(self.described));
        }
        let (spans, whole) = (self.scatter.spans(GAP), 0..self.patch.base.data_len());
        if self.window.len() < self.patch.result_len() && spans.first() != Some(&whole) {
            return Ok(spans);
        }
        self.checksum = Some(Checksum::EMPTY);
        Ok(vec![whole])
    }

    /// Takes the base's bytes from `at` on.
    pub fn take(&mut self, at: usize, bytes: &[u8]) {
        self.checksum.iter_mut().for_each(|checksum| checksum.add(bytes));
        self.scatter.take(at, bytes);
    }

    pub fn finish(self) -> Result<(), PatchError> {
        if self.checksum.is_some_and(|checksum| checksum.finish() != self.patch.base_checksum) {
            return Err(PatchError::WrongBase);
        }
        Ok(self.scatter.finish()?)
    }

    /// The last three steps, for a base that is in memory.
    pub fn finish_with(mut self, base: &[u8]) -> Result<(), PatchError> {
        if base.len() != self.patch.base.data_len() {
            return Err(PatchError::WrongBase);
        }
        self.spans()?.into_iter().for_each(|span| self.take(span.start, &base[span]));
        self.finish()
    }
}
