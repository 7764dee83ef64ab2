//! Plans for pruning, vacuuming, rewriting, checking and mending pages.

pub mod bottom_up;
pub mod convert;
pub mod moves;
pub mod prune;
pub mod rebuild;
pub mod rewrite;
pub mod vacuum;
pub mod verify;
