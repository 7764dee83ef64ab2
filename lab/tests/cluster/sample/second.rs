//! Format version 2, as a crash left it: two tables and a B-tree with torn pages, and their WAL.
//!
//! The files in `v2/` never change. This wrote them, and refuses to write over them:
//!
//! ```sh
//! PG_CONFIG=$(make stage) cargo test --profile checked -p lab --test cluster -- --ignored write_sample
//! ```

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use lab::{Cluster, Sql};

use super::segment::{self, Record};
use super::{AFTER, BEFORE, FILES, RACED, WAL_DELTA_RECORDS, assert_same_as_heap_after};
use super::{cluster_with_empty_table, mix_sectors, read, stored};
use crate::support::run_across_checkpoint;

const ALSO_BEFORE: &str = include_str!("v2/before.sql");
const PRUNING: &str = include_str!("v2/pruning.sql");
const ALSO_AFTER: &str = include_str!("v2/after.sql");
/// Two pages, and one leaf with two posting lists.
const CONVERTED: &str =
    "CREATE TABLE converted (id int, key int, counter int) USING heap WITH (fillfactor = 10);
                         INSERT INTO converted SELECT id, id % 2, 0 FROM generate_series(1, 36) id;
                         CREATE INDEX ON converted (key);";
const CONVERT: &str = "CALL wal_delta_convert('converted')";
const INDEX_OID: u32 = 100_008;
const TORN_FILES: [(&str, &str); 5] =
    [FILES[0], FILES[1], FILES[2], ("converted", "data/base/5/100005"), ("index", "data/base/5/100008")];

/// Later than any that a new cluster has used by the time it gets the sample.
const FIRST_TRANSACTION: u32 = 2000;
const TRANSACTION_RECORDS: u8 = 1;
/// All but the two that only version 1 writes, and one that is spare.
const RECORD_KINDS: [u8; 13] = [0, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 15];
const FIRST_LEAF_KIND: u8 = 14;

#[test]
fn stored_torn_pages_recover_whole() {
    let (mut cluster, segment) = cluster_with_tables("000000010000000000000020");
    cluster.run(CONVERT);
    let start = cluster.insert_lsn();
    // Last, since any query may prune a catalog, and the kill would leave half of that record to be relinked.
    cluster.run("CHECKPOINT");
    cluster.kill();
    for (name, path) in TORN_FILES {
        cluster.write_file(path, read(&stored("v2", name)));
    }
    let records = Record::split(&read(&stored("v2", "wal")));
    let ours = records.iter().filter(|record| record.resource_manager() == WAL_DELTA_RECORDS);
    assert_eq!(ours.map(Record::kind).collect::<BTreeSet<_>>(), RECORD_KINDS.into());
    cluster.write_file(&segment, segment::append(&read(&segment), records));
    cluster.start();

    let described: String =
        cluster.value(&format!("SELECT json_agg(r)::text FROM wal_delta_records('{start}') r"));
    for part in [r#""borrowed": true"#, r#""folded":"#] {
        assert!(described.contains(part), "no record has {part}");
    }
    assert_eq!(cluster.value::<i64>("SELECT heap_form_pages FROM wal_delta_heap_form('converted')"), 1);
    assert_whole(&cluster);
}

#[test]
#[ignore = "writes the stored sample"]
fn write_sample() {
    let store = |name: &str, bytes: &[u8]| {
        File::create_new(stored("v2", name)).and_then(|mut file| file.write_all(bytes)).expect("a new file")
    };
    let (cluster, segment) = cluster_with_tables("000000010000000000000010");
    cluster.run(&format!(
        "DO $$ BEGIN WHILE pg_current_xact_id() < '{FIRST_TRANSACTION}' LOOP COMMIT; END LOOP; END $$"
    ));
    cluster.psql(&format!("{BEFORE}{ALSO_BEFORE}{CONVERT}; CHECKPOINT"));
    let files = || TORN_FILES.map(|(_, path)| read(&cluster.dir().join(path)));
    let (earlier, already_applied) = (files(), segment::records(&read(&segment)).len());

    cluster.psql(&format!("{AFTER}{PRUNING}"));
    let mut pinning = cluster.connect();
    pinning.run("BEGIN; DECLARE c CURSOR FOR TABLE converted; FETCH c");
    cluster.psql(ALSO_AFTER);
    run_across_checkpoint(&cluster, "delta_chosen", RACED);
    cluster.run("CHECKPOINT");

    for ((name, _), (mut torn, later)) in TORN_FILES.into_iter().zip(earlier.into_iter().zip(files())) {
        mix_sectors(&mut torn, &later, 1);
        store(name, &torn);
    }
    // Core's records of the stored index are plain inserts, which are the same in every major.
    let is_kept = |record: &Record| match record.resource_manager() {
        TRANSACTION_RECORDS => true,
        WAL_DELTA_RECORDS if record.kind() < FIRST_LEAF_KIND => true,
        _ => record.starts_with_block_of(INDEX_OID),
    };
    let records = segment::records(&read(&segment)).into_iter().skip(already_applied);
    store("wal", &records.filter(is_kept).flat_map(|record| record.0).collect::<Vec<_>>());
    assert_whole(&cluster);
}

fn cluster_with_tables(segment: &str) -> (Cluster, PathBuf) {
    let (cluster, segment) = cluster_with_empty_table(segment);
    cluster.run(CONVERTED);
    assert_eq!(cluster.relation_path("converted_key_idx"), cluster.dir().join(TORN_FILES[4].1));
    (cluster, segment)
}

fn assert_whole(cluster: &Cluster) {
    assert_same_as_heap_after(
        cluster,
        &format!("{CONVERTED}{BEFORE}{ALSO_BEFORE}{AFTER}{PRUNING}{ALSO_AFTER}{RACED}"),
    );
    let mut client = cluster.connect();
    assert_eq!(
        client.lines("TABLE public.converted ORDER BY id"),
        client.lines("TABLE twin.converted ORDER BY id")
    );
    client.run("CREATE EXTENSION amcheck; SELECT bt_index_parent_check('converted_key_idx', true)");
}
