//! `wal_delta_usage()`: each table's WAL, and what a heap table's would be on wal_delta.

mod catalog;
mod tally;

use super::range;
use crate::pg::sql::function::{Rows, Value};
use crate::pg::wal::redo::Decoded;
use crate::pg::wal::wal_reader;
use crate::pg::wal::xlog;
use catalog::{FileId, Owner};
use std::collections::HashMap;
use storage::estimate::Context;
use storage::ids::Lsn;
use tally::Tally;

/// The most that all estimates together may remember of rows.
const MEMORY_LIMIT: usize = 64 << 20;

#[derive(Default)]
struct Usage {
    files: HashMap<FileId, Owner>,
    tallies: HashMap<u32, Tally>,
    context: Context,
    memory_used: usize,
    /// Of all records, whatever they are about.
    wal_bytes: u64,
}

pub fn list(start: Option<Lsn>, end: Option<Lsn>, rows: &mut Rows) {
    let mut usage = Usage { files: catalog::files(), ..Usage::default() };
    if !xlog::level_is_replica() {
        usage.context.redo = Lsn::MAX;
    }
    wal_reader::for_each_record(range::resolve(start, end), |record| usage.add(record));

    let mut tallies: Vec<_> = usage.tallies.into_iter().collect();
    tallies.sort_unstable_by_key(|(oid, tally)| (std::cmp::Reverse(tally.total()), *oid));
    let bytes = |bytes: u64| Value::Bigint(bytes.cast_signed());
    for (oid, tally) in tallies {
        let (estimated, estimated_index) = tally.estimated().unzip();
        rows.add(&[
            Value::Regclass(oid.into()),
            Value::Text(&tally.table.access_method),
            Value::Double((1000.0 * tally.total() as f64 / usage.wal_bytes as f64).round() / 10.0),
            bytes(tally.total()),
            bytes(tally.row_bytes),
            bytes(tally.image_bytes),
            bytes(tally.toast_bytes),
            bytes(tally.index_bytes),
            estimated.map(bytes).into(),
            estimated_index.map(bytes).into(),
            tally.note().into(),
        ]);
    }
}

impl Usage {
    fn add(&mut self, record: &Decoded) {
        self.wal_bytes += record.size();
        if let Some(redo) = record.checkpoint_redo() {
            self.context.redo = self.context.redo.max(redo);
        }
        let Some(first) = record.blocks().next() else { return };
        let Some(&Owner { table, part }) = self.files.get(&first.file()) else { return };
        let tally = self.tallies.entry(table).or_insert_with(|| Tally::new(table));
        self.memory_used -= tally.memory_used();
        tally.add(record, first, part, &mut self.context);
        self.memory_used += tally.memory_used();
        while self.memory_used > MEMORY_LIMIT {
            self.halve_largest();
        }
    }

    fn halve_largest(&mut self) {
        let estimates = self.tallies.values_mut().filter_map(Tally::estimate);
        if let Some(largest) = estimates.max_by_key(|estimate| estimate.memory_used()) {
            self.memory_used -= largest.memory_used();
            largest.halve_memory();
            self.memory_used += largest.memory_used();
        }
    }
}
