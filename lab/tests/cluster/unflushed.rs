//! Nothing that rests on an asynchronous commit reaches the disk before that commit does.
//!
//! Each case changes a table and its heap twin in one transaction, lets a checkpoint write their pages, and
//! commits with the WAL writer stopped. It then provokes one kind of decision, and crashes.

use lab::postgres::Client;
use lab::{Cluster, Sql};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Ledger, Load, cramped_server, restartpoint};

with_and_without_checksums!(
    unlogged_decisions_wait_for_the_flush,
    logged_decisions_bring_the_commit_along,
    a_standbys_hints_wait_for_its_recovery_point,
    crash_under_load,
);

const DELETE: &str = "DELETE FROM $T WHERE id <= 10";
const BY_INDEX: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off";
const LOOK_UP: &str = "
    SELECT body FROM $T WHERE id <= 10;
    SELECT (SELECT body FROM $T WHERE code = n) FROM generate_series(1, 10) n;
    SELECT body FROM $T WHERE spot <@ box '0, 0, 10, 10';";
const SCAN: &str = "SELECT count(*) FROM $T WHERE ctid >= '(0,0)'";
/// Several rounds, since a buffer that has been used often outlasts as many.
const EVICT: &str = "SELECT pg_prewarm('ballast') FROM generate_series(1, 4)";

/// In each statement, `$T` stands for a table.
#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    /// Run on both tables while they are empty.
    prepare: &'static str,
    change: &'static str,
    then: &'static [&'static str],
}

const DELETED: Case = Case { name: "", prepare: "", change: DELETE, then: &[] };
const INSERTED: Case = Case { change: "INSERT INTO $T (id) SELECT generate_series(301, 310)", ..DELETED };
/// A scan prunes only a page that is short of room.
const CROWDED: Case = Case { prepare: "ALTER TABLE $T SET (fillfactor = 100)", ..DELETED };
/// The cursor's pin keeps the first page, whose write would flush the commit, from being evicted.
const PIN: &str = "BEGIN; DECLARE pin CURSOR FOR SELECT FROM $T WHERE ctid >= '(0,0)'; FETCH pin";

fn start(checksums: bool) -> Cluster {
    let settings = [("autovacuum", "off"), ("bgwriter_lru_maxpages", "0"), ("wal_writer_delay", "10s")];
    let cluster =
        settings.iter().fold(cramped_server(checksums), |it, (name, value)| it.set(name, value)).start();
    cluster.run(
        "CREATE EXTENSION amcheck; CREATE EXTENSION pageinspect; CREATE EXTENSION pg_prewarm;
         CREATE TABLE ballast USING heap WITH (fillfactor = 10) AS
             SELECT repeat('x', 500) FROM generate_series(1, 300)",
    );
    cluster
}

/// 300 rows, under each kind of index that marks dead entries. Row 1 has a TOAST value.
fn create(client: &mut Client, Case { name, prepare, .. }: Case) {
    for (table, method) in [(name.to_owned(), lab::access_method()), (format!("{name}_twin"), "heap".into())]
    {
        client.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, code int, spot point, body text) USING {method}
                 WITH (fillfactor = 50);
             {};
             ALTER TABLE {table} ALTER body SET STORAGE external;
             INSERT INTO {table} SELECT n, n, point(n, n), repeat('x', CASE n WHEN 1 THEN 5000 ELSE 9 END)
                 FROM generate_series(1, 300) n",
            prepare.replace("$T", &table)
        ));
    }
    client
        .run(&format!("CREATE INDEX ON {name} USING hash (code); CREATE INDEX ON {name} USING gist (spot)"));
}

fn stop_wal_writer(cluster: &Cluster) {
    let writer = "FROM pg_stat_activity WHERE backend_type = 'walwriter'";
    cluster.wait_for_query(&format!("SELECT wait_event_type = 'Activity' {writer}"));
    let pid = Pid::from_raw(cluster.value(&format!("SELECT pid {writer}")));
    kill(pid, Signal::SIGSTOP).expect("the WAL writer is running");
}

