//! A table and its WAL as format version 1 wrote them, which every later release must open and replay.
//!
//! The files in `v1/` never change. [`second`] has version 2's, and the code that writes a sample.

mod moved;
mod second;
mod segment;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use lab::{Cluster, Run, Sql};

use crate::support::{SavedControlFile, server};
use segment::Record;

const BEFORE: &str = include_str!("v1/before.sql");
const AFTER: &str = include_str!("v1/after.sql");
const RACED: &str = include_str!("v1/raced.sql");
const COLUMNS: &str = "(id int, counter int, note text, document text)";

/// Records and out-of-line pointers hold these OIDs, so the table gets the same ones in every cluster.
const TABLE_OID: u32 = 100_000;
const FILES: [(&str, &str); 4] = [
    ("table", "data/base/5/100000"),
    ("table_vm", "data/base/5/100000_vm"),
    ("toast", "data/base/5/100003"),
    ("toast_vm", "data/base/5/100003_vm"),
];
const WAL_DELTA_RECORDS: u8 = 221;
/// From `INSERT` to `IMAGE`. Later formats may have more.
const RECORD_KINDS: u8 = 10;

#[test]
fn stored_table_opens() {
    let (mut cluster, _) = cluster_with_stored_table();
    cluster.start();
    assert_same_as_heap_after(&cluster, BEFORE);
}

#[test]
fn stored_wal_replays() {
    let (mut cluster, segment) = cluster_with_stored_table();
    cluster
        .write_file(&segment, segment::append(&read(&segment), Record::split(&read(&stored("v1", "wal")))));
    cluster.start();
    assert_same_as_heap_after(&cluster, &format!("{BEFORE}{AFTER}{RACED}"));
}

/// The stored pages are torn with those that replay makes of them. The table then takes changes, which move its
/// pages to the current format, and those are torn with the older ones in turn.
#[test]
fn stored_wal_repairs_torn_pages_and_work_goes_on() {
    let (mut cluster, segment) = cluster_with_stored_table();
    cluster
        .write_file(&segment, segment::append(&read(&segment), Record::split(&read(&stored("v1", "wal")))));
    let mut replayed = cluster.copy();
    replayed.start();
    replayed.stop();
    tear(&cluster, &replayed, 0);
    cluster.start();
    cluster.run(&format!("REINDEX TABLE pg_toast.pg_toast_{TABLE_OID}"));

    cluster.run("CHECKPOINT");
    let (earlier, checkpoint) = (cluster.copy(), SavedControlFile::save(&cluster));
    let more =
        "UPDATE sample SET counter = counter + 7 WHERE id % 3 = 0; DELETE FROM sample WHERE id % 11 = 0;
                VACUUM sample; UPDATE sample SET counter = -1 WHERE id % 9 = 0;";
    cluster.psql(more);
    cluster.run("CHECKPOINT");
    assert_eq!(cluster.value::<String>("SELECT wal_delta_page('sample', 0)->>'version'"), "2");
    cluster.kill();
    checkpoint.put_back(&cluster);
    tear(&cluster, &earlier, 1);
    cluster.start();
    assert_same_as_heap_after(&cluster, &format!("{BEFORE}{AFTER}{RACED}{more}"));
}

/// Takes every other sector of the table from another cluster's.
fn tear(cluster: &Cluster, other: &Cluster, parity: usize) {
    for (_, path) in FILES {
        let [mut own, theirs] = [cluster, other].map(|cluster| read(&cluster.dir().join(path)));
        own.resize(own.len().max(theirs.len()), 0);
        mix_sectors(&mut own, &theirs, parity);
        cluster.write_file(path, own);
    }
}

fn mix_sectors(own: &mut [u8], theirs: &[u8], parity: usize) {
    const SECTOR: usize = 512;
    let sectors = own.chunks_mut(SECTOR).zip(theirs.chunks(SECTOR));
    sectors.skip(parity).step_by(2).for_each(|(own, theirs)| own.copy_from_slice(theirs));
}

#[test]
fn stored_wal_has_every_kind_of_record() {
    let records = Record::split(&read(&stored("v1", "wal")));
    let ours = records.iter().filter(|record| record.resource_manager() == WAL_DELTA_RECORDS);
    assert_eq!(ours.map(Record::kind).collect::<BTreeSet<_>>(), (0..RECORD_KINDS).collect());
}

/// A running cluster, and the file of the WAL segment `segment`, at whose start its WAL begins.
fn cluster_with_empty_table(segment: &str) -> (Cluster, PathBuf) {
    let mut cluster = server(false).set("autovacuum", "off").set("wal_keep_size", "1GB").start();
    cluster.stop();
    let mut pg_resetwal = cluster.tool("pg_resetwal");
    pg_resetwal.args(["--next-oid", &TABLE_OID.to_string(), "--next-wal-file", segment]);
    pg_resetwal.arg(cluster.data_dir()).run();
    cluster.start();
    cluster.run(&format!("CREATE TABLE sample {COLUMNS}"));
    assert_eq!(cluster.relation_path("sample"), cluster.dir().join(FILES[0].1));
    assert_eq!(
        cluster.relation_path(&format!("pg_toast.pg_toast_{TABLE_OID}")),
        cluster.dir().join(FILES[2].1)
    );
    let segment = cluster.data_dir().join("pg_wal").join(segment);
    (cluster, segment)
}

/// A cluster that has crashed just after a checkpoint, with its WAL past the stored pages' LSNs.
fn cluster_with_stored_table() -> (Cluster, PathBuf) {
    let (mut cluster, segment) = cluster_with_empty_table("000000010000000000000020");
    cluster.run("CHECKPOINT");
    cluster.kill();
    for (name, path) in FILES {
        cluster.write_file(path, read(&stored("v1", name)));
    }
    (cluster, segment)
}

fn assert_same_as_heap_after(cluster: &Cluster, script: &str) {
    // The index of the TOAST table is core's, and no part of the sample.
    cluster.run(&format!("REINDEX TABLE pg_toast.pg_toast_{TABLE_OID}"));
    cluster.psql(&format!(
        "CREATE SCHEMA twin; SET search_path = twin; CREATE TABLE sample {COLUMNS} USING heap;\n{script}"
    ));
    let mut client = cluster.connect();
    let expected = client.lines("SELECT * FROM twin.sample ORDER BY id");
    assert_eq!(client.lines("SELECT * FROM public.sample ORDER BY id"), expected);
    cluster.verify_tables();
}

fn stored(version: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/sample").join(version).join(name)
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}
