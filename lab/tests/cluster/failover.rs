//! Promotion, and bringing the old primary back with `pg_rewind`.

use std::fs::File;

use lab::{Builder, Cluster, Run, Sql};

use crate::support::{Disk, Ledger, Load, PAGE_SIZE, cramped_server, restartpoint, server};

with_and_without_checksums!(promotion, rewind, rewind_undoes_hints, rewind_over_empty_pages);

/// The new primary crashes soon after. It may not have finished a checkpoint of its own by then.
fn promotion(checksums: bool) {
    let mut primary = cramped_server(checksums).start();
    let ledger = Ledger::create(&primary);
    let mut standby = primary.standby();
    primary.set("synchronous_standby_names", "*");
    primary.reload();
    primary.wait_for_query("SELECT sync_state = 'sync' FROM pg_stat_replication");

    let load = Load::start(&ledger, &primary);
    load.advance(300);
    load.crash(&mut primary);
    standby.promote();
    ledger.check(&standby);

    let load = Load::start(&ledger, &standby);
    let redo = |cluster: &Cluster| control_data(cluster, "REDO location");
    let redo_when_watched = redo(&standby);
    let mut disk = Disk::watch(&ledger, &standby);
    load.advance(300);
    load.crash(&mut standby);
    // The checkpoint that promotion asks for is spread over a day, unless it finds next to nothing to write.
    if redo(&standby) == redo_when_watched {
        disk.tear(&standby);
    }
    standby.start();
    ledger.check(&standby);
}

fn rewind(checksums: bool) {
    let mut old = rewindable(cramped_server(checksums), checksums).start();
    let ledger = Ledger::create(&old);
    let new = old.standby();

    // The old primary goes on after the promotion, and all of that must be undone.
    let load = Load::start(&ledger, &old);
    load.advance(150);
    restartpoint(&new, &old);
    load.advance(150);
    new.promote();
    load.advance(200);
    load.crash(&mut old);
    let abandoned = ledger.confirmed();
    assert!(!ledger.check_allowing_loss(&new).includes(abandoned));

    ledger.work(&new, 100);
    rewind_and_follow(&mut old, &new);
    ledger.work(&new, 100);
    old.catch_up(&new);
    ledger.check(&old);
}

/// `pg_rewind` copies only the pages that records name. A hint that reached the disk without one would
/// outlive the commit that it stands for (R6).
fn rewind_undoes_hints(checksums: bool) {
    let mut old = rewindable(server(checksums), checksums).set("autovacuum", "off").start();
    old.run("CREATE TABLE t AS SELECT id FROM generate_series(1, 2000) id");
    let new = old.standby();
    let all_rows = "SELECT id FROM t ORDER BY id";
    let before = old.connect().lines(all_rows);

    let mut undone = old.connect();
    undone.run("BEGIN; DELETE FROM t WHERE id % 500 = 1; INSERT INTO t VALUES (0)");
    restartpoint(&new, &old);
    new.promote();
    undone.run("COMMIT");
    assert_ne!(undone.lines(all_rows), before);
    old.stop();

    rewind_and_follow(&mut old, &new);
    assert_eq!(old.connect().lines(all_rows), before);
    old.promote();
    assert_eq!(old.connect().lines(all_rows), before);
    old.verify_tables();
}

/// No record names a page that is cut off and added again, so `pg_rewind` leaves it as zeros.
fn rewind_over_empty_pages(checksums: bool) {
    let mut old = rewindable(server(checksums), checksums).set("autovacuum", "off").start();
    old.run("CREATE TABLE t (id int, body text); ALTER TABLE t ALTER body SET STORAGE plain");
    let fill = |count: u32| {
        format!("INSERT INTO t SELECT id, repeat('x', 5000) FROM generate_series(1, {count}) id")
    };
    old.run(&format!("{}; DELETE FROM t WHERE id > 1", fill(40)));
    old.run("VACUUM (TRUNCATE off) t");
    let file = old.relation_path("t");
    let new = old.standby();
    restartpoint(&new, &old);
    new.promote();

    old.run("VACUUM t");
    assert_eq!(old.value::<i64>("SELECT pg_relation_size('t')"), PAGE_SIZE as i64);
    old.stop();
    // As a load that adds pages ahead of need leaves the file.
    File::options().write(true).open(file).and_then(|file| file.set_len(40 * PAGE_SIZE as u64)).unwrap();
    new.run(&fill(30));

    rewind_and_follow(&mut old, &new);
    let all_rows = "SELECT ctid, id, md5(body) FROM t ORDER BY ctid";
    assert_eq!(old.connect().lines(all_rows), new.connect().lines(all_rows));
    // Each page's first row initialised it, so redo has made up no page.
    assert!(!old.log().contains("is missing"), "{}", old.log());

    // The map came from the other server, and still says that the pages of zeros are all-visible.
    old.promote();
    let mut client = old.connect();
    client.run("CREATE INDEX ON t (id)");
    client.run(&format!("BEGIN; {}; ROLLBACK", fill(9)));
    assert_eq!(
        client.lines("SET enable_seqscan = off; SET enable_bitmapscan = off; SELECT count(id) FROM t"),
        ["31"]
    );
    old.verify_tables();
}

/// From PostgreSQL 16 on, `COPY` adds pages ahead of need, which no record names until they get a row.
#[test]
fn rewind_after_copy_has_added_pages_ahead() {
    let mut old = rewindable(server(true), true).set("autovacuum", "off").start();
    let copy = |rows: u32| format!("COPY t FROM PROGRAM 'seq {rows}'");
    old.run(&format!("CREATE TABLE t (id int); {}", copy(20_000)));
    let new = old.standby();
    restartpoint(&new, &old);
    new.promote();
    old.run("VACUUM t");
    old.run(&copy(30_000));
    old.stop();
    new.run("VACUUM (TRUNCATE off) t");
    new.run("INSERT INTO t SELECT generate_series(1, 40000)");

    rewind_and_follow(&mut old, &new);
    assert_eq!(old.value::<i64>("SELECT count(*) FROM t"), 60_000);
    old.verify_tables();
}

fn rewindable(builder: Builder, checksums: bool) -> Builder {
    builder.set("wal_log_hints", if checksums { "off" } else { "on" }).set("wal_keep_size", "1GB")
}

fn rewind_and_follow(old: &mut Cluster, new: &Cluster) {
    // Until this, the control file of the new primary does not show its timeline.
    new.run("CHECKPOINT");
    old.tool("pg_rewind")
        .args(["--no-sync", "--source-server", &new.conninfo(), "--target-pgdata"])
        .arg(old.data_dir())
        .run();
    old.follow(new);
    old.start();
    old.catch_up(new);
}

fn control_data(cluster: &Cluster, field: &str) -> String {
    let report = cluster.tool("pg_controldata").run();
    report.lines().find(|line| line.contains(field)).expect("pg_controldata prints the field").to_owned()
}
