//! Inserting, updating, deleting and locking rows, with heap's waits and results.

pub mod claim;
pub mod delete;
pub mod insert;
pub mod lock;
pub mod update;
