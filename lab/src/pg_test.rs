//! The runner behind `#[pg_test]`.
//!
//! The attribute expands to a `#[test]` that calls `pgrx_tests::run_test`, and the extension depends on
//! this crate under that name. pgrx's own runner needs cargo-pgrx, rewrites the install script, and does
//! not run as root.

use std::error::Error;

use crate::{Cluster, EXTENSION, Sql, describe};

/// Calls the installed library's test function `name` in a new cluster, inside a transaction.
///
/// With `expected_error`, the function must raise exactly that message. `settings` are lines for
/// `postgresql.conf`.
pub fn run_test(name: &str, expected_error: Option<&str>, settings: Vec<&str>) -> Result<(), Box<dyn Error>> {
    let mut builder = Cluster::builder();
    for line in settings {
        let (setting, value) = line.split_once('=').ok_or_else(|| format!("not a setting: {line}"))?;
        builder = builder.set(setting.trim(), value.trim().trim_matches('\''));
    }
    let cluster = builder.start();
    let mut client = cluster.connect();
    client.run(&format!(
        "CREATE FUNCTION run_test() RETURNS void LANGUAGE c AS '$libdir/{EXTENSION}', '{name}_wrapper'"
    ));

    // These panic rather than return an error, so that the cluster prints its log.
    let call = "BEGIN; SELECT run_test(); ROLLBACK";
    match expected_error {
        Some(message) => assert_eq!(client.error(call).message(), message),
        None => client.batch_execute(call).unwrap_or_else(|error| panic!("{name}: {}", describe(&error))),
    }
    Ok(())
}
