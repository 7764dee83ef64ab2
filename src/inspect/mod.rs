//! What the SQL functions do: they report on WAL, tables and the server.

pub mod discard;
mod open;
pub mod page;
pub mod verify;

pub use open::{block, open};

use storage::ids::Lsn;

/// A position as `pg_lsn` prints it.
fn lsn_text(lsn: Lsn) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}
