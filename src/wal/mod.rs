//! The write-ahead log: writing records, replaying them, and decoding them for logical replication.

pub mod epoch;
pub mod leaving;
pub mod log;
pub mod logical;
pub mod redo;
pub mod standby;
pub mod written;

use crate::pg::runtime::error::{Code, Report};
use crate::pg::wal::redo::Decoded;
use storage::wal::record::{Logged, RecordError, block};

/// The record that a reader has just read.
pub fn parse<'a>(decoded: &'a Decoded<'_>) -> Result<Logged<'a>, RecordError> {
    let data = decoded.block(block::MAIN).ok_or(RecordError::Length)?.data();
    Logged::parse(decoded.info(), data)
}

/// Stops replay or decoding at a record that cannot be understood.
#[cold]
pub fn unreadable(error: RecordError) -> ! {
    let report =
        Report::new(Code::ERRCODE_DATA_CORRUPTED, format!("could not read wal_delta record: {error}"));
    match error {
        RecordError::UnknownKind(_) | RecordError::UnknownFlag => report
            .hint("A later release of wal_delta wrote it. Upgrade the wal_delta library on this server.")
            .raise(),
        _ => report.raise(),
    }
}
