//! B-tree leaves without page images. `docs/safety.md` gives the rules I1 to I7.
//!
//! The leaves are core's. An insert moves no tuple, so a torn leaf lacks only its [`Skeleton`].

pub mod deletion;
mod digest;
pub mod forecast;
pub mod page;
mod posting;
pub mod protect;
mod skeleton;

pub use page::{Leaf, Links, Tuple};
pub use posting::Posting;
pub use skeleton::Skeleton;

use crate::page::PageBytes;
use crate::wal::record::RecordError;
use serde::Serialize;
use std::ffi::CStr;
use std::fmt;

/// The high four bits of a record's info byte. The lower values are the table's kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Skeleton = 14,
    Posting = 15,
}

impl Kind {
    pub const ALL: [Kind; 2] = [Kind::Skeleton, Kind::Posting];

    #[inline]
    pub fn from_info(info: u8) -> Option<Kind> {
        Self::ALL.into_iter().find(|&kind| kind as u8 == info >> 4)
    }

    pub fn info(self) -> u8 {
        (self as u8) << 4
    }

    pub fn name(self) -> &'static CStr {
        match self {
            Kind::Skeleton => c"SKELETON",
            Kind::Posting => c"POSTING",
        }
    }
}

/// A record about a leaf. Its payload is the data of its only block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Record<'a> {
    Skeleton(Skeleton<'a>),
    Posting(Posting<'a>),
}

impl<'a> Record<'a> {
    pub fn decode(kind: Kind, payload: &'a [u8]) -> Result<Record<'a>, RecordError> {
        match kind {
            Kind::Skeleton => Skeleton::decode(payload).map(Record::Skeleton),
            Kind::Posting => Posting::decode(payload).map(Record::Posting),
        }
    }

    /// Replays the record on any bytes at all. Returns whether the leaf is now proved.
    pub fn redo(&self, page: &mut PageBytes) -> bool {
        match self {
            Record::Skeleton(skeleton) => skeleton.rebuild(page),
            Record::Posting(posting) => posting.restore(page),
        }
        Leaf(page).is_proved()
    }
}

impl fmt::Display for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Record::Skeleton(Skeleton { lines, unordered, links, digest, .. }) => write!(
                f,
                "lines {lines}, unordered {unordered}, left {}, right {}, digest {digest:08x}",
                links.left, links.right
            ),
            Record::Posting(Posting { line, length, digest, .. }) => {
                write!(f, "line {line}, length {length}, digest {digest:08x}")
            }
        }
    }
}

/// The first `N` 32-bit words of a payload, and the rest of it.
fn split_words<const N: usize>(payload: &[u8]) -> Result<([u32; N], &[u8]), RecordError> {
    let (head, rest) = payload.split_at_checked(4 * N).ok_or(RecordError::Length)?;
    let words = head.as_chunks().0;
    Ok((std::array::from_fn(|at| u32::from_le_bytes(words[at])), rest))
}
