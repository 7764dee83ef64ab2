//! Writing the leaves of a wal_delta table's B-trees, so that they need no page images.
//!
//! The index is core's, and so are most of the records. `docs/safety.md` gives the rules I1 to I7.

pub mod insert;
pub mod leaving;
pub mod protect;
pub mod redo;
pub mod room;
mod split;
pub mod unique;
