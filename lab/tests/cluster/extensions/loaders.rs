//! A loader that appends heap pages to a table's file, as pg_bulkload does.

use std::fs;

use lab::Sql;

use crate::support::server;

#[test]
fn pages_that_a_loader_wrote_give_an_error_and_are_kept() {
    let mut cluster = server(false).set("autovacuum", "off").start();
    cluster.run(
        "CREATE TABLE t AS SELECT 0 AS id;
         CREATE TABLE loaded USING heap AS SELECT generate_series(1, 10) AS id",
    );
    let [table, loaded] = ["t", "loaded"].map(|name| cluster.relation_path(name));
    cluster.stop();
    let [own, foreign] = [&table, &loaded].map(|path| fs::read(path).expect("the table has a file"));
    fs::write(&table, [&own[..], &foreign].concat()).expect("the file is writable");
    cluster.start();

    let mut client = cluster.connect();
    for statement in [
        "TABLE t",
        "SELECT * FROM t WHERE ctid = '(1,1)'",
        "INSERT INTO t SELECT generate_series(1, 1000)",
        "DELETE FROM t",
        "CREATE INDEX ON t (id)",
        "ANALYZE t",
        "VACUUM t",
        "VACUUM FULL t",
        "ALTER TABLE t SET ACCESS METHOD heap",
    ] {
        let error = client.error(statement);
        assert_eq!(error.code().code(), "XX001", "{statement}");
        assert!(error.message().contains("block 1") && error.message().contains("not a wal_delta page"));
        assert!(error.hint().is_some_and(|hint| hint.contains("loader")), "{error}");
    }
    cluster.stop();
    assert!(fs::read(&table).expect("the table has a file")[own.len()..].starts_with(&foreign));

    cluster.start();
    cluster.run("SELECT wal_delta_discard('t', 1)");
    assert_eq!(cluster.connect().lines("TABLE t"), ["0"]);
}
