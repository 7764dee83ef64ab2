//! A table with four small B-trees, and a heap twin that gets the same changes in the same transactions.

use fastrand::Rng;
use lab::{Builder, Cluster, Sql};

use super::{Swarm, check_indexes, count};
use crate::support::Disk;

/// The keys are rising, random and of many lengths, few and so in posting lists, and mostly null. Pages are
/// full, so an update makes new entries, and freed lines are soon reused, which splits posting lists.
const SCHEMA: &str = "
    CREATE EXTENSION amcheck;
    CREATE FUNCTION code(id int, salt int) RETURNS text IMMUTABLE
        RETURN left(repeat(md5(id || ' ' || salt), 3), 8 + abs(id + salt) % 80) || id;
    CREATE TABLE hive (id int PRIMARY KEY, code text UNIQUE, tag int, rare int) WITH (fillfactor = 100);
    CREATE INDEX hive_tags ON hive (tag);
    CREATE INDEX hive_rare ON hive (rare DESC) WITH (fillfactor = 100);
    INSERT INTO hive SELECT id, code(id, 0), id % 301, CASE id % 3 WHEN 0 THEN id END
    FROM generate_series(-1500, 12000) id WHERE id % 7 <> 0;
    CREATE TABLE twin USING heap AS TABLE hive;
    ALTER TABLE twin ADD PRIMARY KEY (id)";

/// Each client has rows of its own, so both tables get the same changes whatever the timing.
const SCRIPT: &str = r"
    \set id 8 * random(0, 1600) + :client_id
    \set salt random(0, 100000)
    \set roll random(0, 199)
    BEGIN;
    \if :roll % 4 = 0
        SELECT count(code) FROM hive WHERE id BETWEEN :id - 200 AND :id;
        DELETE FROM hive WHERE id = :id;
        DELETE FROM twin WHERE id = :id;
    \elif :roll % 4 = 1
        UPDATE hive SET tag = :salt % 301 WHERE id = :id;
        UPDATE twin SET tag = :salt % 301 WHERE id = :id;
    \else
        INSERT INTO hive VALUES (:id, code(:id, :salt), :salt % 301) ON CONFLICT (id) DO UPDATE SET code = excluded.code;
        INSERT INTO twin VALUES (:id, code(:id, :salt), :salt % 301) ON CONFLICT (id) DO UPDATE SET code = excluded.code;
    \endif
    \if :roll % 11 = 0
        ROLLBACK;
    \else
        COMMIT;
    \endif
    \if :roll = 7
        VACUUM (SKIP_LOCKED, INDEX_CLEANUP on, TRUNCATE off) hive;
    \endif";

pub fn create(server: Builder) -> Cluster {
    let cluster = server.set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    cluster.run(SCHEMA);
    cluster.run("VACUUM ANALYZE hive");
    cluster
}

pub fn swarm(cluster: &Cluster) -> Swarm {
    Swarm::start(cluster, SCRIPT)
}

/// Empties some leaves for vacuum to unlink, or fills them again, which splits many. Rising keys split
/// the last leaf, which has nothing to delete first.
pub fn ebb_or_flow(cluster: &Cluster) {
    let change = match cluster.value("SELECT EXISTS (SELECT FROM twin WHERE id < 0)") {
        true => "DELETE FROM @ WHERE id < 0",
        false => "INSERT INTO @ SELECT -id, code(-id, 1), id % 5, -id FROM generate_series(1, 1500) id",
    };
    let top: i32 = cluster.value("SELECT greatest(max(id), 20000) FROM twin");
    let change = format!("{change}; INSERT INTO @ SELECT generate_series({top} + 1, {top} + 400)");
    cluster.run(&["hive", "twin"].map(|table| change.replace('@', table)).join(";"));
}

/// The indexes and the table.
pub fn watch(cluster: &Cluster) -> Disk {
    let files = "SELECT pg_relation_filepath(oid) FROM pg_class WHERE relname LIKE 'hive%' ORDER BY relname";
    let mut paths: Vec<String> = cluster.connect().column(files);
    paths.rotate_left(1);
    Disk::watch_files(paths, Rng::with_seed(lab::seed()), cluster)
}

/// Asserts that the server has logged every kind of thing since it started, or a test would prove little.
#[track_caller]
pub fn assert_all_logged(cluster: &Cluster) {
    for name in ["skeletons", "posting_lists", "forced_images"] {
        assert!(count(cluster, name) > 0, "no {name} were logged");
    }
}

/// Asserts that the indexes are sound, and that a scan of each gives exactly the committed rows.
#[track_caller]
pub fn check(cluster: &Cluster) {
    check_indexes(cluster, "hive");
    let mut client = cluster.connect();
    let mut committed = client.lines("TABLE twin");
    committed.sort_unstable();
    client.run("SET enable_seqscan = off; SET enable_sort = off");
    for column in ["id", "code", "tag", "rare"] {
        let query = format!("SELECT * FROM hive ORDER BY {column}");
        assert!(client.lines(&format!("EXPLAIN {query}"))[0].starts_with("Index Scan"));
        let mut found = client.lines(&query);
        found.sort_unstable();
        assert!(found == committed, "by {column}: {} rows, and {} committed", found.len(), committed.len());
    }
}
