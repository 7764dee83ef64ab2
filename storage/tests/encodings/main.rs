//! Row deltas, TOAST patches and the choice of when to write a new base.

mod delta;
mod identity;
mod inflate;
mod patch;
mod rebase;
mod samples;
