//! Finds the leaves of a table's B-trees that redo could not prove (I5).

use crate::pg::btree::takeover::indexes_of;
use crate::pg::buffer::Pin;
use crate::pg::maintain::checking::despite_damage;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::check_for_interrupts;
use crate::pg::scan::Ring;
use crate::pg::sys;
use storage::leaf::Leaf;

/// Each message names its index and block.
pub fn faults(table: Relation, mut report: impl FnMut(&str)) {
    for open in indexes_of(table).into_iter().filter_map(|oid| OpenTable::try_open(oid, sys::AccessShareLock))
    {
        let (index, ring) = (open.relation(), Ring::for_reading());
        // A build writes past the buffer pool, so a page that was read meanwhile would be stale there.
        if !index.is_btree() || !index.is_permanent() || !index.is_built() {
            continue;
        }
        let name = index.qualified_name();
        let mut fault =
            |place: String, what: &str| report(&format!("index {name}{place}: {what}; REINDEX it"));
        let blocks = despite_damage(|| index.blocks()).unwrap_or_else(|error| {
            fault(String::new(), &format!("the index cannot be read: {error}"));
            0
        });
        for block in 0..blocks {
            check_for_interrupts();
            let what = match despite_damage(|| {
                Leaf(Pin::read(index, block, ring.strategy()).share().bytes()).is_proved()
            }) {
                Ok(true) => continue,
                Ok(false) => "recovery rebuilt the leaf, and it does not match its digest".to_owned(),
                Err(error) => format!("the page cannot be read: {error}"),
            };
            fault(format!(", block {block}"), &what);
        }
    }
}
