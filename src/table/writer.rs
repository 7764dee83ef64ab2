//! A transaction's right to change a table, and the changes that touch only one row's header.

use super::damage::{self, OrDamaged};
use crate::pg::buffer::maps::VisibilityReader;
use crate::pg::buffer::{Exclusive, Pin};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::xact;
use crate::wal::epoch;
use crate::wal::log::{self, Change};
use crate::wal::logical::Audience;
use storage::delta::Encoder;
use storage::ids::{Block, CommandId, Line, Tid, Xid};
use storage::mvcc::fresh::Epoch;
use storage::mvcc::visibility::Hints;
use storage::page::map::{ALL_VISIBLE, MapChange};
use storage::page::space::LITTLE_ROOM;
use storage::page::{Damage, Flag, Page, PageMut, Stored};
use storage::row::columns::AnchorMemory;
use storage::row::{Xmax, info};
use storage::wal::apply::Unlogged;
use storage::wal::record::{Kind, Link, Mark, Settle};

/// Buffers for building a record, kept so that no row needs an allocation.
#[derive(Default)]
pub(super) struct Scratch {
    pub payload: Vec<u8>,
    pub anchors: AnchorMemory,
    pub encoder: Encoder,
}

pub(super) static SCRATCH: BackendLocal<Option<Box<Scratch>>> = BackendLocal::new(None);

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub relation: Relation<'a>,
    pub xid: Xid,
    pub audience: Audience,
    pub(super) epoch: Epoch,
}

/// A deletion that has been granted.
#[derive(Clone, Copy)]
pub struct Deletion<'a> {
    pub xmax: Xmax,
    pub command: CommandId,
    pub moved_to_another_partition: bool,
    /// What logical decoding needs, if it is to hear of the deletion.
    pub logical: Option<&'a [u8]>,
    /// What was learned about the row's inserter.
    pub hints: Hints,
}

#[cold]
pub fn user_catalog_refusal(table: &str) -> Report {
    let message = format!("wal_delta table \"{table}\" cannot be a user catalog table");
    Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message)
        .hint("Reset the storage parameter user_catalog_table, or use the heap access method.")
}

#[inline]
pub fn refuse_user_catalog(relation: Relation) {
    if relation.is_user_catalog() {
        user_catalog_refusal(&relation.name()).raise();
    }
}

/// Keeps a hint about a row's inserter, once a change to the row has been logged.
#[inline]
pub(super) fn keep_inserter_hint(locked: &Exclusive<'_>, offset: storage::ids::Offset, hints: Hints) {
    locked.add_hints(offset, hints.0 & info::XMIN_COMMITTED);
}

impl<'r> Writer<'r> {
    /// Gives the transaction its ID and decides who hears of the change, so no buffer may be locked.
    #[inline(always)]
    pub fn begin(relation: Relation<'r>) -> Self {
        let writer = Writer::for_audience(relation, Audience::Nobody);
        Writer { audience: Audience::of(relation), ..writer }
    }

    /// The same for locks, rewrites and chunks, whose audience is known.
    #[inline(always)]
    pub fn for_audience(relation: Relation<'r>, audience: Audience) -> Self {
        log::require_preloading(relation);
        refuse_user_catalog(relation);
        super::adoption::keep_up();
        let known = xact::current_xid_if_any();
        let epoch = epoch::of_transaction(known);
        Writer { relation, xid: if known.is_valid() { known } else { xact::current_xid() }, audience, epoch }
    }

    /// A change to a row makes its page no longer all-visible. `pg_rewind` can leave zeros where the map
    /// knows an empty page, so for those the map is asked.
    #[inline]
    pub(super) fn unsettle(&self, page: &Page<'_>, block: Block) -> Option<MapChange> {
        let marked = page.has(Flag::AllVisible) || page.is_new() && self.map_bits(block) != 0;
        marked.then_some(MapChange::Clear)
    }

