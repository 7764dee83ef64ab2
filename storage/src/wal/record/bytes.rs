//! Reading and writing the packed fields that records share.

use super::RecordError;
use crate::ids::Line;
use crate::page::MAX_LINES;
use crate::row::{Xmax, info};

pub const LINE_BITS: u32 = 9;
pub const LEN_BITS: u32 = 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], RecordError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(RecordError::Length)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], RecordError> {
        self.0.split_off(..len).ok_or(RecordError::Length)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, RecordError> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, RecordError> {
        Ok(u16::from_le_bytes(self.take(2)?.as_chunks().0[0]))
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, RecordError> {
        Ok(u32::from_le_bytes(self.take(4)?.as_chunks().0[0]))
    }

    #[inline(always)]
    pub fn xmax(&mut self) -> Result<Xmax, RecordError> {
        let raw = self.u32()?;
        let mut flags = Bits(self.u8()?.into());
        let bits = XMAX_BITS.iter().fold(0, |bits, &bit| if flags.flag() { bits | bit } else { bits });
        let keys_updated = flags.flag();
        flags.finish(Xmax { raw, bits, keys_updated })
    }

    #[inline]
    pub fn finish<T>(self, value: T) -> Result<T, RecordError> {
        if self.0.is_empty() { Ok(value) } else { Err(RecordError::Length) }
    }
}

/// The version of a payload, and the digest that has been found for it.
#[derive(Default)]
pub struct Format {
    pub first: bool,
    pub digest: Option<u16>,
}

impl Format {
    /// Takes the digest that format version 1 has at this point.
    #[inline]
    pub fn inner_digest(&mut self, input: &mut Input<'_>) -> Result<(), RecordError> {
        if self.first {
            self.digest = Some(input.u16()?);
        }
        Ok(())
    }
}

const XMAX_BITS: [u16; 4] =
    [info::KEY_SHARE_LOCK, info::EXCLUSIVE_LOCK, info::LOCK_ONLY, info::XMAX_IS_MULTI];

pub fn put_xmax(out: &mut Vec<u8>, xmax: Xmax) {
    out.extend(xmax.raw.to_le_bytes());
    let flags = XMAX_BITS.iter().fold(Pack::default(), |pack, bit| pack.flag(xmax.bits & bit != 0));
    out.push(flags.flag(xmax.keys_updated).u8());
}

/// Takes fields from a word, lowest bits first.
#[derive(Clone, Copy)]
pub struct Bits(pub u32);

impl Bits {
    #[inline]
    pub fn take(&mut self, width: u32) -> u32 {
        let value = self.0 & ((1 << width) - 1);
        self.0 >>= width;
        value
    }

    #[inline]
    pub fn flag(&mut self) -> bool {
        self.take(1) != 0
    }

    #[inline]
    pub fn line(&mut self) -> Result<Line, RecordError> {
        checked_line(self.take(LINE_BITS))
    }

    #[inline]
    pub fn optional_line(&mut self) -> Result<Option<Line>, RecordError> {
        Some(self.take(LINE_BITS)).filter(|&line| line != 0).map(checked_line).transpose()
    }

    /// Passes the bit that tells the current version from the first.
    #[inline]
    pub fn version(&mut self) -> &mut Bits {
        self.flag();
        self
    }

    /// The bits left over are for later formats, which this library must not half understand.
    #[inline]
    pub fn finish<T>(self, value: T) -> Result<T, RecordError> {
        if self.0 == 0 { Ok(value) } else { Err(RecordError::UnknownFlag) }
    }
}

#[inline]
pub fn checked_line(line: u32) -> Result<Line, RecordError> {
    if (1..=u32::from(MAX_LINES)).contains(&line) { Ok(line as Line) } else { Err(RecordError::OutOfBounds) }
}

/// Builds a word from fields, lowest bits first.
#[derive(Clone, Copy, Default)]
pub struct Pack {
    word: u32,
    used: u32,
}

impl Pack {
    #[inline]
    pub fn field(self, value: u32, width: u32) -> Pack {
        Pack { word: self.word | value << self.used, used: self.used + width }
    }

    #[inline]
    pub fn flag(self, on: bool) -> Pack {
        self.field(u32::from(on), 1)
    }

    /// The bit that tells the current version from the first.
    #[inline]
    pub fn version(self) -> Pack {
        self.flag(true)
    }

    #[inline]
    pub fn line(self, line: Line) -> Pack {
        self.field(u32::from(line), LINE_BITS)
    }

    #[inline]
    pub fn u8(self) -> u8 {
        self.word as u8
    }

    #[inline]
    pub fn u16(self) -> [u8; 2] {
        (self.word as u16).to_le_bytes()
    }

    #[inline]
    pub fn u32(self) -> [u8; 4] {
        self.word.to_le_bytes()
    }
}
