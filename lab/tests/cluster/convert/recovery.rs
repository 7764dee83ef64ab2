//! Crashes, standbys and backups across conversions under load.

use std::thread;

use lab::{Cluster, Sql};

use super::{adopted_pages, bare_leaves, call, check, convert, method_of, start};
use crate::support::{Disk, Ledger, Load, Pause, cramped_server, restartpoint};

with_and_without_checksums!(
    crash_paused_while_patches_go,
    crash_paused_while_pages_go_or_at_the_switch,
    torn_crash_after_in_out_and_in,
    standby_follows_and_crashes,
    restore_from_before_both,
    crash_after_heap_has_moved_entries_on_leaves_that_were_bare,
    torn_crash_with_the_largest_rows,
);

const THERE_AND_BACK: [&str; 4] = ["wal_delta", "heap", "wal_delta", "heap"];

fn heap_ledger(checksums: bool) -> (Cluster, Ledger) {
    // A conversion would wait for autovacuum to yield.
    let cluster = start(cramped_server(checksums).set("autovacuum", "off"));
    let ledger = Ledger::create(&cluster);
    (cluster, ledger)
}

/// Tears all that was written since a checkpoint shortly before the conversion, which must then be undone.
fn crash_at(cluster: &mut Cluster, ledger: &Ledger, method: &str, point: &str) {
    let before = method_of(cluster, "ledger");
    let load = Load::start_without_vacuum(ledger, cluster);
    cluster.run("CHECKPOINT");
    let mut disk = Disk::watch(ledger, cluster);
    load.advance(100);
    disk.copy(cluster);
    let mut client = cluster.connect();
    thread::scope(|scope| {
        let pause = Pause::at(cluster, point);
        pause.wait_for(&scope.spawn(move || client.batch_execute(&call("ledger", method))));
        if point != "convert_switching" {
            disk.copy(cluster);
            load.advance(40);
        }
        cluster.flush_wal();
        load.crash(cluster);
    });
    disk.tear(cluster);
    cluster.start();
    assert_eq!(method_of(cluster, "ledger"), before, "after {point}");
    check(ledger, cluster);
}

fn crash_on_the_way_out(cluster: &mut Cluster, ledger: &Ledger, points: &[&str]) {
    convert(cluster, "ledger", "wal_delta");
    points.iter().for_each(|point| crash_at(cluster, ledger, "heap", point));
    convert(cluster, "ledger", "heap");
    check(ledger, cluster);
}

fn crash_paused_while_patches_go(checksums: bool) {
    let (mut cluster, ledger) = heap_ledger(checksums);
    let points =
        ["convert_leaving", "convert_storing_plain", "convert_stored_plain", "convert_patches_removed"];
    crash_on_the_way_out(&mut cluster, &ledger, &points);
}

fn crash_paused_while_pages_go_or_at_the_switch(checksums: bool) {
    let (mut cluster, ledger) = heap_ledger(checksums);
    crash_at(&mut cluster, &ledger, "wal_delta", "convert_switching");
    crash_on_the_way_out(
        &mut cluster,
        &ledger,
        &["convert_releasing", "convert_pages_released", "convert_switching"],
    );
}

/// Replay crosses one switch, then two, then three, on sectors from before, between and after them.
fn torn_crash_after_in_out_and_in(checksums: bool) {
    let (mut cluster, ledger) = heap_ledger(checksums);
    let mut methods = THERE_AND_BACK.into_iter().cycle();
    for switches in 1..=3 {
        let load = Load::start(&ledger, &cluster);
        cluster.run("CHECKPOINT");
        let mut disk = Disk::watch(&ledger, &cluster);
        for method in methods.by_ref().take(switches) {
            load.advance(60);
            disk.copy(&cluster);
            convert(&cluster, "ledger", method);
            disk.copy(&cluster);
        }
        load.advance(60);
        load.crash(&mut cluster);
        disk.tear(&cluster);
        cluster.start();
        check(&ledger, &cluster);
    }
}

