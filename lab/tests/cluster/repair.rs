//! `wal_delta_verify` finds damage and nothing else, and `wal_delta_discard` drops no more than it must.

use lab::postgres::error::SqlState;
use lab::{Cluster, Sql};

use crate::support::{Ledger, Load, PAGE_SIZE, edit_page, row_at, server};

with_and_without_checksums!(no_false_alarm_beside_writers_or_on_a_standby);

const XMAX: usize = 4;
const INFOMASK: usize = 20;

fn no_false_alarm_beside_writers_or_on_a_standby(checksums: bool) {
    let primary = server(checksums).set("max_standby_streaming_delay", "-1").start();
    let ledger = Ledger::create(&primary);
    let standby = primary.standby();
    let load = Load::start(&ledger, &primary);
    for _ in 0..6 {
        load.advance(40);
        primary.verify_tables();
        standby.verify_tables();
    }
    load.stop();
}

/// Row 7 has three versions on page 0, and row 500 a value in the TOAST table.
fn start(checksums: bool) -> Cluster {
    let cluster = server(checksums).set("autovacuum", "off").start();
    cluster.run(
        "CREATE TABLE victim (id int PRIMARY KEY, counter int, body text) WITH (fillfactor = 50);
         ALTER TABLE victim ALTER body SET STORAGE external;
         INSERT INTO victim SELECT id, 0, repeat('x', CASE id WHEN 500 THEN 3000 ELSE 20 END)
         FROM generate_series(1, 500) id",
    );
    cluster.run("VACUUM victim");
    (0..2).for_each(|_| cluster.run("UPDATE victim SET counter = counter + 1 WHERE id = 7"));
    cluster
}

fn damage(cluster: &mut Cluster, table: &str, block: usize, edit: impl FnOnce(&mut [u8])) {
    let file = cluster.relation_path(table);
    cluster.stop();
    edit_page(&file, block, edit);
    cluster.start();
}

/// The only fault, as `block|line|message`.
#[track_caller]
fn fault(cluster: &Cluster) -> String {
    let faults = cluster.connect().lines("SELECT * FROM wal_delta_verify('victim')");
    assert_eq!(faults.len(), 1, "{faults:#?}");
    faults.concat()
}

/// Returns how many rows are left.
#[track_caller]
fn assert_usable(cluster: &Cluster) -> i64 {
    cluster.verify_tables();
    cluster.run("REINDEX TABLE victim");
    cluster.run("VACUUM FREEZE victim");
    cluster.verify_tables();
    cluster.value("SELECT count(md5(body)) FROM victim")
}

#[test]
fn an_old_version_goes_and_the_row_stays() {
    let mut cluster = start(false);
    damage(&mut cluster, "victim", 0, |page| row_at(page, 7)[XMAX + 3] = 0x40);
    assert_eq!(cluster.connect().error("VACUUM victim").code(), &SqlState::DATA_CORRUPTED);
    let faults = cluster.connect().lines("SELECT * FROM wal_delta_verify('victim')");
    assert!(faults[0].ends_with("digest") && faults[1].starts_with("0|7|xmax 10737"), "{faults:?}");

    let standby = cluster.standby();
    let said: String = cluster.value("SELECT wal_delta_discard('victim', 0, 7)");
    assert!(said.contains("discarded line 7, a row version of 53 bytes"), "{said}");
    assert!(cluster.log().contains(&said));
    standby.catch_up(&cluster);
    standby.verify_tables();
    let refusal = standby.connect().error("SELECT wal_delta_discard('victim', 0)");
    assert_eq!(refusal.code(), &SqlState::READ_ONLY_SQL_TRANSACTION);

    assert_eq!(assert_usable(&cluster), 500);
    assert_eq!(
        cluster.connect().lines("SET enable_seqscan = off; SELECT counter FROM victim WHERE id = 7"),
        ["2"]
    );
}

#[test]
fn a_page_that_core_cannot_read() {
    let mut cluster = start(true);
    let lost: i64 = cluster.value("SELECT count(*) FROM victim WHERE ctid > '(2,0)' AND ctid < '(3,0)'");
    damage(&mut cluster, "victim", 2, |page| page.fill(0xa5));
    let found = fault(&cluster);
    assert!(found.starts_with("2||the page cannot be read: invalid page in block 2"), "{found}");
    let refusal = cluster.connect().error("SELECT wal_delta_discard('victim', 2, 1)");
    assert_eq!(refusal.code(), &SqlState::DATA_CORRUPTED);

    assert!(cluster.value::<String>("SELECT wal_delta_discard('victim', 2)").contains("could not be read"));
    cluster.kill();
    cluster.start();
    // Even before REINDEX, neither the map nor a new row makes the old index entries count.
    cluster.run("INSERT INTO victim SELECT id, 0, '' FROM generate_series(501, 1000) id");
    let by_index = "SET enable_seqscan = off; SELECT count(*) FROM victim WHERE id <= 500";
    assert_eq!(cluster.connect().lines(by_index), [(500 - lost).to_string()]);
    assert_eq!(assert_usable(&cluster), 1000 - lost);
}

