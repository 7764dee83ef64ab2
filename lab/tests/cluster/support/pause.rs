//! Holding a backend at one of the checked build's pause points.

use std::{fs, thread};

use lab::{Cluster, wait_until};

/// Runs `statement`, and starts a checkpoint while it waits at `point`.
pub fn run_across_checkpoint(cluster: &Cluster, point: &str, statement: &str) {
    let pause_points = cluster.create_dir("data/wal_delta_pause");
    let pause = cluster.write_file(pause_points.join(point), "");
    let checkpoints_started = || cluster.log().matches("checkpoint starting").count();
    let started_before = checkpoints_started();

    thread::scope(|scope| {
        let backend = scope.spawn(|| cluster.run(statement));
        wait_until("the pause point", || pause.with_extension("reached").exists() || backend.is_finished());
        assert!(!backend.is_finished(), "{point} was not reached, or this build has no pause points");
        // The checkpoint logs its start once it has moved the redo pointer. It then waits for the page.
        scope.spawn(|| cluster.run("CHECKPOINT"));
        wait_until("the redo pointer to move", || checkpoints_started() > started_before);
        fs::remove_file(&pause).expect("the pause can be ended");
    });
}
