//! Rows in their final form, gathered so that each page of the new table takes one record.

use crate::pg::maintain::rewrite::{BulkLoad, images_are_compressed};
use crate::pg::relation::Relation;
use crate::pg::relation::files;
use crate::pg::tuple::slot::Tuple;
use crate::pg::tuple::varlena::Fields;
use crate::table::insert::InsertOptions;
use crate::table::writer::Writer;
use crate::toast;
use storage::ids::{Block, Tid};
use storage::page::PAGE_SIZE;
use storage::row::{HEADER_SIZE, Row};
use storage::upkeep::rewrite::Carried;

/// A page that two batches share takes two records.
const SIZE: usize = 128 * PAGE_SIZE;

pub struct Batch<'a> {
    old: Relation<'a>,
    has_dropped_columns: bool,
    writer: Writer<'a>,
    load: BulkLoad,
    bytes: Vec<u8>,
    /// With each row, its length.
    rows: Vec<(Carried, usize)>,
    blocks_used: Block,
}

impl<'a> Batch<'a> {
    pub fn new(old: Relation<'a>, writer: Writer<'a>) -> Self {
        Batch {
            old,
            has_dropped_columns: old.has_dropped_columns(),
            writer,
            load: BulkLoad::begin(),
            bytes: Vec::new(),
            rows: Vec::new(),
            blocks_used: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= SIZE
    }

    fn options(&self) -> InsertOptions<'_> {
        InsertOptions {
            bulk: self.load.state(),
            skip_free_space: true,
            keep_headers: true,
            // Rows take less than their page's image, but core compresses only images.
            as_images: images_are_compressed(),
            ..InsertOptions::default()
        }
    }

    /// Takes a row of the old table. Its large values are stored at once.
    ///
    /// Dropped columns are emptied, and added ones filled in: the new table forgets their defaults.
    pub fn push(&mut self, row: Row<'_>, carried: Carried) {
        let lacks_columns = usize::from(row.header().columns()) != self.old.layouts().len();
        let formed = (self.has_dropped_columns || lacks_columns)
            .then(|| Fields::of(self.old, &Tuple::copy_of(self.old, row)).without_dropped().to_tuple());
        let row = formed.as_ref().map_or(row, |tuple| tuple.row());
        let toasted = toast::is_needed(self.writer.relation, row, None).then(|| {
            toast::plan(&self.writer, &Tuple::copy_of(self.old, row), None).carry_out(&self.options())
        });
        let row = toasted.as_ref().map_or(row, |tuple| tuple.row());

        let mut header = [0; HEADER_SIZE];
        carried.header.reshaped(&row.header()).write(&mut header);
        self.bytes.extend_from_slice(&header);
        self.bytes.extend_from_slice(row.body());
        self.rows.push((carried, row.bytes().len()));
    }

    /// Stores the rows, and returns the addresses of those that a link starts or ends at.
    pub fn store(&mut self) -> Vec<(Carried, Tid)> {
        let mut rest = &self.bytes[..];
        let rows = self.rows.iter().map(|&(_, len)| rest.split_off(..len).and_then(Row::new));
        let rows: Vec<_> = rows.map(|row| row.expect("the batch holds whole rows")).collect();
        let mut tids = vec![Tid::INVALID; rows.len()];
        self.writer.insert_all(&rows, &self.options(), &mut tids);
        self.blocks_used = tids.last().map_or(self.blocks_used, |last| last.block + 1);
        self.bytes.clear();
        let stored = self.rows.drain(..).map(|(carried, _)| carried).zip(tids);
        stored.filter(|(carried, _)| carried.name.is_some() || carried.successor.is_some()).collect()
    }

    /// Gives back the pages that were added ahead of need.
    pub fn end(self) {
        let (new, blocks_used) = (self.writer.relation, self.blocks_used);
        drop(self);
        if blocks_used < new.blocks() {
            files::truncate(new, blocks_used);
        }
    }
}
