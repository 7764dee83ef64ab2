//! TOAST patches: what they log, how they travel, and what damage to them does.

use lab::postgres::Client;
use lab::postgres::error::SqlState;
use lab::{Cluster, Run, Sql};

use crate::support::{PAGE_SIZE, server};

const MARKER: &str = "a marker in the patch";
const EDIT: &str = "UPDATE docs SET body = body || md5(length(body)::text)";
const DIGEST: &str = "SELECT md5(body) FROM docs";

/// The table `docs` with one value: a base that fills whole pages, and a patch on the page after them.
fn start(storage: &str) -> Cluster {
    let cluster = server(false).set("autovacuum", "off").start();
    cluster.run(&format!(
        "CREATE TABLE docs (id int, body text);
         ALTER TABLE docs ALTER body SET STORAGE {storage};
         INSERT INTO docs SELECT 1, string_agg(repeat(md5(i::text), 2), '') FROM generate_series(1, 499) i;
         UPDATE docs SET body = body || '{MARKER}'"
    ));
    cluster
}

fn toast_table(cluster: &Cluster) -> String {
    cluster.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'docs'")
}

fn patches(cluster: &Cluster) -> i64 {
    cluster.value(&format!("SELECT count(*) FROM {} WHERE chunk_seq = 1 << 30", toast_table(cluster)))
}

fn wal_of(cluster: &Cluster, client: &mut Client, sql: &str) -> u64 {
    let before = cluster.insert_lsn();
    client.run(sql);
    u64::from(cluster.insert_lsn()) - u64::from(before)
}

#[test]
fn edits_log_little_and_reach_a_standby_a_restart_and_a_dump() {
    let mut primary = start("extended");
    let standby = primary.standby();
    let mut client = primary.connect();
    client.run(EDIT);

    // The patch passes a chunk's length on the way, which only deltas against its predecessor make up for.
    let edits = wal_of(&primary, &mut client, &format!("{EDIT};").repeat(100));
    assert!(edits < 100 * 700, "{edits} bytes");
    let unchanged = wal_of(&primary, &mut client, &"UPDATE docs SET body = body || '';".repeat(100));
    assert!(unchanged < 100 * 120, "{unchanged} bytes");
    assert_eq!(patches(&primary), 1);

    let digest: String = client.value(DIGEST);
    standby.catch_up(&primary);
    assert_eq!(standby.value::<String>(DIGEST), digest);
    primary.kill();
    primary.start();
    assert_eq!(primary.value::<String>(DIGEST), digest);

    let dump = primary.tool("pg_dump").args(["--table", "docs", "--clean"]).run();
    primary.psql(&dump);
    assert_eq!((primary.value::<String>(DIGEST), patches(&primary)), (digest, 0));
}

#[test]
fn an_edit_builds_on_its_own_base_whatever_was_read_last() {
    let cluster = start("extended");
    cluster.run(
        "ALTER TABLE docs ADD other text;
         INSERT INTO docs SELECT 2, reverse(body) FROM docs;
         UPDATE docs SET other = upper(body);
         CREATE TABLE twin USING heap AS TABLE docs",
    );
    let [ours, heap] = ["docs", "twin"].map(|table| {
        let edits = format!(
            "UPDATE {table} SET body = body || 'a', other = other || 'b';
             UPDATE {table} d SET body = body || (SELECT right(reverse(other), 9) FROM {table} WHERE id <> d.id);"
        );
        cluster.run(&edits.repeat(3));
        cluster.connect().lines(&format!("SELECT md5(body), md5(other) FROM {table} ORDER BY id"))
    });
    assert_eq!((ours, patches(&cluster)), (heap, 4));
    cluster.verify_tables();
}

#[test]
fn deleting_and_vacuuming_leaves_no_chunk() {
    let cluster = start("extended");
    cluster.run(&format!("{EDIT};").repeat(50));
    cluster.run(&format!("BEGIN; {EDIT}; UPDATE docs SET body = reverse(body); {EDIT}; ROLLBACK"));
    cluster.run("DELETE FROM docs");
    cluster.run("VACUUM docs");
    assert_eq!(cluster.value::<i64>(&format!("SELECT pg_relation_size('{}')", toast_table(&cluster))), 0);
}

#[test]
fn a_value_above_the_limit_is_stored_plain() {
    let cluster = start("extended");
    let mut client = cluster.connect();
    // lz4 is much faster, where the server has it.
    client.run(
        "SELECT set_config(name, enumvals[cardinality(enumvals)], false) FROM pg_settings
                WHERE name = 'default_toast_compression'",
    );
    client.run("UPDATE docs SET body = repeat('abcdefgh', (16 << 20) - 1)");
    client.run("UPDATE docs SET body = body || '12345678'");
    assert_eq!(patches(&cluster), 1);
    client.run("UPDATE docs SET body = body || '9'");
    assert_eq!(patches(&cluster), 0);
}

