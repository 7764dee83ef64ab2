//! Base backups, whose pages are each from a different moment, restore to exactly what was committed.

use std::thread;

use lab::{Cluster, Run, Sql};

use crate::support::{Disk, Ledger, Load, cramped_server, server};

with_and_without_checksums!(
    slow_backup_of_primary,
    slow_backup_of_standby,
    #[ignore = "needs PostgreSQL 17 or later"]
    incremental_backup
);

fn slow_backup_of_primary(checksums: bool) {
    let mut primary = cramped_server(checksums).start();
    primary.start_archiving();
    let ledger = Ledger::create(&primary);
    recover_to_a_point_in_time(&ledger, &primary, &primary);
}

fn slow_backup_of_standby(checksums: bool) {
    let mut primary = cramped_server(checksums).start();
    primary.start_archiving();
    let ledger = Ledger::create(&primary);
    recover_to_a_point_in_time(&ledger, &primary, &primary.standby());
}

fn recover_to_a_point_in_time(ledger: &Ledger, primary: &Cluster, source: &Cluster) {
    let load = Load::start(ledger, primary);
    let mut restored = torn_backup(ledger, source);
    load.advance(50);
    let at_least = ledger.confirmed();
    primary.run("SELECT pg_create_restore_point('target')");
    let at_most = ledger.sent();
    load.advance(50);
    load.stop();
    primary.archive_wal();

    // A standby's backup brings the standby's signal file, which would outrank ours.
    std::fs::remove_file(restored.data_dir().join("standby.signal")).ok();
    restored.restore_from(primary);
    restored.set("primary_conninfo", "");
    restored.set("recovery_target_name", "target");
    restored.start();
    restored.wait_for_query("SELECT NOT pg_is_in_recovery()");
    let found = ledger.check_allowing_loss(&restored);
    assert!(found.includes(at_least) && at_most.includes(found), "{at_least:?} <= {found:?} <= {at_most:?}");
    ledger.work(&restored, 50);
    ledger.check(&restored);
}

/// A throttled backup, with the ledger's sectors taken from any moments while it ran.
fn torn_backup(ledger: &Ledger, source: &Cluster) -> Cluster {
    let is_copying =
        "SELECT count(*) = 1 FROM pg_stat_progress_basebackup WHERE phase = 'streaming database files'";
    let mut client = source.connect();
    thread::scope(|scope| {
        let backup = scope.spawn(|| source.base_backup(&["--wal-method=none", "--max-rate=10M"]));
        lab::wait_until("the backup to begin", || client.value(is_copying));
        let mut disk = Disk::watch(ledger, source);
        // Only copies that were complete before the backup's end are ones that it could have read.
        let mut during_backup = None;
        while client.value(is_copying) {
            during_backup = Some(disk.clone());
            thread::sleep(std::time::Duration::from_millis(200));
            disk.copy(source);
        }
        let backup = backup.join().expect("the backup succeeds");
        during_backup.expect("a copy from during the backup").tear(&backup);
        backup
    })
}

/// An increment holds only the blocks that records name, so a map bit that is cleared without naming the
/// map's block would come back set, and index-only scans would return dead rows (R8).
fn incremental_backup(checksums: bool) {
    let primary = server(checksums).set("summarize_wal", "on").set("autovacuum", "off").start();
    let ledger = Ledger::create(&primary);
    let mut chain = vec![primary.base_backup(&[])];
    let mut add_increment = || {
        let manifest = chain.last().expect("the full backup").data_dir().join("backup_manifest");
        chain.push(primary.base_backup(&[&format!("--incremental={}", manifest.display())]));
    };

    let load = Load::start(&ledger, &primary);
    load.advance(200);
    add_increment();
    load.stop();
    primary.run("VACUUM FREEZE ledger");
    add_increment();
    let load = Load::start_without_vacuum(&ledger, &primary);
    load.advance(100);
    load.stop();
    add_increment();

    let mut combined = Cluster::empty(primary.install().clone());
    let mut pg_combinebackup = combined.tool("pg_combinebackup");
    pg_combinebackup.args(["--no-sync", "--output"]).arg(combined.data_dir());
    pg_combinebackup.args(chain.iter().map(Cluster::data_dir)).run();
    combined.start();
    ledger.check(&combined);
}
