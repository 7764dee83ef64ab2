//! What the SQL functions do: they report on WAL, tables and the server.

pub mod check;
pub mod contents;
pub mod discard;
mod leaves;
mod open;
pub mod page;
mod range;
pub mod records;
pub mod stats;
pub mod status;
pub mod usage;
pub mod verify;

pub use open::{block, open};
