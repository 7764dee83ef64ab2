//! The formats and decisions of wal_delta, in safe Rust with no PostgreSQL.

#![forbid(unsafe_code)]

pub mod apply;
pub mod bottom_up;
pub mod chain;
pub mod columns;
pub mod delta;
pub mod digest;
pub mod estimate;
pub mod form;
pub mod freeze;
pub mod fresh;
pub mod ids;
pub mod indexing;
pub mod locking;
pub mod map;
pub mod mask;
pub mod page;
pub mod patch;
pub mod prune;
pub mod rebase;
pub mod rebuild;
pub mod record;
pub mod relocate;
pub mod repair;
pub mod rewrite;
pub mod space;
pub mod toast;
pub mod tuple;
pub mod vacuum;
pub mod verify;
pub mod visibility;
mod word;
pub mod xact;
