//! UPDATE.

use super::claim::{Contender, Found, Refusal, Terms};
use super::delete::{raise_if_invisible, refuse_in_parallel_mode};
use crate::pg::buffer::{Exclusive, Pin, RowRoom};
use crate::pg::relation::{IndexedColumns, Relation};
use crate::pg::runtime::stats;
use crate::pg::tuple::slot::{self, Slot, Tuple};
use crate::pg::xact::Xacts;
use crate::pg::xact::lock::Activity;
use crate::table::damage::{self, OrDamaged};
use crate::table::insert::InsertOptions;
use crate::table::placement;
use crate::table::replace::{Replaced, Replacement};
use crate::table::writer::Writer;
use crate::toast;
use crate::wal::logical::{self, Successor};
use storage::ids::Tid;
use storage::mvcc::locking::{self, Request};
use storage::mvcc::xact::{Holder, LockMode};
use storage::row::columns::{Column, Cursor};
use storage::row::{Header, Row, Xmax, info};

/// Which indexes need an entry for the new version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reindex {
    None,
    Summarizing,
    All,
}

/// Which kinds of indexed column an update changes.
#[derive(Clone, Copy, Default)]
struct Changed {
    blocking: bool,
    summarized: bool,
    key: bool,
}

/// Values count as changed unless their stored bytes are the same.
#[inline]
fn compare(relation: Relation, indexed: &IndexedColumns, old: Row<'_>, new: Row<'_>) -> Changed {
    let mut changed = Changed::default();
    if indexed.blocking.is_empty() && indexed.summarized.is_empty() && indexed.key.is_empty() {
        return changed;
    }
    let end = indexed.blocking.end().max(indexed.summarized.end()).max(indexed.key.end());
    let (mut in_old, mut in_new) = (Cursor::new(old), Cursor::new(new));
    for (index, layout) in relation.layouts().enumerate().take(end) {
        let columns = (in_old.step(layout), in_new.step(layout));
        let member = [&indexed.blocking, &indexed.summarized, &indexed.key].map(|set| set.contains(index));
        let same = match columns {
            _ if member == [false; 3] => continue,
            (Column::At(from), Column::At(to)) => old.bytes()[from] == new.bytes()[to],
            (Column::Null, Column::Null) => true,
            (Column::Absent, _) | (_, Column::Absent) => slot::same_value(relation, [old, new], index),
            _ => false,
        };
        if !same {
            changed.blocking |= member[0];
            changed.summarized |= member[1];
            changed.key |= member[2];
        }
    }
    changed
}

/// `mode` gets the strength of lock that the update needs, whether or not it succeeds.
pub fn update(
    relation: Relation,
    tid: Tid,
    slot: &mut Slot,
    terms: Terms,
    mode: &mut LockMode,
) -> Result<Reindex, Refusal> {
    refuse_in_parallel_mode("update");
    let writer = Writer::begin(relation);
    let mut tuple = slot.tuple(relation);
    let given = tuple.row();
    let reserve = placement::reserve_of(relation);
    let mut pin = Pin::revisit(relation, tid.block);
    let indexed = relation.indexed_columns();

    let mut locked = pin.exclusive();
    let old = damage::checked(relation, &locked).row(tid.line).or_damaged(relation, tid.block);
    let old = old.ok_or(Refusal::gone(tid))?.row;
    let changed = compare(relation, &indexed, old, given);
    *mode = if changed.key { LockMode::Exclusive } else { LockMode::NoKeyExclusive };
    let request = Request { mode: *mode, writes: true, command: terms.command };

    let mut update = Update { writer, tid, terms, request, toasted: None, own_lock: None, identity: None };
    let must_prepare = toast::is_needed(relation, given, Some(old)) || writer.audience.decodes();
    let mut contender = Contender::new(relation, tid, request, Activity::Update, terms.patience);
    if must_prepare {
        locked = update.prepare(locked, &mut contender, &tuple)?.exclusive();
    }
    let (replaced, new_xmax) = loop {
        let (Found { locked: held, header, hints, .. }, others) = update.acquire(&mut contender, locked)?;
        let others = update.without_own_lock(&header, &others);
        let xacts = Xacts::default();
        let new = Replacement {
            row: update.toasted.as_ref().map_or(given, Tuple::row),
            command: terms.command,
            old_xmax: locking::xmax_with(others, update.holder(true), &xacts),
            new_xmax: locking::inherited_xmax(others, &xacts),
            may_be_heap_only: !changed.blocking,
            logical: update.identity.as_deref(),
            hints,
            reserve,
        };
        if let Some(replaced) = writer.replace(held, tid.line, &new) {
            break (replaced, new.new_xmax);
        }
        locked = pin.exclusive();
    };

    let Replaced { tid: new_tid, heap_only } = replaced;
    let mut header =
        writer.new_header(given, &InsertOptions { command: terms.command, ..InsertOptions::default() });
    header.set_xmax(new_xmax);
    tuple.mirror(&Header { ctid: new_tid, infomask: header.infomask | info::UPDATED, ..header });
    stats::count_update(relation, heap_only, new_tid.block != tid.block);
    Ok(match (heap_only, changed.summarized) {
        (false, _) => Reindex::All,
        (true, true) => Reindex::Summarizing,
        (true, false) => Reindex::None,
    })
}

