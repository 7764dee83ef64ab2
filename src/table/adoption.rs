//! Giving a page in heap form its special area, and taking it away again. Either costs one image.
//!
//! Adoption moves rows, and a writer has its own page pinned. So it comes afterwards, and never waits.

use super::damage::{self, OrDamaged};
use crate::pg::buffer::{Exclusive, Pin};
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::sys;
use crate::wal::leaving::is_leaving;
use crate::wal::log::{self, Change};
use crate::wal::written::{self, Written};
use storage::page::{Form, PageBytes};
use storage::upkeep::convert;
use storage::wal::record::Kind;

/// Adopts a page under a cleanup lock, if it is in heap form and has the room. Returns whether it did.
pub fn adopt(relation: Relation, locked: &mut Exclusive<'_>) -> bool {
    let page = damage::checked(relation, locked);
    if page.form() != Form::Heap || is_leaving(relation) {
        return false;
    }
    // Damage is for whoever needs the damaged row to report. This may be a commit.
    let Ok(Some(image)) = convert::adopted(&page) else { return false };
    replace(relation, locked, &image);
    true
}

/// Puts a page of a table that is leaving into heap form.
pub fn release(relation: Relation, pin: &mut Pin) {
    let mut locked = pin.exclusive();
    let page = damage::checked(relation, &locked);
    if page.form() != Form::Heap && !page.is_new() {
        let image = convert::released(&page).or_damaged(relation, locked.block());
        replace(relation, &mut locked, &image);
    }
}

fn replace(relation: Relation, locked: &mut Exclusive<'_>, image: &PageBytes) {
    log::log_and_apply(
        relation,
        locked,
        None,
        &Change { image: Some(image), ..Change::new(Kind::Image, &[]) },
    );
}

/// Before a change, with no buffer locked.
#[inline]
pub fn keep_up() {
    if written::has_backlog() {
        adopt_all(written::take_backlog);
    }
}

pub fn before_commit() {
    adopt_all(written::take_all);
}

/// Since a page was noted, its table may have been truncated, dropped or converted.
#[inline(never)]
fn adopt_all(take: fn() -> Vec<Written>) {
    for of_one_table in take().chunk_by(|a, b| a.0 == b.0) {
        let Some(table) = OpenTable::unless_busy(of_one_table[0].0, sys::AccessShareLock) else { continue };
        let relation = table.relation();
        if relation.uses_wal_delta() && !is_leaving(relation) {
            let blocks = relation.blocks();
            for &(_, block) in of_one_table.iter().filter(|&&(_, block)| block < blocks) {
                if let Some(mut locked) = Pin::revisit(relation, block).try_cleanup() {
                    adopt(relation, &mut locked);
                }
            }
        }
    }
}
