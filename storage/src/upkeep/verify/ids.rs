//! The transaction and multixact IDs that a table's rows can hold.

use super::Fault;
use crate::ids::{MultiId, Xid};
use crate::mvcc::locking::holders;
use crate::mvcc::xact::Transactions;
use crate::page::{Damage, Form, Page, digest};
use crate::row::Header;

/// From the table's oldest IDs up to, and not including, the next to be given out. Asking the commit
/// log about any other ID would fail, or be answered for an unrelated transaction.
#[derive(Clone, Copy, Debug)]
pub struct IdRange {
    pub oldest_xid: Xid,
    pub next_xid: Xid,
    pub oldest_multi: MultiId,
    pub next_multi: MultiId,
}

#[inline]
fn within(id: u32, oldest: u32, next: u32) -> bool {
    id.wrapping_sub(oldest) < next.wrapping_sub(oldest)
}

impl IdRange {
    #[inline]
    pub fn check(&self, row: &Header) -> Result<(), Fault> {
        self.check_xid("xmin", row.xmin())?;
        let (oldest, next) = (self.oldest_multi, self.next_multi);
        match row.multi() {
            None => self.check_xid("xmax", Xid(row.raw_xmax)),
            Some(_) if row.has_old_multi() => Ok(()),
            Some(multi) if multi.0 != 0 && within(multi.0, oldest.0, next.0) => Ok(()),
            Some(multi) => Err(Fault::Multi { multi, oldest, next }),
        }
    }

    /// Checks each row's IDs and the page's digest.
    pub fn check_page(&self, page: Page<'_>) -> Result<(), Damage> {
        let sum =
            digest::of_page_checking(page, |line, row| self.check(row).or(Err(Damage::Transaction(line))))?;
        // A page of another form has another digest, or none.
        if page.form() == Form::Current && sum == page.digest() { Ok(()) } else { page.check_digest() }
    }

    /// For a row that has passed [`IdRange::check`]. Members that only locked it may be of any age.
    pub(super) fn check_members(&self, row: &Header, xacts: &impl Transactions) -> Result<(), Fault> {
        let members = if row.multi().is_some() { holders(row, xacts) } else { Vec::new() };
        members.iter().filter(|held| held.writes).try_for_each(|held| self.check_xid("updater", held.xid))
    }

    #[inline]
    fn check_xid(&self, field: &'static str, xid: Xid) -> Result<(), Fault> {
        let (oldest, next) = (self.oldest_xid, self.next_xid);
        let sound = !xid.is_normal() || within(xid.0, oldest.0, next.0);
        if sound { Ok(()) } else { Err(Fault::Xid { field, xid, oldest, next }) }
    }
}
