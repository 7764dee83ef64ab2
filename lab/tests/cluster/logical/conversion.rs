//! Moving a busy table from heap to the method under test and back, as `docs/logical-replication.md` says.

use lab::{Cluster, Run};

use super::{catch_up, server, subscribe};
use crate::support::{Ledger, Load};

fn method_of_ledger(cluster: &Cluster) -> String {
    cluster.value("SELECT amname::text FROM pg_class, pg_am a WHERE relname = 'ledger' AND a.oid = relam")
}

/// The writers have stopped. Afterwards they may go on at `to`, and `from` follows.
fn switch(from: &Cluster, to: &Cluster) {
    catch_up(to, from);
    to.run("DROP SUBSCRIPTION move");
    subscribe(from, to, "move", "copy_data = off");
}

#[test]
fn cut_over_and_back_under_load() {
    let (old, new) = (server().set("default_table_access_method", "heap").start(), server().start());
    let ledger = Ledger::create(&old);
    let load = Load::start(&ledger, &old);
    old.run("CREATE PUBLICATION move FOR ALL TABLES");
    new.psql(&old.tool("pg_dump").args(["--schema-only", "--no-table-access-method"]).run());
    assert_eq!([&old, &new].map(method_of_ledger), ["heap".to_owned(), lab::access_method()]);
    subscribe(&new, &old, "move", "copy_data = on");
    load.advance(150);
    load.stop();
    switch(&old, &new);
    new.run("VACUUM ANALYZE ledger");
    ledger.check(&new);

    ledger.work(&new, 150);
    switch(&new, &old);
    ledger.check(&old);

    ledger.work(&old, 50);
    catch_up(&new, &old);
    ledger.check(&new);
}
