//! A loader that appends heap pages to a table's file, as pg_bulkload does.

use std::fs;

use lab::Sql;

use crate::support::server;

#[test]
fn pages_that_a_loader_wrote_are_read_and_changed() {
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

    assert_eq!(cluster.connect().column::<i32>("TABLE t"), Vec::from_iter(0..=10));
    cluster.run("UPDATE t SET id = -id; DELETE FROM t WHERE id < -2");
    cluster.run("VACUUM t");
    cluster.run("INSERT INTO t VALUES (1)");
    cluster.kill();
    cluster.start();
    assert_eq!(cluster.connect().column::<i32>("TABLE t ORDER BY id"), [-2, -1, 0, 1]);
    cluster.verify_tables();
}
