//! The decisions on rows and pages, against model transactions and oracles written apart from them.

mod freeze;
mod fresh;
mod locking;
mod prune;
mod space;
#[path = "../support/mod.rs"]
mod support;
mod visibility;
