//! Who sees a row, who may take it, and when its transaction IDs may go.

pub mod chain;
pub mod freeze;
pub mod fresh;
pub mod indexing;
pub mod legacy;
pub mod locking;
pub mod visibility;
pub mod xact;
