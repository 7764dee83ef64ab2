//! A statement that is stopped half way, by a full disk or a cancellation, fails and loses nothing.

use std::fs;
use std::os::unix::fs::symlink;

use lab::postgres::error::SqlState;
use lab::{Cluster, Run, Sql};

use crate::support::{Ledger, Load, cramped_server, server};

with_and_without_checksums!(table_cannot_grow, maps_cannot_grow, cancelled_statements, cancelled_load);

/// A limit on file size stands in for the full disk, since mounting a small one needs privileges. It is
/// above the size of a WAL segment, because PostgreSQL itself stops when it cannot write WAL.
fn table_cannot_grow(checksums: bool) {
    let mut cluster = server(checksums).initdb_arg("--wal-segsize=1").start();
    let ledger = Ledger::create(&cluster);
    let mut client = cluster.connect();
    let backend: i32 = client.value("SELECT pg_backend_pid()");
    cluster.command("prlimit").args([format!("--pid={backend}"), format!("--fsize={}", 3 << 20)]).run();

    for statement in [
        "UPDATE ledger SET note = repeat('x', 1500)",
        "UPDATE ledger SET document = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n)",
        "INSERT INTO ledger SELECT -id, 0, 0, repeat('x', 500) FROM generate_series(1, 100000) id",
        "COPY ledger (id, note) FROM PROGRAM 'seq -f ''%0.0f,x'' 100000 900000' (FORMAT csv)",
        "ALTER TABLE ledger ALTER note TYPE text USING repeat('x', 1500)",
    ] {
        let error = client.error(statement);
        assert!(error.message().starts_with("could not extend file"), "{statement}: {error}");
    }
    assert_nothing_lost(&mut cluster, &ledger);
}

/// `/dev/full` is an empty file on a full disk.
fn maps_cannot_grow(checksums: bool) {
    let mut cluster = server(checksums).set("autovacuum", "off").start();
    let ledger = Ledger::create(&cluster);
    let table = cluster.relation_path("ledger");
    for fork in ["fsm", "vm"] {
        ledger.work(&cluster, 50);
        cluster.stop();
        let map = format!("{}_{fork}", table.display());
        fs::remove_file(&map).expect("the table has this map");
        symlink("/dev/full", &map).expect("the link can be made");
        cluster.start();
        assert_eq!(cluster.connect().error("VACUUM ledger").code(), &SqlState::DISK_FULL);
        cluster.stop();
        fs::remove_file(&map).expect("the link can be removed");
        cluster.start();
        cluster.run("VACUUM ledger");
    }
    assert_nothing_lost(&mut cluster, &ledger);
}

fn cancelled_statements(checksums: bool) {
    let mut cluster = server(checksums).start();
    let ledger = Ledger::create(&cluster);
    let mut client = cluster.connect();
    client.run(
        "CREATE SEQUENCE calls MINVALUE 0 MAXVALUE 999 CYCLE;
         CREATE FUNCTION cancel_midway(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
         BEGIN
             IF nextval('public.calls') = 999 THEN
                 PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(600);
             END IF;
             RETURN id;
         END $$",
    );
    for statement in [
        "UPDATE ledger SET tag = cancel_midway(id), document = document || 'x'",
        "DELETE FROM ledger WHERE cancel_midway(id) >= 0",
        "INSERT INTO ledger SELECT -1 - cancel_midway(id), tag, counter, note, document FROM ledger",
        "SELECT cancel_midway(id) FROM ledger FOR UPDATE",
        "CREATE INDEX ON ledger (cancel_midway(id))",
        "ALTER TABLE ledger ALTER tag TYPE bigint USING cancel_midway(id)",
    ] {
        assert_eq!(client.error(statement).code(), &SqlState::QUERY_CANCELED, "{statement}");
    }
    assert_nothing_lost(&mut cluster, &ledger);
}

/// These cancellations arrive wherever the writers and the vacuum happen to be.
fn cancelled_load(checksums: bool) {
    let mut cluster = cramped_server(checksums).start();
    let ledger = Ledger::create(&cluster);
    let load = Load::start(&ledger, &cluster);
    let mut client = cluster.connect();
    lab::wait_until("enough statements to be cancelled", || {
        client.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'load'");
        load.advance(1);
        cluster.log().matches("canceling statement due to user request").count() >= 60
    });
    load.stop();
    assert_nothing_lost(&mut cluster, &ledger);
}

/// Both now and after the half-done work has been replayed.
fn assert_nothing_lost(cluster: &mut Cluster, ledger: &Ledger) {
    ledger.check(cluster);
    let load = Load::start(ledger, cluster);
    load.advance(100);
    load.crash(cluster);
    cluster.start();
    ledger.check(cluster);
}
