//! Holding a backend at one of the checked build's pause points.

use std::fs;
use std::path::PathBuf;
use std::thread::{self, ScopedJoinHandle};

use lab::{Cluster, wait_until};

/// Holds every backend that comes to a point, until it is dropped.
pub struct Pause(PathBuf);

impl Pause {
    pub fn at(cluster: &Cluster, point: &str) -> Pause {
        Pause(cluster.write_file(cluster.create_dir("data/wal_delta_pause").join(point), ""))
    }

    /// Waits until the statement that `thread` runs has come to the point.
    pub fn wait_for<T>(&self, thread: &ScopedJoinHandle<'_, T>) {
        let reached = self.0.with_extension("reached");
        wait_until("the pause point", || reached.exists() || thread.is_finished());
        assert!(
            !thread.is_finished(),
            "{} was not reached, or this build has no pause points",
            self.0.display()
        );
        fs::remove_file(reached).expect("the mark can be removed");
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        fs::remove_file(&self.0).expect("the pause can be ended");
    }
}

/// Runs `statement`, and starts a checkpoint while it waits at `point`.
pub fn run_across_checkpoint(cluster: &Cluster, point: &str, statement: &str) {
    let checkpoints_started = || cluster.log().matches("checkpoint starting").count();
    let started_before = checkpoints_started();

    thread::scope(|scope| {
        let pause = Pause::at(cluster, point);
        pause.wait_for(&scope.spawn(|| cluster.run(statement)));
        // The checkpoint logs its start once it has moved the redo pointer. It then waits for the page.
        scope.spawn(|| cluster.run("CHECKPOINT"));
        wait_until("the redo pointer to move", || checkpoints_started() > started_before);
    });
}
