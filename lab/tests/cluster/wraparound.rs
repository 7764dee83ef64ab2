//! Transaction and multixact IDs pass 2^32 with no row lost or brought back. `pg_resetwal` does the ageing.

use lab::{Cluster, Run, Sql};

use crate::support::{PAGE_SIZE, server};

const PAGES_PER_SEGMENT: u32 = 32;
const XIDS_PER_PAGE: u32 = 4 * PAGE_SIZE as u32;
const MULTIS_PER_PAGE: u32 = PAGE_SIZE as u32 / 4;
/// Each is less than 2^31 after the one before. The last leaves a few IDs before the wraparound.
const STOPS: [u32; 3] = [1_450_000_000, 2_900_000_000, u32::MAX - 20];

fn start(settings: &[(&str, &str)]) -> Cluster {
    let cluster = settings.iter().fold(server(true), |server, (name, value)| server.set(name, value)).start();
    // The templates would hold the cluster's oldest IDs back.
    cluster.run("UPDATE pg_database SET datistemplate = false");
    ["template0", "template1"].iter().for_each(|name| cluster.run(&format!("DROP DATABASE {name}")));
    cluster.run(
        "CREATE TABLE ours (id int PRIMARY KEY, value int, body text);
         ALTER TABLE ours ALTER body SET STORAGE external;
         INSERT INTO ours SELECT id, 0, CASE WHEN id % 100 = 0 THEN repeat('x', 3000) END FROM generate_series(1, 2000) id;
         CREATE TABLE twin USING heap AS TABLE ours",
    );
    cluster
}

fn without_forced_vacuums() -> Cluster {
    let never = "2000000000";
    start(&[
        ("autovacuum", "off"),
        ("autovacuum_freeze_max_age", never),
        ("autovacuum_multixact_freeze_max_age", never),
    ])
}

fn reset(cluster: &mut Cluster, option: String, folder: &str, page: u32) {
    cluster.stop();
    cluster.tool("pg_resetwal").arg(option).arg(cluster.data_dir()).run();
    let segment = cluster.data_dir().join(format!("{folder}/{:04X}", page / PAGES_PER_SEGMENT));
    let mut contents = std::fs::read(&segment).unwrap_or_default();
    contents.resize(PAGES_PER_SEGMENT as usize * PAGE_SIZE, 0);
    cluster.write_file(segment, contents);
    cluster.start();
}

fn leap_to_xid(cluster: &mut Cluster, xid: u32) {
    reset(cluster, format!("--next-transaction-id={xid}"), "pg_xact", xid / XIDS_PER_PAGE);
}

fn leap_to_multi(cluster: &mut Cluster, multi: u32) {
    let oldest: String = cluster.value("SELECT datminmxid::text FROM pg_database");
    reset(
        cluster,
        format!("--multixact-ids={multi},{oldest}"),
        "pg_multixact/offsets",
        multi / MULTIS_PER_PAGE,
    );
}

/// Commits and rolls back every kind of change, and leaves multixacts with and without an updater.
fn churn(cluster: &Cluster, round: usize) {
    let mut client = cluster.connect();
    for step in round * 20..(round + 1) * 20 {
        let changes = |table| {
            format!(
                "SELECT FROM {table} WHERE id % 100 IN ({step}, {step} + 1) FOR SHARE; SAVEPOINT s;
                 SELECT FROM {table} WHERE id % 100 = {step} + 1 FOR UPDATE;
                 UPDATE {table} SET value = value + 1, body = body || 'y' WHERE id % 100 = {step};
                 DELETE FROM {table} WHERE id = {step} * 7; INSERT INTO {table} VALUES (3000 + {step}, 0);"
            )
        };
        let end = if step % 3 == 1 { "ROLLBACK" } else { "COMMIT" };
        client.run(&format!("BEGIN; {} {} {end}", changes("ours"), changes("twin")));
    }
}

#[track_caller]
fn check(cluster: &Cluster) {
    let rows =
        |table| cluster.connect().lines(&format!("SELECT id, value, md5(body) FROM {table} ORDER BY id"));
    assert_eq!(rows("ours"), rows("twin"));
    cluster.verify_tables();
}

fn ages(cluster: &Cluster) -> (i32, i32) {
    let age = |age| cluster.value(&format!("SELECT {age} FROM pg_class WHERE relname = 'ours'"));
    (age("age(relfrozenxid)"), age("mxid_age(relminmxid)"))
}

fn go_round(leap: fn(&mut Cluster, u32), oldest: &str) {
    let mut cluster = without_forced_vacuums();
    for (round, stop) in STOPS.into_iter().enumerate() {
        churn(&cluster, round);
        leap(&mut cluster, stop);
        // No option: the table's age alone must make this vacuum freeze it.
        cluster.run("VACUUM");
        let (xid_age, multi_age) = ages(&cluster);
        assert!(xid_age < 1000 && multi_age < 1000, "{xid_age} and {multi_age} at {stop}");
        check(&cluster);
    }
    churn(&cluster, STOPS.len());
    cluster.run("VACUUM ours");
    check(&cluster);
    cluster.kill();
    cluster.start();
    check(&cluster);
    cluster.run("VACUUM FREEZE");
    let oldest: i64 =
        cluster.value(&format!("SELECT {oldest}::text::bigint FROM pg_class WHERE relname = 'ours'"));
    assert!(oldest < 1000 && ages(&cluster) == (0, 0), "{oldest} has not wrapped around");
    check(&cluster);
}

#[test]
fn transaction_ids_wrap_around() {
    go_round(leap_to_xid, "relfrozenxid");
}

#[test]
fn multixact_ids_wrap_around() {
    go_round(leap_to_multi, "relminmxid");
}

#[test]
fn the_failsafe_freezes_and_leaves_the_indexes_for_later() {
    let mut cluster = start(&[
        ("autovacuum", "off"),
        ("autovacuum_freeze_max_age", "100000"),
        ("vacuum_failsafe_age", "0"),
        ("log_autovacuum_min_duration", "0"),
    ]);
    churn(&cluster, 0);
    cluster.run("DELETE FROM ours WHERE id > 500; DELETE FROM twin WHERE id > 500");
    let size = |cluster: &Cluster| cluster.value::<i64>("SELECT pg_relation_size('ours')");
    let before = size(&cluster);
    leap_to_xid(&mut cluster, 200_000);

    cluster.wait_for_log("maintenance of table \"postgres.public.ours\" as a failsafe after 0 index scans");
    let headline =
        "aggressive vacuum to prevent wraparound of table \"postgres.public.ours\": index scans: 0";
    cluster.wait_for_log(headline);
    let log = cluster.log();
    let outcome = log.split(headline).nth(1).and_then(|rest| rest.split("index scan ").nth(1));
    assert!(outcome.is_some_and(|text| text.starts_with("bypassed by failsafe")), "{outcome:?}");
    assert!(ages(&cluster).0 < 1000 && size(&cluster) == before);
    check(&cluster);

    cluster.run("VACUUM ours");
    assert!(size(&cluster) < before);
    check(&cluster);
}
