//! What a uniqueness check asks the table, and how it waits and fails.

use super::insertion::Insertion;
use crate::pg::runtime::error::{Code, protect};
use crate::pg::tuple::slot::item_pointer;
use crate::pg::{raw, sys};
use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use storage::ids::Tid;

/// A transaction that is inserting or deleting a row.
#[derive(Clone, Copy)]
pub struct Writer {
    xid: sys::TransactionId,
    /// Not 0 while it may still take the insertion back by itself.
    token: u32,
}

/// What has become of the row versions that an entry points to.
#[derive(Clone, Copy)]
pub enum Holder {
    /// No snapshot sees any of them.
    Dead,
    /// None holds its key any longer.
    Gone,
    Undecided(Writer),
    Live,
}

impl Insertion<'_> {
    pub fn holder(&self, row: Tid) -> Holder {
        let mut dirty =
            sys::SnapshotData { snapshot_type: sys::SnapshotType::SNAPSHOT_DIRTY, ..Default::default() };
        let (table, mut address, mut dead) = (self.table.as_ptr(), item_pointer(row), false);
        // SAFETY: the table is open, and the rest outlives the call.
        if !unsafe {
            call!(table_index_fetch_tuple_check(table, &raw mut address, &raw mut dirty, &raw mut dead))
        } {
            return if dead { Holder::Dead } else { Holder::Gone };
        }
        let writer = [dirty.xmin, dirty.xmax].into_iter().find(|&xid| xid != sys::InvalidTransactionId);
        writer.map_or(Holder::Live, |xid| Holder::Undecided(Writer { xid, token: dirty.speculativeToken }))
    }

    /// Whether the entry's own row has a live version. In a concurrent build it may have been deleted.
    pub fn row_is_live(&self) -> bool {
        let (mut address, snapshot) = (item_pointer(self.row()), &raw mut sys::SnapshotSelfData);
        // SAFETY: the table is open, and the address outlives the call.
        unsafe {
            call!(table_index_fetch_tuple_check(
                self.table.as_ptr(),
                &raw mut address,
                snapshot,
                ptr::null_mut()
            ))
        }
    }

    /// No buffer may be locked.
    pub fn wait_for(&self, Writer { xid, token }: Writer) {
        let (mut address, purpose) = (item_pointer(self.row()), sys::XLTW_Oper::XLTW_InsertIndex);
        // SAFETY: the index is open, and the address outlives the call.
        unsafe {
            match token {
                0 => call!(XactLockTableWait(xid, self.index.as_ptr(), &raw mut address, purpose)),
                _ => call!(SpeculativeInsertionWait(xid, token)),
            }
        }
    }

    /// No buffer may be locked.
    #[cold]
    pub fn raise_duplicate(&self) -> ! {
        const COLUMNS: usize = sys::INDEX_MAX_KEYS as usize;
        let (mut values, mut nulls) = ([sys::Datum::null(); COLUMNS], [false; COLUMNS]);
        let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
        // SAFETY: the arrays have room for any index's columns. The result is null if the user may not see it.
        let key = unsafe {
            call!(index_deform_tuple(self.entry().as_ptr(), self.index.descriptor(), values, nulls));
            call!(BuildIndexValueDescription(self.index.as_ptr(), values, nulls))
        };
        let message = c"duplicate key value violates unique constraint \"%s\"";
        // SAFETY: the format takes one text.
        self.raise(Code::ERRCODE_UNIQUE_VIOLATION, message, || unsafe {
            if !key.is_null() {
                raw::errdetail(c"Key %s already exists.".as_ptr(), key);
            }
        })
    }

    #[cold]
    pub fn raise_entry_missing(&self) -> ! {
        let message = c"failed to re-find tuple within index \"%s\"";
        // SAFETY: the format takes nothing.
        self.raise(Code::ERRCODE_INTERNAL_ERROR, message, || unsafe {
            raw::errhint(c"This may be because of a non-immutable index expression.".as_ptr());
        })
    }

    /// Programs match on these errors' texts, fields and routine name, so all are core's, translations too.
    fn raise(&self, code: Code, message: &CStr, add_more: impl FnOnce() + Copy) -> ! {
        let name: *const c_char = self.index.class().relname.data.as_ptr();
        let place = std::panic::Location::caller();
        // SAFETY: this is what `ereport` expands to, and `message` takes one text.
        unsafe {
            protect(|| {
                raw::errstart(sys::PGERROR as c_int, ptr::null());
                raw::errcode(code as c_int);
                raw::errmsg(message.as_ptr(), name);
                add_more();
                raw::errtableconstraint(self.table.as_ptr(), name);
                raw::errfinish(
                    place.file_as_c_str().as_ptr(),
                    place.line() as c_int,
                    c"_bt_check_unique".as_ptr(),
                );
            });
        }
        std::process::abort()
    }
}
