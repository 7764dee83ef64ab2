//! Several sessions send the same random statements to a heap table and to a wal_delta table.
//!
//! One thread drives all sessions, so a statement that has to wait would wait for ever. It times out
//! instead, and must do so on both sides. `LAB_STEPS` makes a run longer.

mod statements;

use std::collections::VecDeque;

use fastrand::Rng;
use lab::postgres::{Client, SimpleQueryMessage};
use lab::{Cluster, Sql, describe};

use crate::support::server;
use statements::{State, Statement};

with_and_without_checksums!(same_as_heap);

const SESSIONS: usize = 3;
const HISTORY_SHOWN: usize = 60;

/// A statement's rows in sorted order with its count, or its SQLSTATE.
type Outcome = Result<Vec<String>, String>;

fn outcome(client: &mut Client, sql: &str) -> Outcome {
    let answer = client.simple_query(sql);
    // An error arrives before the failed transaction has given up its locks. This waits for that.
    client.run("");
    let messages = answer.map_err(|error| match error.code() {
        Some(code) if !code.code().starts_with("XX") => code.code().to_owned(),
        _ => panic!("{sql}\n{}", describe(&error)),
    })?;
    let text = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => {
            Some(format!("{:?}", (0..row.len()).map(|i| row.get(i)).collect::<Vec<_>>()))
        }
        SimpleQueryMessage::CommandComplete(count) => Some(format!("{count} rows")),
        _ => None,
    };
    let mut lines: Vec<_> = messages.iter().filter_map(text).collect();
    lines.sort();
    Ok(lines)
}

struct Session {
    twins: [Client; 2],
    state: State,
}

impl Session {
    fn open(cluster: &Cluster) -> Session {
        let twins = ["twin", "postgres"].map(|database| cluster.connect_to(database));
        let mut session = Session { twins, state: State::Idle };
        session
            .twins
            .iter_mut()
            .for_each(|client| client.run("SET lock_timeout = '2ms'; SET client_min_messages = error"));
        session
    }

    /// Returns whether the statement succeeded.
    fn compare(&mut self, statement: &Statement, history: &VecDeque<String>) -> bool {
        let [heap, ours] = self.twins.each_mut().map(|client| outcome(client, &statement.sql));
        // Which of several rows fails first depends on where the rows lie.
        let both_fail = statement.many_rows && heap.is_err() && ours.is_err();
        assert!(both_fail || heap == ours, "{history:#?}\nheap: {heap:?}\nours: {ours:?}");
        self.state = self.state.after(statement, heap.is_ok());
        heap.is_ok()
    }
}

fn same_as_heap(checksums: bool) {
    // Autovacuum would take locks, and so cause timeouts, on one side only.
    let mut cluster = server(checksums).set("autovacuum", "off").start();
    cluster.run("CREATE DATABASE twin");
    cluster.run("ALTER DATABASE twin SET default_table_access_method = heap");
    for database in ["twin", "postgres"] {
        cluster.connect_to(database).run(statements::SCHEMA);
    }

    let mut rng = Rng::with_seed(lab::seed());
    let mut sessions: Vec<_> = (0..SESSIONS).map(|_| Session::open(&cluster)).collect();
    let (steps, mut succeeded, mut history) = (lab::env_or("LAB_STEPS", 2500), 0, VecDeque::new());
    for _ in 0..steps {
        let number = rng.usize(..SESSIONS);
        let statement = statements::random(sessions[number].state, &mut rng);
        history.push_back(format!("{number}: {}", statement.sql));
        history.drain(..history.len().saturating_sub(HISTORY_SHOWN));
        succeeded += usize::from(sessions[number].compare(&statement, &history));
    }
    assert!(succeeded > steps / 2 && succeeded < steps, "{succeeded} of {steps} statements succeeded");

    // What is committed must also come back from WAL alone.
    cluster.flush_wal();
    cluster.kill();
    cluster.start();
    let mut session = Session::open(&cluster);
    for sql in statements::CONTENTS {
        assert!(session.compare(&Statement::plain(sql), &history));
    }
    cluster.run("CREATE EXTENSION amcheck; SELECT bt_index_check('item_pkey', true), bt_index_check('item_rank', true)");
    cluster.verify_tables();
}