struct Update<'a> {
    writer: Writer<'a>,
    tid: Tid,
    terms: Terms<'a>,
    request: Request,
    toasted: Option<Tuple>,
    /// The xmax that keeps others off the row while TOAST is written, and the holds before it.
    own_lock: Option<(Xmax, Vec<Holder>)>,
    identity: Option<Vec<u8>>,
}

type Acquired<'p> = (Found<'p>, Vec<Holder>);

impl Update<'_> {
    fn holder(&self, writes: bool) -> Holder {
        Holder { xid: self.writer.xid, mode: self.request.mode, writes }
    }

    #[inline(always)]
    fn acquire<'p>(&self, contender: &mut Contender, locked: Exclusive<'p>) -> Result<Acquired<'p>, Refusal> {
        contender
            .acquire(locked, self.terms.crosscheck)
            .map_err(|refusal| raise_if_invisible(refusal, "update"))
    }

    /// Does the work that needs other tables, and so must be done with no buffer locked.
    #[inline(never)]
    fn prepare<'p>(
        &mut self,
        locked: Exclusive<'p>,
        contender: &mut Contender,
        tuple: &Tuple,
    ) -> Result<&'p mut Pin, Refusal> {
        let (writer, relation, new) = (self.writer, self.writer.relation, tuple.row());
        // A row that someone else has changed is not worth the work, and its values may be gone.
        let (found, _) = self.acquire(contender, locked)?;
        let mut room = RowRoom::EMPTY;
        let old = found.locked.pin().copy_row(found.extent, &mut room).ok_or(Refusal::gone(self.tid))?;
        let pin = found.locked.unlock();
        if toast::is_needed(relation, new, Some(old)) {
            let plan = toast::plan(&writer, tuple, Some(old));
            if plan.writes() {
                let (mut found, others) = self.acquire(contender, pin.exclusive())?;
                let xmax = locking::xmax_with(&others, self.holder(false), &Xacts::default());
                if xmax != found.header.xmax() {
                    writer.lock(&mut found.locked, self.tid.line, xmax, found.hints);
                    self.own_lock = Some((xmax, others));
                }
            }
            self.toasted = Some(
                plan.carry_out(&InsertOptions { command: self.terms.command, ..InsertOptions::default() }),
            );
        }
        if writer.audience.decodes() {
            let new = Successor { given: new, stored: self.toasted.as_ref().map_or(new, Tuple::row) };
            self.identity = Some(logical::old_identity(relation, old, Some(new)));
        }
        Ok(pin)
    }

    /// The lock that only served this update is not passed on to the new version.
    #[inline]
    fn without_own_lock<'h>(&'h self, row: &Header, holds: &'h [Holder]) -> &'h [Holder] {
        match &self.own_lock {
            Some((xmax, before)) if *xmax == row.xmax() => before,
            _ => holds,
        }
    }
}
