//! Checking a B-tree with amcheck's library, whether or not the database has its extension.

use crate::pg::relation::Relation;
use crate::pg::runtime::error::protect;
use crate::pg::{raw, sys};
use std::ptr;

pub struct Amcheck(sys::PGFunction);

impl Amcheck {
    /// Raises core's error if the library is not installed.
    pub fn load() -> Amcheck {
        let (library, name) = (c"$libdir/amcheck".as_ptr(), c"bt_index_check".as_ptr());
        // SAFETY: the names are terminated, and the symbol is a function that SQL can call.
        unsafe {
            let symbol = call!(load_external_function(library, name, true, ptr::null_mut()));
            Amcheck(std::mem::transmute::<*mut std::ffi::c_void, sys::PGFunction>(symbol))
        }
    }

    /// Raises an error unless the index is in order and has an entry for each row of its table.
    pub fn check(&self, index: Relation) {
        let (index, heapallindexed) = (index.oid().into(), true.into());
        // SAFETY: these are the types of the function's arguments, and it needs no call information.
        unsafe { protect(|| raw::DirectFunctionCall2Coll(self.0, sys::InvalidOid, index, heapallindexed)) };
    }
}
