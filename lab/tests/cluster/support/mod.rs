//! What the cluster tests share.

mod disk;
mod ledger;
mod load;
mod transaction;

pub use disk::{Disk, SavedControlFile, edit_page};
pub use ledger::Ledger;
pub use load::Load;

use lab::{Builder, Cluster};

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
    server(checksums).set("shared_buffers", "1MB").set("wal_buffers", "1MB")
}

/// Makes the standby start its next recovery from here. It has no checkpoints but the primary's.
pub fn restartpoint(standby: &Cluster, primary: &Cluster) {
    primary.run("CHECKPOINT");
    standby.catch_up(primary);
    standby.run("CHECKPOINT");
}
