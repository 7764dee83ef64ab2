//! Finds everything that is wrong with a page, trusting none of its bytes.

mod chains;
mod ids;

pub use chains::Links;
pub use ids::IdRange;

use crate::ids::{Line, MultiId, Xid};
use crate::mvcc::freeze::Oldest;
use crate::mvcc::visibility::{Judge, Life};
use crate::mvcc::xact::{Fate, Transactions};
use crate::page::map::{ALL_FROZEN, ALL_VISIBLE};
use crate::page::space::Space;
use crate::page::{Damage, Flag, Form, Page, PageBytes, Pointer, Stored};
use crate::row::columns::{self, Layout, Misfit};
use crate::row::{Header, Row, info, info2};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Page(#[from] Damage),
    #[error("{field} {xid} is outside the table's range of {oldest} to {next}")]
    Xid { field: &'static str, xid: Xid, oldest: Xid, next: Xid },
    #[error("multixact {} is outside the table's range of {} to {}", .multi.0, .oldest.0, .next.0)]
    Multi { multi: MultiId, oldest: MultiId, next: MultiId },
    #[error("the hint bits of {0} contradict the commit log")]
    Hint(&'static str),
    #[error(transparent)]
    Misfit(#[from] Misfit),
    #[error("the redirect does not lead to a heap-only version")]
    Redirect,
    #[error("the version is in more than one update chain, or in a loop")]
    Shared,
    #[error("the heap-only version is in no update chain")]
    Orphan,
    #[error("the row is borrowed, and also {0}")]
    Borrowed(&'static str),
    #[error("the visibility map is wrong: {0}")]
    Map(&'static str),
}

/// A fault, and the line that it is about unless that is the whole page.
pub type Finding = (Option<Line>, Fault);

/// What a page is checked against.
pub struct Verifier<'a, T> {
    pub xacts: &'a T,
    pub ids: IdRange,
    pub layouts: &'a [Layout],
}

impl<T: Transactions> Verifier<'_, T> {
    /// `bits` is what the visibility map says of the page.
    pub fn faults(&self, bytes: &PageBytes, bits: u8) -> Vec<Finding> {
        let page = match Page::new(bytes) {
            Ok(page) => page,
            Err(damage) => return vec![(None, damage.into())],
        };
        let mut damage: Vec<_> = page.rows().filter_map(Result::err).collect();
        if damage.is_empty() {
            damage.extend([Space::exact(&page).err(), page.check_digest().err()].into_iter().flatten());
        }
        let mut found: Vec<Finding> =
            damage.into_iter().map(|damage| (damage.line(), damage.into())).collect();
        let mut sound = Vec::new();
        for stored in page.rows().flatten() {
            match self.check_row(stored.row) {
                Ok(()) => sound.push(stored),
                Err(fault) => found.push((Some(stored.line), fault)),
            }
        }
        let links = Links::of(page, &self.ids, self.xacts);
        found.extend(links.faults().iter().map(|&(line, fault)| (Some(line), fault)));
        // A failed update leaves its version in no chain, and a standby may think it still running.
        let lost = sound.iter().filter(|stored| {
            links.is_orphan(stored.line)
                && Judge::new(self.xacts, &stored.row.header()).inserter() == Fate::Committed
        });
        found.extend(lost.map(|stored| (Some(stored.line), Fault::Orphan)));
        let misused =
            sound.iter().filter_map(|stored| Some((stored.line, self.misused_loan(page, stored.row)?)));
        found.extend(misused.map(|(line, what)| (Some(line), Fault::Borrowed(what))));
        found.extend(self.false_mark(page, &sound, bits).map(|what| (None, Fault::Map(what))));
        found.sort_by_key(|finding| finding.0);
        found
    }

    /// Only a row that passes may be judged or taken apart.
    pub fn check_row(&self, row: Row<'_>) -> Result<(), Fault> {
        let header = row.header();
        self.ids.check(&header)?;
        self.ids.check_members(&header, self.xacts)?;
        self.check_hints(&header)?;
        // A transaction that failed may have had other columns.
        match Judge::new(self.xacts, &header).inserter() {
            Fate::Committed | Fate::Mine => Ok(columns::check(row, self.layouts.iter().copied(), true)?),
            Fate::Running | Fate::Aborted => Ok(()),
        }
    }

    fn check_hints(&self, row: &Header) -> Result<(), Fault> {
        let contradicts = |xid: Xid, committed: u16, aborted: u16| {
            xid.is_normal()
                && row.has(committed | aborted)
                && match self.xacts.fate(xid) {
                    Fate::Committed => row.has(aborted),
                    Fate::Aborted => row.has(committed),
                    Fate::Mine | Fate::Running => false,
                }
        };
        if !row.has(info::MOVED) && contradicts(row.xmin(), info::XMIN_COMMITTED, info::XMIN_ABORTED) {
            return Err(Fault::Hint("xmin"));
        }
        let lone_writer = !row.has(info::LOCK_ONLY | info::XMAX_IS_MULTI) && !row.has_old_exclusive_lock();
        if lone_writer && contradicts(Xid(row.raw_xmax), info::XMAX_COMMITTED, info::XMAX_INVALID) {
            return Err(Fault::Hint("xmax"));
        }
        Ok(())
    }

    /// A borrowed row lends to none (B1), and folding settles it (B3). That it has no source is legal.
    fn misused_loan(&self, page: Page<'_>, row: Row<'_>) -> Option<&'static str> {
        let header = Some(row.header()).filter(|header| header.is_borrowed() && page.form() != Form::Heap)?;
        if header.infomask2 & info2::FOLDED != 0 {
            return Some("folded");
        }
        // Only a heap-only version is sure to be on this page, and another transaction may have had its line.
        let next = page.row(header.ctid.line).ok()??.row.header();
        let follows = header.is_hot_updated() && self.xacts.writer(&header) == Some(next.raw_xmin);
        let stands = || Judge::new(self.xacts, &header).deleter().is_some();
        (follows && next.is_borrowed() && stands()).then_some("the source of another")
    }

    /// A clear bit is never wrong, and neither is a flag on a page whose bits are clear.
    fn false_mark(&self, page: Page<'_>, rows: &[Stored<'_>], bits: u8) -> Option<&'static str> {
        let headers = || rows.iter().map(|stored| stored.row.header());
        let has_dead = || {
            (1..=page.lines()).any(|line| page.pointer(line) == Pointer::Dead)
                || headers().any(|row| {
                    matches!(Judge::new(self.xacts, &row).life(), Life::Aborted | Life::Deleted(_))
                })
        };
        if bits == ALL_FROZEN {
            Some("the page is all-frozen but not all-visible")
        } else if bits & ALL_VISIBLE != 0 && !page.has(Flag::AllVisible) {
            Some("the page does not say that it is all-visible")
        } else if page.has(Flag::AllVisible) && has_dead() {
            Some("the page is all-visible but has dead rows")
        } else if bits & ALL_FROZEN != 0 && headers().any(|row| !Oldest::of(&row, self.xacts).is_none()) {
            Some("the page is all-frozen but has transaction IDs")
        } else {
            None
        }
    }
}
