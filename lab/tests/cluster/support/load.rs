//! Concurrent writers on the ledger, with vacuums beside them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;
use lab::postgres::error::SqlState;
use lab::postgres::{Client, Error};
use lab::{Cluster, Sql, describe, wait_until};

use super::Ledger;
use super::transaction::{Rows, Transaction, WRITERS, apply};

const PAUSE_BETWEEN_VACUUMS: Duration = Duration::from_millis(60);

/// Running clients. Their `application_name` is `load`, and they carry on when a statement is cancelled.
pub struct Load {
    ledger: Ledger,
    stopping: Arc<AtomicBool>,
    clients: Vec<JoinHandle<Result<(), Error>>>,
}

impl Load {
    pub fn start(ledger: &Ledger, cluster: &Cluster) -> Self {
        let mut load = Self::start_without_vacuum(ledger, cluster);
        let mut rng = ledger.rng();
        load.spawn(cluster, move |client| vacuum(client, &mut rng));
        load
    }

    pub fn start_without_vacuum(ledger: &Ledger, cluster: &Cluster) -> Self {
        let mut load = Self { ledger: ledger.clone(), stopping: Arc::default(), clients: Vec::new() };
        for number in 0..WRITERS {
            let mut writer = Writer { ledger: ledger.clone(), number, rng: ledger.rng(), rows: None };
            load.spawn(cluster, move |client| writer.step(client));
        }
        load
    }

    fn spawn(
        &mut self,
        cluster: &Cluster,
        mut step: impl FnMut(&mut Client) -> Result<(), Error> + Send + 'static,
    ) {
        let mut client = cluster.connect();
        client.run("SET application_name = load");
        let stopping = Arc::clone(&self.stopping);
        self.clients.push(thread::spawn(move || {
            while !stopping.load(Ordering::Relaxed) {
                match step(&mut client) {
                    Err(error) if !is_routine(&error) => return Err(error),
                    _ => {}
                }
            }
            Ok(())
        }));
    }

    /// Waits for this many more commits.
    #[track_caller]
    pub fn advance(&self, commits: usize) {
        let goal = self.ledger.confirmed().total() + commits;
        let has_failed = || self.clients.iter().any(JoinHandle::is_finished);
        wait_until("the load to advance", || self.ledger.confirmed().total() >= goal || has_failed());
        assert!(!has_failed(), "a client has failed");
    }

    /// Lets every client finish its transaction.
    #[track_caller]
    pub fn stop(mut self) {
        let errors: Vec<_> = self.join().iter().map(describe).collect();
        assert!(errors.is_empty(), "clients failed: {errors:#?}");
    }

    /// Kills the server under the clients.
    #[track_caller]
    pub fn crash(mut self, cluster: &mut Cluster) {
        cluster.kill();
        let errors: Vec<_> =
            self.join().iter().filter(|error| error.code().is_some()).map(describe).collect();
        assert!(errors.is_empty(), "clients failed before the crash: {errors:#?}");
    }

    fn join(&mut self) -> Vec<Error> {
        self.stopping.store(true, Ordering::Relaxed);
        self.clients
            .drain(..)
            .filter_map(|client| client.join().expect("the client's own checks hold").err())
            .collect()
    }
}

/// After a failed assertion, shows why clients ended. Those that still run may be stuck, so none is awaited.
impl Drop for Load {
    fn drop(&mut self) {
        self.clients.retain(JoinHandle::is_finished);
        self.stopping.store(true, Ordering::Relaxed);
        for error in self.clients.drain(..).filter_map(|client| client.join().ok()?.err()) {
            eprintln!("a client failed: {}", describe(&error));
        }
    }
}

fn is_routine(error: &Error) -> bool {
    matches!(error.code(), Some(&SqlState::QUERY_CANCELED | &SqlState::T_R_DEADLOCK_DETECTED))
}

fn vacuum(client: &mut Client, rng: &mut Rng) -> Result<(), Error> {
    thread::sleep(PAUSE_BETWEEN_VACUUMS);
    // Under load, truncation would only spend seconds waiting for its lock.
    client.batch_execute(&format!("VACUUM (TRUNCATE off, FREEZE {}) ledger", rng.usize(..4) == 0))
}

struct Writer {
    ledger: Ledger,
    number: usize,
    rng: Rng,
    /// This writer's committed rows, unless an error has left its last transaction in doubt.
    rows: Option<Rows>,
}

impl Writer {
    fn step(&mut self, client: &mut Client) -> Result<(), Error> {
        let number = self.number;
        let mut rows = match self.rows.take() {
            Some(rows) => rows,
            None => self.resume(client)?,
        };
        let Transaction { sql, effect } = Transaction::random(number, &rows, &mut self.rng);
        client.batch_execute(&format!(
            "BEGIN; {sql} UPDATE progress SET commits = commits + 1 WHERE writer = {number}"
        ))?;
        if self.rng.usize(..10) == 0 {
            client.batch_execute("ROLLBACK")?;
        } else {
            apply(&effect, &mut rows);
            self.ledger.history(number).sent.push(effect);
            client.batch_execute("COMMIT")?;
            self.ledger.history(number).confirmed += 1;
        }
        self.rows = Some(rows);
        Ok(())
    }

    fn resume(&self, client: &mut Client) -> Result<Rows, Error> {
        client.batch_execute("ROLLBACK")?;
        let sql = format!("SELECT commits FROM progress WHERE writer = {}", self.number);
        let commits = client.query_one(&sql, &[])?.get::<_, i32>(0) as usize;
        let mut history = self.ledger.history(self.number);
        assert!(commits >= history.confirmed, "a confirmed commit is gone");
        let rows = history.rows_after(commits);
        history.settle_at(commits);
        Ok(rows)
    }
}
