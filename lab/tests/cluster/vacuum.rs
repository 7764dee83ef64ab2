//! VACUUM and autovacuum on logged tables, mostly beside a heap twin with the same rows on each page.

use std::sync::mpsc::{Receiver, channel};
use std::thread;

use lab::postgres::{Client, NoTls};
use lab::{Builder, Cluster, Run, Sql, wait_until};

use crate::support::server;

with_and_without_checksums!(freezing_logs_no_page_image, pages_are_frozen_early_where_heaps_are);

/// A connection that keeps the server's messages.
struct Session {
    client: Client,
    messages: Receiver<String>,
}

impl Session {
    fn new(cluster: &Cluster) -> Session {
        let (sender, messages) = channel();
        let mut config = cluster.config();
        config.notice_callback(move |notice| _ = sender.send(notice.message().to_owned()));
        Session { client: config.connect(NoTls).expect("a connection"), messages }
    }

    fn vacuum(&mut self, table: &str, options: &str) -> String {
        self.client.run(&format!("VACUUM (VERBOSE{options}) {table}"));
        self.messages.try_iter().collect::<Vec<_>>().join("\n")
    }

    fn on_both(&mut self, sql: &str) {
        ["ours", "twin"].iter().for_each(|table| self.client.run(&sql.replace('@', table)));
    }

    /// Vacuums both tables, and requires the same report and statistics. Returns the report.
    #[track_caller]
    fn vacuum_both(&mut self, options: &str) -> String {
        let [ours, twin] = ["ours", "twin"].map(|table| {
            self.client.run("SELECT pg_stat_force_next_flush()");
            let report = self.vacuum(table, options).replace(table, "@");
            let statistics = self.client.lines(&format!(
                "SELECT relpages, reltuples, to_jsonb(c)->'relallfrozen', relallvisible, n_live_tup, n_dead_tup,
                        n_ins_since_vacuum, vacuum_count
                 FROM pg_class c LEFT JOIN pg_stat_all_tables ON relid = oid WHERE c.relname ~ '^{table}'
                 ORDER BY c.relname"
            ));
            // Whether an index with nothing to remove is read at all goes by transaction ID.
            let compared = |line: &&str| !(line.starts_with("index \"") && report.contains("index scans: 0"));
            (report.lines().filter(compared).map(without_measurements).collect::<Vec<_>>(), statistics)
        });
        assert_eq!(ours, twin);
        ours.0.join("\n")
    }
}

/// Times, WAL and transaction IDs differ between any two vacuums, so only their words are compared. When
/// a deleted index page can be used again goes by transaction ID too.
fn without_measurements(line: &str) -> String {
    let measured = ["usage:", "rate:", "XIDs", "timings:", "time:"].iter().any(|word| line.contains(word));
    let line = if line.ends_with(" reusable") { line.trim_end_matches(|letter| letter != ',') } else { line };
    line.chars().filter(|letter| !(measured && letter.is_ascii_digit())).collect()
}

#[track_caller]
fn assert_says(report: &str, text: &str) {
    assert!(report.contains(text), "no \"{text}\" in:\n{report}");
}

fn quiet() -> Builder {
    server(false).set("autovacuum", "off")
}

/// The tables `ours` and `twin`, with 226 rows to a page.
fn twins(server: Builder, rows: u32) -> (Cluster, Session) {
    let cluster = server.start();
    let mut session = Session::new(&cluster);
    session.client.run(
        "CREATE TABLE ours (id int, value int) WITH (fillfactor = 100);
         CREATE TABLE twin (id int, value int) USING heap",
    );
    session.on_both(&format!(
        "INSERT INTO @ SELECT id, id FROM generate_series(1, {rows}) id; CREATE INDEX ON @ (id)"
    ));
    (cluster, session)
}

fn check_indexes(cluster: &Cluster) {
    cluster.run(
        "CREATE EXTENSION IF NOT EXISTS amcheck;
         SELECT bt_index_check(indexrelid, true) FROM pg_index WHERE indrelid = 'ours'::regclass",
    );
    let count = |off: &str| {
        let settings = format!("SET enable_{off} = off; SET enable_bitmapscan = off");
        cluster.connect().lines(&format!("{settings}; SELECT count(*), sum(id) FROM ours WHERE id > 0"))
    };
    assert_eq!(count("seqscan"), count("indexscan"));
    cluster.verify_tables();
}

