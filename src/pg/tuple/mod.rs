//! Rows and their values in a backend's memory.

pub mod form;
pub mod slot;
pub mod varlena;
