//! Indexes that are torn or damaged when the server crashes.

use lab::postgres::error::SqlState;
use lab::{Cluster, Sql};

use super::{check_indexes, count, hive};
use crate::support::{PAGE_SIZE, SavedControlFile, cramped_server, edit_page, server};

with_and_without_checksums!(torn_indexes, full_page_writes_off, flipped_bit);

/// Works across a few checkpoints, and kills the server. Recovery then starts from the first or the last.
fn crash(cluster: &mut Cluster, from_the_first: bool, tear: bool) {
    let mut swarm = hive::swarm(cluster);
    cluster.run("CHECKPOINT");
    let (control_file, mut disk) = (SavedControlFile::save(cluster), hive::watch(cluster));
    for round in 0..6 {
        swarm.advance(cluster, 100);
        disk.copy(cluster);
        if round % 2 == 1 {
            hive::ebb_or_flow(cluster);
        } else {
            cluster.run("CHECKPOINT");
            if !from_the_first {
                disk = hive::watch(cluster);
            }
        }
    }
    swarm.advance(cluster, 50);
    if tear {
        hive::assert_all_logged(cluster);
    }
    cluster.kill();
    if tear {
        disk.tear(cluster);
    }
    if from_the_first {
        control_file.put_back(cluster);
    }
}

fn torn_indexes(checksums: bool) {
    let mut cluster = hive::create(cramped_server(checksums));
    for round in 0..lab::env_or("LAB_CRASHES", 2) {
        crash(&mut cluster, round % 2 == 1, true);
        cluster.start();
        hive::check(&cluster);
    }
}

/// Leaves stay bare when the setting is turned off, and replay may start before that (I2).
fn full_page_writes_off(checksums: bool) {
    let mut cluster = hive::create(cramped_server(checksums));
    let mut swarm = hive::swarm(&cluster);
    cluster.run("CHECKPOINT");
    let control_file = SavedControlFile::save(&cluster);
    swarm.advance(&cluster, 150);
    drop(swarm);
    cluster.set("full_page_writes", "off");
    cluster.reload();
    crash(&mut cluster, false, false);
    control_file.put_back(&cluster);
    cluster.start();
    hive::check(&cluster);
}

/// Heap's image would have replaced the damaged page. Here it must be refused, and only that (I5).
fn flipped_bit(checksums: bool) {
    let mut cluster = server(checksums).set("autovacuum", "off").start();
    cluster.run(
        "CREATE EXTENSION amcheck;
         CREATE TABLE t AS SELECT 2 * id AS id FROM generate_series(1, 2000) id; CREATE INDEX i ON t (id)",
    );
    // Block 1 is the first leaf. The bit is in a key, a row's address, and a tuple's size.
    for (round, (from_end, bit)) in (0..).zip([(24, 0), (28, 3), (170, 4)]) {
        cluster.run("CHECKPOINT");
        cluster.run(&format!("INSERT INTO t VALUES ({0}), ({0} + 100), ({0} + 3000)", 1 + 2 * round));
        assert_eq!(count(&cluster, "skeletons"), 2);
        let file = cluster.relation_path("i");
        cluster.kill();
        edit_page(&file, 1, |page| page[PAGE_SIZE - from_end] ^= 1 << bit);
        cluster.start();

        for _ in 0..2 {
            let mut client = cluster.connect();
            client.run("SET enable_seqscan = off");
            for statement in
                ["SELECT * FROM t WHERE id = 2", "INSERT INTO t VALUES (7)", "SELECT min(id) FROM t"]
            {
                let error = client.error(statement);
                assert_eq!(error.code(), &SqlState::INDEX_CORRUPTED, "{error}");
                assert!(error.hint().is_some_and(|hint| hint.contains("REINDEX")), "{error}");
            }
            assert_eq!(client.lines("SELECT * FROM t WHERE id = 3001"), ["3001"]);
            let faults = client.lines("SELECT * FROM wal_delta_verify('t')");
            assert!(
                matches!(&faults[..], [only] if only.starts_with("||index public.i, block 1: ")),
                "{faults:?}"
            );
            drop(client);
            cluster.restart();
        }
        cluster.run("REINDEX INDEX i");
        check_indexes(&cluster, "t");
    }
}
