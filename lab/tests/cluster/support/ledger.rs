//! A table under test, and the clients' own record of what must be in it.
//!
//! Each writer numbers its transactions and stores the number in a heap table as part of each. Any snapshot
//! of any copy of the cluster thus says which transactions it holds, and their recorded effects give the
//! rows that it must have. None of that relies on the access method under test.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use lab::postgres::{Client, Error};
use lab::{Cluster, Sql, describe};

use super::Load;
use super::transaction::{Effect, Row, Rows, Transaction, WRITERS, apply};

const SCHEMA: &str = "
    CREATE EXTENSION IF NOT EXISTS amcheck;
    CREATE TABLE ledger (id int PRIMARY KEY, tag int, counter bigint, note text, document text);
    CREATE INDEX ledger_tags ON ledger (tag, id);
    CREATE TABLE progress (writer int PRIMARY KEY, commits int) USING heap";

/// What one writer has done.
#[derive(Default)]
pub(super) struct History {
    /// Every transaction for which it sent `COMMIT`.
    pub(super) sent: Vec<Effect>,
    /// How many of those the server confirmed.
    pub(super) confirmed: usize,
}

impl History {
    pub(super) fn rows_after(&self, commits: usize) -> Rows {
        assert!(commits <= self.sent.len(), "the server has commits that no client sent");
        let mut rows = Rows::new();
        self.sent[..commits].iter().for_each(|effect| apply(effect, &mut rows));
        rows
    }

    /// Settles what was in doubt, or lost on purpose, by what the server holds.
    pub(super) fn settle_at(&mut self, commits: usize) {
        self.sent.truncate(commits);
        self.confirmed = commits;
    }
}

/// A number of commits for each writer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Commits([usize; WRITERS]);

impl Commits {
    pub fn includes(self, other: Commits) -> bool {
        self.0.iter().zip(other.0).all(|(&ours, theirs)| ours >= theirs)
    }

    pub(super) fn total(self) -> usize {
        self.0.iter().sum()
    }
}

#[derive(Clone)]
pub struct Ledger {
    histories: Arc<[Mutex<History>; WRITERS]>,
    rng: Arc<Mutex<Rng>>,
}

impl Ledger {
    /// Creates and fills the table `ledger`: a few thousand rows, some with an out-of-line value.
    pub fn create(cluster: &Cluster) -> Self {
        let ledger =
            Self { histories: Arc::default(), rng: Arc::new(Mutex::new(Rng::with_seed(lab::seed()))) };
        let mut client = cluster.connect();
        client.run(SCHEMA);
        for writer in 0..WRITERS {
            let Transaction { sql, effect } = Transaction::initial(writer, &mut ledger.rng());
            client.run(&format!("{sql} INSERT INTO progress VALUES ({writer}, 1)"));
            *ledger.history(writer) = History { sent: vec![effect], confirmed: 1 };
        }
        client.run("VACUUM ANALYZE ledger");
        ledger
    }

    /// A generator that descends from the test's seed.
    pub fn rng(&self) -> Rng {
        self.rng.lock().expect("no holder panics").fork()
    }

    pub(super) fn history(&self, writer: usize) -> MutexGuard<'_, History> {
        self.histories[writer].lock().expect("no holder panics")
    }

    /// The commits that clients have seen succeed.
    pub fn confirmed(&self) -> Commits {
        Commits(std::array::from_fn(|writer| self.history(writer).confirmed))
    }

    /// The commits that clients have asked for.
    pub fn sent(&self) -> Commits {
        Commits(std::array::from_fn(|writer| self.history(writer).sent.len()))
    }

    /// Runs the load for at least this many commits.
    pub fn work(&self, cluster: &Cluster, commits: usize) {
        let load = Load::start(self, cluster);
        load.advance(commits);
        load.stop();
    }

    /// Asserts that the cluster has every confirmed commit, exactly the right rows, and sound pages.
    /// The next load goes on from that cluster's state.
    #[track_caller]
    pub fn check(&self, cluster: &Cluster) {
        let confirmed = self.confirmed();
        let found = self.check_allowing_loss(cluster);
        assert!(found.includes(confirmed), "clients saw {confirmed:?}, but the server has {found:?}");
    }

    /// Like [`check`](Self::check), but each writer's last commits may be missing. Returns those present.
    #[track_caller]
    pub fn check_allowing_loss(&self, cluster: &Cluster) -> Commits {
        let mut client = cluster.connect();
        let found = self.try_compare(&mut client).unwrap_or_else(|error| panic!("{}", describe(&error)));
        client.run(
            "SELECT bt_index_check(indexrelid, heapallindexed => true) FROM pg_index, pg_class
             WHERE pg_class.oid = 'ledger'::regclass AND indrelid IN (pg_class.oid, reltoastrelid)",
        );
        cluster.verify_tables();
        (0..WRITERS).for_each(|writer| self.history(writer).settle_at(found.0[writer]));
        found
    }

    /// Asserts that one snapshot shows the right rows to a sequential, an index and an index-only scan.
    /// Writers may be running. Returns the commits in the snapshot, or the server's error.
    pub fn try_compare(&self, client: &mut Client) -> Result<Commits, Error> {
        client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
        let progress = client.query("SELECT commits FROM progress ORDER BY writer", &[])?;
        let commits = Commits(std::array::from_fn(|writer| progress[writer].get::<_, i32>(0) as usize));
        let expected: Rows =
            (0..WRITERS).flat_map(|writer| self.history(writer).rows_after(commits.0[writer])).collect();

        assert_same("sequential scan", read_rows(client, "TABLE ledger")?, &expected);
        client.batch_execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")?;
        assert_same("index scan", read_rows(client, "SELECT * FROM ledger ORDER BY id")?, &expected);

        let by_tag = "SELECT tag, id FROM ledger ORDER BY tag, id";
        let plan: String = client.query(&format!("EXPLAIN {by_tag}"), &[])?[0].get(0);
        assert!(plan.starts_with("Index Only Scan"), "{plan}");
        let found: Vec<(i32, i32)> =
            client.query(by_tag, &[])?.iter().map(|it| (it.get(0), it.get(1))).collect();
        let tags: BTreeSet<_> = expected.iter().map(|(&id, row)| (row.tag, id)).collect();
        assert!(found.iter().eq(&tags), "index-only scan: {} entries for {} rows", found.len(), tags.len());

        client.batch_execute("COMMIT")?;
        Ok(commits)
    }
}

fn read_rows(client: &mut Client, sql: &str) -> Result<Vec<(i32, Row)>, Error> {
    let parse = |row: &lab::postgres::Row| Row {
        tag: row.get("tag"),
        counter: row.get("counter"),
        note: row.get::<_, &str>("note").into(),
        document: row.get::<_, Option<&str>>("document").map(Arc::from),
    };
    Ok(client.query(sql, &[])?.iter().map(|row| (row.get("id"), parse(row))).collect())
}

fn assert_same(scan: &str, found: Vec<(i32, Row)>, expected: &Rows) {
    let mut unseen = expected.clone();
    for (id, row) in found {
        assert_eq!(Some(row), unseen.remove(&id), "{scan}: row {id} (left) is not as committed (right)");
    }
    assert!(unseen.is_empty(), "{scan}: committed rows are missing: {:?}", unseen.keys());
}
