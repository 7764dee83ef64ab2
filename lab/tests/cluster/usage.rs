//! `wal_delta_usage()`: its counts against core's, and its estimate against a real conversion.

use std::fs;
use std::path::Path;

use lab::{Builder, Cluster, Run, Sql};

fn server() -> Builder {
    Cluster::builder().set("autovacuum", "off").set("checkpoint_timeout", "1d").set("shared_buffers", "128MB")
}

fn read(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("workloads").join(name)).expect(name)
}

/// Runs a workload on heap, converts its tables and runs it again, with its rows and transactions divided
/// by `divisor`. Returns the bytes of the first run, the estimate from it, and the bytes of the second.
fn estimate_and_outcome(cluster: &Cluster, workload: &str, divisor: u32) -> [f64; 3] {
    let text = read(&format!("{workload}.sql")).replace("\\ir tables/orders.sql", &read("tables/orders.sql"));
    let header = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.parse::<u32>().ok());
    let scaled = |number: Option<u32>| (number.unwrap_or(0) / divisor).to_string();
    let transactions = scaled(header("-- transactions: "));
    let text = text.replace(":rows", &scaled(header("-- rows: "))).replace("500000", &scaled(Some(500_000)));
    let (setup, script) = text.split_once("\n-- run\n").expect("a workload has two parts");
    let script = cluster.write_file("script.sql", script);

    cluster.run("DROP SCHEMA IF EXISTS work CASCADE; CREATE SCHEMA work");
    cluster.run(&(read("tables/helpers.sql") + &setup.replace(":storage", "USING heap")));
    let tables: Vec<String> =
        cluster.connect().column("SELECT tablename::text FROM pg_tables WHERE schemaname = 'work'");
    let measure = |seed: &str| -> (f64, f64) {
        cluster.run(&format!("VACUUM ANALYZE {}", tables.join(", ")));
        cluster.run("CHECKPOINT");
        let start = cluster.insert_lsn();
        cluster
            .tool("pgbench")
            .args(["-n", "-t", &transactions, "--random-seed", seed, "-f"])
            .arg(&script)
            .run();
        let sums = cluster.connect().query_one(
            &format!(
                "SELECT sum(total_bytes)::float8, coalesce(sum(estimated_bytes), 0)::float8
                 FROM wal_delta_usage('{start}', '{}') JOIN pg_class ON oid = relation
                 WHERE relnamespace = 'work'::regnamespace",
                cluster.flush_wal()
            ),
            &[],
        );
        sums.map(|row| (row.get(0), row.get(1))).expect("the workload's WAL is still there")
    };
    let (on_heap, estimate) = measure("1");
    for table in &tables {
        cluster.run(&format!("ALTER TABLE {table} SET ACCESS METHOD wal_delta"));
    }
    [on_heap, estimate, measure("2").0]
}

fn check_estimates(builder: Builder, workloads: &[&str], divisor: u32) {
    let cluster = builder.set("search_path", "work, public").set("wal_keep_size", "1GB").start();
    let mut misses = Vec::new();
    for workload in workloads {
        let [on_heap, estimate, outcome] = estimate_and_outcome(&cluster, workload, divisor);
        let error = 100.0 * (estimate / outcome - 1.0);
        println!("{workload}: {on_heap} on heap, estimated {estimate}, got {outcome}, off by {error:+.1}%");
        misses.extend((error.abs() > 30.0).then_some((workload, error)));
    }
    assert!(misses.is_empty(), "estimates are off by more than 30%: {misses:?}");
}

#[test]
fn estimate_is_close() {
    check_estimates(
        server(),
        &["oltp-orders-cold", "oltp-orders-hot", "oltp-orders-indexed", "oltp-tpcb"],
        20,
    );
}

#[test]
fn estimate_allows_for_compression_and_checksums() {
    check_estimates(server().checksums(true).set("wal_compression", "pglz"), &["oltp-orders-cold"], 20);
}

#[test]
fn estimate_allows_for_wal_level() {
    check_estimates(server().set("wal_level", "logical"), &["oltp-orders-hot"], 20);
    let withholding = server().set("wal_level", "logical").set("wal_delta.decode", "published");
    check_estimates(withholding, &["oltp-orders-hot"], 20);
    check_estimates(
        server().set("wal_level", "minimal").set("max_wal_senders", "0"),
        &["oltp-orders-hot"],
        20,
    );
}

#[test]
#[ignore = "takes minutes; add --ignored --nocapture to see the figures"]
fn estimate_is_close_at_full_size() {
    let workloads = [
        "oltp-aged",
        "oltp-index-cold",
        "oltp-jsonb-inline",
        "oltp-orders-cold",
        "oltp-orders-hot",
        "oltp-orders-indexed",
        "oltp-tpcb",
    ];
    check_estimates(server(), &workloads, 1);
}

