//! Safe wrappers and guards around PostgreSQL, and the only place where its versions differ.
//!
//! Wrappers of pointers, such as [`relation::Relation`], are valid during the callback that core
//! passed them to. A function that may raise an error is called through `call!`; one that cannot
//! is called as `raw::function`.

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
