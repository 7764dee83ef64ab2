//! Choosing the page for a new row.

use super::damage::OrDamaged;
use crate::pg::buffer::maps::{self, Bulk};
use crate::pg::buffer::{Exclusive, Pin, Strategy};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report, check_for_interrupts};
use crate::pg::runtime::memory::BackendLocal;
use storage::ids::{Block, Lsn};
use storage::page::space::{Reserve, Space};
use storage::page::{self, Flag, LARGEST_ROW, Page, PageMut};
use storage::row::aligned;

/// A page as of one LSN. A logged page cannot change without its LSN doing so.
type Version = (u32, Block, Lsn);

/// Finding holes reads every line pointer. Two entries cover an update's old page and its new one.
static REMEMBERED: [(BackendLocal<Option<Version>>, BackendLocal<Space>); 2] =
    [const { (BackendLocal::new(None), BackendLocal::new(Space::NONE)) }; 2];

#[inline(always)]
pub fn space_of(relation: Relation, page: &Page<'_>, block: Block) -> Space {
    if page.has(Flag::Holes) && relation.needs_wal() {
        let wanted = Some((relation.file_number(), block, page::lsn(page.bytes())));
        if let Some((version, space)) = REMEMBERED.iter().find(|entry| entry.0.get() == wanted) {
            version.set(None);
            return space.take();
        }
    }
    Space::of(page).or_damaged(relation, block)
}

/// Keeps the space of a page for the next row, after any change to the page has been logged.
#[inline(always)]
pub fn remember(relation: Relation, locked: &mut Exclusive<'_>, space: Space) {
    if !space.has_holes() {
        return PageMut(locked.bytes_mut()).set_flag(Flag::Holes, false);
    }
    if relation.needs_wal() {
        let [latest, older] = &REMEMBERED;
        if latest.0.get().is_some() {
            older.0.swap(&latest.0);
            older.1.swap(&latest.1);
        }
        latest.0.set(Some((relation.file_number(), locked.block(), page::lsn(locked.bytes()))));
        latest.1.set(space);
    }
}

#[inline]
pub fn reserve_of(relation: Relation) -> Reserve {
    if relation.is_toast() {
        Reserve::NONE
    } else {
        relation.fillfactor().map_or(Reserve::OneRow, Reserve::Fillfactor)
    }
}

#[inline]
pub fn check_size(len: usize) {
    if len > LARGEST_ROW {
        let message = format!("row is too big: size {}, maximum size {LARGEST_ROW}", aligned(len));
        Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message).raise();
    }
}

/// A row that this many pages have turned away gets a new one, however stale the free space map is.
const MAX_REFUSALS: u32 = 32;

/// Proposes pages until one has room. The caller locks each and checks, with no other lock held.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub relation: Relation<'a>,
    pub reserve: Reserve,
    pub bulk: Option<Bulk<'a>>,
    /// Whether to use the free space map, or only add to the end.
    pub reuse_space: bool,
}

impl Search<'_> {
    /// `pages` is how many the caller expects to fill.
    #[inline(always)]
    pub fn first(&self, len: usize, pages: u32) -> Pin {
        self.at_hand().unwrap_or_else(|| self.look_up(len, pages))
    }

    /// The page that the last row went to, if getting it needs no I/O.
    #[inline(always)]
    pub fn at_hand(&self) -> Option<Pin> {
        match self.bulk {
            Some(bulk) => bulk.take_current(),
            None => Pin::at_hand(self.relation, self.relation.target_block()?),
        }
    }

    #[inline(never)]
    fn look_up(&self, len: usize, pages: u32) -> Pin {
        let relation = self.relation;
        let block = relation
            .target_block()
            .or_else(|| {
                self.reuse_space.then(|| maps::find_free_space(relation, self.reserve.needed(len))).flatten()
            })
            .or_else(|| relation.blocks().checked_sub(1));
        self.read_or_extend(block, pages)
    }

    /// The next page to try, after one where `free` bytes were on offer.
    /// `refusals` is how many in a row have turned this one away.
    pub fn after(&self, block: Block, free: usize, len: usize, pages: u32, refusals: u32) -> Pin {
        check_for_interrupts();
        // The map must not offer the same page again, but smaller rows can still use it.
        let free = free.min(self.reserve.needed(len) - 1);
        let next = match self.bulk.and_then(Bulk::take_spare) {
            Some(spare) => {
                if self.reuse_space {
                    maps::record_free_space(self.relation, block, free);
                }
                Some(spare)
            }
            None if self.reuse_space && refusals < MAX_REFUSALS => {
                maps::find_other_free_space(self.relation, block, free, self.reserve.needed(len))
            }
            None => None,
        };
        self.read_or_extend(next, pages)
    }

    /// Makes the page the first to try next time.
    #[inline(always)]
    pub fn settle_on(&self, pin: Pin) {
        self.relation.set_target_block(pin.block());
        if let Some(bulk) = self.bulk {
            bulk.set_current(pin);
        }
    }

    #[inline(always)]
    fn read_or_extend(&self, block: Option<Block>, pages: u32) -> Pin {
        match block {
            Some(block) => Pin::read(self.relation, block, self.bulk.map_or(Strategy::NONE, Bulk::strategy)),
            None => maps::extend(self.relation, self.bulk, pages, self.reuse_space),
        }
    }
}
