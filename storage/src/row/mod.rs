//! A row: heap's 23-byte tuple header, then the body (null bitmap, padding and column data).

pub mod columns;
pub mod varlena;

use crate::ids::{CommandId, MultiId, Tid, Xid};
use serde::Serialize;

pub const HEADER_SIZE: usize = 23;
/// Where [`Header::infomask`] lies in a row.
pub const INFOMASK_AT: usize = 20;

/// The bits of [`Header::infomask`].
pub mod info {
    pub const HAS_NULL: u16 = 0x0001;
    pub const HAS_VARWIDTH: u16 = 0x0002;
    pub const HAS_EXTERNAL: u16 = 0x0004;
    pub const KEY_SHARE_LOCK: u16 = 0x0010;
    pub const COMBO_CID: u16 = 0x0020;
    pub const EXCLUSIVE_LOCK: u16 = 0x0040;
    pub const LOCK_ONLY: u16 = 0x0080;
    pub const XMIN_COMMITTED: u16 = 0x0100;
    pub const XMIN_ABORTED: u16 = 0x0200;
    pub const XMAX_COMMITTED: u16 = 0x0400;
    pub const XMAX_INVALID: u16 = 0x0800;
    pub const XMAX_IS_MULTI: u16 = 0x1000;
    pub const UPDATED: u16 = 0x2000;
    pub const MOVED_OFF: u16 = 0x4000;
    pub const MOVED_IN: u16 = 0x8000;

    pub const FROZEN: u16 = XMIN_COMMITTED | XMIN_ABORTED;
    /// Only heap has ever set these. See [`crate::mvcc::legacy`].
    pub const MOVED: u16 = MOVED_OFF | MOVED_IN;
    /// What a reader may write. Those of xmin are no hints where both are set.
    pub const HINTS: u16 = FROZEN | XMAX_COMMITTED | XMAX_INVALID;
    /// The bits that describe the body, and so never change.
    pub const SHAPE: u16 = HAS_NULL | HAS_VARWIDTH | HAS_EXTERNAL;
    pub const XMAX: u16 =
        KEY_SHARE_LOCK | EXCLUSIVE_LOCK | LOCK_ONLY | XMAX_COMMITTED | XMAX_INVALID | XMAX_IS_MULTI;
}

/// The bits of [`Header::infomask2`].
pub mod info2 {
    pub const COLUMNS: u16 = 0x07ff;
    /// The body was logged as a delta from a row that was not fresh (B1).
    pub const BORROWED: u16 = 0x0800;
    /// The row lies where another did, and no record wrote all of it (B5).
    pub const FOLDED: u16 = 0x1000;
    /// Neither holds for a row that a record writes whole.
    pub const UNSETTLED: u16 = BORROWED | FOLDED;
    pub const KEYS_UPDATED: u16 = 0x2000;
    pub const HOT_UPDATED: u16 = 0x4000;
    pub const HEAP_ONLY: u16 = 0x8000;
}

/// Rounds a size up to the alignment of rows.
#[inline]
pub const fn aligned(size: usize) -> usize {
    (size + 7) & !7
}

/// A copy of a row's header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Header {
    /// The inserting transaction as stored, which freezing leaves in place. See [`Header::xmin`].
    pub raw_xmin: Xid,
    pub raw_xmax: u32,
    pub command: CommandId,
    /// The next version of the row, or the row itself.
    pub ctid: Tid,
    pub infomask2: u16,
    pub infomask: u16,
    /// Where the column data starts.
    pub data_at: u8,
}

impl Header {
    /// The header of a row with these columns, as yet without any transaction.
    #[inline]
    pub fn with_shape(columns: u16, shape: u16) -> Header {
        let columns = columns & info2::COLUMNS;
        let bitmap = if shape & info::HAS_NULL == 0 { 0 } else { usize::from(columns).div_ceil(8) };
        Header {
            infomask2: columns,
            infomask: shape & info::SHAPE | info::XMAX_INVALID,
            data_at: aligned(HEADER_SIZE + bitmap) as u8,
            ..Header::default()
        }
    }

    /// This header in front of a body that `other` describes.
    #[inline]
    pub fn reshaped(self, other: &Header) -> Header {
        Header {
            infomask: self.infomask & !info::SHAPE | other.infomask & info::SHAPE,
            infomask2: self.infomask2 & !info2::COLUMNS | other.columns(),
            data_at: other.data_at,
            ..self
        }
    }

    #[inline]
    pub fn from_bytes(b: &[u8; HEADER_SIZE]) -> Header {
        #[inline]
        fn field<const N: usize>(b: &[u8; HEADER_SIZE], at: usize) -> [u8; N] {
            b[at..].as_chunks().0[0]
        }
        let word = |at: usize| u32::from_le_bytes(field(b, at));
        Header {
            raw_xmin: Xid(word(0)),
            raw_xmax: word(4),
            command: word(8),
            ctid: Tid::from_bytes(field(b, 12)),
            infomask2: u16::from_le_bytes(field(b, 18)),
            infomask: u16::from_le_bytes(field(b, 20)),
            data_at: b[22],
        }
    }

