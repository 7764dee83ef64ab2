//! A server that has the extension's files but does not preload its library.

use lab::Sql;

use crate::support::{Ledger, server};

with_and_without_checksums!(reads_work_and_writes_fail, restore_waits_for_the_library);

const LINE_TO_ADD: &str = "shared_preload_libraries";

#[test]
fn create_extension_warns() {
    let cluster = server(false).without_extension().start();
    cluster.run("CREATE EXTENSION wal_delta");
    let log = cluster.log();
    assert!(log.contains("WARNING") && log.contains(LINE_TO_ADD), "{log}");
}

fn reads_work_and_writes_fail(checksums: bool) {
    let mut cluster = server(checksums).set("autovacuum", "off").start();
    let ledger = Ledger::create(&cluster);
    // Leaves rows that a reader would like to hint and prune.
    ledger.work(&cluster, 200);
    cluster.set("shared_preload_libraries", "");
    cluster.restart();

    ledger.check(&cluster);
    let mut client = cluster.connect();
    for write in [
        "INSERT INTO ledger VALUES (-1)",
        "COPY ledger (id) FROM PROGRAM 'echo -1'",
        "UPDATE ledger SET counter = 0",
        "DELETE FROM ledger",
        "SELECT FROM ledger FOR UPDATE",
        "VACUUM ledger",
        "SELECT wal_delta_discard('ledger', 0)",
    ] {
        let error = client.error(write).to_string();
        assert!(error.contains(LINE_TO_ADD) && error.contains("wal_delta"), "{write}: {error}");
    }
    client.run("CREATE TEMPORARY TABLE scratch AS SELECT 1 AS id; UPDATE scratch SET id = 2");
    assert_eq!(client.lines("TABLE scratch"), ["2"]);

    // Recovery would stop at any record of the extension.
    cluster.flush_wal();
    cluster.kill();
    cluster.start();
    ledger.check(&cluster);
}

fn restore_waits_for_the_library(checksums: bool) {
    let mut primary = server(checksums).start();
    primary.start_archiving();
    let ledger = Ledger::create(&primary);
    let mut restored = primary.base_backup(&["--wal-method=none"]);
    ledger.work(&primary, 200);
    primary.archive_wal();

    restored.restore_from(&primary);
    restored.set("hot_standby", "off");
    restored.set("shared_preload_libraries", "");
    let log = restored.try_start().expect_err("replay cannot do without the library");
    assert!(log.contains("resource manager with ID 221 not registered"), "{log}");

    restored.set("shared_preload_libraries", "wal_delta");
    restored.start();
    ledger.check(&restored);
}
