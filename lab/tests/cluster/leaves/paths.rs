//! No way round (I7): on every path by which core changes an index, our writer does it.
//!
//! Each path moves tuples on leaves that are bare and not cold, in a backend that has not used the table.
//! Recovery then replays all of it over the pages as they are at the end, which fails if an image is missing.

use std::thread;

use lab::{Cluster, Run, Sql};

use super::{check_indexes, count};
use crate::support::{SavedControlFile, server};

const COLUMNS: &str = "(id int, other int, note text)";
/// Rows whose keys lie all over the indexes, and are enough to split each leaf.
const MANY: &str = "SELECT id, -id, '' FROM generate_series(1, 8000, 4) id";

struct Trial {
    cluster: Cluster,
    tables: Vec<String>,
}

impl Trial {
    fn start(wal_level: &str) -> Trial {
        let cluster = server(false).set("wal_keep_size", "1GB").set("wal_level", wal_level).start();
        cluster.run("CREATE EXTENSION amcheck; CREATE EXTENSION pageinspect");
        Trial { cluster, tables: Vec::new() }
    }

    /// Makes a table with two indexes, and runs `more`.
    fn table(&mut self, name: &str, more: &str) {
        self.cluster.run(&format!(
            "CREATE TABLE {name} {COLUMNS} WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off);
             INSERT INTO {name} SELECT id, -id FROM generate_series(4, 8000, 4) id;
             CREATE UNIQUE INDEX ON {name} (id); CREATE INDEX ON {name} (other); {more}"
        ));
        self.tables.push(name.to_owned());
    }

    /// Returns the checkpoint to replay from. Before it lie the images that the indexes were built with.
    fn make_bare(&self, first_id: i32) -> SavedControlFile {
        self.cluster.run("CHECKPOINT");
        for table in &self.tables {
            let before = count(&self.cluster, "skeletons");
            self.cluster.run(&format!(
                "INSERT INTO {table} SELECT id, -id FROM generate_series({first_id}, 8000, 400) id"
            ));
            assert!(count(&self.cluster, "skeletons") >= before + 10);
        }
        SavedControlFile::save(&self.cluster)
    }

    #[track_caller]
    fn expect_images(&self, path: &str, run: impl FnOnce(&Cluster)) {
        let before = count(&self.cluster, "forced_images");
        run(&self.cluster);
        assert!(count(&self.cluster, "forced_images") > before, "{path} moved tuples and logged no image");
    }

    fn replay(&mut self, from: SavedControlFile) {
        // Also of an index that is being dropped, which nothing else would read.
        let pages = "SELECT indexrelid::regclass, n, pagesize, md5(substr(page, upper + 1, special - upper))
                     FROM pg_index, generate_series(0, pg_relation_size(indexrelid) / 8192 - 1) n,
                          get_raw_page(indexrelid::regclass::text, n) page, page_header(page)
                     WHERE indexrelid >= 16384 ORDER BY 1, 2";
        let before = self.cluster.connect().lines(pages);
        self.cluster.run("CHECKPOINT");
        self.cluster.kill();
        from.put_back(&self.cluster);
        self.cluster.start();
        let after = self.cluster.connect().lines(pages);
        assert_eq!(before.iter().zip(&after).find(|(before, after)| before != after), None);
        self.tables.iter().for_each(|table| check_indexes(&self.cluster, table));
    }
}

fn attach(table: &str) -> String {
    format!(
        "CREATE TABLE {table}_all {COLUMNS} PARTITION BY RANGE (id);
         ALTER TABLE {table}_all ATTACH PARTITION {table} FOR VALUES FROM (0) TO (9000);
         CREATE TABLE {table}_rest PARTITION OF {table}_all DEFAULT"
    )
}

fn wait_for_waiter(cluster: &Cluster, statement: &str, event: &str) {
    cluster.wait_for_query(&format!(
        "SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE '{statement}%' AND wait_event = '{event}'"
    ));
}

