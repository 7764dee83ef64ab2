//! Splitting a stretch of WAL by what it was written for.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use lab::postgres::types::PgLsn;
use lab::{Cluster, Sql};

use crate::case::Sample;
use crate::meter::WAL;

const TABLE: &str = "  table";
const TOAST: &str = "  TOAST, with its index";
const INDEX: &str = "  index";
const COMMIT: &str = "  commit";
/// WAL page headers, catalogs, checkpoints.
const OTHER: &str = "  other";
const IMAGES: &str = "  page images, within those";

/// Bytes per operation since `start`, in all and of each part. The cluster must have kept the WAL, and still
/// have the tables.
pub fn since(cluster: &Cluster, start: u64, operations: f64) -> Sample {
    let range = start..cluster.insert_lsn().into();
    cluster.flush_wal();
    let parts = parts_by_file(cluster);
    let [start, end] = [range.start, range.end].map(PgLsn::from);
    let mut waldump = cluster.tool("pg_waldump");
    waldump.args([format!("--start={start}"), format!("--end={end}")]);
    // Given no names, it takes the segment size from any file, which may be one that is still empty.
    waldump
        .args([start, end].map(|lsn| cluster.value::<String>(&format!("SELECT pg_walfile_name('{lsn}')"))));
    let mut waldump = waldump.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("pg_waldump runs");

    let (mut bytes, mut images) = (HashMap::new(), 0);
    for line in BufReader::new(waldump.stdout.take().expect("a pipe")).lines() {
        let line = line.expect("pg_waldump prints text");
        let record = Record::parse(&line).unwrap_or_else(|| panic!("pg_waldump printed: {line}"));
        images += record.image_bytes;
        let part =
            if record.ends_transaction { Some(&COMMIT) } else { record.file.and_then(|it| parts.get(&it)) };
        if let Some(&part) = part {
            *bytes.entry(part).or_insert(0) += record.bytes;
        }
    }
    let outcome = waldump.wait_with_output().expect("pg_waldump ends");
    assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));

    bytes.insert(OTHER, range.end - range.start - bytes.values().sum::<u64>());
    bytes.insert(IMAGES, images);
    bytes.insert(WAL, range.end - range.start);
    let per_operation = |part| (part, bytes.get(part).copied().unwrap_or(0) as f64 / operations);
    [WAL, TABLE, TOAST, INDEX, COMMIT, OTHER, IMAGES].map(per_operation).to_vec()
}

fn parts_by_file(cluster: &Cluster) -> HashMap<u32, &'static str> {
    let mut client = cluster.connect();
    let kinds = [
        (TABLE, "relnamespace = 'work'::regnamespace AND relkind = 'r'"),
        (INDEX, "relnamespace = 'work'::regnamespace AND relkind = 'i'"),
        (TOAST, "relnamespace = 'pg_toast'::regnamespace AND oid >= 16384"),
    ];
    let files = kinds.map(|(part, condition)| {
        let files: Vec<u32> = client.column(&format!("SELECT relfilenode FROM pg_class WHERE {condition}"));
        files.into_iter().map(move |file| (file, part))
    });
    files.into_iter().flatten().collect()
}

#[derive(Debug, PartialEq)]
struct Record {
    /// With its images and its padding.
    bytes: u64,
    image_bytes: u64,
    ends_transaction: bool,
    /// The file number of the first block that it names.
    file: Option<u32>,
}

impl Record {
    fn parse(line: &str) -> Option<Self> {
        let (manager, rest) = line.strip_prefix("rmgr: ")?.split_once("len (rec/tot):")?;
        let length = |index| rest.split(['/', ',']).nth(index)?.trim().parse::<u64>().ok();
        let (own, total) = (length(0)?, length(1)?);
        let block = rest.split_once("blkref #").map(|(_, block)| block);
        let file = block.and_then(|block| block.split('/').nth(2)?.split(' ').next()?.parse().ok());
        Some(Self {
            bytes: total.next_multiple_of(8),
            image_bytes: total - own,
            ends_transaction: manager.trim() == "Transaction",
            file,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Record;

    #[test]
    fn parses_records_with_and_without_blocks() {
        let update = "rmgr: custom221   len (rec/tot):     65/  8185, tx:        731, lsn: 0/0151F2A8, \
                      prev 0/0151F270, desc: UNKNOWN (20) rmid: 221, blkref #0: rel 1663/5/16390 blk 7 FPW, \
                      blkref #1: rel 1663/5/16390 fork vm blk 0";
        let commit = "rmgr: Transaction len (rec/tot):     34/    34, tx:        731, lsn: 0/015212C0, \
                      prev 0/0151F2A8, desc: COMMIT 2025-01-01 00:00:00.000000 UTC";
        assert_eq!(
            Record::parse(update),
            Some(Record { bytes: 8192, image_bytes: 8120, ends_transaction: false, file: Some(16390) })
        );
        assert_eq!(
            Record::parse(commit),
            Some(Record { bytes: 40, image_bytes: 0, ends_transaction: true, file: None })
        );
    }
}
