//! A library that calls each of heap's functions that change a table.

use lab::{Cluster, Sql};

use super::evict_and_crash;
use crate::support::cramped_server;

const DELETES: [&str; 4] = ["simple_heap_delete", "CatalogTupleDelete", "heap_delete", "delete_by_pointer"];
const ROWS: &str = "SELECT count(*) || ' from ' || min(id) FROM";

/// `t` and its heap twin `h` have 100 rows, on a page from before the last checkpoint.
fn server(library: &str, preloaded: &str) -> Cluster {
    let server = cramped_server(true).set("autovacuum", "off").set("shared_preload_libraries", preloaded);
    let cluster = server.start();
    cluster.run(&format!(
        "CREATE FUNCTION heap_call(text, regclass) RETURNS text LANGUAGE c AS '{library}';
         CREATE FUNCTION heap_prune(regclass) RETURNS void LANGUAGE c AS '{library}';
         CREATE FUNCTION load_privately(text) RETURNS bool LANGUAGE c AS '{library}';
         CREATE EXTENSION pageinspect;
         CREATE TABLE t (id int, note text);
         CREATE TABLE h (LIKE t) USING heap;
         INSERT INTO t VALUES (1, 'row');
         CHECKPOINT;
         INSERT INTO t SELECT i, 'row' FROM generate_series(2, 100) i;
         INSERT INTO h TABLE t"
    ));
    cluster
}

#[test]
fn a_library_that_is_loaded_later_is_guarded() {
    each_call_works_or_changes_nothing("heap_caller_plt", "wal_delta");
}

#[test]
fn a_library_that_was_loaded_earlier_is_guarded() {
    each_call_works_or_changes_nothing("heap_caller_got", "heap_caller_got, wal_delta");
}

fn each_call_works_or_changes_nothing(library: &str, preloaded: &str) {
    let mut cluster = server(library, preloaded);
    let mut client = cluster.connect();
    for function in DELETES.iter().chain(&["heap_multi_insert"]) {
        client.run(&format!("SELECT heap_call('{function}', 't'), heap_call('{function}', 'h')"));
    }

    let offered: String = client.value("SELECT heap_call('', 't')");
    let refused = offered.split_whitespace().filter(|it| !DELETES.contains(it) && *it != "heap_multi_insert");
    let contents = "SELECT md5(get_raw_page('t', 0)) || pg_relation_size('t')";
    let before: String = client.value(contents);
    assert!(refused.clone().count() >= 38, "{offered}");
    for function in refused {
        let error = client.error(&format!("SELECT heap_call('{function}', 't')"));
        assert_eq!(error.code().code(), "0A000", "{function}: {error}");
        // That one is refused by core.
        assert!(function == "heap_getnext" || error.message().contains(function) && error.hint().is_some());
        assert_eq!(client.value::<String>(contents), before, "{function}");
    }

    evict_and_crash(&mut cluster);
    for table in ["t", "h"] {
        assert_eq!(cluster.value::<String>(&format!("{ROWS} {table}")), "97 from 5", "{table}");
    }
    cluster.verify_tables();
}

#[test]
fn heap_tables_get_the_originals() {
    let cluster = server("heap_caller_got", "wal_delta");
    let mut client = cluster.connect();
    for (function, rows) in [
        ("heap_lock_tuple", "100 from 1"),
        ("heap_insert", "101 from 1"),
        ("simple_heap_insert", "102 from 1"),
        ("CatalogTupleInsert", "103 from 1"),
        ("CatalogTuplesMultiInsertWithInfo", "104 from 1"),
        ("heap_update", "104 from 1"),
        ("simple_heap_update", "104 from 1"),
        ("CatalogTupleUpdate", "104 from 1"),
        ("heap_getnextslot", "104 from 1"),
    ] {
        client.run(&format!("SELECT heap_call('{function}', 'h')"));
        assert_eq!(client.value::<String>(&format!("{ROWS} h")), rows, "{function}");
    }
    assert_eq!(client.value::<i32>("SELECT id FROM h LIMIT 1"), 4, "three rows have moved");
    client.run("SELECT heap_call('heap_page_prune_execute', 'h')");
    let first_line = "SELECT lp_flags::int FROM heap_page_items(get_raw_page('h', 0)) WHERE lp = 1";
    assert_eq!(client.value::<i32>(first_line), 3, "it is dead");
}

#[test]
#[ignore = "needs PostgreSQL 17 or later"]
fn the_last_of_thirteen_arguments_arrives() {
    let cluster = server("heap_caller_got", "wal_delta");
    let mut client = cluster.connect();
    client.run("CREATE EXTENSION pg_walinspect");
    let start: String = client.value("SELECT pg_current_wal_flush_lsn()::text");
    client.run("SELECT heap_call('log_heap_prune_and_freeze', 'h'), pg_current_xact_id()");
    let records = format!("SELECT description FROM pg_get_wal_records_info('{start}', 'FFFFFFFF/0')");
    let records = client.lines(&records).join("\n");
    assert!(records.contains("dead: [1], unused: [2, 3]"), "{records}");
}

#[test]
fn heaps_pruner_leaves_the_page_alone() {
    let cluster = server("heap_caller_plt", "wal_delta");
    let mut client = cluster.connect();
    for (table, is_pruned) in [("h", true), ("t", false)] {
        client.run(&format!("INSERT INTO {table} SELECT i, 'row' FROM generate_series(101, 300) i"));
        client.run(&format!("DELETE FROM {table} WHERE id % 2 = 0"));
        let page = format!("SELECT md5(get_raw_page('{table}', 0))");
        let before: String = client.value(&page);
        client.run(&format!("SELECT heap_prune('{table}')"));
        assert_eq!(client.value::<String>(&page) != before, is_pruned, "{table}");
    }
}

#[test]
fn the_status_names_a_library_that_is_not_guarded() {
    let cluster = server("heap_caller_got", "wal_delta");
    let mut client = cluster.connect();
    let status = "SELECT status || ': ' || detail FROM wal_delta_status() WHERE name = 'heap_guards'";
    client.run("LOAD 'heap_caller_got'");
    assert!(client.value::<String>(status).starts_with("ok"));

    let other = cluster.install().pkglibdir.join("heap_caller_plt.so").display().to_string();
    assert!(client.value::<bool>(&format!("SELECT load_privately('{other}')")));
    let found: String = client.value(status);
    assert!(found.starts_with("warning") && found.ends_with(&other), "{found}");

    client.run("LOAD 'heap_caller_plt'");
    assert!(client.value::<String>(status).starts_with("ok"));
}
