//! Functions that SQL calls, and queries that they make.

pub mod function;
pub mod procedure;
pub mod spi;
pub mod utility;
