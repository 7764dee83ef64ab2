//! WAL records. `docs/format.md` gives each to the byte.
//!
//! A record's payload is the data of its block 0, less what [`Logged`] describes. Each kind has a writer, which makes the payload
//! from a page and an intended change, and a borrowed form, which [`Record::decode`] returns.

mod bytes;
mod cleanup;
mod describe;
mod identity;
mod insert;
mod logged;
mod mark;
mod moved;
mod new_row;
mod update;

pub use cleanup::{Cleanup, CleanupPlan, Step};
pub use identity::Identity;
pub use insert::{Insert, InsertFlags, InsertWriter, Restate, Rows};
pub use logged::{Logged, name_of};
pub use mark::{Link, Mark, Settle};
pub use moved::Moved;
pub use new_row::{Body, NewRow};
pub use update::{Basis, Update, UpdatePlan, cost_of_folding};

use serde::Serialize;

/// The resource manager's ID.
pub const RESOURCE_MANAGER_ID: u8 = 221;

/// The block references of a record.
pub mod block {
    /// The page that the record is about; for an update, the one that gets the new version.
    pub const MAIN: u8 = 0;
    /// The page with an update's old version, if that is another one. Its data is its digest.
    pub const OLD: u8 = 1;
    /// Visibility map pages. Their data is one [`crate::page::map::MapChange`] per byte.
    pub const MAPS: [u8; 2] = [2, 3];
}

/// What a record does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Insert,
    /// An update that needs nothing from the old version.
    Update,
    /// An update whose new version is a delta against the old one.
    Delta,
    Delete,
    Lock,
    /// A speculative insertion stands.
    Confirm,
    /// A speculative insertion is taken back.
    Abandon,
    /// Pruning, freezing and setting the visibility map.
    Cleanup,
    /// A delta's row once more, whole, because a checkpoint began while it was being logged.
    Restate,
    /// A page image: rows were discarded, the page changed its form, or a checkpoint began while rows were copied.
    Image,
}

impl Kind {
    pub const ALL: [Kind; 10] = [
        Kind::Insert,
        Kind::Update,
        Kind::Delta,
        Kind::Delete,
        Kind::Lock,
        Kind::Confirm,
        Kind::Abandon,
        Kind::Cleanup,
        Kind::Restate,
        Kind::Image,
    ];

    pub fn name(self) -> &'static std::ffi::CStr {
        match self {
            Kind::Insert => c"INSERT",
            Kind::Update => c"UPDATE",
            Kind::Delta => c"DELTA",
            Kind::Delete => c"DELETE",
            Kind::Lock => c"LOCK",
            Kind::Confirm => c"CONFIRM",
            Kind::Abandon => c"ABANDON",
            Kind::Cleanup => c"CLEANUP",
            Kind::Restate => c"RESTATE",
            Kind::Image => c"IMAGE",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("record kind {0} is unknown")]
    UnknownKind(u8),
    #[error("the record has a flag or form that is unknown")]
    UnknownFlag,
    #[error("the record has the wrong length")]
    Length,
    #[error("the record names a place outside the page")]
    OutOfBounds,
    #[error("the record's delta is invalid")]
    Delta,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Insert(Insert<'a>),
    /// Both [`Kind::Update`] and [`Kind::Delta`].
    Update(Update<'a>),
    Delete(Mark),
    Lock(Mark),
    Confirm(Settle),
    Abandon(Settle),
    Cleanup(Cleanup<'a>),
    Restate(Restate<'a>),
    Image,
}

impl<'a> Record<'a> {
    /// The rows of an insert and the steps of a cleanup are checked as they are read.
    #[inline(always)]
    pub fn decode(kind: Kind, payload: &'a [u8]) -> Result<Record<'a>, RecordError> {
        Self::decode_as(kind, payload, &mut bytes::Format::default())
    }

    #[inline(always)]
    fn decode_as(
        kind: Kind,
        payload: &'a [u8],
        format: &mut bytes::Format,
    ) -> Result<Record<'a>, RecordError> {
        let input = bytes::Input(payload);
        Ok(match kind {
            Kind::Insert => Record::Insert(Insert::decode(input, format)?),
            Kind::Update | Kind::Delta => Record::Update(Update::decode(input, kind == Kind::Delta, format)?),
            Kind::Delete => Record::Delete(Mark::decode(input)?),
            Kind::Lock => Record::Lock(Mark::decode(input)?),
            Kind::Confirm => Record::Confirm(Settle::decode(input, format)?),
            Kind::Abandon => Record::Abandon(Settle::decode(input, format)?),
            Kind::Cleanup => Record::Cleanup(Cleanup::decode(input, format)?),
            Kind::Restate => Record::Restate(Restate::decode(input)?),
            Kind::Image => input.finish(Record::Image)?,
        })
    }

    /// An update's writer has the new body at hand, and need not rebuild it from the delta.
    #[inline]
    pub fn with_body(self, body: &'a [u8]) -> Record<'a> {
        let Record::Update(mut update) = self else { return self };
        (update.new.body, update.uses_old) = (Body::Raw(body), false);
        Record::Update(update)
    }

    /// Whether the record frees or moves rows, so that no reader may have its page pinned.
    pub fn needs_cleanup_lock(&self) -> bool {
        match self {
            Record::Cleanup(cleanup) => cleanup.removes || cleanup.moves().next().is_some(),
            Record::Image => true,
            _ => false,
        }
    }
}
