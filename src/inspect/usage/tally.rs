//! One table's share of WAL, and the estimate for it.

use super::catalog::{self, Part, Table};
use crate::pg::sys::ForkNumber::{FSM_FORKNUM, MAIN_FORKNUM};
use crate::pg::wal::redo::{Decoded, DecodedBlock};
use std::collections::HashMap;
use storage::estimate::{Context, Estimate, HeapBlock, HeapRecord, IndexWal};
use storage::leaf::Leaf;
use storage::leaf::forecast::{self, Effect};

pub struct Tally {
    pub table: Table,
    pub row_bytes: u64,
    pub image_bytes: u64,
    pub toast_bytes: u64,
    pub index_bytes: u64,
    forecast: Option<Forecast>,
}

/// What a heap table would log on wal_delta.
#[derive(Default)]
struct Forecast {
    rows: Estimate,
    toast: Estimate,
    /// By file number.
    indexes: HashMap<u32, (IndexWal, forecast::Forecast)>,
    toast_indexes: HashMap<u32, forecast::Forecast>,
    /// What conversion does not change, in indexes and elsewhere.
    same_index_bytes: u64,
    same_bytes: u64,
}

impl Tally {
    pub fn new(oid: u32) -> Tally {
        let table = catalog::table(oid);
        let forecast = (table.is_heap && !table.is_catalog).then(|| Forecast {
            rows: Estimate::new(catalog::shape(oid)),
            toast: Estimate::of_toast(),
            ..Forecast::default()
        });
        Tally { table, row_bytes: 0, image_bytes: 0, toast_bytes: 0, index_bytes: 0, forecast }
    }

    pub fn total(&self) -> u64 {
        self.row_bytes + self.image_bytes + self.toast_bytes + self.index_bytes
    }

    pub fn add(&mut self, record: &Decoded, first: DecodedBlock<'_>, part: Part, context: &mut Context) {
        let images: u64 = record.blocks().map(DecodedBlock::image_size).sum();
        match part {
            Part::Rows => {
                self.row_bytes += record.size() - images;
                self.image_bytes += images;
            }
            Part::Index => self.index_bytes += record.size(),
            Part::Toast | Part::ToastIndex => self.toast_bytes += record.size(),
        }
        let Some(forecast) = &mut self.forecast else { return };
        let is_same = record.logs_new_pages() || first.fork() == FSM_FORKNUM;
        match part {
            Part::Index if is_same => forecast.same_index_bytes += record.size(),
            Part::Index => {
                let (index, leaves) = forecast.indexes.entry(first.file().2).or_default();
                index.records += 1;
                index.record_bytes += record.size() - images;
                index.images += record.blocks().filter(|block| block.image_size() > 0).count() as u64;
                index.image_bytes += with_skeletons(leaves, record);
            }
            Part::Rows if !is_same => feed(&mut forecast.rows, record, first, images, context),
            Part::Toast if !is_same => feed(&mut forecast.toast, record, first, images, context),
            Part::ToastIndex if !is_same => {
                let leaves = forecast.toast_indexes.entry(first.file().2).or_default();
                forecast.same_bytes += record.size() - images + with_skeletons(leaves, record);
            }
            Part::Rows | Part::Toast | Part::ToastIndex => forecast.same_bytes += record.size(),
        }
    }

    /// The estimated bytes in all, and the indexes' part of them.
    pub fn estimated(&self) -> Option<(u64, u64)> {
        let Forecast { rows, toast, indexes, same_index_bytes, same_bytes, .. } = self.forecast.as_ref()?;
        let index = same_index_bytes + indexes.values().map(|index| rows.index_bytes(index.0)).sum::<u64>();
        Some((rows.table_bytes() + toast.table_bytes() + same_bytes + index, index))
    }

    /// What the estimate does not know, or why there is none.
    pub fn note(&self) -> Option<&'static str> {
        match &self.forecast {
            None if self.table.is_catalog => Some("a system catalog cannot be converted"),
            Some(_) if self.toast_bytes > 0 => {
                Some("WAL does not show what TOAST patches would save, so the estimate leaves that out")
            }
            Some(forecast) if forecast.rows.lacks_room() && self.index_bytes > 0 => {
                Some("fillfactor is 100: the estimate assumes that you RESET it")
            }
            _ => None,
        }
    }

    pub fn estimate(&mut self) -> Option<&mut Estimate> {
        self.forecast.as_mut().map(|forecast| &mut forecast.rows)
    }

    pub fn memory_used(&self) -> usize {
        self.forecast.as_ref().map_or(0, |forecast| forecast.rows.memory_used())
    }
}

/// What the images of an index's record would come to.
fn with_skeletons(leaves: &mut forecast::Forecast, record: &Decoded) -> u64 {
    let bytes_for = |block: DecodedBlock<'_>| {
        let (effect, image) = (Effect::of(record.manager(), record.info(), block.id()), block.image());
        let image = image.as_deref().map(|page| (Leaf(page), block.image_size()));
        leaves.bytes_for(effect, block.number(), image)
    };
    record.blocks().map(bytes_for).sum()
}

/// Hands a record of a heap file to its estimate. One that is not heap's is an image for hints.
fn feed(
    estimate: &mut Estimate,
    record: &Decoded,
    first: DecodedBlock<'_>,
    images: u64,
    context: &mut Context,
) {
    let mut first_image = None;
    for block in record.blocks().filter(|block| block.fork() == MAIN_FORKNUM) {
        let Some(image) = block.image() else { continue };
        estimate.add_image(block.number(), &image);
        if block.id() == first.id() {
            first_image = Some(image);
        }
    }
    let Some(manager) = record.heap_manager() else { return };
    let heap_record = HeapRecord {
        manager,
        info: record.info(),
        lsn: record.start(),
        xid: record.xid(),
        bytes: record.size() - images,
        main_data: record.main_data(),
        first: HeapBlock { number: first.number(), data: first.data(), image: first_image.as_deref() },
        second: record.block(1).filter(|block| block.fork() == MAIN_FORKNUM).map(DecodedBlock::number),
    };
    estimate.add_record(&heap_record, context);
}
