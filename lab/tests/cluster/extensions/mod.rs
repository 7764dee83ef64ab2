//! Other extensions, which may take every table for a heap.

mod calls;
mod loaders;
mod pg_cron;
mod pglogical;
mod scripts;

use lab::Cluster;

/// Has the page written without a checkpoint, and crashes. On a page from before the checkpoint, heap's redo
/// then skips its records, and wal_delta's does not.
fn evict_and_crash(cluster: &mut Cluster) {
    cluster.run(
        "CREATE UNLOGGED TABLE ballast (filler text) USING heap;
         INSERT INTO ballast SELECT repeat('x', 1500) FROM generate_series(1, 5000)",
    );
    cluster.kill();
    cluster.start();
}
