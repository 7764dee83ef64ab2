//! Chooses what happens next, among three sessions, vacuum and the checkpointer.

use crate::BLOCKS;
use crate::model::{Role, Version};
use crate::redo::Entry;
use crate::server::{Server, Session};
use std::rc::Rc;
use wal_delta_storage::ids::{Block, Tid, Xid};
use wal_delta_storage::mvcc::xact::{Fate, Holder, LockMode};
use wal_delta_storage::upkeep::moves::Room;
use wal_delta_storage::wal::record::InsertFlags;

impl Server<'_> {
    pub fn step(&mut self) {
        let (session, block) = (self.rng.below(self.sessions.len()), self.rng.below(BLOCKS) as Block);
        match self.rng.below(200) {
            0..110 => self.in_session(session, |server, xid| server.statement(session, xid)),
            110..155 => self.end_session(session),
            155..175 => self.prune(block, Room::ForUpdate),
            175..182 => self.prune(block, Room::AsItFalls),
            182..188 => self.set_hints(block),
            188..190 => self.convert(block),
            190..193 => self.begin_checkpoint(),
            193..199 => self.complete_checkpoint(),
            _ => self.shrink(),
        }
    }

    /// Begins a transaction in the session if it has none.
    pub fn in_session(&mut self, session: usize, work: impl FnOnce(&mut Self, Xid)) {
        let begin = || {
            let xid = self.next_xid;
            self.next_xid = Xid(xid.0.checked_add(1).unwrap_or(Xid::FROZEN.0 + 1));
            Session { xid, speculative: None }
        };
        let xid = self.sessions[session].get_or_insert_with(begin).xid;
        self.xacts.set(xid, Fate::Mine);
        work(self, xid);
        self.xacts.set(xid, Fate::Running);
    }

    pub fn end_session(&mut self, session: usize) {
        let Some(Session { xid, speculative }) = self.sessions[session].take() else { return };
        if speculative.is_some() || self.rng.one_in(8) {
            self.xacts.set(xid, Fate::Aborted);
        } else {
            self.xacts.set(xid, Fate::Committed);
            self.append(Entry::Commit(xid));
        }
    }

    fn statement(&mut self, session: usize, xid: Xid) {
        if let Some(tid) = self.sessions[session].as_mut().and_then(|session| session.speculative.take()) {
            let stands = self.rng.one_in(2);
            return self.settle(xid, tid, stands);
        }
        match (self.rng.below(24), self.choose_row()) {
            (0, _) => {
                let flags = InsertFlags { speculative: true, ..InsertFlags::default() };
                let row = self.new_row();
                self.sessions[session] = Some(Session { xid, speculative: self.insert(xid, &[row], flags) });
            }
            (1, _) => {
                let len = self.rng.between(400, 1900);
                let value = self.rng.bytes(len);
                self.store_base(xid, &value);
            }
            (2..5, _) | (_, None) => {
                let rows: Vec<_> = (0..self.rng.between(1, 4)).map(|_| self.new_row()).collect();
                self.insert(xid, &rows, InsertFlags::default());
            }
            (5..8, Some((tid, _))) => self.delete(xid, tid),
            (8..12, Some((tid, _))) => {
                let mode = LockMode::ALL[self.rng.below(6).saturating_sub(2)];
                self.mark(tid, Holder { xid, mode, writes: false });
            }
            (_, Some((tid, row))) if matches!(row.role, Role::Plain) => {
                let body = self.rng.edited(&row.body);
                self.update(xid, tid, &body, Role::Plain);
            }
            (_, Some((tid, row))) => self.edit_value(xid, tid, &row),
        }
    }

    fn new_row(&mut self) -> (Vec<u8>, Role) {
        let longest = if self.rng.one_in(16) { 4000 } else { self.setup.row_size };
        let len = self.rng.between(1, longest);
        (self.rng.bytes(len), Role::Plain)
    }

    /// Favours recent rows, which makes chains of deltas and contention for locks.
    fn choose_row(&mut self) -> Option<(Tid, Rc<Version>)> {
        let since = if self.rng.one_in(3) { 0 } else { self.end().saturating_sub(16) };
        let rows = self.model.rows().filter(|(_, row)| row.written >= since && !row.is_dead(&self.xacts));
        let rows: Vec<_> = rows.collect();
        self.rng.pick(&rows).map(|&(tid, row)| (tid, row.clone()))
    }
}
