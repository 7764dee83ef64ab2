//! Misuses of `src/pg/`, none of which may compile. `make test-misuse` requires that exactly the lines that
//! end in an error's code fail, each with that code.

#![allow(unused)]

use crate::pg::buffer::stream::{Pattern, Source, Stream};
use crate::pg::buffer::{Extent, Pin, RowRoom, Strategy};
use crate::pg::maintain::checking::{despite_damage, with_active_snapshot};
use crate::pg::maintain::rewrite::{BulkLoad, RowSort};
use crate::pg::maintain::vacuum::indexes::Indexes;
use crate::pg::relation::toast::ChunkIndex;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::boundary;
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::scan::Ring;
use crate::pg::tuple::slot::{Slot, Tuple};
use crate::pg::tuple::varlena::Fields;
use crate::pg::wal::recovery::{RedoBuffer, Replaying};
use crate::pg::wal::redo::Decoded;
use crate::pg::wal::{wal_reader, xlog};
use std::cell::Cell;
use storage::row::Row;
use storage::wal::Buffer;

// ---- Two ways to one page ----

fn lock_twice(mut pin: Pin) {
    let first = pin.exclusive();
    let second = pin.exclusive(); // E0499
}

fn share_what_is_locked(mut pin: Pin) {
    let writer = pin.exclusive();
    let reader = pin.share(); // E0499
}

fn read_while_writing(mut pin: Pin) {
    let mut locked = pin.exclusive();
    let page = locked.bytes();
    locked.bytes_mut()[0] = page[1]; // E0502
    page.len();
}

fn write_while_lent_for_a_record(mut pin: Pin) {
    let mut locked = pin.exclusive();
    let frame = locked.frame();
    locked.bytes_mut(); // E0499
    frame.bytes();
}

fn write_under_a_share_lock(mut pin: Pin) {
    pin.share().bytes_mut(); // E0599
}

fn read_without_a_lock(pin: Pin) {
    pin.page_ptr(); // E0624
}

fn read_after_unlocking(mut pin: Pin) {
    let locked = pin.exclusive();
    let page = locked.bytes();
    locked.unlock(); // E0505
    page.len();
}

fn read_while_redo_writes(mut buffer: RedoBuffer) {
    let page = buffer.bytes();
    buffer.bytes_mut(); // E0502
    page.len();
}

// ---- Handles that outlive what they point into ----

fn relation_after_closing(table: OpenTable) {
    let relation = table.relation();
    drop(table); // E0505
    relation.oid();
}

fn index_after_closing(table: OpenTable) -> ChunkIndex<'static> {
    ChunkIndex::for_reading(table.relation()) // E0515
}

fn sort_after_closing(table: Relation<'_>, index: OpenTable) {
    let sort = RowSort::begin(table, index.relation());
    drop(index); // E0505
}

fn stream_after_its_ring(relation: Relation<'_>, ring: Ring, source: impl Source) {
    let stream = Stream::new(relation, ring.strategy(), Pattern::Sequential, source);
    drop(ring); // E0505
}

fn bulk_state_after_its_load(load: BulkLoad) {
    let state = load.state();
    drop(load); // E0505
    state.is_some();
}

fn row_after_its_slot_changed(relation: Relation<'_>, slot: &mut Slot) {
    let tuple = slot.tuple(relation);
    slot.clear(); // E0499
    tuple.row();
}

fn columns_after_their_row(relation: Relation<'_>, tuple: Tuple) {
    let fields = Fields::of(relation, &tuple);
    drop(tuple); // E0505
}

fn dead_items_after_their_indexes(indexes: Indexes<'_>) {
    let dead = indexes.dead();
    indexes.close(false); // E0505
    dead.count();
}

fn snapshot_after_its_statement() {
    let mut kept = None;
    with_active_snapshot(|snapshot| kept = snapshot); // E0521
}

fn record_after_the_next_is_read() {
    let mut kept: Option<Decoded<'_>> = None;
    wal_reader::for_each_record(0..1, |record| kept = Some(*record)); // E0521
}

fn block_after_its_record(record: Replaying<'_>) -> &[u8] {
    record.block(0).unwrap().reference().data // E0515
}

fn logging_after_the_critical_section() {
    let mut kept = None;
    xlog::critical(|section| kept = Some(section)); // E0521
}

static PIN_AFTER_ITS_TRANSACTION: BackendLocal<Option<Pin>> = BackendLocal::new(None); // E0277

fn pin_after_its_subtransaction(relation: Relation<'_>) {
    despite_damage(|| Pin::read(relation, 0, Strategy::NONE)); // E0277
}

fn pin_smuggled_out_of_its_subtransaction(relation: Relation<'_>, kept: &Cell<Option<Pin>>) {
    despite_damage(|| kept.set(Some(Pin::read(relation, 0, Strategy::NONE)))); // E0277
}

// ---- Preconditions ----

fn columns_of_unchecked_bytes<'a>(relation: Relation<'a>, row: Row<'a>) {
    Fields::of(relation, row); // E0308
}

fn redo_outside_recovery(record: Decoded<'_>) {
    record.block(0).unwrap().lock(false); // E0599
}

fn checksum_of_bytes_that_are_no_buffer(record: Replaying<'_>, mut bytes: [u8; 8192]) {
    record.block(0).unwrap().read(&mut bytes); // E0308
}

fn jump_over_rust_frames() {
    boundary(|| ()); // E0133
}
