//! What any backend has: errors, memory, settings and statistics.

#[macro_use]
pub mod error;

pub mod context;
pub mod guc;
pub mod imports;
pub mod memory;
#[cfg(feature = "pg_test")]
pub mod pause;
pub mod shared;
pub mod small_writes;
pub mod stats;
pub(in crate::pg) mod text;
