//! A primary that crashes with torn or lost pages recovers exactly what was committed.

use std::fs;

use lab::{Builder, Cluster, Run, Sql, wait_until};

use crate::support::{Disk, Ledger, Load, cramped_server};

with_and_without_checksums!(
    torn_pages,
    torn_pages_across_truncation,
    torn_pages_across_compaction,
    killed_again_during_recovery,
    power_loss,
    power_loss_with_asynchronous_commit,
    full_page_writes_off,
    wal_level_minimal,
    settings_changed_mid_run,
);

fn start(builder: Builder) -> (Cluster, Ledger) {
    let cluster = builder.start();
    let ledger = Ledger::create(&cluster);
    (cluster, ledger)
}

/// Checkpoints under load, copies the files a few times with `meanwhile` in between, and kills the server.
pub fn crash_under_load(cluster: &mut Cluster, ledger: &Ledger, mut meanwhile: impl FnMut(&Cluster)) -> Disk {
    let load = Load::start(ledger, cluster);
    load.advance(50);
    cluster.run("CHECKPOINT");
    let mut disk = Disk::watch(ledger, cluster);
    for _ in 0..4 {
        meanwhile(cluster);
        load.advance(80);
        disk.copy(cluster);
    }
    load.crash(cluster);
    disk
}

/// `LAB_CRASHES` sets how many times.
fn survive_torn_pages(cluster: &mut Cluster, ledger: &Ledger, mut meanwhile: impl FnMut(&Cluster)) {
    for _ in 0..lab::env_or("LAB_CRASHES", 2) {
        crash_under_load(cluster, ledger, &mut meanwhile).tear(cluster);
        cluster.start();
        ledger.check(cluster);
    }
}

fn torn_pages(checksums: bool) {
    let (mut cluster, ledger) = start(cramped_server(checksums));
    survive_torn_pages(&mut cluster, &ledger, |_| {});
}

/// Replay meets records for pages that are no longer in the file, and old sectors where they came back.
fn torn_pages_across_truncation(checksums: bool) {
    let (mut cluster, ledger) = start(cramped_server(checksums).set("autovacuum", "off"));
    let mut client = cluster.connect();
    client.run("INSERT INTO ledger SELECT id, 0, 0, repeat('x', 200) FROM generate_series(-4000, -1) id");
    client.run("CHECKPOINT");
    let mut disk = Disk::watch(&ledger, &cluster);
    for change in ["UPDATE ledger SET counter = 1", "UPDATE ledger SET counter = 2", "DELETE FROM ledger"] {
        client.run(&format!("{change} WHERE id < 0"));
        disk.copy(&cluster);
    }
    let size_before: i64 = client.value("SELECT pg_relation_size('ledger')");
    client.run("VACUUM ledger");
    assert!(client.value::<i64>("SELECT pg_relation_size('ledger')") < size_before, "nothing was truncated");

    let load = Load::start(&ledger, &cluster);
    load.advance(300);
    load.crash(&mut cluster);
    disk.tear(&cluster);
    cluster.start();
    ledger.check(&cluster);
}

/// Joining holes moves rows that no record since the checkpoint has written, so it must log them (R4).
fn torn_pages_across_compaction(checksums: bool) {
    let (mut cluster, ledger) = start(cramped_server(checksums).set("autovacuum", "off"));
    let mut client = cluster.connect();
    client.run(
        "INSERT INTO ledger SELECT id, 0, 0, rpad(id::text, 300 + id % 2 * 60, md5(id::text))
         FROM generate_series(-800, -1) id",
    );
    client.run("CHECKPOINT");
    let mut disk = Disk::watch(&ledger, &cluster);
    // The holes that the narrow rows leave are too small for wider ones.
    client.run("DELETE FROM ledger WHERE id % 2 = -1");
    client.run("VACUUM ledger");
    client.run(
        "INSERT INTO ledger SELECT id, 0, 0, rpad(id::text, 900, md5(id::text)) FROM generate_series(-900, -801) id",
    );
    assert!(client.value::<bool>("SELECT count > 10 FROM wal_delta_stats WHERE name = 'compacted'"));
    for _ in 0..2 {
        client.run("UPDATE ledger SET counter = counter + 1 WHERE id < 0 AND id % 8 = 0");
        disk.copy(&cluster);
    }
    let moved_rows = "SELECT * FROM ledger WHERE id < 0 ORDER BY id";
    let committed = client.lines(moved_rows);

    let load = Load::start(&ledger, &cluster);
    load.advance(100);
    load.crash(&mut cluster);
    disk.tear(&cluster);
    cluster.start();
    assert_eq!(cluster.connect().lines(moved_rows), committed);
    cluster.run("DELETE FROM ledger WHERE id < 0");
    ledger.check(&cluster);
}

