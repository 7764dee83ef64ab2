//! Core's part in storing large values.

use super::relation::Relation;
use super::slot::attribute;
use storage::tuple::{HEADER_SIZE, aligned};

/// The `attgenerated` of a column that is computed when read, which PostgreSQL 18 introduces.
const VIRTUAL: u8 = b'v';

impl Relation {
    /// The largest size that a row can have, or `None` if no column may be compressed or moved out.
    pub fn widest_toastable_row(self) -> Option<usize> {
        let (mut size, mut is_toastable) = (0_usize, false);
        for (index, layout) in self.layouts().enumerate() {
            // SAFETY: there is a layout for each column.
            let column = unsafe { attribute(self.descriptor(), index) };
            if column.attisdropped || column.attgenerated as u8 == VIRTUAL {
                continue;
            }
            let width = usize::try_from(layout.len).unwrap_or_else(|_| {
                is_toastable |= column.attstorage as u8 != super::sys::TYPSTORAGE_PLAIN;
                // SAFETY: any type and modifier will do. The answer is negative if there is no limit.
                unsafe { call!(type_maximum_size(column.atttypid, column.atttypmod)) as u32 as usize }
            });
            size = size.next_multiple_of(layout.align.into()) + width;
        }
        is_toastable.then(|| aligned(HEADER_SIZE + self.layouts().len().div_ceil(8)) + aligned(size))
    }

    pub fn access_method(self) -> super::sys::Oid {
        self.class().relam
    }
}