#[test]
fn one_row_of_a_page_with_a_bad_checksum() {
    let mut cluster = start(true);
    damage(&mut cluster, "victim", 2, |page| row_at(page, 3)[32] = 0xfd);
    assert!(fault(&cluster).starts_with("2||the page cannot be read"));
    let mut client = cluster.connect();
    client.run("SET ignore_checksum_failure = on");
    assert_eq!(
        client.lines("SELECT * FROM wal_delta_verify('victim')"),
        ["2||the rows do not match the page's digest", "2|3|column 3 is malformed"]
    );
    assert!(client.value::<String>("SELECT wal_delta_discard('victim', 2, 3)").ends_with("taken as sound"));
    cluster.restart();
    assert_eq!(assert_usable(&cluster), 499);
}

#[test]
fn damage_in_the_toast_table() {
    let mut cluster = start(false);
    let toast: String =
        cluster.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'victim'");
    let place: String = cluster.value("SELECT translate(ctid::text, '(,)', ' |') FROM victim WHERE id = 500");
    damage(&mut cluster, &toast, 0, |page| page[PAGE_SIZE - 8] ^= 1);
    let faults = cluster.connect().lines("SELECT * FROM wal_delta_verify('victim')");
    assert!(
        faults[0].starts_with(&format!("{}|an out-of-line value cannot be read", place.trim())),
        "{faults:?}"
    );
    assert!(
        faults[1].starts_with(&format!("||TOAST table {toast}, block 0: the magic number")),
        "{faults:?}"
    );

    cluster.run(&format!("SELECT wal_delta_discard('{toast}', 0)"));
    assert!(fault(&cluster).contains("|column 3: missing chunk"));
    cluster.run("SELECT wal_delta_discard('victim', block, line) FROM wal_delta_verify('victim')");
    assert_eq!(assert_usable(&cluster), 499);
}

#[test]
fn vacuum_corrects_the_visibility_map() {
    let mut cluster = start(false);
    let map = format!("{}_vm", cluster.relation_path("victim").display());
    cluster.stop();
    edit_page(map.as_ref(), 0, |page| page[24] |= 1);
    cluster.start();
    assert!(fault(&cluster).starts_with("0||the visibility map is wrong"));
    cluster.run("VACUUM (DISABLE_PAGE_SKIPPING) victim");
    assert!(cluster.log().contains("visibility map bit is set in relation \"victim\" page 0"));
    assert_eq!(assert_usable(&cluster), 500);
}

#[test]
fn a_false_hint_and_a_false_lsn() {
    let mut cluster = start(false);
    damage(&mut cluster, "victim", 1, |page| {
        row_at(page, 2)[INFOMASK + 1] ^= 3;
        page[..4].fill(0x11);
    });
    let faults = cluster.connect().lines("SELECT * FROM wal_delta_verify('victim')");
    assert!(faults[0].starts_with("1||the page's LSN 11111111/"), "{faults:?}");
    assert_eq!(faults[1..], ["1|2|the hint bits of xmin contradict the commit log"]);
    let standby = cluster.standby();
    cluster.run("SELECT wal_delta_discard('victim', 1, 2)");
    assert_eq!(assert_usable(&cluster), 499);
    standby.catch_up(&cluster);
    standby.verify_tables();
}

#[test]
fn tables_that_this_session_cannot_read_are_refused() {
    let primary = start(false);
    let mut owner = primary.connect();
    owner.run("CREATE TEMP TABLE private (id int); CREATE UNLOGGED TABLE fleeting (id int)");
    let private: u32 = owner.value("SELECT 'private'::regclass::oid");
    let standby = primary.standby();
    for (cluster, call) in [
        (&primary, format!("verify({private})")),
        (&primary, format!("discard({private}, 0)")),
        (&standby, "verify('fleeting')".to_owned()),
    ] {
        let error = cluster.connect().error(&format!("SELECT wal_delta_{call}"));
        assert_eq!(error.code(), &SqlState::FEATURE_NOT_SUPPORTED, "{error}");
    }
}
