//! What the cluster tests share.

mod disk;
mod ledger;
mod load;
mod pause;
mod transaction;

pub use disk::{Disk, SavedControlFile, edit_page, row_at};
pub use ledger::Ledger;
pub use load::Load;
pub use pause::{Pause, run_across_checkpoint};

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

/// The first installation to upgrade from whose major is `since` or later.
pub fn older_install(since: u32) -> Install {
    Install::older().into_iter().find(|install| install.major >= since).expect("LAB_OLD_PG_CONFIG lists one")
}
