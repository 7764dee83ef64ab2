//! Telling the user of long steps, and giving up on long waits.

use super::notice;
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::xact::table_locks;
use std::time::{Duration, Instant};
use storage::ids::Block;

const FIRST_NOTICE: Duration = Duration::from_secs(2);
const BETWEEN_NOTICES: Duration = Duration::from_secs(10);

pub struct Progress {
    table: String,
    next_notice: Instant,
}

impl Progress {
    pub fn new(table: Relation) -> Progress {
        Progress { table: table.name(), next_notice: Instant::now() + FIRST_NOTICE }
    }

    fn tell(&mut self, doing: &str) {
        notice(format!("converting \"{}\": {doing}", self.table)).emit(Level::Notice);
        self.next_notice = Instant::now() + BETWEEN_NOTICES;
    }

    /// No buffer is locked, since the client may be slow to read.
    pub fn at(&mut self, doing: &str, relation: Relation, block: Block, blocks: Block) {
        if Instant::now() >= self.next_notice {
            self.tell(&format!("{doing} \"{}\", block {block} of {blocks}", relation.name()));
        }
    }

    /// For a wait that goes on.
    pub fn still(&mut self, wait: &Wait) {
        if wait.left() == Some(Duration::ZERO) {
            Report::new(Code::ERRCODE_LOCK_NOT_AVAILABLE, "canceling statement due to lock timeout")
                .detail(format!(
                    "Table \"{}\" was not converted while waiting for {}.",
                    self.table, wait.what
                ))
                .raise();
        }
        if Instant::now() >= self.next_notice {
            self.tell(&format!("waiting for {}", wait.what));
        }
    }

    /// `attempt` waits for other transactions, and returns false if that took longer than it was given.
    pub fn wait(&mut self, wait: &Wait, attempt: impl Fn(Option<Duration>) -> bool) {
        // Starting again also waits for those that have come since, so that is done only once.
        let until_notice = self.next_notice.saturating_duration_since(Instant::now()).max(FIRST_NOTICE);
        let mut limit = Some(wait.at_most(until_notice));
        while !attempt(limit) {
            self.still(wait);
            limit = wait.left();
        }
    }
}

/// One wait, however many attempts it takes. `lock_timeout` applies to the whole.
pub struct Wait {
    what: &'static str,
    deadline: Option<Instant>,
}

impl Wait {
    pub fn begin(what: &'static str) -> Wait {
        Wait { what, deadline: table_locks::timeout().map(|limit| Instant::now() + limit) }
    }

    fn left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub fn at_most(&self, time: Duration) -> Duration {
        self.left().map_or(time, |left| left.min(time))
    }
}
