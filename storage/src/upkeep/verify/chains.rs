//! The update chains of a page that may be damaged.

use super::{Fault, IdRange};
use crate::ids::Line;
use crate::mvcc::chain::{Chain, PerLine};
use crate::mvcc::xact::Transactions;
use crate::page::{MAX_LINES, Page, Pointer};

/// Which heap-only versions an index can reach.
pub struct Links {
    /// The next version after each, or 0.
    next: PerLine<Line>,
    orphan: PerLine<bool>,
    faults: Vec<(Line, Fault)>,
}

impl Links {
    pub fn of(page: Page<'_>, ids: &IdRange, xacts: &impl Transactions) -> Links {
        const LINES: usize = MAX_LINES as usize + 1;
        let mut links = Links { next: [0; LINES], orphan: [false; LINES], faults: Vec::new() };
        for stored in page.rows().flatten() {
            let (header, at) = (stored.row.header(), usize::from(stored.line));
            links.orphan[at] = header.is_heap_only();
            if (header.multi().is_none() || ids.check(&header).is_ok())
                && let Ok(Some(next)) = Chain::after(page, stored, xacts).next_version()
            {
                links.next[at] = next.line;
            }
        }
        let heap_only = links.orphan;
        for root in 1..=page.lines() {
            match page.pointer(root) {
                Pointer::Redirect(to) if heap_only.get(usize::from(to)) == Some(&true) => links.reach(to),
                Pointer::Redirect(_) => links.faults.push((root, Fault::Redirect)),
                _ if !heap_only[usize::from(root)] => links.reach(links.next[usize::from(root)]),
                _ => {}
            }
        }
        links
    }

    fn reach(&mut self, mut line: Line) {
        while line != 0 {
            if !std::mem::take(&mut self.orphan[usize::from(line)]) {
                return self.faults.push((line, Fault::Shared));
            }
            line = self.next[usize::from(line)];
        }
    }

    pub fn faults(&self) -> &[(Line, Fault)] {
        &self.faults
    }

    pub fn is_orphan(&self, line: Line) -> bool {
        self.orphan.get(usize::from(line)) == Some(&true)
    }

    /// The orphans that follow no other, so that making roots of them leaves none but in loops.
    pub fn first_orphans(&self) -> impl Iterator<Item = Line> {
        let orphans = || (1..=MAX_LINES).filter(|&line| self.is_orphan(line));
        orphans().filter(move |&line| orphans().all(|other| self.next[usize::from(other)] != line))
    }
}