/// Returns the session, and the transaction's ID. Only the commit record is left unflushed.
fn commit_unflushed(cluster: &Cluster, name: &str, change: &str) -> (Client, String) {
    let mut client = cluster.connect();
    client.run(&format!("SET synchronous_commit = off; {BY_INDEX}; BEGIN"));
    for table in [name, &format!("{name}_twin")] {
        client.run(&change.replace("$T", table));
    }
    let xid = client.value("SELECT pg_current_xact_id()::text");
    stop_wal_writer(cluster);
    cluster.run("CHECKPOINT");
    client.run("COMMIT");
    (client, xid)
}

#[track_caller]
fn assert_like_twin(cluster: &Cluster, name: &str) {
    let mut client = cluster.connect();
    let expected = client.lines(&format!("SELECT id, md5(body) FROM {name}_twin ORDER BY id"));
    let rows = format!("SELECT id, md5(body) FROM {name}");
    assert_eq!(client.lines(&format!("{rows} ORDER BY id + 0")), expected, "{name}: sequential scan");
    client.run(BY_INDEX);
    assert_eq!(client.lines(&format!("{rows} ORDER BY id")), expected, "{name}: index scan");
    for query in [
        "SELECT id FROM $T ORDER BY id",
        "SELECT (SELECT count(*) FROM $T WHERE code = n) FROM generate_series(1, 10) n",
        "SELECT count(*) FROM $T WHERE spot <@ box '0, 0, 10, 10'",
    ] {
        let [ours, heap] =
            [name, &format!("{name}_twin")].map(|table| client.lines(&query.replace("$T", table)));
        assert_eq!(ours, heap, "{name}: {query}");
    }
    check_indexes(&mut client, name);
}

#[track_caller]
fn check_indexes(client: &mut Client, name: &str) {
    client.run(&format!(
        "SELECT bt_index_parent_check(i.oid, heapallindexed => true)
         FROM pg_class t JOIN pg_index ON indrelid IN (t.oid, t.reltoastrelid) JOIN pg_class i ON i.oid = indexrelid
         WHERE t.oid = '{name}'::regclass AND i.relam = (SELECT oid FROM pg_am WHERE amname = 'btree')"
    ));
}

/// Returns the names of the cases whose commit the crash undid.
fn run(checksums: bool, cases: &[Case]) -> Vec<&'static str> {
    let mut cluster = start(checksums);
    let mut client = cluster.connect();
    cases.iter().for_each(|case| create(&mut client, *case));
    // Otherwise a catalog's hint or pruning could flush the WAL.
    client.run("VACUUM");
    let mut lost = Vec::new();
    for Case { name, change, then, .. } in cases {
        let (mut client, xid) = commit_unflushed(&cluster, name, change);
        then.iter().for_each(|step| client.run(&step.replace("$T", name)));
        cluster.kill();
        cluster.start();
        assert_like_twin(&cluster, name);
        if cluster.value(&format!("SELECT pg_xact_status('{xid}') = 'aborted'")) {
            lost.push(*name);
        }
    }
    cluster.verify_tables();
    lost
}

fn unlogged_decisions_wait_for_the_flush(checksums: bool) {
    const BY_TOAST_INDEX: &str = "DO $$ BEGIN EXECUTE format('SELECT chunk_data FROM %s WHERE chunk_id > 0',
        (SELECT reltoastrelid::regclass FROM pg_class WHERE oid = '$T'::regclass)); END $$";
    let marks = Case { then: &[LOOK_UP, EVICT], ..DELETED };
    let by_multixact = "SELECT FROM $T FOR KEY SHARE; SAVEPOINT s; DELETE FROM $T WHERE id <= 10";
    let cases = [
        Case { name: "deleted_entries", ..marks },
        Case { name: "updated_entries", change: "UPDATE $T SET id = id + 500 WHERE id = 2", ..marks },
        Case { name: "multixact_entries", change: by_multixact, ..marks },
        Case { name: "toast_entries", then: &[BY_TOAST_INDEX, EVICT], ..DELETED },
        Case { name: "deleter_hints", then: &[SCAN, EVICT], ..DELETED },
        Case { name: "inserter_hints", then: &[SCAN, EVICT], ..INSERTED },
        Case { name: "pruned_entries", then: &[SCAN, PIN, LOOK_UP, EVICT], ..CROWDED },
    ];
    let lost = run(checksums, &cases);
    // With checksums, pruning logs an image of a free space map page, whose eviction flushes the commit.
    for Case { name, .. } in &cases[..cases.len() - usize::from(checksums)] {
        assert!(lost.contains(name), "{name}: the commit was flushed, so the case proves nothing");
    }
}

