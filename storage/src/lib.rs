//! The formats and decisions of wal_delta, in safe Rust with no PostgreSQL.
//!
//! Each module uses only those listed before it.

#![forbid(unsafe_code)]

pub mod ids;

mod word;

pub mod delta;

pub mod row;

pub mod page;

pub mod toast;

pub mod form;

pub mod mvcc;

pub mod upkeep;

pub mod wal;

pub mod leaf;

pub mod estimate;
