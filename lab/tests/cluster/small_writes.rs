//! A server with `wal_delta_writes.so` preloaded writes less WAL, and loses none.
//!
//! `LAB_SMALL_WRITES=1` runs every other test with the library too.

use std::fs;

use lab::{Builder, Cluster, Sql};

use crate::crash::crash_under_load;
use crate::support::{Ledger, Load, PAGE_SIZE, cramped_server, server};

const COMMITS: u64 = 500;

/// Short segments, so that the tests pass through their creation and recycling.
fn start_preloaded(builder: Builder) -> Cluster {
    let mut cluster = builder.initdb_arg("--wal-segsize=1").set("min_wal_size", "8MB").start();
    cluster.set_small_writes(true);
    cluster.restart();
    cluster
}

/// What a process has passed to `write` and its kin.
fn bytes_written_by(pid: i32) -> u64 {
    let counters = fs::read_to_string(format!("/proc/{pid}/io")).expect("the process's I/O counters");
    counters.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).expect("a wchar line")
}

/// How many WAL pages a backend writes for each small commit.
fn pages_per_commit(cluster: &Cluster) -> f64 {
    let mut client = cluster.connect();
    let pid = client.value("SELECT pg_backend_pid()");
    let before = bytes_written_by(pid);
    (0..COMMITS).for_each(|_| client.run("SELECT pg_logical_emit_message(true, 'lab', 'a small commit')"));
    (bytes_written_by(pid) - before) as f64 / COMMITS as f64 / PAGE_SIZE as f64
}

/// Nothing but the committing backend writes WAL.
fn quiet_server() -> Builder {
    Cluster::builder().set("autovacuum", "off").set("wal_writer_delay", "10s").set("fsync", "on")
}

#[test]
fn a_small_commit_writes_half_a_page() {
    let mut cluster = start_preloaded(quiet_server());
    let with_library = pages_per_commit(&cluster);
    cluster.set_small_writes(false);
    cluster.restart();
    let without = pages_per_commit(&cluster);
    assert!((0.45..0.6).contains(&with_library) && without > 0.95, "{with_library} and {without} pages");
}

#[test]
fn synchronous_descriptors_get_whole_pages() {
    let cluster = start_preloaded(quiet_server());
    for (method, trimmed) in
        [("open_datasync", false), ("fdatasync", true), ("open_sync", false), ("fsync", true)]
    {
        cluster.set("wal_sync_method", method);
        cluster.reload();
        let pages = pages_per_commit(&cluster);
        assert_eq!(pages < 0.95, trimmed, "{method}: {pages} pages");
    }
}

#[test]
fn crashes_lose_nothing() {
    let mut cluster = start_preloaded(cramped_server(true));
    let ledger = Ledger::create(&cluster);
    for _ in 0..3 {
        let switch_segment = |cluster: &Cluster| cluster.run("SELECT pg_switch_wal()");
        crash_under_load(&mut cluster, &ledger, switch_segment).tear(&cluster);
        cluster.start();
        ledger.check(&cluster);
    }
}

#[test]
fn a_standby_stays_equal_and_takes_over() {
    let mut primary = start_preloaded(server(true));
    let ledger = Ledger::create(&primary);
    let mut standby = primary.base_backup(&[]);
    standby.set_small_writes(true);
    standby.follow(&primary);
    standby.start();

    let load = Load::start(&ledger, &primary);
    load.advance(150);
    standby.kill();
    standby.start();
    load.advance(150);
    load.stop();
    standby.catch_up(&primary);
    ledger.check(&standby);

    primary.kill();
    standby.promote();
    ledger.work(&standby, 100);
    standby.kill();
    standby.start();
    ledger.check(&standby);
}

/// This is why the library leaves the WAL receiver alone.
#[test]
fn the_receiver_writes_each_byte_once() {
    let primary = quiet_server().start();
    let standby = primary.standby();
    let start = primary.flush_wal();
    standby.wait_for_replay(start);
    let receiver = standby.value("SELECT pid FROM pg_stat_wal_receiver");
    let before = bytes_written_by(receiver);

    pages_per_commit(&primary);
    standby.catch_up(&primary);
    let written = bytes_written_by(receiver) - before;
    let sent = u64::from(primary.insert_lsn()) - u64::from(start);
    assert!((sent / 2..=sent).contains(&written), "{written} bytes written for {sent} of WAL");
}
