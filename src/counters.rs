//! Counts of what the extension has logged and repaired. Each process writes only its own.

use crate::pg::shared::{self, COUNTERS};
use std::sync::atomic::Ordering::Relaxed;
use storage::record::Kind;

/// Events, apart from the records of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// An update logged its row whole because the old version predates the last checkpoint.
    WholeStale,
    /// The same, because `wal_delta.deltas` is off.
    WholeDisabled,
    /// The same, because logical decoding needs it.
    WholeLogical,
    /// The same, because a delta was no shorter.
    WholeNoGain,
    ImageAvoided,
    Compaction,
    /// Redo met a page with a bad checksum.
    PageRepaired,
    /// Redo met a page that was missing.
    PageCreated,
    ToastPatch,
    /// An out-of-line value was assigned its own contents, and nothing was written.
    ToastUnchanged,
    /// An out-of-line value was replaced and stored plain.
    ToastRewritten,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Records(Kind),
    Bytes(Kind),
    Event(Event),
}

impl Counter {
    const KINDS: usize = 16;

    #[inline]
    fn index(self) -> usize {
        match self {
            Counter::Records(kind) => 2 * kind as usize,
            Counter::Bytes(kind) => 2 * kind as usize + 1,
            Counter::Event(event) => 2 * Self::KINDS + event as usize,
        }
    }
}

const _: () = assert!(2 * Counter::KINDS + (Event::ToastRewritten as usize) < COUNTERS);

#[inline]
pub fn add(counter: Counter, amount: u64) {
    if let Some(own) = shared::own_counters() {
        let count = &own.0[counter.index()];
        count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

#[inline]
pub fn note(event: Event) {
    add(Counter::Event(event), 1);
}
