//! Comparisons of byte strings, a word at a time.

use std::ops::Range;

use super::format::GROUP;
use crate::word;

/// The bytes compared at once in a long match.
const BLOCK: usize = 16;

/// How many bytes the two have in common at their starts.
#[inline]
pub(super) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let len = a.len().min(b.len());
    let (a, b) = (&a[..len], &b[..len]);
    let mut same = 0;
    for (x, y) in a.as_chunks::<BLOCK>().0.iter().zip(b.as_chunks::<BLOCK>().0) {
        if x != y {
            break;
        }
        same += BLOCK;
    }
    while same < len {
        let difference = word::at(same, a) ^ word::at(same, b);
        if difference != 0 {
            return same + difference.trailing_zeros() as usize / 8;
        }
        same += GROUP;
    }
    len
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
    #[inline]
    pub(super) fn at(offset: usize, a: &[u8], b: &[u8]) -> Self {
        Self::between(word::at(offset, a), word::at(offset, b))
    }

    #[inline]
    pub(super) fn between(a: u64, b: u64) -> Self {
        let xor = a ^ b;
        // Adding 0x7f carries into a byte's top bit if any lower bit is set.
        Self((((xor & Self::LOW_BITS) + Self::LOW_BITS) | xor) & !Self::LOW_BITS)
    }

    /// The bytes of `word` at the places that differ.
    #[inline]
    pub(super) fn select(self, word: u64) -> impl Iterator<Item = u8> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let top_bit = std::num::NonZero::new(rest)?.trailing_zeros();
            rest &= rest - 1;
            Some((word >> (top_bit & !7)) as u8)
        })
    }

    /// Not `count_ones`, which is no single instruction on baseline x86-64.
    #[inline]
    pub(super) fn count(self) -> usize {
        ((self.0 >> 7).wrapping_mul(Self::ONES) >> 56) as usize
    }

    /// The position after the last byte that differs.
    #[inline]
    pub(super) fn end(self) -> usize {
        GROUP - self.0.leading_zeros() as usize / 8
    }

    /// Bit `i` is set if byte `i` differs.
    #[inline]
    pub(super) fn mask(self) -> u8 {
        (self.0.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u8
    }
}

/// Where the first word that repeats one byte starts, counting words from the start.
#[inline]
pub(super) fn first_uniform_word(bytes: &[u8]) -> Option<usize> {
    let is_uniform = |word: &[u8; GROUP]| {
        let word = u64::from_le_bytes(*word);
        word == word.rotate_left(8)
    };
    bytes.as_chunks::<GROUP>().0.iter().position(is_uniform).map(|index| index * GROUP)
}

/// The run of one byte that covers [`first_uniform_word`].
#[inline]
pub(super) fn find_run(bytes: &[u8]) -> Option<Range<usize>> {
    let found = first_uniform_word(bytes)?;
    let before = bytes[..found].iter().rev().take_while(|&&byte| byte == bytes[found]).count();
    Some(found - before..found + 1 + common_prefix(&bytes[found..], &bytes[found + 1..]))
}
