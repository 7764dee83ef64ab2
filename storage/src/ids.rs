//! The numbers that name things: transactions, lines, places on a page and positions in WAL.

use serde::Serialize;
use std::fmt;

/// A position in the write-ahead log.
pub type Lsn = u64;
/// The number of a page within its file.
pub type Block = u32;
/// The number of a command within its transaction.
pub type CommandId = u32;
/// The number of a line pointer, from 1.
pub type Line = u16;

/// A transaction ID. IDs wrap around, so they compare with [`Xid::precedes`] and have no `Ord`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Xid(pub u32);

impl Xid {
    pub const INVALID: Xid = Xid(0);
    pub const FROZEN: Xid = Xid(2);

    #[inline]
    pub fn is_valid(self) -> bool {
        self != Self::INVALID
    }

    /// Whether a real transaction can have this ID. The others precede all of those.
    #[inline]
    pub fn is_normal(self) -> bool {
        self.0 > Self::FROZEN.0
    }

    #[inline]
    pub fn precedes(self, other: Xid) -> bool {
        if self.is_normal() && other.is_normal() {
            self.0.wrapping_sub(other.0).cast_signed() < 0
        } else {
            self.0 < other.0
        }
    }

    /// The later of the two.
    #[inline]
    pub fn newest(self, other: Xid) -> Xid {
        if self.precedes(other) { other } else { self }
    }

    /// The earlier of the two, ignoring one that no real transaction has.
    #[inline]
    pub fn oldest(self, other: Xid) -> Xid {
        if other.is_normal() && (!self.is_normal() || other.precedes(self)) { other } else { self }
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The ID of a set of transactions that hold one row together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct MultiId(pub u32);

impl MultiId {
    pub fn precedes(self, other: MultiId) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() < 0
    }
}

/// Where a row starts on its page: a multiple of 8 below the page size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Offset(u16);

impl Offset {
    /// How many bits [`Offset::units`] needs.
    pub const BITS: u32 = 10;

    /// Takes the low [`Offset::BITS`] bits as a count of 8-byte units.
    #[inline]
    pub fn from_units(units: u32) -> Offset {
        Offset((units % (1 << Self::BITS)) as u16 * 8)
    }

    #[inline]
    pub(crate) fn from_bytes(bytes: usize) -> Offset {
        Self::from_units((bytes / 8) as u32)
    }

    #[inline]
    pub fn units(self) -> u32 {
        u32::from(self.0 / 8)
    }

    #[inline]
    pub fn get(self) -> usize {
        usize::from(self.0)
    }
}

/// The address of a row version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Tid {
    pub block: Block,
    pub line: Line,
}

impl Tid {
    pub const INVALID: Tid = Tid { block: Block::MAX, line: 0 };
    /// The link of a row that an update moved to another partition.
    pub const MOVED: Tid = Tid { block: Block::MAX, line: 0xfffd };
    const TOKEN_LINE: Line = 0xfffe;

    /// The link of a row whose speculative insertion is still undecided.
    pub fn speculative(token: u32) -> Tid {
        Tid { block: token, line: Self::TOKEN_LINE }
    }

    pub fn token(self) -> Option<u32> {
        (self.line == Self::TOKEN_LINE).then_some(self.block)
    }

    #[inline]
    pub fn from_bytes(b: [u8; 6]) -> Tid {
        // The block's high half comes first.
        Tid {
            block: u32::from_le_bytes(b.as_chunks().0[0]).rotate_left(16),
            line: u16::from_le_bytes([b[4], b[5]]),
        }
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; 6] {
        let (block, line) = (self.block.to_le_bytes(), self.line.to_le_bytes());
        [block[2], block[3], block[0], block[1], line[0], line[1]]
    }
}

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{})", self.block, self.line)
    }
}
