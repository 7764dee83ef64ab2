//! Carrying tables to another cluster: pg_dump with pg_restore, and pg_upgrade.

use lab::{Cluster, Run, Sql};

use crate::support::{Ledger, older_install, server};

/// Each kind of relation that can have the access method, and the states that a row can be left in.
const OTHER_TABLES: &str = "
    CREATE TABLE parts (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (500) WITH (fillfactor = 70);
    CREATE TABLE high PARTITION OF parts DEFAULT USING heap;
    INSERT INTO parts SELECT g, md5(g::text) FROM generate_series(1, 1000) g;
    CREATE UNLOGGED TABLE scratch AS SELECT * FROM parts;
    CREATE MATERIALIZED VIEW summary AS SELECT id % 10 AS id, min(id) AS first FROM parts GROUP BY 1;
    ALTER TABLE parts ADD added int DEFAULT 7;
    VACUUM FREEZE scratch;
    BEGIN;
    SELECT count(*) FROM (SELECT FROM parts WHERE id < 20 FOR KEY SHARE) locked;
    SAVEPOINT makes_multixacts;
    UPDATE parts SET note = 'updated' WHERE id < 10;
    COMMIT;";

fn contents(cluster: &Cluster) -> Vec<String> {
    cluster.connect().lines(
        "SELECT relname, amname, reloptions, relpersistence FROM pg_class c JOIN pg_am a ON a.oid = relam
             WHERE relnamespace = 'public'::regnamespace ORDER BY 1;
         SELECT * FROM parts ORDER BY 1; SELECT * FROM scratch ORDER BY 1; SELECT * FROM summary ORDER BY 1",
    )
}

fn fill(cluster: &Cluster) -> (Ledger, Vec<String>) {
    let ledger = Ledger::create(cluster);
    ledger.work(cluster, 100);
    cluster.psql(OTHER_TABLES);
    (ledger, contents(cluster))
}

#[test]
fn dump_and_restore() {
    let source = server(false).start();
    let (ledger, expected) = fill(&source);
    let dump = source.dir().join("dump");
    source.tool("pg_dump").args(["--format=directory", "--jobs=2", "--no-sync", "--file"]).arg(&dump).run();

    // The dump itself must create the extension, and name the access method.
    let mut target = server(true).set("default_table_access_method", "heap").init();
    target.start();
    target.tool("pg_restore").args(["--dbname=postgres", "--jobs=2", "--exit-on-error"]).arg(&dump).run();
    assert_eq!(contents(&target), expected);
    ledger.check(&target);
}

#[test]
#[ignore = "needs LAB_OLD_PG_CONFIG with 15 or later"]
fn pg_upgrade_by_copying() {
    upgrade(&[], true);
}

#[test]
#[ignore = "needs LAB_OLD_PG_CONFIG with 15 or later"]
fn pg_upgrade_by_linking() {
    upgrade(&["--link"], false);
}

fn upgrade(options: &[&str], checksums: bool) {
    let older = older_install(15);
    let mut old = server(checksums).install(older).start();
    let (ledger, expected) = fill(&old);
    // 15.20 gives every column an option, pg_attver, that earlier minor releases of later majors refuse.
    old.run("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL");
    old.stop();

    let mut new = server(checksums).set("default_table_access_method", "heap").init();
    new.pg_upgrade(&old).args(options).run();
    new.start();
    assert_eq!(contents(&new), expected);
    ledger.check(&new);

    // The old pages' LSNs and multixacts must mean something here too.
    new.psql("UPDATE parts SET id = id WHERE id < 30; VACUUM FREEZE parts;");
    ledger.work(&new, 100);
    new.kill();
    new.start();
    ledger.check(&new);
}
