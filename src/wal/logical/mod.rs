//! Logical decoding: which changes it hears of, what their records carry, and what it makes of a record.

mod audience;
mod decode;
mod identity;
mod withheld;

pub use audience::Audience;
pub use decode::decode;
pub use identity::{Successor, old_identity};