#[test]
fn statements() {
    let mut trial = Trial::start("replica");
    let file = trial.cluster.dir().join("rows").display().to_string();
    let large =
        |id: i32, chunks: i32| format!("INSERT INTO toasted VALUES ({id}, 0, repeat('x', 2000 * {chunks}))");
    let deferred =
        "ALTER TABLE deferred ADD UNIQUE (other) DEFERRABLE INITIALLY DEFERRED, ADD EXCLUDE (id WITH =)";
    let paths = [
        ("updated", String::new(), "UPDATE updated SET other = other - 1".to_owned()),
        ("upserted", String::new(), format!("INSERT INTO upserted {MANY} ON CONFLICT DO NOTHING")),
        (
            "merged",
            String::new(),
            format!(
                "MERGE INTO merged USING ({MANY}) new ON false WHEN NOT MATCHED THEN INSERT VALUES (new.id)"
            ),
        ),
        ("routed", attach("routed"), format!("INSERT INTO routed_all {MANY}")),
        (
            "moved",
            format!("{}; INSERT INTO moved_all SELECT -id FROM ({MANY}) new", attach("moved")),
            "UPDATE moved_all SET id = -id WHERE id < 0".to_owned(),
        ),
        (
            "copied",
            format!("{}; COPY ({MANY}) TO '{file}'", attach("copied")),
            format!("COPY copied_all FROM '{file}'"),
        ),
        ("deferred", deferred.to_owned(), format!("INSERT INTO deferred {MANY}")),
        (
            "toasted",
            format!("ALTER TABLE toasted ALTER note SET STORAGE EXTERNAL; {}", large(-1, 2)),
            format!("{}; {}", large(-2, 2), large(-3, 500)),
        ),
    ];
    let invalidations =
        [("altered", "ALTER INDEX altered_id_idx SET (fillfactor = 80)"), ("analyzed", "ANALYZE analyzed")];
    paths.iter().for_each(|(table, more, _)| trial.table(table, more));
    invalidations.iter().for_each(|(table, _)| trial.table(table, ""));
    let checkpoint = trial.make_bare(2);

    for (table, _, statement) in &paths {
        trial.expect_images(table, |cluster| cluster.run(statement));
    }
    // The backend has taken the indexes over, and then loses its cache entries for them.
    for (table, invalidation) in invalidations {
        let mut client = trial.cluster.connect();
        client.run(&format!("INSERT INTO {table} VALUES (3, -3)"));
        trial.cluster.run(invalidation);
        trial.expect_images(table, |_| client.run(&format!("INSERT INTO {table} {MANY}")));
    }
    trial.replay(checkpoint);
}

#[test]
fn vacuums() {
    let mut trial = Trial::start("replica");
    for table in ["vacuumed", "automatic", "parallel"] {
        trial.table(
            table,
            &format!("CREATE INDEX ON {table} (note) WHERE id < 9; DELETE FROM {table} WHERE id % 12 = 0"),
        );
    }
    let checkpoint = trial.make_bare(2);
    trial.expect_images("vacuum", |cluster| cluster.run("VACUUM (PARALLEL 0) vacuumed"));
    trial.expect_images("autovacuum", |cluster| {
        cluster.run("ALTER TABLE automatic SET (autovacuum_enabled = on)");
        cluster.wait_for_query(
            "SELECT autovacuum_count > 0 FROM pg_stat_user_tables WHERE relname = 'automatic'",
        );
    });

    // The leader starts with the index that is too small for a worker. A pin holds it there.
    trial.expect_images("parallel vacuum", |cluster| {
        let (mut pinning, mut vacuum) = (cluster.connect(), cluster.connect());
        pinning.run(
            "BEGIN; SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
             DECLARE c CURSOR FOR SELECT note FROM parallel WHERE id < 9 ORDER BY note; FETCH c",
        );
        vacuum.run("SET min_parallel_index_scan_size = 4");
        let entries = "SELECT sum(live_items)
                       FROM unnest('{parallel_id_idx, parallel_other_idx}'::text[]) name,
                            generate_series(1, pg_relation_size(name) / 8192 - 1) n, bt_page_stats(name, n)";
        let (before, entries_before) = (count(cluster, "forced_images"), cluster.value::<i64>(entries));
        thread::scope(|scope| {
            // Owned here, so that a failure drops the pin and the vacuum can end.
            let mut pinning = pinning;
            scope.spawn(|| vacuum.run("VACUUM (PARALLEL 1) parallel"));
            wait_for_waiter(cluster, "VACUUM", "BufferPin");
            // Both lose an entry for each deleted row, with core's writer as with ours.
            cluster.wait_for_query(&format!("SELECT ({entries}) <= {entries_before} - 2 * (8000 / 12)"));
            assert!(count(cluster, "forced_images") >= before + 10, "the worker logged no images");
            pinning.run("COMMIT");
        });
    });
    trial.replay(checkpoint);
}

/// The build misses the second writer's rows, so its validation inserts them.
#[test]
fn concurrent_build() {
    let mut trial = Trial::start("replica");
    trial.table("built", "");
    let cluster = &trial.cluster;
    let (mut first, mut second) = (cluster.connect(), cluster.connect());
    first.run("BEGIN; LOCK built IN ROW EXCLUSIVE MODE");
    let checkpoint = thread::scope(|scope| {
        let build = scope.spawn(|| cluster.run("CREATE INDEX CONCURRENTLY late ON built (id, other)"));
        wait_for_waiter(cluster, "CREATE INDEX", "virtualxid");
        second.run(&format!("BEGIN; INSERT INTO built {MANY}"));
        first.run("COMMIT");
        cluster.wait_for_query("SELECT indisready FROM pg_index WHERE indexrelid = 'late'::regclass");
        let checkpoint = trial.make_bare(3);
        trial.expect_images("validation", |_| {
            second.run("COMMIT");
            build.join().expect("the build succeeds");
        });
        checkpoint
    });
    trial.replay(checkpoint);
}

