//! Records, and the protocol that makes them enough to recover a torn page.
//!
//! The server and the simulator run the same protocol: they supply [`Buffer`], [`write::Log`] and
//! [`replay::Recovery`], and decide nothing themselves.

pub mod apply;
pub mod mask;
pub mod record;
pub mod repair;
pub mod replay;
pub mod write;

use crate::ids::Block;
use crate::page::PageBytes;

/// A page that is locked exclusively.
pub trait Buffer {
    fn block(&self) -> Block;
    fn bytes(&self) -> &PageBytes;
    fn bytes_mut(&mut self) -> &mut PageBytes;
    /// From now on, a checkpoint that begins waits for the lock and writes the page.
    fn mark_dirty(&mut self);
}
