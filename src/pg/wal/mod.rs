//! Writing, replaying, reading and decoding WAL.

pub mod decoding;
pub mod recovery;
pub mod redo;
pub mod wal_reader;
pub mod xlog;