    #[inline]
    pub fn write(&self, b: &mut [u8; HEADER_SIZE]) {
        b[0..4].copy_from_slice(&self.raw_xmin.0.to_le_bytes());
        b[4..8].copy_from_slice(&self.raw_xmax.to_le_bytes());
        b[8..12].copy_from_slice(&self.command.to_le_bytes());
        b[12..18].copy_from_slice(&self.ctid.to_bytes());
        b[18..20].copy_from_slice(&self.infomask2.to_le_bytes());
        b[20..22].copy_from_slice(&self.infomask.to_le_bytes());
        b[22] = self.data_at;
    }

    #[inline]
    pub fn has(&self, bits: u16) -> bool {
        self.infomask & bits != 0
    }

    #[inline]
    pub fn columns(&self) -> u16 {
        self.infomask2 & info2::COLUMNS
    }

    #[inline]
    pub fn is_frozen(&self) -> bool {
        self.infomask & info::FROZEN == info::FROZEN
    }

    /// The infomask as it would be if no reader had ever written a hint.
    #[inline]
    pub fn without_hints(&self) -> u16 {
        let frozen = if self.is_frozen() { info::FROZEN } else { 0 };
        self.infomask & !info::HINTS | frozen | if self.raw_xmax == 0 { info::XMAX_INVALID } else { 0 }
    }

    #[inline]
    pub fn xmin(&self) -> Xid {
        if self.is_frozen() { Xid::FROZEN } else { self.raw_xmin }
    }

    /// Whether indexes reach this version only through an earlier one on its page.
    #[inline]
    pub fn is_heap_only(&self) -> bool {
        self.infomask2 & info2::HEAP_ONLY != 0
    }

    #[inline]
    pub fn is_borrowed(&self) -> bool {
        self.infomask2 & info2::BORROWED != 0
    }

    /// Whether the next version is heap-only, unless its transaction is known to have failed.
    #[inline]
    pub fn is_hot_updated(&self) -> bool {
        self.infomask2 & info2::HOT_UPDATED != 0
            && !self.has(info::XMAX_INVALID)
            && self.infomask & info::FROZEN != info::XMIN_ABORTED
    }

    /// Whether xmax may name a transaction that deleted or updated the row.
    #[inline]
    pub fn may_be_deleted(&self) -> bool {
        !self.has(info::XMAX_INVALID | info::LOCK_ONLY)
            && self.raw_xmax != 0
            && !self.has_old_exclusive_lock()
    }

    #[inline]
    pub fn multi(&self) -> Option<MultiId> {
        self.has(info::XMAX_IS_MULTI).then_some(MultiId(self.raw_xmax))
    }

    /// Who holds the row, leaving hints aside.
    #[inline]
    pub fn xmax(&self) -> Xmax {
        Xmax {
            raw: self.raw_xmax,
            bits: self.infomask & Xmax::BITS,
            keys_updated: self.infomask2 & info2::KEYS_UPDATED != 0,
        }
    }

    #[inline]
    pub fn set_xmax(&mut self, xmax: Xmax) {
        self.raw_xmax = xmax.raw;
        let invalid = if xmax.raw == 0 { info::XMAX_INVALID } else { 0 };
        self.infomask = self.infomask & !info::XMAX | xmax.bits | invalid;
        self.set_flag2(info2::KEYS_UPDATED, xmax.keys_updated);
    }

    #[inline]
    pub fn set_flag2(&mut self, bit: u16, on: bool) {
        self.infomask2 = if on { self.infomask2 | bit } else { self.infomask2 & !bit };
    }

    #[inline]
    pub fn set_command(&mut self, command: Command) {
        self.command = command.id;
        self.infomask = self.infomask & !(info::COMBO_CID | info::MOVED)
            | if command.combo { info::COMBO_CID } else { 0 };
    }
}

/// What goes into a row's command field. Only the writing backend reads it, so it is never logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub id: CommandId,
    /// Whether `id` stands for a pair: the inserting and the deleting command.
    pub combo: bool,
}

/// A row's xmax with the flags that give it its meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Xmax {
    pub raw: u32,
    /// The part [`Xmax::BITS`] of the infomask.
    pub bits: u16,
    pub keys_updated: bool,
}

impl Xmax {
    pub const NONE: Xmax = Xmax { raw: 0, bits: 0, keys_updated: false };
    pub const BITS: u16 = info::XMAX & !(info::XMAX_COMMITTED | info::XMAX_INVALID);

    /// A lone transaction that updates or deletes the row.
    #[inline]
    pub fn writer(xid: Xid, keys_updated: bool) -> Xmax {
        Xmax { raw: xid.0, bits: 0, keys_updated }
    }

    /// A lone transaction with the weakest lock.
    #[inline]
    pub fn key_sharer(xid: Xid) -> Xmax {
        Xmax { raw: xid.0, bits: info::KEY_SHARE_LOCK | info::LOCK_ONLY, keys_updated: false }
    }

    #[inline]
    pub fn is_lock_only(self) -> bool {
        self.bits & info::LOCK_ONLY != 0
    }
}

/// A whole row, on a page or not, known to be at least as long as its header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    head: &'a [u8; HEADER_SIZE],
    bytes: &'a [u8],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Option<Row<'a>> {
        let head = bytes.first_chunk::<HEADER_SIZE>()?;
        let data_at = usize::from(head[HEADER_SIZE - 1]);
        (data_at > HEADER_SIZE && data_at <= bytes.len()).then_some(Row { head, bytes })
    }

    #[inline]
    pub fn header(&self) -> Header {
        Header::from_bytes(self.head)
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_SIZE..]
    }
}
