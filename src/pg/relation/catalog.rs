//! What the catalogs say about a relation.

use crate::pg::relation::Relation;
use crate::pg::sys;

/// The OID of the wal_delta access method in this database.
pub fn access_method() -> sys::Oid {
    // SAFETY: the name is terminated.
    unsafe { call!(get_table_am_oid(c"wal_delta".as_ptr(), true)) }
}

impl Relation<'_> {
    /// One of core's `RELKIND_` letters.
    pub fn kind(self) -> u8 {
        self.class().relkind as u8
    }

    /// Whether it has rows of its own, stored by wal_delta.
    pub fn uses_wal_delta(self) -> bool {
        !self.data().rd_tableam.is_null() && self.class().relam == access_method()
    }

    /// Whether its pages are in another session's private buffers.
    pub fn is_temporary_of_another_session(self) -> bool {
        self.class().relpersistence as u8 == sys::RELPERSISTENCE_TEMP && !self.data().rd_islocaltemp
    }
}

pub fn is_superuser() -> bool {
    // SAFETY: a transaction is in progress.
    unsafe { call!(superuser()) }
}