/// A statement has opened an index, which is marked dead before the statement's first row is stored.
#[test]
fn concurrent_drop() {
    let mut trial = Trial::start("replica");
    trial.table(
        "dropped",
        "CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF NEW.id = 1 THEN PERFORM pg_advisory_xact_lock(1); PERFORM FROM pg_largeobject LIMIT 1; END IF; RETURN NEW;
         END $$;
         CREATE TRIGGER gate BEFORE INSERT ON dropped FOR EACH ROW EXECUTE FUNCTION gate()",
    );
    let (cluster, checkpoint) = (&trial.cluster, trial.make_bare(2));
    let (mut first, mut second) = (cluster.connect(), cluster.connect());
    first.run("BEGIN; LOCK dropped IN ROW EXCLUSIVE MODE");
    second.run("SELECT pg_advisory_lock(1)");
    let size = || cluster.value::<i64>("SELECT pg_relation_size('dropped_other_idx')");
    let size_before = size();
    thread::scope(|scope| {
        let drop = scope.spawn(|| cluster.connect().error("DROP INDEX CONCURRENTLY dropped_other_idx"));
        wait_for_waiter(cluster, "DROP INDEX", "virtualxid");
        scope.spawn(|| cluster.run(&format!("INSERT INTO dropped {MANY}")));
        wait_for_waiter(cluster, "INSERT", "advisory");
        first.run("COMMIT");
        cluster.wait_for_query(
            "SELECT NOT indislive FROM pg_index WHERE indexrelid = 'dropped_other_idx'::regclass",
        );
        cluster.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'DROP INDEX%'");
        drop.join().expect("the drop is cancelled");
        second.run("SELECT pg_advisory_unlock(1)");
    });
    assert!(size() > size_before, "the dead index was not written");
    trial.replay(checkpoint);
}

#[test]
fn apply_worker() {
    let mut trial = Trial::start("logical");
    trial.cluster.run("CREATE DATABASE source");
    let mut source = trial.cluster.connect_to("source");
    source.run(&format!("CREATE TABLE applied {COLUMNS} USING heap; CREATE PUBLICATION p FOR TABLE applied"));
    source.run(&format!("INSERT INTO applied {MANY}"));
    source.run("SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    trial.table("applied", "");
    let checkpoint = trial.make_bare(2);
    let rows = |count: i32| format!("SELECT count(*) = {count} FROM applied WHERE id % 2 = 1");
    trial.expect_images("the first copy", |cluster| {
        cluster.run(&format!(
            "CREATE SUBSCRIPTION s CONNECTION '{} dbname=source' PUBLICATION p WITH (create_slot = false)",
            cluster.conninfo()
        ));
        cluster.wait_for_query("SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel");
    });
    trial.replay(checkpoint);
    let checkpoint = trial.make_bare(6);
    trial.expect_images("the apply worker", |cluster| {
        cluster
            .connect_to("source")
            .run(&format!("INSERT INTO applied SELECT id + 2, -id FROM ({MANY}) new"));
        cluster.wait_for_query(&rows(4000));
    });
    trial.replay(checkpoint);
}

/// Its indexes are then core's alone, even in a backend whose cache entries for them still name our writer.
#[test]
fn table_that_goes_back_to_heap() {
    let mut trial = Trial::start("replica");
    trial.table("left_us", "");
    let checkpoint = trial.make_bare(2);
    let mut client = trial.cluster.connect();
    client
        .run("BEGIN; INSERT INTO left_us VALUES (3); ALTER TABLE left_us SET ACCESS METHOD heap; CHECKPOINT");
    let start = trial.cluster.flush_wal();
    client.run(&format!("INSERT INTO left_us {MANY}; COMMIT; CHECKPOINT; UPDATE left_us SET other = 0"));
    client.run("VACUUM left_us");
    let range = [format!("--start={start}"), format!("--end={}", trial.cluster.flush_wal())];
    assert_eq!(trial.cluster.tool("pg_waldump").arg("--rmgr=custom221").args(range).run(), "");
    trial.tables.clear();
    trial.cluster.run("SELECT bt_index_parent_check('left_us_id_idx', true)");
    trial.replay(checkpoint);
}
