//! Reading the rows of a locked page: visibility, hints, chains and serializable conflicts.

use super::damage::{self, OrDamaged};
use super::flushed;
use super::hints::HintWriter;
use crate::pg::buffer::Locked;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::xact::Xacts;
use crate::pg::xact::lock::Reads;
use crate::pg::xact::snapshot::{Horizon, Snapshot, SnapshotKind, transaction_xmin};
use storage::ids::{Line, Tid};
use storage::mvcc::chain::Chain;
use storage::mvcc::visibility::{Judge, Life};
use storage::mvcc::xact::Transactions;
use storage::page::{self, Damage, Page, Stored};

pub struct PageReader<'a> {
    pub relation: Relation<'a>,
    pub page: Page<'a>,
    pub xacts: Xacts,
    locked: &'a Locked<'a>,
    hints: HintWriter<'a>,
}

impl<'a> PageReader<'a> {
    #[inline]
    pub fn new(relation: Relation<'a>, locked: &'a Locked<'a>) -> PageReader<'a> {
        let page = damage::checked(relation, locked);
        PageReader {
            relation,
            page,
            xacts: Xacts::default(),
            locked,
            hints: HintWriter::new(relation, locked),
        }
    }

    /// Raises the error for a damaged page.
    #[inline]
    pub fn sound<T>(&self, result: Result<T, Damage>) -> T {
        result.or_damaged(self.relation, self.locked.block())
    }

    #[inline]
    pub fn row(&self, line: Line) -> Option<Stored<'a>> {
        self.sound(self.page.row(line))
    }

    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = Stored<'a>> {
        (1..self.page.lines() + 1).filter_map(|line| self.row(line))
    }

    #[inline]
    pub fn tid(&self, stored: &Stored<'_>) -> Tid {
        Tid { block: self.locked.block(), line: stored.line }
    }

    /// Makes a decision about a row, and keeps the hints that it learns.
    #[inline(always)]
    pub fn judge<R>(&self, stored: &Stored<'_>, decide: impl FnOnce(&mut Judge<'_, Xacts>) -> R) -> R {
        let header = stored.row.header();
        let mut judge = Judge::new(&self.xacts, &header);
        let verdict = decide(&mut judge);
        self.hints.offer(stored.offset, &header, judge.hints);
        verdict
    }

    #[inline]
    pub fn life(&self, stored: &Stored<'_>) -> Life {
        self.judge(stored, |judge| judge.life())
    }

    #[inline(always)]
    pub fn sees(&self, stored: &Stored<'_>, snapshot: Snapshot) -> bool {
        match snapshot.kind() {
            SnapshotKind::Mvcc => self.judge(stored, |judge| judge.visible_in(&snapshot)),
            SnapshotKind::Any => true,
            _ => self.sees_without_mvcc(stored, snapshot),
        }
    }

    fn sees_without_mvcc(&self, stored: &Stored<'_>, snapshot: Snapshot) -> bool {
        self.judge(stored, |judge| match snapshot.kind() {
            SnapshotKind::Any => true,
            SnapshotKind::Now => judge.visible_now(),
            SnapshotKind::Toast => judge.visible_as_chunk(),
            SnapshotKind::NotDead(horizon) => !judge.life().is_dead(|xid| horizon.is_past(xid)),
            SnapshotKind::Dirty => {
                let pending = judge.visible_dirty();
                snapshot.report(pending.unwrap_or_default());
                pending.is_some()
            }
            SnapshotKind::Mvcc | SnapshotKind::Historic => {
                let message = format!(
                    "cannot read wal_delta table \"{}\" during logical decoding",
                    self.relation.name()
                );
                Report::new(Code::ERRCODE_FEATURE_NOT_SUPPORTED, message).raise()
            }
        })
    }

    /// Tells a serializable transaction of a concurrent change to a row that it has looked at.
    pub fn note_conflict(&self, reads: Reads, stored: &Stored<'_>, visible: bool) {
        let writer = match self.life(stored) {
            Life::Aborted => return,
            Life::Live if visible => return,
            Life::Deleting(xid) | Life::Deleted(xid) if visible => xid,
            _ => stored.row.header().xmin(),
        };
        if !writer.precedes(transaction_xmin()) {
            reads.passed_over(writer);
        }
    }

    /// As [`PageReader::sees`], for a row that is read on its own and so needs its own predicate lock.
    #[inline(always)]
    pub fn reads(&self, stored: &Stored<'_>, snapshot: Snapshot, reads: Option<Reads>) -> bool {
        let visible = self.sees(stored, snapshot);
        if let Some(reads) = reads {
            if visible {
                reads.lock_row(self.tid(stored), stored.row.header().xmin());
            }
            self.note_conflict(reads, stored, visible);
        }
        visible
    }

    /// The versions that an index entry for `root` stands for.
    #[inline]
    pub fn chain(&self, root: Line) -> Chain<'_, impl Transactions> {
        Chain::from_root(self.page, root, &self.xacts)
    }

    /// The next version in a chain that the snapshot sees.
    #[inline(always)]
    pub fn search<'c>(
        &self,
        mut chain: Chain<'c, impl Transactions>,
        snapshot: Snapshot,
        reads: Option<Reads>,
    ) -> Option<Stored<'c>> {
        loop {
            let version = self.sound(chain.next_version())?;
            if self.reads(&version, snapshot, reads) {
                return Some(version);
            }
        }
    }

    /// Whether no snapshot can find anything through an index entry for `root`, even after a crash.
    pub fn chain_is_dead(&self, root: Line, horizon: Horizon) -> bool {
        let (mut chain, mut last) = (self.chain(root), None);
        while let Some(version) = self.sound(chain.next_version()) {
            if !last.insert(self.life(&version)).is_dead(|xid| horizon.is_past(xid)) {
                return false;
            }
        }
        // The last deleter's commit comes after those of the earlier ones.
        match last {
            Some(Life::Deleted(deleter)) => flushed::commit(self.relation, deleter),
            Some(_) => true,
            None => flushed::dead_lines(self.relation, page::lsn(self.locked.bytes())),
        }
    }
}
