//! The order in which a sequential scan visits pages.

use crate::pg::buffer::stream::Source;
use crate::pg::relation::Relation;
use crate::pg::scan::{self, ParallelShare};
use storage::ids::Block;

/// Visits `count` pages from `first`, wrapping round at the end of the table.
pub struct Order<'a> {
    pub relation: Relation<'a>,
    /// The size of the table when the scan began.
    pub blocks: Block,
    pub first: Block,
    pub count: Block,
    pub forward: bool,
    /// Whether other scans may join this one.
    pub synchronized: bool,
    pub parallel: Option<ParallelShare<'a>>,
    /// How far from `first` the last page chosen is. With none, the scan starts from either end.
    pub position: Option<Block>,
}

impl Order<'_> {
    fn block_at(&self, position: Block) -> Block {
        ((u64::from(self.first) + u64::from(position)) % u64::from(self.blocks.max(1))) as Block
    }
}

impl Source for Order<'_> {
    /// The page's position.
    type Note = Block;

    fn next_block(&mut self) -> Option<(Block, Block)> {
        if let Some(share) = &mut self.parallel {
            return share.next_block(self.relation).map(|block| (block, 0));
        }
        let next = match self.forward {
            true => self.position.map_or(0, |position| position + 1),
            false => self.position.unwrap_or(self.count).checked_sub(1)?,
        };
        // The last report is the first page again, so that the next scan starts where this one did.
        if self.synchronized && self.forward && self.position.is_some() {
            scan::share_position(self.relation, self.block_at(next));
        }
        (next < self.count).then(|| {
            self.position = Some(next);
            (self.block_at(next), next)
        })
    }
}

/// Tells pages that exist from those that a bitmap names past the end, as a BRIN range does.
pub struct KnownSize<'a> {
    relation: Relation<'a>,
    blocks: Block,
}

impl<'a> KnownSize<'a> {
    pub fn of(relation: Relation<'a>) -> Self {
        KnownSize { relation, blocks: relation.blocks() }
    }

    pub fn refresh(&mut self) {
        self.blocks = self.relation.blocks();
    }

    /// A page added since the scan began has no visible rows, but a serializable reader must meet
    /// their writers.
    pub fn contains(&mut self, block: Block) -> bool {
        if block >= self.blocks && crate::pg::xact::lock::serializable() {
            self.refresh();
        }
        block < self.blocks
    }
}
