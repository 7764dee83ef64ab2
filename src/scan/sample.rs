//! TABLESAMPLE.

use super::sequential::Sequential;
use crate::pg::buffer::Pin;
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::scan::Sampler;
use crate::pg::tuple::slot::Slot;

impl Sequential<'_> {
    pub fn next_sampled_page(&mut self, sampler: Sampler) -> bool {
        self.rows.release();
        let blocks = self.blocks();
        let pin = match (blocks > 0).then(|| sampler.next_block(blocks)).flatten() {
            Some(chosen) => chosen.map(|block| Pin::read(self.relation, block, self.strategy())),
            None => self.next_page(),
        };
        let Some(pin) = pin else { return false };
        self.rows.take_visible(self.relation, pin, self.snapshot);
        true
    }

    pub fn next_sampled_row(&mut self, sampler: Sampler, slot: &mut Slot) -> bool {
        let Some(block) = self.rows.pin().map(|pin| pin.block()) else { return false };
        check_for_interrupts();
        std::iter::from_fn(|| sampler.next_line(block, self.rows.lines))
            .any(|line| self.rows.pick(self.relation, line, slot))
    }
}
