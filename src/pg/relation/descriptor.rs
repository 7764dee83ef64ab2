//! What a tuple descriptor says about its columns.

use crate::pg::sys;
use storage::row::columns::Layout;

#[derive(Clone, Copy)]
pub(in crate::pg) struct Format {
    pub layout: Layout,
    pub by_value: bool,
    /// A varlena of this column may be stored with a one-byte header.
    pub packable: bool,
}

/// Covers dropped columns too.
///
/// # Safety
/// The descriptor is valid while the result is used.
#[inline]
pub(in crate::pg) unsafe fn column_formats(
    descriptor: sys::TupleDesc,
) -> impl ExactSizeIterator<Item = Format> + Clone {
    #[cfg(feature = "pg18")]
    {
        // SAFETY: a descriptor has `natts` attributes.
        let columns = unsafe { (*descriptor).compact_attrs.as_slice((*descriptor).natts as usize) };
        columns.iter().map(|column| Format {
            layout: Layout { len: column.attlen, align: column.attalignby },
            by_value: column.attbyval,
            packable: column.attispackable,
        })
    }
    #[cfg(not(feature = "pg18"))]
    {
        const ALIGNMENTS: [u8; 256] = {
            let mut bytes = [1; 256];
            bytes[sys::TYPALIGN_SHORT as usize] = 2;
            bytes[sys::TYPALIGN_INT as usize] = 4;
            bytes[sys::TYPALIGN_DOUBLE as usize] = 8;
            bytes
        };
        // SAFETY: a descriptor has `natts` attributes.
        let columns = unsafe { (*descriptor).attrs.as_slice((*descriptor).natts as usize) };
        columns.iter().map(|column| Format {
            layout: Layout { len: column.attlen, align: ALIGNMENTS[usize::from(column.attalign as u8)] },
            by_value: column.attbyval,
            packable: column.attstorage as u8 != sys::TYPSTORAGE_PLAIN,
        })
    }
}

/// # Safety
/// The descriptor has a column at `index`, and lives for `'a`.
#[inline]
pub(in crate::pg) unsafe fn attribute<'a>(
    descriptor: sys::TupleDesc,
    index: usize,
) -> &'a sys::FormData_pg_attribute {
    #[cfg(feature = "pg18")]
    // SAFETY: by the caller's promise.
    return unsafe { &*crate::pg::raw::TupleDescAttr(descriptor, index as std::ffi::c_int) };
    #[cfg(not(feature = "pg18"))]
    // SAFETY: by the caller's promise.
    return unsafe { &*(*descriptor).attrs.as_ptr().add(index) };
}
