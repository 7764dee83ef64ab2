//! A damaged page gives an error that names it, never a wrong row, and can be discarded.

use lab::postgres::error::{DbError, SqlState};
use lab::{Cluster, Run, Sql};

use crate::support::{PAGE_SIZE, edit_page, server};

with_and_without_checksums!(
    wrong_magic,
    newer_format_version,
    line_pointer_out_of_bounds,
    page_lost_before_redo,
    bit_rot_on_a_page_that_redo_repairs,
);

const BLOCK: usize = 3;
const MAGIC: usize = PAGE_SIZE - 8;
const VERSION: usize = PAGE_SIZE - 6;
const FIRST_LINE_POINTER: usize = 24;

/// The table `victim`, checkpointed, with a heap twin.
fn start(checksums: bool) -> Cluster {
    let cluster = server(checksums).set("autovacuum", "off").start();
    cluster.run(
        "CREATE TABLE victim (id int PRIMARY KEY, counter int, body text);
         INSERT INTO victim SELECT id, 0, md5(id::text) FROM generate_series(1, 1000) id;
         CREATE TABLE twin USING heap AS SELECT *, (ctid::text::point)[0] AS block FROM victim",
    );
    cluster.run("CHECKPOINT");
    cluster
}

/// Damage that a checksum does not show, as when it happened in memory: the checksum is made afterwards.
fn start_damaged(checksums: bool, damage: impl FnOnce(&mut [u8])) -> Cluster {
    let mut cluster = start(false);
    let file = cluster.relation_path("victim");
    cluster.stop();
    edit_page(&file, BLOCK, damage);
    if checksums {
        cluster.tool("pg_checksums").args(["--enable", "--no-sync"]).run();
    }
    cluster.start();
    cluster
}

fn wrong_magic(checksums: bool) {
    let cluster = start_damaged(checksums, |page| page[MAGIC] ^= 0xff);
    assert_refused_as_corrupt(&cluster);
    discard_and_recover(cluster);
}

fn newer_format_version(checksums: bool) {
    let cluster = start_damaged(checksums, |page| page[VERSION] += 1);
    for error in errors_from_reading(&cluster) {
        assert!(error.to_string().contains("version"), "{error}");
    }
    assert_eq!(faulty_blocks(&cluster), [BLOCK as i64]);
}

fn line_pointer_out_of_bounds(checksums: bool) {
    // A normal line pointer with the largest length, at an offset near the end of the page.
    let pointer: u32 = 8160 | 1 << 15 | 0x7fff << 17;
    let cluster = start_damaged(checksums, |page| {
        page[FIRST_LINE_POINTER..][..4].copy_from_slice(&pointer.to_le_bytes())
    });
    assert_refused_as_corrupt(&cluster);
    discard_and_recover(cluster);
}

/// Redo has to create the page, and can bring back only the row that it has a record of (R10).
fn page_lost_before_redo(checksums: bool) {
    let mut cluster = start(checksums);
    damage_before_redo(&mut cluster, |page| page.fill(0));
    assert_refused_as_corrupt(&cluster);
    discard_and_recover(cluster);
}

/// Redo gives the page a new checksum, so only the row digest still shows the damage (R10).
fn bit_rot_on_a_page_that_redo_repairs(checksums: bool) {
    let mut cluster = start(checksums);
    let untouched: String = cluster.value(&format!("SELECT max(body) FROM twin WHERE block = {BLOCK}"));
    damage_before_redo(&mut cluster, |page| {
        let at = page.windows(untouched.len()).position(|it| it == untouched.as_bytes());
        page[at.expect("the row is on the page")] ^= 1;
    });
    assert_refused_as_corrupt(&cluster);
    cluster.restart();
    assert_refused_as_corrupt(&cluster);
    discard_and_recover(cluster);
}

fn damage_before_redo(cluster: &mut Cluster, damage: impl FnOnce(&mut [u8])) {
    let file = cluster.relation_path("victim");
    cluster.run(&format!(
        "UPDATE victim SET counter = 1 WHERE body = (SELECT min(body) FROM twin WHERE block = {BLOCK})"
    ));
    cluster.kill();
    edit_page(&file, BLOCK, damage);
    cluster.start();
}

/// The errors of each way to reach the block, which must all name it and the table.
fn errors_from_reading(cluster: &Cluster) -> Vec<DbError> {
    let mut client = cluster.connect();
    let id: i32 = client.value(&format!("SELECT min(id) FROM twin WHERE block = {BLOCK}"));
    let statements = [
        "TABLE victim".to_owned(),
        format!("SET enable_seqscan = off; SELECT * FROM victim WHERE id = {id}"),
        format!("SET enable_seqscan = off; SET enable_indexscan = off; SELECT * FROM victim WHERE id = {id}"),
        format!("SELECT * FROM victim WHERE ctid = '({BLOCK},1)'"),
        format!("DELETE FROM victim WHERE id = {id}"),
        "ANALYZE victim".to_owned(),
        "VACUUM victim".to_owned(),
        "REINDEX TABLE victim".to_owned(),
    ];
    let error_of = |statement: &String| {
        let error = client.error(statement);
        let text = error.to_string();
        assert!(text.contains("victim") && text.contains(&format!("block {BLOCK}")), "{statement}: {text}");
        error
    };
    statements.iter().map(error_of).collect()
}

fn assert_refused_as_corrupt(cluster: &Cluster) {
    for error in errors_from_reading(cluster) {
        assert_eq!(error.code(), &SqlState::DATA_CORRUPTED, "{error}");
    }
    assert_eq!(cluster.connect().lines("SELECT counter FROM victim WHERE id = 1"), ["0"], "other pages work");
}

fn faulty_blocks(cluster: &Cluster) -> Vec<i64> {
    cluster.connect().column("SELECT DISTINCT block FROM wal_delta_verify('victim')")
}

/// The way out that the documentation gives. It must survive a crash, and cost only that page's rows.
fn discard_and_recover(mut cluster: Cluster) {
    assert_eq!(faulty_blocks(&cluster), [BLOCK as i64]);
    cluster.run(&format!("SELECT wal_delta_discard('victim', {BLOCK})"));
    cluster.run("REINDEX TABLE victim");
    cluster.kill();
    cluster.start();

    let mut client = cluster.connect();
    client.run("VACUUM FREEZE victim");
    cluster.verify_tables();
    assert!(cluster.tool("pg_dump").arg("--table=victim").run().contains("COPY public.victim"));
    client.run("ALTER TABLE victim SET ACCESS METHOD heap");
    // The one updated row may have left the page before it was damaged.
    assert_eq!(
        client.lines("SELECT id, body FROM victim WHERE counter = 0 ORDER BY id"),
        client.lines(&format!("SELECT id, body FROM twin WHERE block <> {BLOCK} ORDER BY id")),
    );
}
