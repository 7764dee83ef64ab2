//! Refusals that need a server of their own. `sql/convert.sql` has the others.

use lab::Sql;
use lab::postgres::error::SqlState;

use super::{call, method_of, start};
use crate::support::server;

#[test]
fn a_standby_a_missing_preload_and_a_foreign_temporary_table_are_refused() {
    let mut primary = start(server(false));
    primary.run("CREATE TABLE t (id int)");
    let error = primary.standby().connect().error(&call("t", "wal_delta"));
    assert_eq!(error.message(), "cannot execute wal_delta_convert() during recovery");

    let mut owner = primary.connect();
    owner.run("CREATE TEMPORARY TABLE private (id int)");
    let schema: String = owner.value("SELECT pg_my_temp_schema()::regnamespace::text");
    let error = primary.connect().error(&call(&format!("{schema}.private"), "wal_delta"));
    assert_eq!(error.detail(), Some("It is a temporary table of another session."));

    primary.set("shared_preload_libraries", "");
    primary.restart();
    let error = primary.connect().error(&call("t", "wal_delta"));
    assert_eq!(error.code(), &SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE);
    assert!(error.hint().is_some_and(|hint| hint.contains("shared_preload_libraries")), "{error}");
    assert_eq!(method_of(&primary, "t"), "heap");
}
