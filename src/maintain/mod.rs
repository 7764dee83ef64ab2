//! Work on a whole table: vacuum, index builds and rewrites.
