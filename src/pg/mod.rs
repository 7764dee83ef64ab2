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
pub mod error;

pub mod buffer;
pub mod catalog;
pub mod checking;
pub mod context;
pub mod decoding;
pub mod definition;
mod descriptor;
pub mod files;
pub mod form;
pub mod function;
pub mod guc;
pub mod identity;
pub mod index_build;
pub mod index_delete;
pub mod lock;
pub mod maps;
pub mod memory;
#[cfg(feature = "pg_test")]
pub mod pause;
pub mod queried;
mod recent;
pub mod redo;
pub mod relation;
pub mod repack;
pub mod rewrite;
pub mod scan;
pub mod shared;
pub mod slot;
pub mod small_writes;
pub mod snapshot;
pub mod spi;
pub mod stats;
pub mod stream;
mod text;
pub mod toast;
pub mod vacuum;
pub mod varlena;
pub mod wal_reader;
pub mod xact;
pub mod xlog;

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