#[test]
fn reports_and_statistics_are_heaps() {
    let (cluster, mut session) = twins(quiet().set("track_io_timing", "on"), 226 * 200);
    assert_says(&session.vacuum_both(""), "200 scanned");
    assert_says(&session.vacuum_both(""), "1 scanned");
    assert_says(&session.vacuum_both(", DISABLE_PAGE_SKIPPING"), "200 scanned");

    session.on_both("DELETE FROM @ WHERE id = 1000");
    assert_says(&session.vacuum_both(""), "index scan bypassed");
    assert_says(&session.vacuum_both(", INDEX_CLEANUP on"), "index scan needed");
    session.on_both("DELETE FROM @ WHERE id % 3 = 0");
    assert_says(&session.vacuum_both(", INDEX_CLEANUP off"), "index scan bypassed");
    assert_says(&session.vacuum_both(""), "15066 dead item identifiers removed");

    let mut reader = cluster.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    session.on_both("DELETE FROM @ WHERE id > 226 * 150");
    assert_says(&session.vacuum_both(""), "7534 are dead but not yet removable");
    reader.run("COMMIT");
    assert_says(&session.vacuum_both(", TRUNCATE off"), "pages: 0 removed, 200 remain");
    assert_says(&session.vacuum_both(""), "truncated 200 to 150 pages");

    assert_says(&session.vacuum_both(", FREEZE"), "150 scanned");
    assert_says(&session.vacuum_both(", FREEZE"), "1 scanned");
    assert_eq!(cluster.value::<i32>("SELECT age(relfrozenxid) FROM pg_class WHERE relname = 'ours'"), 0);
    check_indexes(&cluster);
}

/// Enough dead lines to fill the least memory allowed. From 17 on, one page's fill it if it is shared.
fn many_dead_rows(workers: u32) -> (Cluster, Session) {
    let (cluster, mut session) = twins(quiet(), 0);
    let (rows, fillfactor, memory) = match (cluster.install().major, workers) {
        (..17, _) => (200_000, 100, "1MB"),
        (_, 0) => (50_000, 10, "64kB"),
        _ => (1000, 100, "64kB"),
    };
    session.client.run(&format!(
        "SET maintenance_work_mem = '{memory}'; SET min_parallel_index_scan_size = 0;
         ALTER TABLE ours SET (fillfactor = {fillfactor});
         INSERT INTO ours SELECT id, id FROM generate_series(1, {rows}) id;
         CREATE INDEX ON ours (value);
         DELETE FROM ours WHERE id % 10 <> 0"
    ));
    (cluster, session)
}

fn several_index_passes(workers: u32) -> String {
    let (cluster, mut session) = many_dead_rows(workers);
    let report = session.vacuum("ours", &format!(", PARALLEL {workers}"));
    assert!(!report.contains("index scans: 0\n") && !report.contains("index scans: 1\n"), "{report}");
    let mut client = cluster.connect();
    assert!(client.value::<bool>("SELECT relallvisible = relpages FROM pg_class WHERE relname = 'ours'"));
    let counted: Vec<f32> = client.column("SELECT DISTINCT reltuples FROM pg_class WHERE relname ~ '^ours'");
    assert_eq!(counted, [client.value::<f32>("SELECT count(*)::real FROM ours")]);
    // An entry that was left behind would now lead to one of these rows.
    client.run("INSERT INTO ours SELECT -id, 0 FROM generate_series(1, 5000) id");
    check_indexes(&cluster);
    report
}

#[test]
fn little_memory_means_several_index_passes() {
    assert!(!several_index_passes(0).contains("parallel"));
}

#[test]
fn workers_share_the_index_passes() {
    assert_says(&several_index_passes(1), "launched 1 parallel vacuum worker for index vacuuming");
}

fn freezing_logs_no_page_image(checksums: bool) {
    let (mut cluster, mut session) = twins(quiet().checksums(checksums), 226 * 50);
    session.on_both("DELETE FROM @ WHERE id % 2 = 0");
    cluster.run("CHECKPOINT");
    let start = cluster.insert_lsn();
    session.on_both("VACUUM FREEZE @");
    let range = [format!("--start={start}"), format!("--end={}", cluster.flush_wal())];
    let records = cluster.tool("pg_waldump").args(range).run();
    let [ours, twin] = ["ours", "twin"].map(|table| {
        let file: u32 = cluster.value(&format!("SELECT pg_relation_filenode('{table}')"));
        let blocks = records.split("blkref").filter(|block| block.contains(&format!("/{file} ")));
        blocks.filter(|block| block.contains(" FPW") && !block.contains("fork fsm")).count()
    });
    // Without checksums, the map's one page has an image.
    assert!(ours == usize::from(!checksums) && twin >= 50, "{ours} images, and {twin} on heap");

    cluster.kill();
    cluster.start();
    assert_says(&Session::new(&cluster).vacuum("ours", ", FREEZE"), "1 scanned");
    check_indexes(&cluster);
}

