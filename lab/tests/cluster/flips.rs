//! One flipped bit in each field of a page that redo changes gives the right rows or an error (R10).

use std::path::Path;

use lab::postgres::error::SqlState;
use lab::{Cluster, Sql};

use crate::support::{PAGE_SIZE, edit_page, restartpoint, row_at, server};

with_and_without_checksums!(after_a_crash_and_on_a_standby, a_rotten_lsn_holds_nothing_up);

// What each line of every page is made into.
const REDIRECT: usize = 1;
const DEAD: usize = 2;
const UPDATED: usize = 3;
const DELETED: usize = 4;
const SPARED: usize = 5;
const SHARED: usize = 6;
const LOCKED: usize = 7;
const FROZEN: usize = 8;
const TOUCHED: usize = 9;
const ROWS_PER_PAGE: usize = 30;
/// Where the redirect leads.
const HEAP_ONLY: usize = ROWS_PER_PAGE + 1;

#[derive(Clone, Copy)]
enum Place {
    Page(usize),
    Pointer(usize, usize),
    Row(usize, usize),
}
use Place::{Page, Pointer, Row};

/// A field, one of its bits, and whether a flip there must be reported. Each gets a page of its own.
const FLIPS: &[(&str, Place, u8, bool)] = &[
    ("all-visible", Page(10), 2, true),
    ("pd_lower", Page(12), 2, true),
    ("pd_upper", Page(14), 3, true),
    ("redirect target", Pointer(REDIRECT, 0), 1, true),
    ("redirect state", Pointer(REDIRECT, 1), 7, true),
    ("dead state", Pointer(DEAD, 1), 7, true),
    ("row state", Pointer(FROZEN, 1), 7, true),
    ("row offset", Pointer(FROZEN, 0), 7, true),
    ("row length", Pointer(FROZEN, 2), 1, true),
    ("xmin", Row(HEAP_ONLY, 0), 0, true),
    ("xmax of a deletion", Row(DELETED, 4), 0, true),
    ("xmax of a live row", Row(FROZEN, 5), 1, true),
    ("multixact", Row(SHARED, 4), 1, true),
    ("ctid's block", Row(UPDATED, 14), 0, true),
    ("ctid's line", Row(UPDATED, 16), 0, true),
    ("column count", Row(FROZEN, 18), 0, true),
    ("keys updated", Row(DELETED, 19), 5, true),
    ("HOT-updated", Row(UPDATED, 19), 6, true),
    ("heap-only", Row(HEAP_ONLY, 19), 7, true),
    ("key-share lock", Row(LOCKED, 20), 4, true),
    ("exclusive lock", Row(LOCKED, 20), 6, true),
    ("lock only", Row(LOCKED, 20), 7, true),
    ("frozen", Row(FROZEN, 21), 0, true),
    ("is a multixact", Row(SHARED, 21), 4, true),
    ("data", Row(FROZEN, 30), 0, true),
    ("xmin aborted", Row(HEAP_ONLY, 21), 1, false),
    ("xmax invalid", Row(DELETED, 21), 3, false),
    ("xmax committed", Row(SPARED, 21), 2, false),
    ("command", Row(UPDATED, 8), 5, false),
    ("combo command", Row(DELETED, 20), 5, false),
    ("pruning hint", Page(23), 6, false),
    ("insert hint", Page(PAGE_SIZE - 1), 7, false),
    ("magic", Page(PAGE_SIZE - 8), 0, false),
    ("digest", Page(PAGE_SIZE - 4), 0, false),
];

