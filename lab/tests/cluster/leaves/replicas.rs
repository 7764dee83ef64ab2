//! Skeletons on standbys and in backups, and across a promotion and a rewind.

use lab::{Run, Sql};

use super::hive;
use crate::support::{SavedControlFile, cramped_server, restartpoint, server};

with_and_without_checksums!(torn_backup_then_standby_then_primary);

/// The standby compares each page with the primary's after every record. So does the primary's own recovery,
/// which meets leaves that it cannot prove.
#[test]
fn equal_under_consistency_checking() {
    let mut primary = hive::create(server(true));
    primary.set("wal_consistency_checking", "btree, wal_delta");
    primary.restart();
    let standby = primary.standby();
    let control_file = SavedControlFile::save(&primary);
    let mut swarm = hive::swarm(&primary);
    for _ in 0..3 {
        swarm.advance(&primary, 200);
        hive::ebb_or_flow(&primary);
        primary.run("CHECKPOINT");
    }
    swarm.stop(&primary);
    hive::assert_all_logged(&primary);
    standby.catch_up(&primary);
    hive::check(&standby);

    primary.kill();
    control_file.put_back(&primary);
    primary.start();
    hive::check(&primary);
}

/// One copy's whole life, since each step relies on the marks and bytes that the one before left.
fn torn_backup_then_standby_then_primary(checksums: bool) {
    let mut old = hive::create(cramped_server(checksums).set("wal_log_hints", "on"));
    let mut swarm = hive::swarm(&old);

    // Each sector of a backup may be from any moment while it ran.
    let mut backup = old.connect();
    backup.run("SELECT pg_backup_start('torn', fast => true)");
    let mut new = old.base_backup(&["--wal-method=none"]);
    let mut disk = hive::watch(&old);
    for _ in 0..2 {
        swarm.advance(&old, 100);
        hive::ebb_or_flow(&old);
        disk.copy(&old);
    }
    let label: String = backup.value("SELECT labelfile FROM pg_backup_stop(wait_for_archive => false)");
    new.write_file("data/backup_label", label);
    disk.tear(&new);
    new.follow(&old);
    new.start();

    // The standby crashes.
    restartpoint(&new, &old);
    let mut disk = hive::watch(&new);
    for _ in 0..2 {
        swarm.advance(&old, 100);
        hive::ebb_or_flow(&old);
        new.catch_up(&old);
        disk.copy(&new);
    }
    new.kill();
    disk.tear(&new);
    new.start();
    swarm.stop(&old);
    new.catch_up(&old);
    hive::check(&new);

    // It is promoted while the old primary goes on, which is then rewound.
    let mut swarm = hive::swarm(&old);
    swarm.advance(&old, 100);
    new.promote();
    swarm.advance(&old, 100);
    hive::assert_all_logged(&old);
    old.kill();
    drop(swarm);
    let mut swarm = hive::swarm(&new);
    hive::ebb_or_flow(&new);
    new.run("CHECKPOINT");
    swarm.advance(&new, 100);
    let source = ["--no-sync", "--source-server", &new.conninfo(), "--target-pgdata"];
    old.tool("pg_rewind").args(source).arg(old.data_dir()).run();
    old.follow(&new);
    old.start();
    swarm.stop(&new);
    old.catch_up(&new);
    hive::check(&old);
    hive::check(&new);
}
