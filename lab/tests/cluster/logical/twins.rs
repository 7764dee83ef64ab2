//! Two databases of one cluster, one on the method under test and one on heap, and their change streams.
//!
//! Both write to the same WAL, so each slot must also leave out the other database's changes.

use std::collections::HashMap;

use lab::postgres::Client;
use lab::{Cluster, Sql};

use super::{NOISE, server};

pub const DATABASES: [&str; 2] = ["postgres", "twin"];

/// A statement then meets its rows in the order of a key, wherever they are stored.
const INDEX_ORDER: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off;
                           SET enable_hashjoin = off; SET enable_mergejoin = off";

pub struct Twins {
    pub cluster: Cluster,
}

impl Twins {
    pub fn new(schema: &str) -> Twins {
        Twins::on(server().start(), schema)
    }

    pub fn on(cluster: Cluster, schema: &str) -> Twins {
        cluster.run("CREATE DATABASE twin");
        cluster.run("ALTER DATABASE twin SET default_table_access_method = heap");
        let twins = Twins { cluster };
        twins.run(&[NOISE, schema]);
        twins
    }

    /// Runs the queries in one session on each database.
    #[track_caller]
    pub fn run(&self, queries: &[impl AsRef<str>]) {
        for database in DATABASES {
            let mut client = self.connect(database);
            queries.iter().for_each(|query| client.run(query.as_ref()));
        }
    }

    pub fn connect(&self, database: &str) -> Client {
        let mut client = self.cluster.connect_to(database);
        client.run(INDEX_ORDER);
        client
    }

    /// Makes a slot in each database that decodes prepared transactions as such, if the plugin can.
    pub fn create_slots(&self, plugin: &str) {
        self.run(&[format!(
            "SELECT pg_create_logical_replication_slot({}, '{plugin}', twophase => true)",
            slot(plugin)
        )]);
    }

    /// Asserts that test_decoding shows the same for both databases, and returns that.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        self.text_changes("test_decoding", "'include-xids', 'off', 'skip-empty-xacts', 'on'")
    }

    #[track_caller]
    pub fn text_changes(&self, plugin: &str, options: &str) -> Vec<String> {
        text_changes(&self.cluster, plugin, options)
    }

    /// The same for pgoutput. Each change is its letter, its table and its bytes.
    #[track_caller]
    pub fn pgoutput_changes(&self, publications: &str) -> Vec<String> {
        let query = format!(
            "SELECT data FROM pg_logical_slot_peek_binary_changes({}, NULL, NULL, 'proto_version', '3',
                 'two_phase', 'on', 'publication_names', '{publications}')",
            slot("pgoutput")
        );
        same(DATABASES.map(|database| without_ids(&self.connect(database).column(&query))))
    }
}

/// An expression for the name of the current database's slot.
pub fn slot(plugin: &str) -> String {
    format!("(current_database() || '_{plugin}')::name")
}

#[track_caller]
pub fn text_changes(cluster: &Cluster, plugin: &str, options: &str) -> Vec<String> {
    let query =
        format!("SELECT data FROM pg_logical_slot_get_changes({}, NULL, NULL, {options})", slot(plugin));
    same(DATABASES.map(|database| cluster.connect_to(database).column(&query)))
}

#[track_caller]
fn same(streams: [Vec<String>; 2]) -> Vec<String> {
    let [ours, heaps] = streams.map(without_rollbacks);
    if let Some((number, (ours, heaps))) = ours.iter().zip(&heaps).enumerate().find(|(_, (a, b))| a != b) {
        let agreed = ours.chars().zip(heaps.chars()).take_while(|(a, b)| a == b).count();
        let rest =
            |change: &str| change.chars().skip(agreed.saturating_sub(40)).take(200).collect::<String>();
        panic!("change {number} differs: {ours:.100}\nours: ...{}\nheap: ...{}", rest(ours), rest(heaps));
    }
    assert_eq!(ours.len(), heaps.len(), "the number of changes (left) is not heap's (right)");
    ours
}

/// Core breaks off a prepared transaction that has since been rolled back at its first read of a catalog,
/// so how much of one is shown depends on what the decoder happens to have cached.
fn without_rollbacks(stream: Vec<String>) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for change in stream {
        if !change.starts_with("ROLLBACK PREPARED") {
            kept.push(change);
        } else if kept.last().is_some_and(|last| last.starts_with("PREPARE")) {
            kept.truncate(kept.iter().rposition(|it| it == "BEGIN").expect("a transaction has a start"));
        }
    }
    kept
}

/// Drops what differs between two databases by nature: OIDs, positions, times and transaction IDs.
fn without_ids(messages: &[Vec<u8>]) -> Vec<String> {
    let mut tables = HashMap::new();
    let describe = |message: &[u8], tables: &mut HashMap<_, _>| {
        let (letter, oid, rest) = (char::from(message[0]), message[1..5].to_vec(), &message[5..]);
        match letter {
            'R' => {
                let name = rest.split(|&byte| byte == 0).nth(1).expect("a table's name follows its schema");
                tables.insert(oid, name.escape_ascii().to_string());
                None
            }
            'I' | 'U' | 'D' => Some(format!("{letter} {} {}", tables[&oid], rest.escape_ascii())),
            'b' => Some("BEGIN".to_owned()),
            'P' => Some("PREPARE".to_owned()),
            'r' => Some("ROLLBACK PREPARED".to_owned()),
            _ => Some(letter.to_string()),
        }
    };
    messages.iter().filter_map(|message| describe(message, &mut tables)).collect()
}

/// How many of the changes contain `text`.
pub fn count(changes: &[String], text: &str) -> usize {
    changes.iter().filter(|change| change.contains(text)).count()
}
