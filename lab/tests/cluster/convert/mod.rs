//! `wal_delta_convert()`: tables change their access method in place, and lose nothing.

mod calls;
mod cost;
mod legacy;
mod recovery;
mod sessions;
mod values;

use std::thread;

use lab::postgres::Error;
use lab::postgres::error::SqlState;
use lab::{Builder, Cluster, Sql};

use crate::support::{Ledger, Pause};

/// Starts a server whose new tables are heap.
fn start(builder: Builder) -> Cluster {
    let cluster = builder.set("default_table_access_method", "heap").start();
    cluster.run("CREATE EXTENSION amcheck; CREATE EXTENSION pageinspect");
    cluster
}

fn call(table: &str, method: &str) -> String {
    format!("CALL wal_delta_convert('{table}', '{method}')")
}

#[track_caller]
fn convert(cluster: &Cluster, table: &str, method: &str) {
    cluster.run(&call(table, method));
    assert_eq!(method_of(cluster, table), method);
}

/// The method of a table, which must be that of its TOAST table too.
#[track_caller]
fn method_of(cluster: &Cluster, table: &str) -> String {
    cluster.value(&format!(
        "SELECT DISTINCT amname::text FROM pg_class c, pg_class part, pg_am a
         WHERE c.oid = '{table}'::regclass AND part.oid IN (c.oid, c.reltoastrelid) AND a.oid = part.relam"
    ))
}

/// How many pages of a table and its TOAST table have a special area, by pageinspect.
fn adopted_pages(cluster: &Cluster, table: &str) -> i64 {
    cluster.value(&format!(
        "SELECT count(*) FROM pg_class, unnest(ARRAY[oid, nullif(reltoastrelid, 0)]::regclass[]) part,
                generate_series(0, pg_relation_size(part) / 8192 - 1) block,
                page_header(get_raw_page(part::text, block))
         WHERE oid = '{table}'::regclass AND special = 8184"
    ))
}

/// For each index of a table and its TOAST table, how many leaves have had a skeleton and no image since.
fn bare_leaves(cluster: &Cluster, table: &str) -> Vec<i64> {
    cluster.connect().column(&format!(
        "SELECT (SELECT count(*) FROM generate_series(0, pg_relation_size(indexrelid) / 8192 - 1) block,
                     page_header(get_raw_page(indexrelid::regclass::text, block)) WHERE prune_xid <> 0)
         FROM pg_class c, pg_index WHERE c.oid = '{table}'::regclass AND indrelid IN (c.oid, reltoastrelid)"
    ))
}

/// Asserts that a table is heap's, with nothing left that heap would not have written.
#[track_caller]
fn assert_sound_heap(cluster: &Cluster, table: &str) {
    assert_eq!((&*method_of(cluster, table), adopted_pages(cluster, table)), ("heap", 0));
    assert_eq!(bare_leaves(cluster, table).iter().sum::<i64>(), 0);
    let faults = cluster.connect().lines(&format!(
        "SELECT fault FROM pg_class, unnest(ARRAY[oid, nullif(reltoastrelid, 0)]) part,
                verify_heapam(part, check_toast => true) fault
         WHERE oid = '{table}'::regclass AND part IS NOT NULL"
    ));
    assert!(faults.is_empty(), "verify_heapam found {faults:#?}");
}

/// [`Ledger::check`], whichever method the ledger has.
#[track_caller]
fn check(ledger: &Ledger, cluster: &Cluster) {
    ledger.check(cluster);
    if method_of(cluster, "ledger") == "heap" {
        assert_sound_heap(cluster, "ledger");
    }
}

/// Runs `meanwhile` while a conversion waits at a pause point, and returns how the conversion then ends.
fn while_paused(cluster: &Cluster, call: &str, point: &str, meanwhile: impl FnOnce()) -> Result<(), Error> {
    let mut client = cluster.connect();
    client.run("SET application_name = conversion");
    thread::scope(|scope| {
        let pause = Pause::at(cluster, point);
        let conversion = scope.spawn(move || client.batch_execute(call));
        pause.wait_for(&conversion);
        meanwhile();
        drop(pause);
        conversion.join().expect("the client does not panic")
    })
}

/// `how` is `cancel` or `terminate`.
fn interrupt(cluster: &Cluster, how: &str) {
    cluster.run(&format!(
        "SELECT pg_{how}_backend(pid) FROM pg_stat_activity WHERE application_name = 'conversion'"
    ));
}

#[track_caller]
fn assert_one_deadlock(errors: &[Error]) {
    assert!(
        matches!(errors, [error] if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED)),
        "{errors:?}"
    );
}
