//! The decisions on rows and pages, against model transactions and oracles written apart from them.

mod estimate;
mod freeze;
mod fresh;
mod indexing;
mod locking;
mod moves;
mod prune;
mod rewrite;
mod space;
#[path = "../support/mod.rs"]
mod support;
mod vacuum;
mod verify;
mod visibility;
