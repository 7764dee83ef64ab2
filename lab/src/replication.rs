//! Backups, archives, standbys and upgrades.

use std::path::PathBuf;
use std::process::Command;

use postgres::types::PgLsn;

use crate::{Cluster, Run, Sql};

impl Cluster {
    /// A stopped cluster made by `pg_basebackup` with a fast checkpoint and these further arguments.
    /// It has this cluster's settings, except that it does not archive.
    pub fn base_backup(&self, args: &[&str]) -> Cluster {
        let backup = Cluster::empty(self.install().clone());
        let mut pg_basebackup = self.tool("pg_basebackup");
        pg_basebackup.args(["--checkpoint=fast", "--no-sync", "--pgdata"]).arg(backup.data_dir());
        pg_basebackup.args(args).run();
        backup.set("archive_mode", "off");
        backup
    }

    /// A copy of this stopped or killed cluster, file for file.
    pub fn copy(&self) -> Cluster {
        let copy = Cluster::empty(self.install().clone());
        Command::new("cp").args(["-R", "-L", "-p"]).arg(self.data_dir()).arg(copy.data_dir()).run();
        copy
    }

    /// A `pg_upgrade` command that fills this new cluster from `old`. Both must be stopped.
    pub fn pg_upgrade(&self, old: &Cluster) -> Command {
        let mut command = self.tool("pg_upgrade");
        command.arg("--old-bindir").arg(&old.install().bindir).arg("--old-datadir").arg(old.data_dir());
        command.arg("--new-datadir").arg(self.data_dir()).arg("--socketdir").arg(self.dir()).arg("--no-sync");
        command
    }

    /// A running hot standby that streams from this cluster.
    pub fn standby(&self) -> Cluster {
        let mut standby = self.base_backup(&[]);
        standby.follow(self);
        standby.start();
        standby
    }

    /// Makes this stopped cluster a standby of the running `upstream`, which from now on keeps its WAL.
    pub fn follow(&self, upstream: &Cluster) {
        upstream.set("wal_keep_size", "10GB");
        upstream.reload();
        self.set("primary_conninfo", &upstream.conninfo());
        self.write_file("data/standby.signal", "");
    }

    /// Ends recovery and waits until the server takes writes.
    #[track_caller]
    pub fn promote(&self) {
        self.run("SELECT pg_promote(wait => false)");
        self.wait_for_query("SELECT NOT pg_is_in_recovery()");
    }

    /// Where the next WAL record will go. Subtract two, as `u64`, for the WAL written between them.
    pub fn insert_lsn(&self) -> PgLsn {
        self.value("SELECT pg_current_wal_insert_lsn()")
    }

    /// Flushes all WAL written so far, by committing after it, and returns where the flushed WAL ends.
    pub fn flush_wal(&self) -> PgLsn {
        let mut client = self.connect();
        client.run("SET synchronous_commit = local");
        // The end of a record, which replay reports exactly; the insert position can be past a page header.
        client.value("SELECT pg_logical_emit_message(true, 'lab', '')")
    }

    /// Waits until this standby has replayed all that `primary` has written so far.
    #[track_caller]
    pub fn catch_up(&self, primary: &Cluster) {
        self.wait_for_replay(primary.flush_wal());
    }

    /// Waits until this standby has replayed up to `lsn`.
    #[track_caller]
    pub fn wait_for_replay(&self, lsn: PgLsn) {
        self.wait_for_query(&format!("SELECT pg_last_wal_replay_lsn() >= '{lsn}'"));
    }

    /// Restarts this cluster with WAL archiving to a directory of its own.
    pub fn start_archiving(&mut self) {
        let archive = self.create_dir(self.archive_dir());
        self.set("archive_mode", "on");
        self.set("archive_command", &format!("cp %p {0}/part && mv {0}/part {0}/%f", archive.display()));
        self.restart();
    }

    /// Ends the current WAL segment and waits until it has been archived.
    #[track_caller]
    pub fn archive_wal(&self) {
        self.flush_wal();
        let segment: String = self.value("SELECT pg_walfile_name(pg_switch_wal() - 1)");
        self.wait_for_query(&format!("SELECT last_archived_wal >= '{segment}' FROM pg_stat_archiver"));
    }

    /// Makes this stopped backup recover from the archive of `source` at its next start, and then promote
    /// itself. [`set`](Self::set) a `recovery_target_*` to stop early.
    pub fn restore_from(&self, source: &Cluster) {
        self.set("restore_command", &format!("cp {}/%f %p", source.archive_dir().display()));
        self.set("recovery_target_action", "promote");
        self.write_file("data/recovery.signal", "");
    }

    fn archive_dir(&self) -> PathBuf {
        self.dir().join("archive")
    }
}
