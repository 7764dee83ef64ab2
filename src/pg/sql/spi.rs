//! Read-only queries on the catalogs, which wait for no lock on a user's table.

use crate::pg::runtime::error::Report;
use crate::pg::sys;
use std::ffi::{CStr, CString};
use std::str::FromStr;

/// One row of a result. Each column is its text, in the database's encoding, and null is empty.
pub struct Columns(Vec<Vec<u8>>);

impl Columns {
    pub fn text(&self, index: usize) -> &[u8] {
        &self.0[index]
    }

    pub fn flag(&self, index: usize) -> bool {
        self.text(index) == b"t"
    }

    pub fn parse<T: FromStr>(&self, index: usize) -> Option<T> {
        str::from_utf8(self.text(index)).ok()?.parse().ok()
    }

    pub fn number<T: FromStr>(&self, index: usize) -> T {
        self.parse(index)
            .unwrap_or_else(|| Report::internal("a catalog query did not return a number").raise())
    }
}

/// Runs a `SELECT` with the caller's `search_path`, which its SQL declaration must therefore set.
pub fn query(sql: &str) -> Vec<Columns> {
    let sql = CString::new(sql).unwrap_or_default();
    // SAFETY: the result is copied before SPI frees it. After an error the abort ends SPI.
    unsafe {
        call!(SPI_connect());
        if call!(SPI_execute(sql.as_ptr(), true, 0)) != sys::SPI_OK_SELECT as i32 {
            Report::internal("a catalog query failed").raise();
        }
        let table = &*sys::SPI_tuptable;
        let columns = |index: usize| {
            let text = |number| match call!(SPI_getvalue(*table.vals.add(index), table.tupdesc, number)) {
                text if text.is_null() => Vec::new(),
                text => CStr::from_ptr(text).to_bytes().to_vec(),
            };
            Columns((1..=(*table.tupdesc).natts).map(text).collect())
        };
        let rows = (0..table.numvals as usize).map(columns).collect();
        call!(SPI_finish());
        rows
    }
}

/// The result of a query that always has one row.
pub fn query_one(sql: &str) -> Columns {
    query(sql).pop().unwrap_or_else(|| Report::internal("a catalog query returned no row").raise())
}