/// The standby compares each page with the primary's, after heap's records and after ours.
fn standby_follows_and_crashes(checksums: bool) {
    let (primary, ledger) = heap_ledger(checksums);
    primary.set("wal_consistency_checking", "heap,heap2,wal_delta");
    let mut standby = primary.standby();
    restartpoint(&standby, &primary);
    let mut disk = Disk::watch(&ledger, &standby);
    // Nothing freezes: heap's own check fails where a frozen row with a combined command ID is locked.
    let load = Load::start_without_vacuum(&ledger, &primary);
    for method in THERE_AND_BACK {
        convert(&primary, "ledger", method);
        for _ in 0..2 {
            load.advance(50);
            // From PostgreSQL 16 on, heap's vacuum freezes unasked.
            if method == "wal_delta" {
                primary.run("VACUUM (TRUNCATE off) ledger");
            }
        }
        standby.catch_up(&primary);
        disk.copy(&standby);
        assert_eq!(adopted_pages(&standby, "ledger") > 0, method == "wal_delta");
        ledger.try_compare(&mut standby.connect()).expect("the standby can be read");
    }
    load.stop();
    standby.kill();
    disk.tear(&standby);
    standby.start();
    standby.catch_up(&primary);
    check(&ledger, &standby);
    standby.promote();
    ledger.work(&standby, 40);
    check(&ledger, &standby);
}

fn restore_from_before_both(checksums: bool) {
    let (mut primary, ledger) = heap_ledger(checksums);
    primary.start_archiving();
    let load = Load::start(&ledger, &primary);
    let mut restored = primary.base_backup(&[]);
    for method in &THERE_AND_BACK[..2] {
        convert(&primary, "ledger", method);
        load.advance(80);
        primary.run("CHECKPOINT");
        load.advance(80);
    }
    load.stop();
    primary.archive_wal();
    restored.restore_from(&primary);
    restored.start();
    restored.wait_for_query("SELECT NOT pg_is_in_recovery()");
    check(&ledger, &restored);

    restored.connect().run("DROP EXTENSION wal_delta");
    restored.set("shared_preload_libraries", "");
    restored.restart();
    ledger.work(&restored, 40);
    check(&ledger, &restored);
}

/// Pages go back and forth between the two forms as rows of heap's largest size come and go.
fn torn_crash_with_the_largest_rows(checksums: bool) {
    let mut cluster = start(cramped_server(checksums).set("autovacuum", "off"));
    let mut client = cluster.connect();
    client.run(
        "CREATE TABLE ledger (body text); ALTER TABLE ledger ALTER body SET STORAGE plain;
         INSERT INTO ledger SELECT rpad('', 8120 + n % 2 * 12, md5(n::text)) FROM generate_series(1, 200) n",
    );
    convert(&cluster, "ledger", "wal_delta");
    client.run("CHECKPOINT");
    let mut disk = Disk::watch_files(
        vec![client.value("SELECT pg_relation_filepath('ledger')")],
        fastrand::Rng::with_seed(lab::seed()),
        &cluster,
    );
    for _ in 0..3 {
        client.run("VACUUM (TRUNCATE off) ledger");
        client.run("UPDATE ledger SET body = rpad(substr(body, 2), 8120 + 8132 - length(body), 'x')");
        disk.copy(&cluster);
    }
    let contents = "SELECT length(body), md5(body) FROM ledger";
    let committed = client.lines(contents);
    cluster.kill();
    disk.tear(&cluster);
    cluster.start();
    assert_eq!(cluster.connect().lines(contents), committed);
    cluster.verify_tables();
}

/// Core's vacuum logs no image of a leaf that a skeleton has made warm (I7).
fn crash_after_heap_has_moved_entries_on_leaves_that_were_bare(checksums: bool) {
    let (mut cluster, ledger) = heap_ledger(checksums);
    convert(&cluster, "ledger", "wal_delta");
    cluster.run("CHECKPOINT");
    cluster.run(
        "BEGIN;
         INSERT INTO ledger SELECT -1, tag, counter, note, document FROM ledger WHERE id = 0;
         ROLLBACK",
    );
    assert!(bare_leaves(&cluster, "ledger").iter().all(|&count| count > 0));
    convert(&cluster, "ledger", "heap");
    cluster.run("VACUUM (INDEX_CLEANUP on) ledger");
    ledger.work(&cluster, 100);
    cluster.kill();
    cluster.start();
    check(&ledger, &cluster);
}
