//! Work on a whole table: vacuum, index builds and rewrites.

pub mod index_build;
pub mod index_delete;
pub mod rewrite;
pub mod vacuum;
