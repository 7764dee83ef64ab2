//! A hot standby holds the primary's rows, and never shows a reader wrong ones.

use std::fs;

use lab::postgres::error::SqlState;
use lab::postgres::{Client, Error, NoTls};
use lab::{Cluster, Sql, describe, wait_until};

use crate::crash::crash_under_load;
use crate::support::{Disk, Ledger, Load, SavedControlFile, cramped_server, restartpoint, server};

with_and_without_checksums!(
    equal_under_consistency_checking,
    crash_with_torn_pages,
    crash_while_replaying_drop_database,
    crashed_primary_restarted_as_standby,
    opened_before_replay_has_caught_up_with_its_pages,
    queries_during_pruning_and_vacuum,
    old_snapshot_conflicts_with_cleanup,
);

/// The standby compares each page with the primary's after every record, and stops at a difference.
fn equal_under_consistency_checking(checksums: bool) {
    let primary = server(checksums).set("wal_consistency_checking", &lab::access_method()).start();
    let standby = primary.standby();
    let ledger = Ledger::create(&primary);
    let load = Load::start(&ledger, &primary);
    for _ in 0..3 {
        load.advance(150);
        primary.run("CHECKPOINT");
    }
    load.stop();
    primary.run("VACUUM FREEZE ledger");
    primary.run("CLUSTER ledger USING ledger_tags");
    ledger.work(&primary, 100);

    standby.catch_up(&primary);
    ledger.check(&standby);
    ledger.check(&primary);
}

fn crash_with_torn_pages(checksums: bool) {
    let primary = cramped_server(checksums).start();
    let ledger = Ledger::create(&primary);
    let mut standby = primary.standby();
    for _ in 0..lab::env_or("LAB_CRASHES", 2) {
        let load = Load::start(&ledger, &primary);
        restartpoint(&standby, &primary);
        let mut disk = Disk::watch(&ledger, &standby);
        for _ in 0..3 {
            load.advance(80);
            standby.catch_up(&primary);
            disk.copy(&standby);
        }
        load.advance(20);
        standby.kill();
        load.stop();
        disk.tear(&standby);

        // From its first moment, and not only once it has caught up.
        standby.start();
        compare_or_conflict(&ledger, &standby);
        standby.catch_up(&primary);
        ledger.check(&standby);
    }
}

/// The standby then counts as consistent while it replays changes to files that are gone (R5).
fn crash_while_replaying_drop_database(checksums: bool) {
    let primary = server(checksums).set("autovacuum", "off").start();
    let ledger = Ledger::create(&primary);
    primary.run("CREATE DATABASE doomed TEMPLATE postgres STRATEGY file_copy");
    let oid: u32 = primary.value("SELECT oid FROM pg_database WHERE datname = 'doomed'");
    let mut standby = primary.standby();
    restartpoint(&standby, &primary);

    let mut doomed = primary.connect_to("doomed");
    for _ in 0..3 {
        doomed.run("UPDATE ledger SET counter = counter + 1, document = document || 'x' WHERE id < 400");
        doomed.run("VACUUM ledger");
    }
    drop(doomed);
    ledger.work(&primary, 100);
    standby.catch_up(&primary);
    standby.kill();
    primary.run("DROP DATABASE doomed (FORCE)");
    // Replay removes the directory first, and only the commit that follows moves the consistency point.
    let directory = standby.data_dir().join(format!("base/{oid}"));
    fs::remove_dir_all(&directory).expect("the standby has the database");

    standby.start();
    standby.catch_up(&primary);
    assert!(!directory.exists());
    standby.kill();
    standby.start();
    standby.catch_up(&primary);
    ledger.check(&standby);
}

fn crashed_primary_restarted_as_standby(checksums: bool) {
    let mut cluster = cramped_server(checksums).start();
    let ledger = Ledger::create(&cluster);
    let mut disk = crash_under_load(&mut cluster, &ledger, |_| {});
    cluster.write_file("data/standby.signal", "");
    for _ in 0..2 {
        disk.tear(&cluster);
        cluster.start();
        compare_or_conflict(&ledger, &cluster);
        cluster.kill();
    }
    disk.tear(&cluster);
    cluster.start();
    cluster.promote();
    ledger.check(&cluster);
}

/// Core can open a standby while its pages are ahead of replay (R11). An old control file and delayed
/// replay hold it in that state.
fn opened_before_replay_has_caught_up_with_its_pages(checksums: bool) {
    let primary = server(checksums).set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    let mut client = primary.connect();
    client.run("CREATE TABLE t AS SELECT id, 0 AS round, md5(id::text) FROM generate_series(1, 2000) id");
    let all_rows = "SELECT t::text FROM t ORDER BY id";
    let first_rows: Vec<String> = client.column(all_rows);
    let mut standby = primary.standby();
    restartpoint(&standby, &primary);
    let too_early = SavedControlFile::save(&standby);

    // Replay will stop at the commit of the first of these, having seen one page.
    client.run("UPDATE t SET round = 1 WHERE id = 1");
    for round in 2..5 {
        client.run(&format!("UPDATE t SET round = {round}"));
        client.run("VACUUM t");
    }
    restartpoint(&standby, &primary);
    standby.kill();
    too_early.put_back(&standby);
    standby.set("recovery_min_apply_delay", "1d");
    standby.start();
    standby
        .wait_for_query("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'RecoveryApplyDelay'");
    match standby.connect().query(all_rows, &[]) {
        Ok(rows) => assert!(rows.iter().map(|row| row.get::<_, &str>(0)).eq(&first_rows), "wrong rows"),
        Err(error) => assert_conflict(&error),
    }

    standby.set("recovery_min_apply_delay", "0");
    standby.reload();
    standby.catch_up(&primary);
    assert_eq!(standby.connect().lines(all_rows), client.lines(all_rows));
    standby.verify_tables();
}