fn logged_decisions_bring_the_commit_along(checksums: bool) {
    const FILL_LEAF: &str = "BEGIN; INSERT INTO $T (id) SELECT generate_series(-200, -1); ROLLBACK";
    const CHURN: &str = "BEGIN; UPDATE $T SET code = -code; UPDATE $T SET code = -code; ROLLBACK";
    const PIN_MAP: &str = "DECLARE map CURSOR FOR SELECT spot FROM $T WHERE spot >> '200, 0'; FETCH map";
    const DISCARD: &str = "SELECT wal_delta_discard('$T', 0, 2)";
    let cases = [
        Case { name: "pruning", then: &[SCAN, EVICT], ..CROWDED },
        Case { name: "simple_deletion", then: &[LOOK_UP, FILL_LEAF, EVICT], ..DELETED },
        Case { name: "bottom_up_deletion", then: &[CHURN, EVICT], ..DELETED },
        Case { name: "vacuuming", then: &["VACUUM $T", EVICT], ..DELETED },
        Case { name: "truncation", change: "DELETE FROM $T WHERE id > 10", then: &["VACUUM $T"], ..DELETED },
        Case { name: "all_visible", then: &["VACUUM $T", EVICT], ..INSERTED },
        Case { name: "freezing", then: &["VACUUM FREEZE $T", EVICT], ..INSERTED },
        Case {
            name: "hints_with_a_record",
            then: &["SELECT FROM $T WHERE id > 300 FOR SHARE", EVICT],
            ..INSERTED
        },
        Case { name: "index_build", then: &["REINDEX TABLE $T"], ..DELETED },
        Case { name: "rewrite", then: &["VACUUM FULL $T"], ..DELETED },
        Case {
            name: "discarding",
            change: "DELETE FROM $T WHERE id = 2 AND '$T' LIKE '%twin'",
            then: &[DISCARD, PIN, PIN_MAP, LOOK_UP, EVICT],
            ..DELETED
        },
    ];
    assert_eq!(run(checksums, &cases), [""; 0]);
}

/// Recovery empties the table and its indexes together, so nothing need wait.
#[test]
fn an_unlogged_table_is_reset_with_its_indexes() {
    let prepare = "ALTER TABLE $T SET UNLOGGED";
    run(false, &[Case { name: "t", prepare, then: &[LOOK_UP, EVICT], ..DELETED }]);
}

#[test]
fn entries_are_marked_dead_once_the_commit_is_flushed() {
    let mut cluster = start(false);
    let marked = |client: &mut Client, name: &str| -> i32 {
        client.run(&LOOK_UP.replace("$T", name));
        client.value(&format!("SELECT dead_items FROM bt_page_stats('{name}_pkey', 1)"))
    };
    let mut client = cluster.connect();
    client.run(BY_INDEX);
    let cases = [Case { name: "roomy", ..DELETED }, Case { name: "crowded", ..CROWDED }];
    cases.iter().for_each(|case| create(&mut client, *case));
    create(&mut client, Case { name: "busy", ..DELETED });
    create(&mut client, Case { name: "synchronous", ..CROWDED });
    client.run("VACUUM");
    for Case { name, change, .. } in cases {
        let (mut client, _) = commit_unflushed(&cluster, name, change);
        assert_eq!(marked(&mut client, name), 0, "{name}");
        cluster.flush_wal();
        assert_eq!(marked(&mut client, name), 10, "{name}");
    }
    let (mut insistent, _) = commit_unflushed(&cluster, "busy", DELETE);
    insistent.run(&LOOK_UP.replace("$T", "busy").repeat(40));
    assert_eq!(marked(&mut insistent, "busy"), 10, "passing over many rows is worth a flush");
    // The lookup prunes the page first, and need not wait for that record.
    client.run(&DELETE.replace("$T", "synchronous"));
    assert_eq!(marked(&mut client, "synchronous"), 10);
    cluster.kill();
}

