//! The bytes of a delta's operations: writing their heads, and parsing them.

use super::DeltaError;

/// The target bytes that one mask byte describes.
pub(super) const GROUP: usize = 8;

/// An operation's first byte: `bits` on top, and below them a length of at most `max`.
#[derive(Clone, Copy)]
pub(super) struct Tag {
    bits: u8,
    max: u8,
}

pub(super) const COPY: Tag = Tag { bits: 0x00, max: 0x3f };
pub(super) const LITERAL: Tag = Tag { bits: 0x40, max: 0x3f };
pub(super) const JUMP: Tag = Tag { bits: 0x80, max: 0x3f };
pub(super) const MASKED: Tag = Tag { bits: 0xc0, max: 0x1f };
pub(super) const FILL: Tag = Tag { bits: 0xe0, max: 0x1f };

impl Tag {
    #[inline(always)]
    pub(super) fn put(self, len: usize, out: &mut Vec<u8>) {
        match len.checked_sub(self.max.into()) {
            None => out.push(self.bits | len as u8),
            Some(excess) => {
                out.push(self.bits | self.max);
                put_varint(excess, out);
            }
        }
    }

    fn matches(self, byte: u8) -> bool {
        byte & !self.max == self.bits
    }
}

#[inline]
fn put_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
fn zigzag(value: isize) -> usize {
    ((value << 1) ^ (value >> (isize::BITS - 1))) as usize
}

#[inline]
pub(super) fn put_signed(value: isize, out: &mut Vec<u8>) {
    put_varint(zigzag(value), out);
}

/// A whole jump, if it takes only two bytes and no plain copy would do.
#[inline(always)]
pub(super) fn short_jump(len: usize, step: isize) -> Option<[u8; 2]> {
    (len < JUMP.max.into() && (1..0x80).contains(&zigzag(step)))
        .then(|| [JUMP.bits | len as u8, zigzag(step) as u8])
}

/// Where an operation's bytes come from.
#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    Source,
    Literal(&'a [u8]),
    /// The source, overlaid by groups of one mask byte and the bytes that it marks.
    Masked(&'a [u8]),
    Fill(u8),
}

/// Target bytes `at..at + len`, which lie inside the target and face the source bytes from `at + shift` on.
#[derive(Clone, Copy)]
pub(super) struct Operation<'a> {
    pub at: usize,
    pub len: usize,
    pub shift: isize,
    pub content: Content<'a>,
}

/// Reads a delta's operations, and last the copy that its end implies.
pub(super) struct Parser<'a> {
    rest: &'a [u8],
    at: usize,
    shift: isize,
    target_len: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(delta: &'a [u8], target_len: usize) -> Self {
        Self { rest: delta, at: 0, shift: 0, target_len }
    }

    #[inline(always)]
    pub(super) fn next_operation(&mut self) -> Result<Option<Operation<'a>>, DeltaError> {
        let (len, content) = match self.rest.first() {
            None if self.at == self.target_len => return Ok(None),
            None => (self.target_len - self.at, Content::Source),
            Some(&byte) if COPY.matches(byte) => (self.length(COPY)?, Content::Source),
            Some(&byte) if LITERAL.matches(byte) => {
                let len = self.length(LITERAL)?;
                (len, Content::Literal(self.take(len)?))
            }
            Some(&byte) if JUMP.matches(byte) => {
                let len = self.length(JUMP)?;
                let step = self.signed()?;
                self.shift = self.shift.checked_add(step).ok_or(DeltaError::Overflow)?;
                (len, Content::Source)
            }
            Some(&byte) if MASKED.matches(byte) => {
                let len = self.length(MASKED)?;
                (len, Content::Masked(self.groups(len)?))
            }
            Some(_) => (self.length(FILL)?, Content::Fill(self.byte()?)),
        };
        let at = self.at;
        self.at += len;
        Ok(Some(Operation { at, len, shift: self.shift, content }))
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], DeltaError> {
        self.rest.split_off(..len).ok_or(DeltaError::Truncated)
    }

    fn byte(&mut self) -> Result<u8, DeltaError> {
        self.rest.split_off_first().copied().ok_or(DeltaError::Truncated)
    }

    fn varint(&mut self) -> Result<usize, DeltaError> {
        let mut value = 0;
        for position in (0..usize::BITS).step_by(7) {
            let byte = self.byte()?;
            let digit = usize::from(byte & 0x7f);
            if digit.leading_zeros() < position {
                break;
            }
            value |= digit << position;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DeltaError::Overflow)
    }

    fn signed(&mut self) -> Result<isize, DeltaError> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as isize ^ -((zigzag & 1) as isize))
    }

    #[inline(always)]
    fn length(&mut self, tag: Tag) -> Result<usize, DeltaError> {
        let mut len = usize::from(self.byte()? & tag.max);
        if len == usize::from(tag.max) {
            len = len.checked_add(self.varint()?).ok_or(DeltaError::Overflow)?;
        }
        if len > self.target_len - self.at {
            return Err(DeltaError::PastTarget);
        }
        Ok(len)
    }

    fn groups(&mut self, len: usize) -> Result<&'a [u8], DeltaError> {
        let start = self.rest;
        for done in (0..len).step_by(GROUP) {
            let mask = self.byte()?;
            if u32::from(mask) >> (len - done).min(GROUP) != 0 {
                return Err(DeltaError::StrayMark);
            }
            self.take(mask.count_ones() as usize)?;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }
}