/// `docs` and its heap twin, with one value of 11 MB that has been edited in many places and appended to.
fn start_large(cluster: &Cluster, storage: &str, compression: &str) {
    let mut client = cluster.connect();
    let text = |seed, lines| {
        format!(
            "(SELECT string_agg(repeat(md5('{seed}' || i), 3), '') FROM generate_series(1, {lines}) i)::bytea"
        )
    };
    client.run(&format!(
        "DROP TABLE IF EXISTS docs, twin;
         CREATE TABLE docs (body bytea COMPRESSION {compression});
         ALTER TABLE docs ALTER body SET STORAGE {storage};
         CREATE TABLE twin (LIKE docs INCLUDING ALL) USING heap;
         INSERT INTO docs VALUES ({});
         UPDATE docs SET body = substr(body, 9000001) || substr(body, 1, 8999000) || {};
         UPDATE docs SET body = overlay(body PLACING 'an edit' FROM 5000000) || {};
         INSERT INTO twin TABLE docs",
        text("base", 110_000),
        text("first", 5000),
        text("second", 5000),
    ));
    assert_eq!(patches(cluster), 1);
}

#[test]
fn a_large_patched_value_costs_what_it_does_on_heap() {
    let cluster = server(false).set("autovacuum", "off").set("shared_buffers", "1MB").start();
    let last_method =
        "SELECT enumvals[cardinality(enumvals)] FROM pg_settings WHERE name = 'default_toast_compression'";
    let last_method: String = cluster.value(last_method);
    for (storage, compression) in [("external", "pglz"), ("extended", "pglz"), ("extended", &last_method)] {
        start_large(&cluster, storage, compression);
        // The result, the buffers that it took, and the backend's peak of memory in kB.
        let measure = |expression: &str| {
            ["docs", "twin"].map(|table| {
                let (mut client, query) =
                    (cluster.connect(), format!("SELECT md5({expression}) FROM {table}"));
                let digest: String = client.value(&query);
                let plan = client.lines(&format!("EXPLAIN (ANALYZE, BUFFERS) {query}")).join("\n");
                let buffers = plan.split("Buffers: shared").nth(1).and_then(|rest| rest.lines().next());
                let status = format!("/proc/{}/status", client.value::<i32>("SELECT pg_backend_pid()"));
                let status = std::fs::read_to_string(status).expect("the backend is running");
                (digest, sum_in(buffers), sum_in(status.lines().find(|line| line.starts_with("VmHWM"))))
            })
        };
        let [ours, heap] = measure("body");
        assert!(ours.0 == heap.0 && ours.2 < heap.2 + 4000, "{storage} {compression}: {ours:?} {heap:?}");
        for start in [1, 1_550_000, 4_990_000, 10_550_000, 11_000_000] {
            let [ours, heap] = measure(&format!("substr(body, {start}, 32768)"));
            let is_cheap = storage != "external" || ours.1 <= 2 * heap.1 + 4;
            assert!(ours.0 == heap.0 && is_cheap, "{storage} {compression} {start}: {ours:?} {heap:?}");
        }
        cluster.verify_tables();
        cluster.run("DELETE FROM docs");
        assert_eq!(cluster.value::<i64>(&format!("SELECT count(*) FROM {}", toast_table(&cluster))), 0);
    }
}

fn sum_in(line: Option<&str>) -> u64 {
    line.expect("the line is there").split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u64>).sum()
}

/// Damages the TOAST table's file. The value must then be refused, reported, and replaceable.
fn assert_damage_shows(storage: &str, message: &str, damage: impl FnOnce(&mut [u8])) {
    let mut cluster = start(storage);
    let intact: String = cluster.value("SELECT body FROM docs");
    let path = cluster.relation_path(&toast_table(&cluster));
    cluster.stop();
    let mut file = std::fs::read(&path).expect("the table has a file");
    damage(&mut file);
    std::fs::write(&path, file).expect("the file is writable");
    cluster.start();

    let mut client = cluster.connect();
    let error = client.error(DIGEST);
    assert_eq!(error.code(), &SqlState::DATA_CORRUPTED, "{error}");
    assert!(error.message().contains(message), "{error}");
    let faults: Vec<String> = client.column("SELECT message FROM wal_delta_verify('docs')");
    assert!(faults.iter().any(|fault| fault.contains(message)), "{faults:?}");
    client.run(&format!("UPDATE docs SET body = '{intact}'"));
    assert_eq!(client.value::<String>("SELECT body FROM docs"), intact);
}

#[test]
fn a_damaged_patch() {
    assert_damage_shows("extended", "patch does not match its checksum", |file| {
        let at = file.windows(MARKER.len()).position(|it| it == MARKER.as_bytes());
        file[at.expect("the patch holds the marker")] ^= 1;
    });
}

#[test]
fn a_damaged_base() {
    assert_damage_shows("external", "patch was made for a different base", |file| file[PAGE_SIZE / 2] ^= 1);
}

#[test]
fn a_base_that_does_not_decompress() {
    assert_damage_shows("extended", "compressed data is corrupt for base", |file| {
        file[PAGE_SIZE - 1900..][..100].fill(0xff);
    });
}

#[test]
fn a_missing_base() {
    assert_damage_shows("external", "missing chunk number 0 for base", |file| file[..4 * PAGE_SIZE].fill(0));
}
