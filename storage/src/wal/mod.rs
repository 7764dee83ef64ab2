//! Records, and the protocol that makes them enough to recover a torn page.

pub mod apply;
pub mod mask;
pub mod record;
pub mod repair;
