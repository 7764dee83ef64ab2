//! What scans, row changes, TOAST and maintenance share: reading pages, and storing rows on them.

pub mod adoption;
pub mod damage;
pub mod flushed;
pub mod hints;
pub mod insert;
pub mod placement;
pub mod prune;
pub mod reader;
pub mod replace;
pub mod writer;