fn killed_again_during_recovery(checksums: bool) {
    let (mut cluster, ledger) = start(cramped_server(checksums));
    let mut last_segment = String::new();
    let mut disk = crash_under_load(&mut cluster, &ledger, |cluster| {
        cluster.run("SELECT pg_switch_wal()");
        last_segment = cluster.value(&format!("SELECT pg_walfile_name('{}')", cluster.flush_wal()));
    });
    disk.tear(&cluster);

    // Opening a named pipe blocks, so recovery cannot get past this segment before it is killed.
    let segment = cluster.data_dir().join("pg_wal").join(last_segment);
    let set_aside = cluster.dir().join("segment");
    fs::rename(&segment, &set_aside).expect("the segment exists");
    cluster.command("mkfifo").arg(&segment).run();
    for _ in 0..2 {
        cluster.launch();
        wait_until("recovery to write pages", || disk.has_changed(&cluster) || !cluster.is_running());
        cluster.kill();
        disk.tear(&cluster);
    }
    fs::rename(&set_aside, &segment).expect("the segment goes back");
    cluster.start();
    ledger.check(&cluster);
}

fn power_loss(checksums: bool) {
    let (mut cluster, ledger) = start(cramped_server(checksums));
    for _ in 0..2 {
        lose_power(&mut cluster, &ledger);
        ledger.check(&cluster);
    }
}

/// The last commits may vanish, as on heap, but each wholly, and none that a flush has covered.
fn power_loss_with_asynchronous_commit(checksums: bool) {
    let builder = cramped_server(checksums).set("synchronous_commit", "off").set("wal_writer_delay", "10s");
    let (mut cluster, ledger) = start(builder);
    for _ in 0..2 {
        let before_checkpoint = ledger.confirmed();
        lose_power(&mut cluster, &ledger);
        assert!(ledger.check_allowing_loss(&cluster).includes(before_checkpoint));
    }
}

fn lose_power(cluster: &mut Cluster, ledger: &Ledger) {
    // Rows that are rolled back make the files longer than at the checkpoint, whatever room they had.
    let mut disk = crash_under_load(cluster, ledger, |cluster| {
        cluster.run(
            "BEGIN;
             INSERT INTO ledger SELECT -id - 1, tag, counter, note, document FROM ledger WHERE id < 1000;
             ROLLBACK",
        );
    });
    disk.lose_all_writes(cluster);
    cluster.start();
}

/// Only the ledger is torn: heap tables and indexes would not survive it under this setting.
fn full_page_writes_off(checksums: bool) {
    let (mut cluster, ledger) = start(cramped_server(checksums).set("full_page_writes", "off"));
    survive_torn_pages(&mut cluster, &ledger, |_| {});
}

fn wal_level_minimal(checksums: bool) {
    let builder = cramped_server(checksums).set("wal_level", "minimal").set("max_wal_senders", "0");
    let (mut cluster, ledger) = start(builder.set("wal_skip_threshold", "0").set("autovacuum", "off"));
    survive_torn_pages(&mut cluster, &ledger, |_| {});

    // These rows are newer than the checkpoint but in no record, so they must not be a delta's source (R2).
    cluster.run("CHECKPOINT");
    ledger.work(&cluster, 10);
    cluster.run(
        "CREATE TEMPORARY TABLE kept USING heap AS TABLE ledger;
         TRUNCATE ledger;
         INSERT INTO ledger TABLE kept",
    );
    let mut disk = Disk::watch(&ledger, &cluster);
    let load = Load::start(&ledger, &cluster);
    load.advance(400);
    load.crash(&mut cluster);
    disk.tear(&cluster);
    cluster.start();
    ledger.check(&cluster);
}

fn settings_changed_mid_run(checksums: bool) {
    let (mut cluster, ledger) = start(cramped_server(checksums));
    let mut settings = ["wal_delta.page_images", "wal_delta.deltas", "wal_delta.toast_patches"]
        .map(|name| (name, name != "wal_delta.page_images"));
    let mut rng = ledger.rng();
    survive_torn_pages(&mut cluster, &ledger, |cluster| {
        for (name, on) in &mut settings {
            *on ^= rng.usize(..4) > 0;
            cluster.set(name, &on.to_string());
        }
        cluster.reload();
    });
}
