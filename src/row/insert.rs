//! INSERT and COPY.

use crate::pg::buffer::{Extent, Pin, RowRoom};
use crate::pg::relation::Relation;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::stats;
use crate::pg::tuple::form::{self, RowBuffer};
use crate::pg::tuple::slot::{Slot, Tuple};
use crate::pg::xact::lock;
use crate::table::insert::InsertOptions;
use crate::table::writer::Writer;
use crate::toast;
use storage::ids::Tid;
use storage::row::{Header, Row, info};

#[inline]
fn toasted(writer: &Writer, tuple: &Tuple, options: &InsertOptions) -> Option<Tuple> {
    toast::is_needed(writer.relation, tuple.row(), None)
        .then(|| toast::plan(writer, tuple, None).carry_out(options))
}

pub fn insert(relation: Relation, slot: &mut Slot, options: &InsertOptions) {
    let writer = Writer::begin(relation);
    if form::has_only_values(slot) && insert_values(&writer, slot, options) {
        return;
    }
    let mut tuple = slot.tuple(relation);
    let tid = store(&writer, toasted(&writer, &tuple, options).as_ref().unwrap_or(&tuple).row(), options);
    tuple.mirror(&Header { ctid: tid, ..writer.new_header(tuple.row(), options) });
}

/// Saves CREATE TABLE AS and materialized views the making of a tuple, which costs short rows 14% more instructions.
/// False if it must be made after all.
#[inline(never)]
fn insert_values(writer: &Writer, slot: &mut Slot, options: &InsertOptions) -> bool {
    static BUFFER: BackendLocal<Option<Box<RowBuffer>>> = BackendLocal::new(None);
    BUFFER.reuse(|buffer| {
        let Some(row) = buffer.form(slot) else { return false };
        debug_assert!({
            let tuple = slot.tuple(writer.relation);
            writer.new_header(row, options) == writer.new_header(tuple.row(), options)
                && row.body() == tuple.row().body()
        });
        slot.set_table(writer.relation);
        slot.set_tid(store(writer, row, options));
        true
    })
}

#[inline(always)]
fn store(writer: &Writer, row: Row<'_>, options: &InsertOptions) -> Tid {
    lock::announce_write(writer.relation, None);
    let tid = writer.insert(row, options);
    // A reader may have locked the table after the first check and passed the page before the row came.
    lock::announce_write(writer.relation, None);
    stats::count_inserts(writer.relation, 1);
    tid
}

pub fn insert_many(relation: Relation, slots: &mut [&mut Slot], options: &InsertOptions) {
    let writer = Writer::begin(relation);
    // A batch is larger than the processor's nearest cache, so each pass over it counts.
    let mut stored = Vec::new();
    let prepared = slots.iter_mut().enumerate().map(|(index, slot)| {
        let mut tuple = slot.tuple(relation);
        if let Some(toasted) = toasted(&writer, &tuple, options) {
            stored.push((index, toasted));
        }
        tuple.set_header(&writer.new_header(tuple.row(), options));
        tuple
    });
    let mut tuples: Vec<_> = prepared.collect();
    let mut rows: Vec<_> = tuples.iter().map(|tuple| tuple.row()).collect();
    stored.iter().for_each(|(index, toasted)| rows[*index] = toasted.row());
    let mut tids = vec![Tid::INVALID; rows.len()];
    lock::announce_write(relation, None);
    writer.insert_all(&rows, &InsertOptions { set_map: true, ..*options }, &mut tids);
    lock::announce_write(relation, None);
    tuples.iter_mut().zip(tids).for_each(|(tuple, tid)| tuple.set_tid(tid));
    stats::count_inserts(relation, tuples.len());
}

/// Ends the speculative insertion of ON CONFLICT.
pub fn complete_speculative(relation: Relation, tid: Tid, stands: bool) {
    let writer = Writer::begin(relation);
    if stands {
        return writer.settle(tid, true);
    }
    // The row is dead once it is taken back, and only this pin keeps its TOAST pointers readable.
    let mut room = RowRoom::EMPTY;
    let mut pin = Pin::revisit(relation, tid.block);
    let extent = Extent::from(&writer.row(&pin.exclusive(), tid.line).1);
    writer.settle(tid, false);
    if let Some(row) = pin.copy_row(extent, &mut room).filter(|row| row.header().has(info::HAS_EXTERNAL)) {
        toast::delete_values(&writer, row, row.header().command, true);
    }
    stats::count_delete(relation);
}
