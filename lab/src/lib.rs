//! Throwaway PostgreSQL clusters for tests, the demo and the benchmark.
//!
//! ```no_run
//! use lab::{Cluster, Sql};
//!
//! let mut cluster = Cluster::builder().checksums(true).set("autovacuum", "off").start();
//! cluster.run(&format!("CREATE TABLE t USING {} AS SELECT 1 AS id", lab::access_method()));
//! cluster.kill();
//! cluster.start();
//! assert_eq!(cluster.connect().value::<i64>("SELECT count(*) FROM t"), 1);
//! cluster.verify_tables();
//! ```
//!
//! A [`Cluster`] lives in a temporary directory, listens only on a socket in that directory, and is
//! stopped and removed when it is dropped. Under root, servers and tools run as the user `postgres`.
//!
//! Functions here panic when they fail, with the command's output; a cluster that is dropped by a panic
//! prints the end of its log. The `try_` variants are for failures that a test expects.
//!
//! | variable | meaning | default |
//! |---|---|---|
//! | `PG_CONFIG` | the installation to run; `make stage` prints one that has the extension | `pg_config` |
//! | `LAB_ACCESS_METHOD` | what [`access_method`] returns; with `heap` the extension is not loaded | `wal_delta` |
//! | `LAB_KEEP` | if set, a failed test leaves its clusters' directories behind | |
//! | `LAB_SMALL_WRITES` | with 1, every server preloads `wal_delta_writes.so` | 0 |
//! | `LAB_SEED` | what [`seed`] returns | random |
#![forbid(unsafe_code)]

mod account;
mod builder;
mod cluster;
mod command;
mod install;
mod pg_test;
mod process;
mod replication;
mod sql;
mod template;
mod wait;

use std::fmt::Debug;
use std::str::FromStr;

pub use builder::Builder;
pub use cluster::Cluster;
pub use command::Run;
pub use install::Install;
pub use pg_test::run_test;
pub use postgres;
pub use sql::{Sql, describe};
pub use wait::{wait_for, wait_until};

/// The name of the extension, its library and its access method.
pub const EXTENSION: &str = "wal_delta";

/// The access method under test. Running a test on `heap` shows whether the test itself is right.
pub fn access_method() -> String {
    env_or("LAB_ACCESS_METHOD", EXTENSION.to_owned())
}

/// A seed for a test's random choices. It is printed, and `LAB_SEED` gives it back.
pub fn seed() -> u64 {
    let seed = env_or("LAB_SEED", fastrand::u64(..));
    eprintln!("LAB_SEED={seed}");
    seed
}

/// The parsed value of an environment variable, or `default` if it is unset or empty.
pub fn env_or<T: FromStr<Err: Debug>>(name: &str, default: T) -> T {
    match std::env::var(name) {
        Ok(text) if !text.is_empty() => {
            text.parse().unwrap_or_else(|error| panic!("{name}={text}: {error:?}"))
        }
        _ => default,
    }
}