fn frozen_pages(session: &mut Session) -> [i64; 2] {
    session.client.run("CREATE EXTENSION IF NOT EXISTS pg_visibility");
    ["ours", "twin"].map(|table| {
        session.client.value(&format!("SELECT all_frozen FROM pg_visibility_map_summary('{table}')"))
    })
}

/// From 16 on, heap freezes a page that it logs an image of: to prune it or, with checksums, for its hints.
fn pages_are_frozen_early_where_heaps_are(checksums: bool) {
    let (cluster, mut session) = twins(quiet().checksums(checksums), 0);
    session.on_both("INSERT INTO @ SELECT id, id FROM generate_series(0, 226 * 30 - 1) id");
    let delete = |page: u32| format!("DELETE FROM @ WHERE ctid = '({page},1)'");
    (0..5).for_each(|page| session.on_both(&delete(page)));
    cluster.run("CHECKPOINT");
    (5..15).for_each(|page| session.on_both(&delete(page)));
    session.on_both("VACUUM @");
    let expected = match (cluster.install().major, checksums) {
        (15, _) => 0,
        (_, false) => 5,
        (_, true) => 20,
    };
    assert_eq!(frozen_pages(&mut session), [expected; 2]);
    check_indexes(&cluster);
}

fn figure_before(report: &str, words: &str) -> i64 {
    let figure = report.split(words).next().and_then(|text| text.rsplit(' ').next()?.parse().ok());
    figure.unwrap_or_else(|| panic!("no figure before \"{words}\" in:\n{report}"))
}

#[test]
#[ignore = "needs PostgreSQL 18 or later"]
fn eager_freezing_leaves_an_aggressive_vacuum_no_more_to_do_than_on_heap() {
    const PAGES: i64 = 8200;
    // With the tables cached, neither vacuum reads far past its quota.
    let (cluster, mut session) = twins(quiet().set("shared_buffers", "200MB"), 0);
    session.on_both("ALTER TABLE @ SET (fillfactor = 10), ADD filler char(500) DEFAULT ''");
    session.on_both(&format!("INSERT INTO @ SELECT generate_series(1, {PAGES})"));
    session.on_both("VACUUM @");
    session.client.run("SET vacuum_freeze_min_age = 0");
    let mut vacuum = |table, options| session.vacuum(table, options);

    // Every row is fresh, and stays so.
    let report = vacuum("ours", "");
    assert!((1..PAGES / 20).contains(&figure_before(&report, " eagerly scanned")), "{report}");
    assert!(figure_before(&report, " pages set all-frozen") <= 32, "{report}");

    cluster.run("CHECKPOINT");
    for table in ["ours", "twin"] {
        cluster.run(&format!("ALTER TABLE {table} SET (vacuum_max_eager_freeze_failure_rate = 0)"));
        assert_says(&vacuum(table, ""), ", 0 eagerly scanned");
        cluster.run(&format!("ALTER TABLE {table} RESET (vacuum_max_eager_freeze_failure_rate)"));
    }
    let [ours, heap] = ["ours", "twin"].map(|table| {
        assert_says(&vacuum(table, ""), "disabling eager scanning after freezing 16");
        figure_before(&vacuum(table, ", FREEZE"), " scanned (")
    });
    eprintln!("{ours} pages, and {heap} on heap");
    assert!(ours <= PAGES * 4 / 5 + 1 && ours <= heap + 32);
    check_indexes(&cluster);
}

/// Starts a vacuum of `ours`, and waits until its rows in the activity and progress views pass a test.
fn vacuum_until(
    cluster: &Cluster,
    settings: &str,
    options: &'static str,
    test: &str,
) -> thread::JoinHandle<String> {
    let mut session = Session::new(cluster);
    session.client.run(settings);
    let vacuum = thread::spawn(move || session.vacuum("ours", options));
    cluster.wait_for_query(&format!(
        "SELECT bool_or({test}) FROM pg_stat_activity JOIN pg_stat_progress_vacuum p USING (pid)
         WHERE relid = 'ours'::regclass"
    ));
    vacuum
}

fn pin_page(cluster: &Cluster, block: u32) -> Client {
    let mut holder = cluster.connect();
    holder.run(&format!(
        "BEGIN; DECLARE pin CURSOR FOR SELECT FROM ours WHERE ctid > '({block},0)'; FETCH pin"
    ));
    holder
}

#[test]
fn only_an_aggressive_vacuum_waits_for_a_pinned_page() {
    let (cluster, mut session) = twins(quiet(), 226 * 10);
    // The cursor comes to the page while the rows cannot be pruned yet, and its snapshot is newer.
    let mut older = cluster.connect();
    older.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    session.client.run("DELETE FROM ours WHERE id % 226 = 100");
    let mut holder = pin_page(&cluster, 4);
    older.run("COMMIT");
    assert_says(&session.vacuum("ours", ""), "not removed due to cleanup lock contention");

    let test = "wait_event = 'BufferPin' AND phase = 'scanning heap' AND heap_blks_total = 10 AND heap_blks_scanned = 4";
    let vacuum = vacuum_until(&cluster, "", ", FREEZE", test);
    holder.run("COMMIT");
    assert_says(&vacuum.join().unwrap(), "new relfrozenxid");
    check_indexes(&cluster);
}

