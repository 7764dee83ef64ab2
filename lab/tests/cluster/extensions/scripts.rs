//! The tables that an extension's scripts make.

use std::fs;
use std::process::Command;

use lab::{Run, Sql};

use crate::support::server;

#[test]
fn an_extensions_tables_stay_on_heap_unless_it_names_a_method() {
    let cluster = server(false).start();
    let shared = Command::new(cluster.install().bindir.join("pg_config")).arg("--sharedir").run();
    for (file, text) in [
        (".control", "default_version = '1'"),
        (
            "--1.sql",
            "CREATE TABLE plain (note text);
             CREATE TABLE copied AS SELECT 1 AS id;
             CREATE MATERIALIZED VIEW cached AS SELECT 1 AS id;
             CREATE TABLE named (note text) USING wal_delta",
        ),
        ("--1--2.sql", "CREATE TABLE later (); ALTER TABLE copied SET ACCESS METHOD wal_delta"),
        ("--2--3.sql", "SELECT 1 / 0"),
    ] {
        fs::write(format!("{}/extension/lab_tables{file}", shared.trim()), text)
            .expect("a stage is writable");
    }

    let mut client = cluster.connect();
    client.run("CREATE EXTENSION lab_tables; CREATE TABLE own ()");
    client.run("CREATE ACCESS METHOD alias TYPE TABLE HANDLER wal_delta_handler");
    client.run("SET default_table_access_method = alias; ALTER EXTENSION lab_tables UPDATE TO '2'");
    assert_eq!(client.error("ALTER EXTENSION lab_tables UPDATE TO '3'").code().code(), "22012");
    client.run("CREATE TABLE second ()");

    for conversion in [
        "TABLE plain SET ACCESS METHOD wal_delta",
        "TABLE later SET ACCESS METHOD alias",
        "MATERIALIZED VIEW cached SET ACCESS METHOD wal_delta",
    ] {
        let error = client.error(&format!("ALTER {conversion}"));
        assert_eq!(error.code().code(), "0A000");
        assert!(error.detail().is_some_and(|detail| detail.contains("\"lab_tables\"")), "{error}");
    }
    client.run("VACUUM FULL plain, named");
    let methods =
        "SELECT amname, string_agg(relname, ' ' ORDER BY relname) FROM pg_class JOIN pg_am a ON a.oid = relam
                   WHERE relnamespace = 'public'::regnamespace GROUP BY 1 ORDER BY 1";
    assert_eq!(
        client.lines(methods),
        ["alias|second", "heap|cached later plain", "wal_delta|copied named own"]
    );
    client.run("ALTER TABLE named SET ACCESS METHOD heap");
}
