//! A PostgreSQL table access method that logs only what changed. `docs/design.md` explains it.
//!
//! Each module uses only those listed before it.

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]

#[macro_use]
mod pg;

mod counters;
mod settings;

mod wal;

mod index;

mod table;

mod toast;

mod scan;

mod row;

mod maintain;

mod convert;

mod inspect;

mod entry;

#[cfg(feature = "pg_test")]
#[path = "../pg_test/mod.rs"]
mod pg_test;

#[cfg(feature = "misuse")]
#[path = "../pg_test/misuse.rs"]
mod misuse;
