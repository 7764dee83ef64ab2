//! The one moment at which nobody else may use the table.

use super::choice::Target;
use super::progress::Wait;
use super::{Conversion, pause};
use crate::pg::relation::method;
use crate::pg::sys;
use crate::pg::xact::{commit, table_locks};
use std::time::{Duration, Instant};

/// Others queue behind each attempt, so the first is short. Later ones outlast longer transactions.
const FIRST_ATTEMPT: Duration = Duration::from_millis(100);
const LONGEST_ATTEMPT: Duration = Duration::from_millis(400);

impl Conversion<'_> {
    pub(super) fn switch(&mut self, target: Target) {
        let (relations, wait) = (self.relations(), Wait::begin("the transactions that use the table"));
        let mut attempt = FIRST_ATTEMPT;
        while !self.procedure.step(|| try_switch(&relations, target, wait.at_most(attempt))) {
            self.procedure.step(|| {
                self.progress.still(&wait);
                for &relation in &relations {
                    self.progress.wait(&wait, |limit| {
                        table_locks::wait_for_holders(relation, sys::AccessExclusiveLock, limit)
                    });
                }
                table_locks::sleep(wait.at_most(attempt));
            });
            attempt = LONGEST_ATTEMPT.min(attempt * 2);
        }
    }
}

fn try_switch(relations: &[sys::Oid], target: Target, limit: Duration) -> bool {
    method::hold(target.method);
    let end = Instant::now() + limit;
    let lock =
        |&relation| table_locks::try_exclusive(relation, end.saturating_duration_since(Instant::now()));
    if !relations.iter().all(lock) {
        return false;
    }
    relations.iter().for_each(|&relation| method::set(relation, target.method));
    // Each method keeps hints for commits that may not be flushed, by rules that the other does not follow.
    commit::flush_at_once();
    pause("convert_switching");
    true
}

/// A partitioned table's method is only what its new partitions get, and making one waits for the lock that
/// is held. Most such tables have none, so that is what the way back restores.
pub fn partitioned(table: sys::Oid, target: Target) {
    method::hold(target.method);
    let is_default = target.is_heap() && method::default() == method::HEAP;
    method::set(table, if is_default { sys::InvalidOid } else { target.method });
}