fn queries_during_pruning_and_vacuum(checksums: bool) {
    let primary = server(checksums).set("autovacuum", "off").start();
    let ledger = Ledger::create(&primary);
    let standby = primary.standby();

    // Replay first cancels readers at once, then waits for them, then is kept out of their way.
    for (delay, feedback, successes) in [("0", "off", 0), ("-1", "off", 3), ("-1", "on", 3)] {
        standby.set("max_standby_streaming_delay", delay);
        standby.set("hot_standby_feedback", feedback);
        standby.reload();
        let load = Load::start(&ledger, &primary);
        let (mut tries, mut compared) = (0, 0);
        wait_until("readers to succeed", || {
            load.advance(20);
            tries += 1;
            compared += usize::from(compare_or_conflict(&ledger, &standby));
            tries >= 4 && compared >= successes
        });
        load.stop();
        catch_up_despite_conflicts(&standby, &primary);
    }
    ledger.check(&standby);
}

/// Each record that takes something from an old snapshot must carry its horizon (R7).
fn old_snapshot_conflicts_with_cleanup(checksums: bool) {
    let primary = server(checksums).set("autovacuum", "off").set("max_standby_streaming_delay", "0").start();
    let mut client = primary.connect();
    client.run("CREATE TABLE t (id int PRIMARY KEY, counter int)");
    client.run("INSERT INTO t SELECT id, 0 FROM generate_series(1, 100) id");
    let standby = primary.standby();

    let cleanups = [
        ("UPDATE t SET counter = 1 WHERE id = 1", "VACUUM (TRUNCATE off) t"),
        ("DELETE FROM t WHERE id = 2", "VACUUM (TRUNCATE off, INDEX_CLEANUP off) t"),
        ("INSERT INTO t VALUES (101, 0)", "VACUUM (TRUNCATE off, FREEZE) t"),
        ("INSERT INTO t VALUES (102, 0)", "VACUUM (TRUNCATE off) t"),
    ];
    for (change, cleanup) in cleanups {
        client.run("VACUUM t");
        catch_up_despite_conflicts(&standby, &primary);
        let mut reader = standby.connect();
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SET enable_seqscan = off");
        let queries = ["SELECT id FROM t ORDER BY id", "SELECT id + counter FROM t ORDER BY id"];
        let before = queries.map(|sql| reader.column::<i32>(sql));
        client.run(change);
        client.run(cleanup);
        catch_up_despite_conflicts(&standby, &primary);
        for (sql, before) in queries.into_iter().zip(before) {
            match reader.query(sql, &[]) {
                Ok(rows) => assert!(rows.iter().map(|row| row.get::<_, i32>(0)).eq(before), "after {change}"),
                Err(error) => assert_conflict(&error),
            }
        }
    }
    assert!(standby.log().contains("conflict with recovery"));
    standby.verify_tables();
}

/// A standby that waits for no reader may also cancel the query that asks how far it is.
fn catch_up_despite_conflicts(standby: &Cluster, primary: &Cluster) {
    let sql = format!("SELECT pg_last_wal_replay_lsn() >= '{}'", primary.flush_wal());
    wait_until("the standby to catch up", || {
        unless_conflict(standby, |client| client.query_one(&sql, &[])).is_some_and(|row| row.get(0))
    });
}

/// Whether a reader got the right rows, rather than a recovery conflict.
fn compare_or_conflict(ledger: &Ledger, standby: &Cluster) -> bool {
    unless_conflict(standby, |client| ledger.try_compare(client)).is_some()
}

/// Reads on a new connection. The only error allowed is a recovery conflict.
fn unless_conflict<T>(standby: &Cluster, read: impl FnOnce(&mut Client) -> Result<T, Error>) -> Option<T> {
    standby.config().connect(NoTls).and_then(|mut client| read(&mut client)).inspect_err(assert_conflict).ok()
}

/// A conflict that finds its session idle ends it, and the client may then see only a closed socket.
/// Had the backend crashed instead, the whole server would be gone, and the test's next step would fail.
fn assert_conflict(error: &Error) {
    let is_conflict = matches!(
        error.code(),
        None | Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED)
    );
    assert!(is_conflict, "{}", describe(error));
}

/// Redo clears a damaged map page without a record, so the standby may have bits that the primary lacks.
#[test]
fn a_row_lock_thaws_the_page_on_a_standby_whose_map_differs() {
    let mut primary = server(true).set("autovacuum", "off").start();
    primary.run("CREATE EXTENSION pg_visibility; CREATE TABLE t AS SELECT 1 AS id");
    primary.run("VACUUM FREEZE t");
    let standby = primary.standby();
    let map = format!("{}_vm", primary.relation_path("t").display());
    primary.stop();
    fs::write(map, [0; crate::support::PAGE_SIZE]).unwrap();
    primary.start();

    let frozen = "SELECT all_frozen FROM pg_visibility_map('t', 0)";
    assert_eq!((primary.value(frozen), standby.value(frozen)), (false, true));
    primary.run("SELECT FROM t FOR KEY SHARE");
    standby.catch_up(&primary);
    assert!(!standby.value::<bool>(frozen));
}
