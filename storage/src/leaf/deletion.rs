//! Which entries of a full leaf to ask the table about.

use super::Leaf;
use crate::ids::{Block, Line, Tid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub row: Tid,
    pub line: Line,
    /// A hint has said so already.
    pub dead: bool,
}

/// The entries that are hinted dead, with all others on the table pages that those make the table read
/// anyway, and on `recent`, which is cached. There are none unless some entry is hinted dead.
pub fn candidates(leaf: Leaf<'_>, recent: Block) -> Vec<Candidate> {
    let at = move |line| {
        let dead = leaf.is_dead(line);
        leaf.tuple(line).into_iter().flat_map(|tuple| tuple.rows()).map(move |row| Candidate {
            row,
            line,
            dead,
        })
    };
    let mut blocks: Vec<Block> =
        leaf.entries().filter(|&line| leaf.is_dead(line)).flat_map(at).map(|dead| dead.row.block).collect();
    if blocks.is_empty() {
        return Vec::new();
    }
    blocks.push(recent);
    blocks.sort_unstable();
    blocks.dedup();
    leaf.entries().flat_map(at).filter(|entry| blocks.binary_search(&entry.row.block).is_ok()).collect()
}