#[test]
fn truncation_waits_without_queueing_and_keeps_rows_that_arrive_meanwhile() {
    let (cluster, mut session) = twins(quiet(), 226 * 40);
    session.client.run("DELETE FROM ours WHERE id > 226 * 10");
    let (mut writer, mut inserter) = (cluster.connect(), cluster.connect());
    writer.run("BEGIN; LOCK ours IN ROW EXCLUSIVE MODE");
    let test = "wait_event = 'VacuumTruncate' AND phase = 'truncating heap' AND index_vacuum_count = 1
                AND heap_blks_vacuumed = 40";
    let vacuum = vacuum_until(&cluster, "", "", test);
    inserter.run("INSERT INTO ours SELECT id, 0 FROM generate_series(10001, 10000 + 226 * 3) id");
    writer.run("COMMIT");
    assert_says(&vacuum.join().unwrap(), "truncated 40 to 13 pages");
    assert_eq!(cluster.value::<i64>("SELECT count(*) FROM ours"), 226 * 13);
    check_indexes(&cluster);
}

#[test]
fn the_cost_limit_paces_it_and_a_cancellation_names_the_table() {
    let (cluster, mut session) = twins(quiet(), 226 * 400);
    session.client.run("SET vacuum_cost_delay = 100; SET vacuum_cost_limit = 1");
    let vacuum = thread::spawn(move || (session.client.error("VACUUM ours"), session));
    cluster.wait_for_query(
        "SELECT bool_or(pg_cancel_backend(pid)) FROM pg_stat_activity JOIN pg_stat_progress_vacuum USING (pid)
         WHERE wait_event = 'VacuumDelay' AND heap_blks_scanned > 0",
    );
    let (error, mut session) = vacuum.join().unwrap();
    let context = error.where_().unwrap_or_default();
    assert!(
        context.starts_with("while scanning ") && context.ends_with("relation \"public.ours\""),
        "{error:?}"
    );
    assert_eq!(session.client.error("SELECT 1 / 0").where_(), None);
    session.client.run("RESET vacuum_cost_delay");
    assert_says(&session.vacuum("ours", ", DISABLE_PAGE_SKIPPING"), "90400 remain");
}

#[test]
fn autovacuum_cleans_and_logs() {
    let (cluster, mut session) = twins(server(false).set("log_autovacuum_min_duration", "0"), 0);
    session.client.run(
        "INSERT INTO ours SELECT id, id FROM generate_series(1, 2260) id; DELETE FROM ours WHERE id > 226;
         SELECT pg_stat_force_next_flush()",
    );
    cluster.wait_for_log("automatic vacuum of table \"postgres.public.ours\": index scans: 1");
    cluster.wait_for_query(
        "SELECT autovacuum_count > 0 AND vacuum_count = 0 AND n_dead_tup = 0 AND n_live_tup = 226
                AND pg_relation_size(relid) = 8192
         FROM pg_stat_user_tables WHERE relname = 'ours'",
    );
}

/// With a threshold of a minute, `expire` vacuums until heap has dropped rows that a snapshot needs.
fn old_snapshot_keeps_its_rows(threshold: &str, expire: impl FnOnce(&mut Session)) {
    let (cluster, mut session) = twins(quiet().set("old_snapshot_threshold", threshold), 1000);
    let mut reader = cluster.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    session.on_both("DELETE FROM @ WHERE id % 2 = 0; INSERT INTO @ VALUES (5000, 0)");
    expire(&mut session);
    assert_says(&session.vacuum("ours", ", FREEZE"), "500 are dead but not yet removable");
    assert_eq!(reader.lines("SELECT count(*), max(id) FROM ours"), ["1000|1000"]);
}

#[test]
#[ignore = "needs PostgreSQL 16 or earlier"]
fn old_snapshot_threshold_of_zero() {
    old_snapshot_keeps_its_rows("0", |_| {});
}

#[test]
#[ignore = "the shortest threshold that moves vacuum's cutoff takes up to two minutes"]
fn old_snapshot_threshold_of_a_minute() {
    old_snapshot_keeps_its_rows("1min", |session| {
        wait_until("the snapshot to expire", || {
            thread::sleep(std::time::Duration::from_secs(1));
            session.client.run("SELECT pg_current_xact_id()");
            session.vacuum("twin", "").contains(", 0 are dead but not yet removable")
        });
    });
}
