//! What core provides for vacuum, index builds, rewrites and checks.

pub mod amcheck;
pub mod checking;
pub mod index_build;
pub mod index_delete;
pub mod rewrite;
pub mod vacuum;