/// A primary and its standby. Since their checkpoint, one record has changed each page.
fn start(checksums: bool) -> (Cluster, Cluster) {
    let primary = server(checksums).set("autovacuum", "off").start();
    let on = |line: usize| format!("WHERE id % {ROWS_PER_PAGE} = {line}");
    let (mut client, mut other) = (primary.connect(), primary.connect());
    client.run(&format!(
        "CREATE TABLE victim (id int PRIMARY KEY, counter int, body char(95)) WITH (fillfactor = 50);
         INSERT INTO victim SELECT id, 0, md5(id::text) FROM generate_series(1, {}) id",
        FLIPS.len() * ROWS_PER_PAGE
    ));
    assert_eq!(
        client.lines("SELECT max(ctid) FROM victim"),
        [format!("({},{ROWS_PER_PAGE})", FLIPS.len() - 1)]
    );
    client.run("VACUUM FREEZE victim");
    client.run(&format!("UPDATE victim SET counter = 1 {}; DELETE FROM victim {}", on(REDIRECT), on(DEAD)));
    client.run("VACUUM (INDEX_CLEANUP off) victim");
    client.run(&format!("UPDATE victim SET counter = 1 {}; DELETE FROM victim {}", on(UPDATED), on(DELETED)));
    client.run(&format!("BEGIN; DELETE FROM victim {}; ROLLBACK", on(SPARED)));
    other.run(&format!("BEGIN; SELECT FROM victim {} FOR SHARE", on(SHARED)));
    client.run(&format!("SELECT FROM victim {} FOR SHARE", on(SHARED)));
    other.run(&format!("SELECT FROM victim {} FOR KEY SHARE; COMMIT", on(LOCKED)));
    let standby = primary.standby();
    restartpoint(&standby, &primary);
    client.run(&format!("SELECT FROM victim {} FOR UPDATE", on(TOUCHED)));
    standby.catch_up(&primary);
    (primary, standby)
}

fn crash_and_damage(clusters: [&mut Cluster; 2], damage: impl Fn(&Path)) {
    for cluster in clusters {
        let file = cluster.relation_path("victim");
        cluster.kill();
        damage(&file);
        cluster.start();
    }
}

fn on_page(block: usize) -> String {
    format!(
        "SELECT victim::text FROM victim WHERE ctid > '({block},0)' AND ctid < '({block},999)' ORDER BY id"
    )
}

fn after_a_crash_and_on_a_standby(checksums: bool) {
    let (mut primary, mut standby) = start(checksums);
    let mut client = primary.connect();
    let right: Vec<_> = (0..FLIPS.len()).map(|block| client.lines(&on_page(block))).collect();
    crash_and_damage([&mut primary, &mut standby], |file| {
        for (block, &(_, place, bit, _)) in FLIPS.iter().enumerate() {
            edit_page(file, block, |page| match place {
                Page(at) => page[at] ^= 1 << bit,
                Pointer(line, at) => page[20 + 4 * line + at] ^= 1 << bit,
                Row(line, at) => row_at(page, line)[at] ^= 1 << bit,
            });
        }
    });
    standby.catch_up(&primary);
    standby.wait_for_query("SELECT count(*) = 1 FROM pg_stat_wal_receiver");

    for cluster in [&primary, &standby] {
        let mut client = cluster.connect();
        client.run("SET enable_seqscan = off");
        for (block, &(field, _, _, reported)) in FLIPS.iter().enumerate() {
            match client.query(&on_page(block), &[]) {
                Ok(rows) => {
                    assert!(!reported, "the flip in {field} was not reported");
                    assert!(
                        rows.iter().map(|row| row.get::<_, &str>(0)).eq(&right[block]),
                        "{field}: wrong rows"
                    );
                }
                Err(error) => {
                    let text = lab::describe(&error);
                    assert_eq!(error.code(), Some(&SqlState::DATA_CORRUPTED), "{field}: {text}");
                    assert!(text.contains(&format!("block {block} of table \"victim\"")), "{field}: {text}");
                    // With the other hint of xmin, that one says frozen.
                    assert!(reported || field == "xmin aborted", "{field}: {text}");
                }
            }
        }
    }
}

fn a_rotten_lsn_holds_nothing_up(checksums: bool) {
    let (mut primary, mut standby) = start(checksums);
    let all_rows = "TABLE victim ORDER BY id";
    let right = primary.connect().lines(all_rows);
    // Far beyond the WAL, and in its next segments.
    crash_and_damage([&mut primary, &mut standby], |file| {
        edit_page(file, 0, |page| page[1] |= 0x40);
        edit_page(file, 1, |page| page[7] |= 0x08);
    });
    primary.run("CHECKPOINT");
    standby.catch_up(&primary);
    assert_eq!(standby.connect().lines(all_rows), right);

    standby.promote();
    for cluster in [&primary, &standby] {
        cluster.run("CHECKPOINT");
        assert_eq!(cluster.connect().lines(all_rows), right);
        cluster.verify_tables();
    }
}
