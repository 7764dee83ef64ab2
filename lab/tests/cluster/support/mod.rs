//! What the cluster tests share.

mod disk;
mod ledger;
mod load;
mod pause;
mod transaction;

pub use disk::{Disk, SavedControlFile, edit_page};
pub use ledger::Ledger;
pub use load::Load;
pub use pause::run_across_checkpoint;

use std::io::Write;

use lab::{Builder, Cluster, Install};

pub const PAGE_SIZE: usize = 8192;

/// A server that checkpoints only when a test says so, and whose new tables use the method under test.
pub fn server(checksums: bool) -> Builder {
    Cluster::builder()
        .checksums(checksums)
        .set("default_table_access_method", &lab::access_method())
        .set("checkpoint_timeout", "1d")
        .set("deadlock_timeout", "50ms")
        .set("autovacuum_naptime", "1s")
}

/// A [`server`] with far less cache than the [`Ledger`] needs, so that pages reach the disk all the time.
pub fn cramped_server(checksums: bool) -> Builder {
    server(checksums)
        .set("shared_buffers", "1MB")
        .set("wal_buffers", "1MB")
        .set("bgwriter_lru_maxpages", "100")
}

/// Makes the standby start its next recovery from here. It has no checkpoints but the primary's.
pub fn restartpoint(standby: &Cluster, primary: &Cluster) {
    primary.run("CHECKPOINT");
    standby.catch_up(primary);
    standby.run("CHECKPOINT");
}

/// Whether a third party's library can be tested. `scripts/setup` installs it for Debian's servers.
pub fn has_library(name: &str) -> bool {
    let Install { major, pkglibdir, .. } = Install::from_env();
    let found = pkglibdir.join(format!("{name}.so")).exists();
    assert!(
        found || !pkglibdir.ends_with(format!("usr/lib/postgresql/{major}/lib")),
        "{name} is not installed"
    );
    if !found {
        eprintln!("skipped: this installation has no {name}");
    }
    found
}

/// The first installation to upgrade from whose major is `since` or later.
pub fn older_install(since: u32) -> Option<Install> {
    let found = Install::older().into_iter().find(|install| install.major >= since);
    if found.is_none() {
        // The test harness would hide the output of `eprintln!`.
        let note = format!("skipped pg_upgrade: LAB_OLD_PG_CONFIG lists no older stage of {since} or later");
        writeln!(std::io::stderr(), "{note}").expect("standard error is open");
    }
    found
}