#[test]
fn counts_match_the_servers_without_preloading() {
    let cluster = server().without_extension().start();
    let mut client = cluster.connect();
    client.run(
        "CREATE EXTENSION wal_delta; CREATE EXTENSION pg_walinspect;
         CREATE TABLE t (id int PRIMARY KEY, note text); ALTER TABLE t ALTER note SET STORAGE EXTERNAL;
         INSERT INTO t SELECT i, repeat('x', i * 10) FROM generate_series(1, 300) i",
    );
    client.run("CHECKPOINT");
    let start = cluster.insert_lsn();
    client.run("UPDATE t SET note = note || 'y'");
    let range = format!("'{start}', '{}'", cluster.flush_wal());

    let of_files = |files: &str, size: &str| {
        format!(
            "(SELECT sum({size}) FROM pg_get_wal_records_info({range})
              WHERE substring(block_ref, 'rel [0-9]+/[0-9]+/([0-9]+)')::oid IN (SELECT pg_relation_filenode(f) FROM ({files}) s (f)))"
        )
    };
    let (whole, toast) =
        ("(record_length + 7) / 8 * 8", "SELECT reltoastrelid FROM pg_class WHERE relname = 't'");
    let expected = [
        of_files("SELECT 't'::regclass", &format!("{whole} - fpi_length")),
        of_files("SELECT 't'::regclass", "fpi_length"),
        of_files(&format!("{toast} UNION SELECT indexrelid FROM pg_index WHERE indrelid = ({toast})"), whole),
        of_files("SELECT 't_pkey'::regclass", whole),
    ];
    let counted = format!(
        "SELECT row_bytes, image_bytes, toast_bytes, index_bytes FROM wal_delta_usage({range})
         WHERE relation = 't'::regclass AND note LIKE '%TOAST%' AND estimated_bytes < total_bytes"
    );
    assert_eq!(client.lines(&counted), client.lines(&format!("SELECT {}", expected.join(", "))));
}

#[test]
fn default_range_goes_back_as_far_as_it_can() {
    let cluster = server().initdb_arg("--wal-segsize=1").set("wal_keep_size", "100MB").start();
    let mut client = cluster.connect();
    client.run("CREATE TABLE one (id int); CREATE TABLE two (id int); CREATE TABLE three (id int)");
    let first = cluster.insert_lsn();
    for table in ["one", "two", "three"] {
        client.run("CHECKPOINT");
        client.run(&format!("INSERT INTO {table} SELECT generate_series(1, 40000)"));
    }
    let seen = "SELECT relation FROM wal_delta_usage() WHERE estimated_bytes > 0 ORDER BY relation::text";
    assert_eq!(client.lines(seen), ["three", "two"]);

    cluster.set("wal_keep_size", "0");
    cluster.reload();
    // The checkpointer may take a moment to see the new setting.
    let too_old = format!("SELECT FROM wal_delta_usage('{first}')");
    lab::wait_until("old WAL to be removed", || {
        client.run("INSERT INTO three SELECT generate_series(1, 40000)");
        client.run("CHECKPOINT");
        client.batch_execute(&too_old).is_err()
    });
    client.run("INSERT INTO one VALUES (1)");
    assert_eq!(client.lines(seen), ["one"]);

    let error = client.error(&too_old);
    let (_, oldest) = error.message().split_once("oldest available LSN is ").expect("an LSN to start from");
    client.run(&format!("SELECT FROM wal_delta_usage('{oldest}')"));
    client.error(&format!("SELECT FROM wal_delta_usage('{oldest}'::pg_lsn - 1)"));
}

#[test]
fn cancelling_leaves_no_file_open() {
    let cluster = server().start();
    let mut client = cluster.connect();
    client.run("CREATE TABLE t AS SELECT generate_series(1, 300000)");
    let descriptors = format!("/proc/{}/fd", client.value::<i32>("SELECT pg_backend_pid()"));
    let open_segments = || {
        let targets = fs::read_dir(&descriptors).expect("the backend's files").flatten();
        targets
            .filter(|entry| entry.path().read_link().is_ok_and(|to| to.iter().any(|part| part == "pg_wal")))
            .count()
    };
    client.run("SELECT FROM wal_delta_usage()");
    let before = open_segments();
    for _ in 0..3 {
        let error = client
            .error("SET statement_timeout = 50; SELECT wal_delta_usage() FROM generate_series(1, 1000)");
        assert_eq!(error.code().code(), "57014");
    }
    assert_eq!(open_segments(), before);
}
