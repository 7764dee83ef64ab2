//! Going over every page of a table that is leaving.

use super::{Conversion, open, pause};
use crate::pg::buffer::Pin;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::scan::Ring;
use crate::pg::sys;
use crate::table::adoption;
use storage::ids::Block;

/// A transaction that has read the catalogs holds back vacuum everywhere, so each covers only this many pages.
const STRETCH: Block = 8192;

impl Conversion<'_> {
    pub(super) fn release_pages(&mut self, relation: sys::Oid) {
        self.sweep(relation, "putting into heap form", |relation, pin| {
            adoption::release(relation, pin);
            if pin.block() == 1 {
                pause("convert_releasing");
            }
        });
    }

    /// Pages that are added meanwhile are left out: whoever fills them knows that the table is leaving.
    pub(super) fn sweep(
        &mut self,
        relation: sys::Oid,
        doing: &str,
        mut visit: impl FnMut(Relation, &mut Pin),
    ) {
        let blocks = self.procedure.step(|| open(relation).relation().blocks());
        for start in (0..blocks).step_by(STRETCH as usize) {
            self.procedure.step(|| {
                let (table, ring) = (open(relation), Ring::for_writing());
                for block in start..start.saturating_add(STRETCH).min(blocks) {
                    check_for_interrupts();
                    self.progress.at(doing, table.relation(), block, blocks);
                    visit(table.relation(), &mut Pin::read(table.relation(), block, ring.strategy()));
                }
            });
        }
    }
}
