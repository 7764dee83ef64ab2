//! Whether logical decoding is to hear of a change.
//!
//! A change is withheld only by a transaction that holds publications still, and that has since found the
//! table in none. So whatever publishes the table commits after that transaction has ended.

use crate::pg::relation::{Relation, publications};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::wal::xlog;
use crate::pg::{sys, xact};
use crate::settings::{self, Decode};
use std::collections::BTreeMap;

/// The main data of a withheld change. A record may lack its decoded bit for other reasons too.
pub(super) const WITHHELD: &[u8] = &[0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// Decoding would not hear of it on heap either.
    Nobody,
    Decoders,
    /// Decoding hears only that it misses a change.
    Withheld,
}

impl Audience {
    /// The transaction has its ID, and a writer's lock on the table. No buffer is locked.
    #[inline]
    pub fn of(relation: Relation) -> Audience {
        if !xlog::level_is_logical() || !relation.needs_wal() {
            Audience::Nobody
        } else if settings::DECODE.get() == Decode::Published && may_withhold(relation.published_as()) {
            Audience::Withheld
        } else {
            Audience::Decoders
        }
    }

    /// Whether the record must carry what decoding needs.
    #[inline]
    pub fn decodes(self) -> bool {
        self == Audience::Decoders
    }

    /// For the chunks of the row's values.
    pub fn of_chunks(self) -> Audience {
        if self.decodes() { self } else { Audience::Nobody }
    }

    /// A record's main data, given the old values that decoders would get.
    #[inline]
    pub fn main_data(self, identity: Option<&[u8]>) -> &[u8] {
        if self == Audience::Withheld { WITHHELD } else { identity.unwrap_or_default() }
    }
}

/// What this backend knows of publications.
#[derive(Default)]
struct Known {
    transaction: u64,
    /// Whether that transaction holds publications still, once it has tried to.
    holds: Option<bool>,
    /// By the table's OID.
    published: BTreeMap<u32, bool>,
    /// [`publications::changes`] when the transaction first asked, and when it last did.
    changes: [u64; 2],
}

static KNOWN: BackendLocal<Option<Box<Known>>> = BackendLocal::new(None);

#[inline(never)]
fn may_withhold(table: sys::Oid) -> bool {
    KNOWN.reuse(|known| {
        known.enter(xact::top_full_xid());
        // Writers of published tables take no lock, and so keep no publisher waiting.
        if known.holds.is_none() && !known.is_published(table) {
            #[cfg(feature = "pg_test")]
            crate::pg::runtime::pause::point("found_unpublished");
            known.holds = Some(publications::try_to_hold());
        }
        known.holds == Some(true) && !known.is_published(table)
    })
}

impl Known {
    fn enter(&mut self, transaction: u64) {
        if self.transaction != transaction {
            let changes = publications::changes();
            if self.changes[0] != changes {
                self.published.clear();
            }
            (self.transaction, self.holds, self.changes) = (transaction, None, [changes; 2]);
        }
    }

    /// A table stays published to the end of the transaction, so that decoding gets both halves of an
    /// `ON CONFLICT`. It can become so at any time: by this transaction's own doing, or by being attached
    /// to a published table while this transaction had no lock on it.
    fn is_published(&mut self, table: sys::Oid) -> bool {
        let changes = publications::changes();
        if std::mem::replace(&mut self.changes[1], changes) != changes {
            self.published.retain(|_, &mut published| published);
        }
        *self.published.entry(table.into()).or_insert_with(|| publications::contain(table))
    }
}
