//! What the test programs share: model transactions, and a page that is changed through real records.

// Each program uses only a part.
#![allow(dead_code)]

pub mod sheet;
pub mod xacts;
