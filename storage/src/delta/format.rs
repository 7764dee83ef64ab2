//! The bytes of a delta's operations: writing their heads, and parsing them.

use super::DeltaError;

/// The target bytes that one mask byte describes.
pub(super) const GROUP: usize = 8;

/// Most groups have no more changed bytes than this.
pub(super) const FEW: usize = 2;

/// A byte's place in its group. As an index, it needs no check.
#[derive(Clone, Copy)]
pub(super) enum Place {
    P0,
    P1,
    P2,
    P3,
    P4,
    P5,
    P6,
    P7,
}

/// The bytes of a group that a mask marks.
#[derive(Clone, Copy)]
pub(super) struct Marked {
    /// What they take in a delta, with the mask.
    pub size: u8,
    /// They are at least one, and at most [`FEW`].
    pub few: bool,
    /// The first of them, in order. Where there are fewer, the first place fills the rest.
    pub places: [Place; GROUP - 2],
}

pub(super) static MARKED: [Marked; 256] = {
    use Place::*;
    let mut table = [Marked { size: 1, few: false, places: [P0; GROUP - 2] }; 256];
    let mut mask = 1usize;
    while mask < table.len() {
        let (mut rest, mut at) = (mask, 0);
        while at < GROUP - 2 {
            let place = if rest == 0 { mask } else { rest }.trailing_zeros() as usize;
            table[mask].places[at] = [P0, P1, P2, P3, P4, P5, P6, P7][place];
            (rest, at) = (rest & rest.wrapping_sub(1), at + 1);
        }
        table[mask].size = 1 + mask.count_ones() as u8;
        table[mask].few = mask.count_ones() as usize <= FEW;
        mask += 1;
    }
    table
};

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
    #[inline]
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

#[inline]
fn zigzag(value: isize) -> usize {
    ((value << 1) ^ (value >> (isize::BITS - 1))) as usize
}

#[inline]
fn unzigzag(value: usize) -> isize {
    (value >> 1) as isize ^ -((value & 1) as isize)
}

#[inline]
pub(super) fn put_signed(value: isize, out: &mut Vec<u8>) {
    put_varint(zigzag(value), out);
}

/// The length and step of the jump that starts `delta`, if it takes two bytes and copies at most a group.
#[inline]
pub(super) fn starts_with_short_jump(delta: &[u8]) -> Option<(usize, isize)> {
    let &[head, step] = delta.first_chunk()?;
    let len = usize::from(head).wrapping_sub(JUMP.bits.into());
    (len <= GROUP && step < 0x80).then(|| (len, unzigzag(step.into())))
}

/// What an operation's head says: its length, and what follows it in the delta.
pub(super) enum Head {
    /// A copy or a jump. Nothing follows.
    Source {
        len: usize,
        step: isize,
    },
    Literal(usize),
    Masked(usize),
    Fill(usize),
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
    input: Input<'a>,
    at: usize,
    shift: isize,
    target_len: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(delta: &'a [u8], target_len: usize) -> Self {
        Self { input: Input(delta), at: 0, shift: 0, target_len }
    }

    #[inline]
    pub(super) fn next_operation(&mut self) -> Result<Option<Operation<'a>>, DeltaError> {
        let (at, left) = (self.at, self.target_len - self.at);
        let (len, content) = match self.input.head(left)? {
            None if left == 0 => return Ok(None),
            None => (left, Content::Source),
            Some(Head::Source { len, step }) => {
                self.shift = self.shift.checked_add(step).ok_or(DeltaError::Overflow)?;
                (len, Content::Source)
            }
            Some(Head::Literal(len)) => (len, Content::Literal(self.input.take(len)?)),
            Some(Head::Masked(len)) => (len, Content::Masked(self.input.groups(len)?)),
            Some(Head::Fill(len)) => (len, Content::Fill(self.input.byte()?)),
        };
        self.at += len;
        Ok(Some(Operation { at, len, shift: self.shift, content }))
    }
}

/// What has not been read of a delta.
pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    /// The next operation's head, given how many bytes of the target are `left`.
    #[inline(always)]
    pub(super) fn head(&mut self, left: usize) -> Result<Option<Head>, DeltaError> {
        let Ok(byte) = self.byte() else { return Ok(None) };
        let max = if byte < MASKED.bits { COPY.max } else { MASKED.max };
        let mut len = usize::from(byte & max);
        if len == usize::from(max) {
            len = len.checked_add(self.varint()?).ok_or(DeltaError::Overflow)?;
        }
        Ok(Some(match byte {
            _ if len > left => return Err(DeltaError::PastTarget),
            _ if COPY.matches(byte) => Head::Source { len, step: 0 },
            _ if LITERAL.matches(byte) => Head::Literal(len),
            _ if JUMP.matches(byte) => Head::Source { len, step: unzigzag(self.varint()?) },
            _ if MASKED.matches(byte) => Head::Masked(len),
            _ => Head::Fill(len),
        }))
    }

    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Result<&'a [u8], DeltaError> {
        self.0.split_off(..len).ok_or(DeltaError::Truncated)
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8, DeltaError> {
        self.0.split_off_first().copied().ok_or(DeltaError::Truncated)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<usize, DeltaError> {
        let (mut value, mut position) = (0, 0);
        while position < usize::BITS {
            let byte = self.byte()?;
            let digit = usize::from(byte & 0x7f);
            if digit << position >> position != digit {
                break;
            }
            value |= digit << position;
            if byte < 0x80 {
                return Ok(value);
            }
            position += 7;
        }
        Err(DeltaError::Overflow)
    }

    fn groups(&mut self, len: usize) -> Result<&'a [u8], DeltaError> {
        let start = self.0;
        for done in (0..len).step_by(GROUP) {
            let mask = self.byte()?;
            if u32::from(mask) >> (len - done).min(GROUP) != 0 {
                return Err(DeltaError::StrayMark);
            }
            self.take(mask.count_ones() as usize)?;
        }
        Ok(&start[..start.len() - self.0.len()])
    }
}
