//! Wrappers and guards around PostgreSQL. Its versions differ only here, and in the signatures of `entry`.
//!
//! A function that may raise an error is called through `call!`; one that cannot is called as `raw::function`.
//!
//! A handle, such as [`relation::Relation`], borrows what it points into. A guard, such as [`buffer::Pin`], owns
//! something of the current transaction's, and cannot be put in a static. What types cannot require is checked
//! when it runs, or makes the function `unsafe`. `pg_test/misuse.rs` has the cases that must not compile.
//!
//! The safe functions rely on three things that no type here expresses:
//!
//! - The library starts no thread, keeps no thread-local, and catches no unwind outside this module.
//! - Hint bits and a page's local flags change under a share lock, by any process, and so behind a
//!   `&PageBytes`. A reader is right with either value.
//! - The executor and output plugins trust the columns of a row that they get from a page or a record, as on
//!   heap. Rows that this module has core take apart are checked first.

#![allow(unsafe_code)]

#[cfg(not(any(feature = "pg15", feature = "pg16", feature = "pg17", feature = "pg18")))]
compile_error!(
    "wal_delta supports PostgreSQL 15 to 18: enable one of the features pg15, pg16, pg17 and pg18"
);
#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("wal_delta supports little-endian 64-bit machines only");
const _: () = assert!(sys::BLCKSZ as usize == storage::page::PAGE_SIZE, "wal_delta needs 8 kB pages");

#[macro_use]
pub mod runtime;

pub mod btree;
pub mod buffer;
pub mod maintain;
pub mod relation;
pub mod scan;
pub mod sql;
pub mod tuple;
pub mod wal;
pub mod xact;

/// Core's types, constants and variables.
pub use pgrx::pg_sys as sys;

/// Core's functions, with nothing between the caller and an error's `longjmp`.
#[allow(
    clippy::all,
    dead_code,
    improper_ctypes,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals
)]
pub mod raw {
    use libc::{rusage, timeval};
    use pgrx::pg_sys::*;
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}
