//! A table access method that logs only what changed.
