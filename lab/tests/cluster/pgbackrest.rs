//! Backup and restore with pgBackRest, which reads pages itself and checks their checksums.

use lab::{Cluster, Run};

use crate::support::{Ledger, Load, cramped_server};

with_and_without_checksums!(
    #[ignore = "needs a pgBackRest that knows this major"]
    full_and_incremental
);

fn full_and_incremental(checksums: bool) {
    let mut primary = cramped_server(checksums).start();
    let dir = primary.dir().display().to_string();
    let config = primary.write_file(
        "pgbackrest.conf",
        format!(
            "[global]
repo1-path={dir}/repository
repo1-bundle=y
repo1-retention-full=1
lock-path={dir}/locks
spool-path={dir}/spool
log-level-file=off
log-level-stderr=off
compress-type=lz4
start-fast=y

[lab]
pg1-path={dir}/data
pg1-socket-path={dir}
pg1-user=postgres
"
        ),
    );
    let options = [format!("--config={}", config.display()), "--stanza=lab".to_owned()];
    let pgbackrest = |cluster: &Cluster, args: &[&str]| {
        let warnings = cluster.command("pgbackrest").args(&options).args(args).run();
        // pgBackRest says this of a file that grew within the second in which the last backup listed it.
        let others = warnings.replace("enabling delta checksum", "");
        assert!(!others.contains("checksum") && !others.contains("page misalignment"), "{warnings}");
    };
    pgbackrest(&primary, &["stanza-create"]);
    primary.set("archive_mode", "on");
    primary.set("archive_command", &format!("pgbackrest {} archive-push %p", options.join(" ")));
    primary.restart();
    let ledger = Ledger::create(&primary);

    let load = Load::start(&ledger, &primary);
    pgbackrest(&primary, &["backup", "--type=full"]);
    load.advance(100);
    pgbackrest(&primary, &["backup", "--type=incr"]);
    load.advance(100);
    load.stop();
    primary.archive_wal();

    let mut restored = Cluster::empty(primary.install().clone());
    let target = format!("--pg1-path={}", restored.data_dir().display());
    pgbackrest(&restored, &["restore", "--archive-mode=off", &target]);
    restored.start();
    restored.wait_for_query("SELECT NOT pg_is_in_recovery()");
    ledger.check(&restored);
}
