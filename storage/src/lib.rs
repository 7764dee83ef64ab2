//! The formats and decisions of wal_delta, in safe Rust with no PostgreSQL.

#![forbid(unsafe_code)]

pub mod delta;
pub mod patch;
pub mod rebase;
