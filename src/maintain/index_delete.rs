//! Telling an index which entries of one of its pages lead to nothing that anyone can see.

use crate::pg::buffer::{Pin, Strategy};
use crate::pg::maintain::index_delete::{Entry, Inquiry};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::scan::{prefetch, prefetch_distance};
use crate::pg::xact::snapshot::Horizon;
use crate::table::reader::PageReader;
use std::ops::Range;
use storage::ids::{Block, Line, Xid};
use storage::mvcc::visibility::Life;
use storage::page::Pointer;
use storage::upkeep::bottom_up::{self, Effort, Prospect};

/// A bottom-up search seldom gets further, so reading more ahead would waste the reads.
const BOTTOM_UP_PREFETCH: usize = 2;

/// The entries that point to one page.
struct Visit {
    block: Block,
    entries: Range<usize>,
}

/// Marks the dead entries, and returns the newest transaction that deleted one of their rows. A
/// standby's snapshots that do not see it yet still need the entries.
pub fn find_dead(table: Relation, inquiry: &mut Inquiry<'_>) -> Xid {
    let visits = plan(inquiry);
    let mut effort = inquiry.space_wanted.map(Effort::new);
    let limit = if effort.is_some() { BOTTOM_UP_PREFETCH } else { usize::MAX };
    let distance = if visits.len() > 1 { prefetch_distance(table).min(limit) } else { 0 };
    let (mut search, mut prefetched) =
        (Search { table, horizon: Horizon::of(table), newest: Xid::INVALID }, 1);
    for (at, visit) in visits.iter().enumerate() {
        let wanted = visits.len().min(at + 1 + distance);
        visits[prefetched.max(at + 1)..wanted].iter().for_each(|ahead| prefetch(table, ahead.block));
        prefetched = wanted;
        let freed = search.visit(inquiry, visit);
        if let (Some(effort), Some(next)) = (&mut effort, visits.get(at + 1))
            && !effort.goes_on(visit.block, freed, next.block)
        {
            break;
        }
    }
    search.newest
}

fn plan(inquiry: &mut Inquiry<'_>) -> Vec<Visit> {
    inquiry.entries.sort_unstable_by_key(|entry| {
        let tid = entry.tid();
        u64::from(tid.block) << Line::BITS | u64::from(tid.line)
    });
    let (mut visits, mut start) = (Vec::new(), 0);
    for page in inquiry.entries.chunk_by(|a, b| a.tid().block == b.tid().block) {
        visits.push(Visit { block: page[0].tid().block, entries: start..start + page.len() });
        start += page.len();
    }
    if inquiry.space_wanted.is_some() {
        bottom_up::choose(&mut visits, |visit| {
            let entries = &inquiry.entries[visit.entries.clone()];
            let promising = entries.iter().filter(|entry| inquiry.statuses.is_promising(entry)).count();
            Prospect { block: visit.block, entries: entries.len(), promising }
        });
    }
    visits
}

struct Search<'a> {
    table: Relation<'a>,
    horizon: Horizon,
    newest: Xid,
}

impl Search<'_> {
    /// Returns how many bytes the index can free for it.
    fn visit(&mut self, inquiry: &mut Inquiry<'_>, visit: &Visit) -> usize {
        let mut pin = Pin::read(self.table, visit.block, Strategy::NONE);
        let locked = pin.share();
        let reader = PageReader::new(self.table, &locked);
        let mut freed = 0;
        for entry in &inquiry.entries[visit.entries.clone()] {
            check_target(&reader, inquiry, entry);
            let known_dead = inquiry.statuses.is_dead(entry);
            if let Some(deleter) = self.last_deleter(&reader, entry.tid().line, known_dead) {
                self.newest = self.newest.newest(deleter);
                freed += inquiry.statuses.set_dead(entry);
            }
        }
        freed
    }

    /// `None` unless the whole chain is dead. For versions that are gone, pruning's record has
    /// already told standbys.
    #[inline]
    fn last_deleter(&self, reader: &PageReader<'_>, root: Line, known_dead: bool) -> Option<Xid> {
        let (mut chain, mut newest) = (reader.chain(root), Xid::INVALID);
        while let Some(version) = reader.sound(chain.next_version()) {
            let life = reader.life(&version);
            if !known_dead && !life.is_dead(|xid| self.horizon.is_past(xid)) {
                return None;
            }
            // Nobody else ever saw a version that its own inserter deleted.
            if let Life::Deleted(deleter) = life
                && deleter != version.row.header().xmin()
            {
                newest = newest.newest(deleter);
            }
        }
        Some(newest)
    }
}

/// The index's page is locked, so vacuum cannot have freed a line that it still points to.
#[inline]
fn check_target(reader: &PageReader<'_>, inquiry: &Inquiry<'_>, entry: &Entry) {
    let tid = entry.tid();
    let fault = match reader.page.pointer(tid.line) {
        Pointer::Unused if tid.line > reader.page.lines() => "past end of heap page line pointer array",
        Pointer::Unused => "to unused heap page item",
        _ if reader.row(tid.line).is_some_and(|stored| stored.row.header().is_heap_only()) => {
            "to heap-only tuple"
        }
        _ => return,
    };
    let (line, block, index) =
        (inquiry.statuses.index_line(entry), inquiry.index_block, inquiry.index.name());
    let message = format!(
        "heap tid from index tuple {tid} points {fault} at offset {line} of block {block} in index \"{index}\""
    );
    Report::new(Code::ERRCODE_INDEX_CORRUPTED, message).raise()
}
