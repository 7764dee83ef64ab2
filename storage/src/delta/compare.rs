//! Comparisons of byte strings, a word at a time.

use std::ops::Range;

use super::format::GROUP;

/// The bytes compared at once in a long match.
const BLOCK: usize = 16;

/// How many bytes the two have in common at their starts.
#[inline]
pub(super) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut same = 0;
    for (x, y) in a.as_chunks::<BLOCK>().0.iter().zip(b.as_chunks::<BLOCK>().0) {
        let difference = u128::from_le_bytes(*x) ^ u128::from_le_bytes(*y);
        if difference != 0 {
            return same + difference.trailing_zeros() as usize / 8;
        }
        same += BLOCK;
    }
    same + a[same..].iter().zip(&b[same..]).take_while(|(x, y)| x == y).count()
}

/// How many bytes the two have in common at their ends.
#[inline]
pub(super) fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let mut same = 0;
    for (x, y) in a.as_rchunks::<BLOCK>().1.iter().rev().zip(b.as_rchunks::<BLOCK>().1.iter().rev()) {
        let difference = u128::from_le_bytes(*x) ^ u128::from_le_bytes(*y);
        if difference != 0 {
            return same + difference.leading_zeros() as usize / 8;
        }
        same += BLOCK;
    }
    let (a, b) = (&a[..a.len() - same], &b[..b.len() - same]);
    same + a.iter().rev().zip(b.iter().rev()).take_while(|(x, y)| x == y).count()
}

/// Which of a group's bytes differ: the top bit of each byte of the word.
#[derive(Clone, Copy)]
pub(super) struct Differences(u64);

impl Differences {
    const ONES: u64 = 0x0101_0101_0101_0101;
    const LOW_BITS: u64 = 0x7f * Self::ONES;

    /// Compares the group at `offset` of two equally long strings. Their end may cut it short.
    #[inline(always)]
    pub(super) fn at(offset: usize, a: &[u8], b: &[u8]) -> Self {
        let xor = word_at(offset, a) ^ word_at(offset, b);
        // Adding 0x7f carries into a byte's top bit if any lower bit is set.
        Self((((xor & Self::LOW_BITS) + Self::LOW_BITS) | xor) & !Self::LOW_BITS)
    }

    /// Not `count_ones`, which is no single instruction on baseline x86-64.
    pub(super) fn count(self) -> usize {
        ((self.0 >> 7).wrapping_mul(Self::ONES) >> 56) as usize
    }

    /// The position after the last byte that differs.
    pub(super) fn end(self) -> usize {
        GROUP - self.0.leading_zeros() as usize / 8
    }

    /// Bit `i` is set if byte `i` differs.
    pub(super) fn mask(self) -> u8 {
        ((self.0 >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    }
}

/// Up to a word of `bytes`, padded with zeros.
#[inline(always)]
fn word_at(offset: usize, bytes: &[u8]) -> u64 {
    let rest = &bytes[offset..];
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// The first run of one byte that covers a whole word, counting words from the start.
#[inline]
pub(super) fn find_run(bytes: &[u8]) -> Option<Range<usize>> {
    let is_run = |word: &[u8; GROUP]| {
        let word = u64::from_le_bytes(*word);
        word == word.rotate_left(8)
    };
    let found = bytes.as_chunks::<GROUP>().0.iter().position(is_run)? * GROUP;
    let before = bytes[..found].iter().rev().take_while(|&&byte| byte == bytes[found]).count();
    Some(found - before..found + 1 + common_prefix(&bytes[found..], &bytes[found + 1..]))
}
