//! The checks that come before any use of a page, and the error for one that fails them.

use crate::pg::buffer::Locked;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report};
use crate::wal::standby;
use storage::ids::Block;
use storage::page::{self, Damage, Page};
use storage::wal::repair;

#[cold]
pub fn raise(relation: Relation, block: Block, damage: Damage) -> ! {
    standby::check_backlog();
    let hint = match damage {
        Damage::Version(version) if version > page::VERSION => {
            "Upgrade the wal_delta library on this server."
        }
        _ => {
            "Restore from a backup, or use wal_delta_verify() and wal_delta_discard() to drop what is damaged."
        }
    };
    let message = format!("invalid page in block {block} of table \"{}\": {damage}", relation.name());
    Report::new(Code::ERRCODE_DATA_CORRUPTED, message).hint(hint).raise()
}

pub trait OrDamaged<T> {
    fn or_damaged(self, relation: Relation, block: Block) -> T;
}

impl<T> OrDamaged<T> for Result<T, Damage> {
    #[inline]
    fn or_damaged(self, relation: Relation, block: Block) -> T {
        match self {
            Ok(value) => value,
            Err(damage) => raise(relation, block, damage),
        }
    }
}

/// A locked page, once it is known to be sound and not mid-replay.
#[inline(always)]
pub fn checked<'a>(relation: Relation, locked: &'a Locked<'_>) -> Page<'a> {
    standby::check_page_lsn(page::lsn(locked.bytes()));
    Page::settled(locked.bytes()).unwrap_or_else(|| check_unusual(relation, locked))
}

#[cold]
fn check_unusual<'a>(relation: Relation, locked: &'a Locked<'_>) -> Page<'a> {
    let page = Page::new(locked.bytes()).or_damaged(relation, locked.block());
    if page.is_repaired() {
        prove(relation, locked, page);
    }
    page
}

/// R10. The buffer is not dirtied for this. At worst the page is proved again.
#[cold]
fn prove(relation: Relation, locked: &Locked<'_>, page: Page<'_>) {
    let flags = repair::prove(page, |offset, infomask| locked.change_hints(offset, |_| infomask));
    locked.set_local_flags(flags.or_damaged(relation, locked.block()));
}