/// A standby that crashes may be opened at any point from its minimum recovery point on.
fn a_standbys_hints_wait_for_its_recovery_point(checksums: bool) {
    let primary = start(checksums);
    let mut client = primary.connect();
    create(&mut client, Case { name: "t", ..DELETED });
    client.run("VACUUM");
    let mut standby = primary.standby();
    client.run("BEGIN");
    for change in [DELETED.change, INSERTED.change] {
        ["t", "t_twin"].iter().for_each(|table| client.run(&change.replace("$T", table)));
    }
    restartpoint(&standby, &primary);
    client.run("COMMIT");
    standby.catch_up(&primary);
    assert_eq!(standby.value::<i32>("SELECT min(id + 0) FROM t"), 11);
    standby.run(&format!("{BY_INDEX}; {LOOK_UP}; {EVICT}").replace("$T", "t"));
    standby.kill();
    standby.set("recovery_target", "immediate");
    standby.set("recovery_target_action", "promote");
    standby.start();
    standby.wait_for_query("SELECT NOT pg_is_in_recovery()");
    assert_eq!(standby.value::<i32>("SELECT min(id) FROM t_twin"), 1, "the commit was replayed again");
    assert_like_twin(&standby, "t");
}

/// Writers commit asynchronously while a reader scans both indexes. Every other crash comes just after a
/// deletion whose pages are already on disk, since under load almost any eviction flushes the WAL.
fn crash_under_load(checksums: bool) {
    const SCAN_INDEXES: &str = "SELECT sum(counter) FROM ledger WHERE id > -100;
                                SELECT sum(counter) FROM ledger WHERE tag >= 0";
    let mut cluster = start(checksums);
    cluster.set("synchronous_commit", "off");
    cluster.reload();
    let ledger = Ledger::create(&cluster);
    cluster.run("VACUUM");
    for round in 0..lab::env_or("LAB_CRASHES", 2) {
        let mut reader = cluster.connect();
        reader.run(&format!("SET synchronous_commit = on; {BY_INDEX}"));
        reader.run("INSERT INTO ledger VALUES (-1, 0, 0, '')");
        let load = Load::start(&ledger, &cluster);
        for _ in 0..8 {
            load.advance(30);
            reader.run(SCAN_INDEXES);
        }
        if round % 2 == 0 {
            load.crash(&mut cluster);
        } else {
            load.stop();
            reader.run(&format!("{SCAN_INDEXES}; SET synchronous_commit = off"));
            reader.run("BEGIN");
            let page: f64 = reader.value("DELETE FROM ledger WHERE id < 0 RETURNING (ctid::text::point)[0]");
            let pin = PIN.replace("$T", "ledger").replace("(0,", &format!("({page},"));
            cluster.run("CHECKPOINT");
            stop_wal_writer(&cluster);
            reader.run(&format!("COMMIT; {pin}; SELECT counter FROM ledger WHERE id < 0; {EVICT}"));
            cluster.kill();
        }
        cluster.start();
        check_indexes(&mut cluster.connect(), "ledger");
        let back = cluster.connect().lines("DELETE FROM ledger WHERE id < 0 RETURNING id");
        // With checksums, a hint on any page may log an image, whose eviction flushes the commit.
        assert!(checksums || back == ["-1"], "the deletion was flushed, so the round proves nothing");
        ledger.check_allowing_loss(&cluster);
    }
}
