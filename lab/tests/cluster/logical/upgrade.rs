//! pg_upgrade, which from 17 on carries a logical slot over if decoding finds nothing left in it.

use lab::{Run, Sql};

use super::server;
use super::twins::{Twins, count};
use super::workload::{self, Workload};
use crate::support::older_install;

#[test]
#[ignore = "needs LAB_OLD_PG_CONFIG with 17 or later"]
fn a_drained_slot_survives_pg_upgrade() {
    let older = older_install(17);
    let mut old = Twins::on(server().install(older).start(), workload::SCHEMA);
    let mut new = Twins { cluster: server().set("default_table_access_method", "heap").init() };
    let folder = old.cluster.dir().to_owned();
    let mut workload = Workload::new(&folder);
    old.create_slots("test_decoding");
    old.run(&workload.queries(20));
    old.changes();

    old.connect("postgres").run("UPDATE keyed SET n = n + 1 WHERE id > 0");
    old.cluster.stop();
    let report =
        new.cluster.pg_upgrade(&old.cluster).arg("--check").try_run().expect_err("a change is unread");
    assert!(report.contains("invalid_logical_slots.txt"), "{report}");

    old.cluster.start();
    old.connect("twin").run("UPDATE keyed SET n = n + 1 WHERE id > 0");
    old.changes();
    // Records that change no row do not count as unread. A commit does, as of a truncation.
    old.run(&["VACUUM (FREEZE, SKIP_DATABASE_STATS, TRUNCATE off) keyed"]);
    old.cluster.stop();
    new.cluster.pg_upgrade(&old.cluster).run();

    new.cluster.start();
    new.run(&workload.queries(20));
    assert!(count(&new.changes(), "UPDATE") > 0);
    new.cluster.verify_tables();
}
