//! `with-cluster COMMAND [ARGUMENT]...` runs a command with `PGHOST` and the like naming a throwaway server
//! that preloads the extension. `make test` runs `make installcheck` this way; `with-cluster psql` is a
//! place to try things.

use std::process::{Command, ExitCode};

use lab::Cluster;

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1);
    let Some(program) = words.next() else {
        eprintln!("usage: with-cluster COMMAND [ARGUMENT]...");
        return ExitCode::FAILURE;
    };
    let builder = Cluster::builder().checksums(true).set("max_prepared_transactions", "10");
    // A worker's snapshot would hold pruning back. Switched off, autovacuum would change index builds' statistics.
    let cluster = builder.set("autovacuum_naptime", "1d").start();

    // Unlike the server, the command runs as the caller, who can write to the checkout.
    let mut command = Command::new(&program);
    cluster.aim(&mut command);
    match command.args(words).status() {
        Ok(status) if status.success() => return ExitCode::SUCCESS,
        Ok(_) => cluster.print_log_tail(),
        Err(error) => eprintln!("cannot run {}: {error}", program.display()),
    }
    ExitCode::FAILURE
}
