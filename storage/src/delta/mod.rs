//! Deltas: a target, described by what it shares with a source. `docs/format.md` has the format.
//!
//! Row versions and TOAST patches both use it. A delta holds neither length: the reader knows the target's,
//! and the source's has no bearing on the meaning, because redo does not know it.

mod compare;
mod cut;
mod decode;
mod encode;
mod format;
mod in_place;
mod index;
pub mod overlay;
mod scatter;
mod writer;

pub(crate) use cut::cut;
pub use decode::decode;
pub(crate) use decode::unused_source;
pub use encode::{Anchor, Encoder};
pub(crate) use scatter::Scatter;

/// Why bytes are not a delta between a given source and a target of a given length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeltaError {
    #[error("delta ends inside an operation")]
    Truncated,
    #[error("delta holds a number that is too large")]
    Overflow,
    #[error("delta marks a byte outside its operation")]
    StrayMark,
    #[error("delta reads outside its source")]
    OutsideSource,
    #[error("delta writes past the end of its target")]
    PastTarget,
}
