//! Pages, rows and records, to the byte. `docs/format.md` describes the same.

mod columns;
mod digest;
mod flips;
mod form;
mod map;
mod mask;
mod page;
mod records;
mod redo;
mod runs;
#[path = "../support/mod.rs"]
mod support;
mod toast;
