//! Which tables are on their way back to heap. Such a table gets nothing new that heap could not read or replay.
//!
//! The mark is only in shared memory, so a crash or a failover leaves an ordinary wal_delta table.

use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::runtime::shared;
use crate::pg::sys;
use std::sync::atomic::Ordering::SeqCst;

/// The slots that this backend has taken.
static OWN: BackendLocal<u64> = BackendLocal::new(0);

/// Ask with the page locked. The conversion marks the table and then locks each page, so it comes after any
/// change that was made without knowing.
#[inline]
pub fn is_leaving(relation: Relation) -> bool {
    marked_slots() != 0 && is_marked(relation)
}

#[inline]
fn marked_slots() -> u64 {
    shared::get().map_or(0, |shared| shared.leaving_slots.load(SeqCst))
}

#[cold]
fn is_marked(relation: Relation) -> bool {
    let key = key(relation.oid());
    shared::get().is_some_and(|shared| shared.leaving.iter().any(|slot| slot.load(SeqCst) == key))
}

fn key(relation: sys::Oid) -> u64 {
    u64::from(shared::database()) << 32 | u64::from(u32::from(relation))
}

/// While it lasts, the relations that it was given are leaving.
pub struct Leaving(());

impl Leaving {
    pub fn mark(relations: &[sys::Oid]) -> Leaving {
        let leaving = Leaving(());
        let Some(shared) = shared::get() else { return leaving };
        shared::at_exit(unmark);
        for &relation in relations {
            let take =
                |slot: &std::sync::atomic::AtomicU64| slot.compare_exchange(0, key(relation), SeqCst, SeqCst);
            let Some(slot) = shared.leaving.iter().position(|slot| take(slot).is_ok()) else {
                Report::new(
                    Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                    "too many tables are being converted to heap",
                )
                .hint("Wait for one of the other conversions to end.")
                .raise()
            };
            OWN.set(OWN.get() | 1 << slot);
            shared.leaving_slots.fetch_or(1 << slot, SeqCst);
        }
        leaving
    }
}

impl Drop for Leaving {
    fn drop(&mut self) {
        unmark();
    }
}

fn unmark() {
    let (own, Some(shared)) = (OWN.replace(0), shared::get()) else { return };
    shared.leaving_slots.fetch_and(!own, SeqCst);
    for (_, slot) in shared.leaving.iter().enumerate().filter(|(slot, _)| own >> slot & 1 != 0) {
        slot.store(0, SeqCst);
    }
}