    #[inline(never)]
    fn map_bits(&self, block: Block) -> u8 {
        VisibilityReader::new(self.relation).bits(block)
    }

    /// A row that the caller knows to be on the page.
    #[inline(always)]
    pub fn row<'a>(&self, locked: &'a Exclusive<'_>, line: Line) -> (Page<'a>, Stored<'a>) {
        let page = damage::checked(self.relation, locked);
        let stored = page.row(line).and_then(|stored| stored.ok_or(Damage::Pointer(line)));
        (page, stored.or_damaged(self.relation, locked.block()))
    }

    /// Gives a row the xmax of a lock that has been granted.
    pub fn lock(&self, locked: &mut Exclusive<'_>, line: Line, xmax: Xmax, hints: Hints) {
        let (page, Stored { offset, .. }) = self.row(locked, line);
        // The row is as visible as before, but now holds an ID that vacuum must come back for.
        // A map with no bits may have been cleared after damage, on this server alone.
        let frozen = page.has(Flag::AllVisible) && self.map_bits(locked.block()) != ALL_VISIBLE;
        let link = if xmax.is_lock_only() { Link::Own } else { Link::Keep };
        let change =
            Change { maps: [frozen.then_some(MapChange::Thaw), None], ..Change::new(Kind::Lock, &[]) };
        self.mark(locked, &Mark { line, offset, xmax, link, decoded: false }, &change);
        keep_inserter_hint(locked, offset, hints);
    }

    pub fn delete(&self, locked: &mut Exclusive<'_>, line: Line, deletion: &Deletion<'_>) {
        let (page, stored) = self.row(locked, line);
        let (offset, xmax, crowded) = (stored.offset, deletion.xmax, page.gap() < LITTLE_ROOM);
        let deleting = xact::deleting_command(&stored.row.header(), deletion.command);
        let link = if deletion.moved_to_another_partition { Link::Moved } else { Link::Own };
        let change = Change {
            maps: [self.unsettle(&page, locked.block()), None],
            logical: self.audience.main_data(deletion.logical),
            unlogged: Unlogged { deleting, ..Unlogged::default() },
            ..Change::new(Kind::Delete, &[])
        };
        self.mark(locked, &Mark { line, offset, xmax, link, decoded: deletion.logical.is_some() }, &change);
        keep_inserter_hint(locked, offset, deletion.hints);
        if crowded {
            PageMut(locked.bytes_mut()).set_flag(Flag::Crowded, true);
        }
    }

    /// Logs `mark` as the payload of `change`.
    #[inline]
    pub fn mark(&self, locked: &mut Exclusive<'_>, mark: &Mark, change: &Change<'_>) {
        SCRATCH.reuse(
            #[inline(always)]
            |Scratch { payload, .. }| {
                mark.encode(payload);
                log::log_and_apply(self.relation, locked, None, &Change { payload, ..*change });
            },
        );
    }

    /// Confirms a speculative insertion of this transaction, or takes it back so that nobody
    /// waits for it. The TOAST chunks of such a row are taken back the same way.
    pub fn settle(&self, tid: Tid, stands: bool) {
        let mut pin = Pin::revisit(self.relation, tid.block);
        let mut locked = pin.exclusive();
        let (_, stored) = self.row(&locked, tid.line);
        let (header, is_chunk) = (stored.row.header(), self.relation.is_toast());
        if header.raw_xmin != self.xid || header.ctid.token().is_none() && !is_chunk {
            Report::internal(format!("row {tid} is not a speculative insertion of this transaction")).raise();
        }
        let decoded = self.audience.decodes() && !is_chunk;
        let kind = if stands { Kind::Confirm } else { Kind::Abandon };
        let settle = Settle { line: stored.line, offset: stored.offset, decoded };
        SCRATCH.reuse(|Scratch { payload, .. }| {
            settle.encode(payload);
            log::log_and_apply(self.relation, &mut locked, None, &Change::new(kind, payload));
        });
    }
}
