//! Counts of what the extension has logged and repaired. Each process writes only its own.

use crate::pg::runtime::shared::{self, COUNTERS};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use storage::leaf;
use storage::wal::record::Kind;

/// Events, apart from the records of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// An update logged its row whole because the old version was not fresh, and borrowing would not do.
    WholeStale,
    /// The same, because `wal_delta.deltas` is off.
    WholeDisabled,
    /// The same, because logical decoding needs it.
    WholeLogical,
    /// The same, because a delta was no shorter.
    WholeNoGain,
    /// An update logged a delta from a row that was not fresh.
    Borrowed,
    Fold,
    ImageAvoided,
    Compaction,
    /// Redo met a page with a bad checksum.
    PageRepaired,
    /// Redo met a page that was missing.
    PageCreated,
    /// A bare leaf needed its image after all.
    LeafImaged,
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
    LeafRecords(leaf::Kind),
    LeafBytes(leaf::Kind),
    Event(Event),
}

impl Counter {
    const KINDS: usize = 16;

    #[inline]
    fn index(self) -> usize {
        match self {
            Counter::Records(kind) => 2 * kind as usize,
            Counter::Bytes(kind) => 2 * kind as usize + 1,
            Counter::LeafRecords(kind) => 2 * kind as usize,
            Counter::LeafBytes(kind) => 2 * kind as usize + 1,
            Counter::Event(event) => 2 * Self::KINDS + event as usize,
        }
    }
}

const _: () = assert!(2 * Counter::KINDS + (Event::ToastRewritten as usize) < COUNTERS);

#[inline(always)]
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

fn sum(index: usize) -> u64 {
    shared::all_counters().iter().fold(0, |sum, own| sum.wrapping_add(own.0[index].load(Relaxed)))
}

/// The count over all processes since the last reset.
pub fn total(counter: Counter) -> u64 {
    let Some(shared) = shared::get() else { return 0 };
    // Counts only grow, so a sum taken after the baseline is never below it.
    let baseline = shared.baseline.0[counter.index()].load(Acquire);
    sum(counter.index()).wrapping_sub(baseline)
}

/// Moves the baseline, since no process may write another's counters.
pub fn reset() {
    let Some(shared) = shared::get() else { return };
    for (index, baseline) in shared.baseline.0.iter().enumerate() {
        baseline.store(sum(index), Release);
    }
    shared.reset_at.store(shared::now().cast_unsigned(), Relaxed);
}

pub fn reset_at() -> Option<i64> {
    Some(shared::get()?.reset_at.load(Relaxed).cast_signed()).filter(|&time| time != 0)
}
