//! Making a row of a slot that has only values, with no allocation and in one pass.

use crate::pg::relation::descriptor::column_formats;
use crate::pg::sys;
use crate::pg::tuple::slot::Slot;
use crate::pg::tuple::varlena::Varlena;
use std::{ptr, slice};
use storage::form::{self, Value};
use storage::row::Row;
use storage::toast::CHUNK_ROW_LEN;

/// A row that does not fit goes to the toaster, and then forming it is a small part of the work.
pub struct RowBuffer([u8; CHUNK_ROW_LEN]);

impl Default for RowBuffer {
    fn default() -> Self {
        RowBuffer([0; CHUNK_ROW_LEN])
    }
}

/// Whether the slot holds values and never a row, as the output of most plans does.
#[inline]
pub fn has_only_values(slot: &Slot) -> bool {
    ptr::eq(slot.data().tts_ops, &raw const sys::TTSOpsVirtual)
}

impl RowBuffer {
    /// The row that [`Slot::tuple`] would give. `None` leaves an unusual one to that.
    #[inline]
    pub fn form(&mut self, slot: &Slot) -> Option<Row<'_>> {
        // SAFETY: the slot and its descriptor are valid, and it has that many values.
        let (formats, datums, nulls) = unsafe {
            let slot = slot.data();
            let count = slot.tts_nvalid as usize;
            (
                column_formats(slot.tts_tupleDescriptor),
                slice::from_raw_parts(slot.tts_values, count),
                slice::from_raw_parts(slot.tts_isnull, count),
            )
        };
        if datums.len() != formats.len() || datums.len() > sys::MaxHeapAttributeNumber as usize {
            return None;
        }
        let values = formats.zip(datums.iter().zip(nulls)).map(|(format, (datum, &null))| {
            let start = datum.cast_mut_ptr::<u8>();
            // SAFETY: a value that is neither null nor in the word is in memory, in its column's format.
            let value = unsafe {
                match format.layout.len {
                    _ if null => Value::Null,
                    _ if format.by_value => Value::Word(datum.value() as u64),
                    -1 => Value::Varlena { bytes: Varlena::bytes_at(start), packable: format.packable },
                    len @ 0.. => Value::Fixed(slice::from_raw_parts(start, len as usize)),
                    _ => Value::Unsupported,
                }
            };
            (format.layout, value)
        });
        form::row(values, nulls.iter().any(|&null| null), &mut self.0)
    }
}
