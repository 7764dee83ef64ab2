//! Keeps PostgreSQL from rewriting the unchanged half of an 8 kB WAL page at every commit.
//!
//! Loaded into the server with `LD_PRELOAD`. `docs/small-writes.md` says how to enable it, and why a write
//! that is left out is durable all the same.

#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]

mod bytes;
mod interpose;
mod segment;
mod writer;

#[cfg(test)]
mod tests;
