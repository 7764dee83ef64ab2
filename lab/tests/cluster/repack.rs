//! pg_repack, which swaps a table's files for those of a copy.

use lab::{Cluster, Run, Sql};

use crate::support::{Ledger, Load, server};

#[test]
#[ignore = "needs pg_repack.so"]
fn a_busy_database_with_both_kinds_of_table_is_repacked() {
    let mut cluster = server(true).start();
    let ledger = Ledger::create(&cluster);
    cluster.run("CREATE EXTENSION pg_repack");
    let files = |cluster: &Cluster| ["ledger", "progress"].map(|table| cluster.relation_path(table));

    let load = Load::start_without_vacuum(&ledger, &cluster);
    for default in ["heap", &lab::access_method()] {
        let before = files(&cluster);
        let mut pg_repack = cluster.tool("pg_repack");
        pg_repack.env("PGOPTIONS", format!("-c default_table_access_method={default}"));
        pg_repack.args(["--no-kill-backend", "--dbname=postgres"]).run();
        assert!(files(&cluster).iter().all(|file| !before.contains(file)));
        load.advance(50);
    }
    load.crash(&mut cluster);
    cluster.start();
    ledger.check(&cluster);
}

#[test]
#[ignore = "needs pg_repack.so"]
fn the_files_of_another_method_are_refused() {
    let cluster = server(false).start();
    cluster.run("CREATE EXTENSION pg_repack");
    for (table, copy) in [("heap", "wal_delta"), ("wal_delta", "heap")] {
        cluster.run(&format!("CREATE TABLE on_{table} USING {table} AS SELECT 1 AS id"));
        let oid: u32 = cluster.value(&format!("SELECT 'on_{table}'::regclass::oid"));
        cluster.run(&format!("CREATE TABLE repack.table_{oid} USING {copy} AS SELECT 2 AS id"));
        let error = cluster
            .connect()
            .error(&format!("LOCK on_{table}, repack.table_{oid}; SELECT repack.repack_swap({oid})"));
        assert!(error.message().ends_with("the files of another access method"), "{error}");
        assert_eq!(cluster.value::<i32>(&format!("TABLE on_{table}")), 1);
    }
}
