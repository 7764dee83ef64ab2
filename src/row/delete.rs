//! DELETE.

use super::claim::{Contender, Reason, Refusal, Terms};
use crate::pg::buffer::{Extent, Pin, RowRoom};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::stats;
use crate::pg::xact::lock::{self, Activity};
use crate::pg::xact::{self, Xacts};
use crate::table::reader::PageReader;
use crate::table::writer::{Deletion, Writer};
use crate::toast;
use crate::wal::logical;
use storage::ids::Tid;
use storage::mvcc::locking::{self, Request};
use storage::mvcc::xact::{Holder, LockMode};
use storage::row::{Row, info};

pub fn refuse_in_parallel_mode(verb: &str) {
    if xact::in_parallel_mode() {
        let message = format!("cannot {verb} tuples during a parallel operation");
        Report::new(Code::ERRCODE_INVALID_TRANSACTION_STATE, message).raise();
    }
}

/// The executor handles every refusal but one.
pub fn raise_if_invisible(refusal: Refusal, verb: &str) -> Refusal {
    if refusal.reason == Reason::Invisible {
        Report::new(
            Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
            format!("attempted to {verb} invisible tuple"),
        )
        .raise();
    }
    refusal
}

/// A copy of a row, for work that needs its page unlocked.
pub fn copy_row<'a>(
    relation: Relation,
    pin: &mut Pin,
    tid: Tid,
    room: &'a mut RowRoom,
) -> Result<Row<'a>, Refusal> {
    let locked = pin.share();
    let extent = PageReader::new(relation, &locked).row(tid.line).map(|stored| Extent::from(&stored));
    extent.and_then(|extent| locked.pin().copy_row(extent, room)).ok_or(Refusal::gone(tid))
}

pub fn delete(
    relation: Relation,
    tid: Tid,
    terms: Terms,
    moved_to_another_partition: bool,
) -> Result<(), Refusal> {
    refuse_in_parallel_mode("delete");
    let writer = Writer::begin(relation);
    let mut pin = Pin::revisit(relation, tid.block);
    let mut room = RowRoom::EMPTY;
    let (mode, command) = (LockMode::Exclusive, terms.command);
    let request = Request { mode, writes: true, command };
    let mut contender = Contender::new(relation, tid, request, Activity::Delete, terms.patience);
    let identity = match writer.audience.decodes() {
        true => Some(logical::old_identity(relation, copy_row(relation, &mut pin, tid, &mut room)?, None)),
        false => None,
    };

    let (mut found, others) = contender
        .acquire(pin.exclusive(), terms.crosscheck)
        .map_err(|refusal| raise_if_invisible(refusal, "delete"))?;
    lock::announce_write(relation, Some(tid));
    let xmax = locking::xmax_with(&others, Holder { xid: writer.xid, mode, writes: true }, &Xacts::default());
    let deletion = Deletion {
        xmax,
        command,
        moved_to_another_partition,
        logical: identity.as_deref(),
        hints: found.hints,
    };
    writer.delete(&mut found.locked, tid.line, &deletion);
    let pin = found.locked.unlock();

    if found.header.has(info::HAS_EXTERNAL)
        && let Some(row) = pin.copy_row(found.extent, &mut room)
    {
        toast::delete_values(&writer, row, command, false);
    }
    stats::count_delete(relation);
    Ok(())
}
