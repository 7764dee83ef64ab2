//! `wal_delta_check()` on damage, as a cron job would call it.

use std::fs;

use lab::{Cluster, Run, Sql};

use crate::support::{PAGE_SIZE, edit_page, server};

const TABLES: &str = "
    CREATE ACCESS METHOD second TYPE TABLE HANDLER wal_delta_handler;
    CREATE TABLE sound (id int PRIMARY KEY);
    CREATE TABLE parts (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (100);
    CREATE TABLE high PARTITION OF parts DEFAULT USING second;
    ALTER TABLE parts ALTER body SET STORAGE external;
    INSERT INTO parts VALUES (1, 'a'), (100, 'b')";

fn cron(cluster: &Cluster, argument: &str) -> Result<String, String> {
    cluster.tool("psql").args(["-XAtc", &format!("SELECT * FROM wal_delta_check({argument})")]).try_run()
}

#[test]
fn damage_to_a_table_or_an_index_fails_the_call() {
    let mut cluster = server(false).start();
    cluster.run(TABLES);
    let toast_index: String = cluster.value(
        "SELECT indexrelid::regclass::text FROM pg_index, pg_class c WHERE c.relname = 'high' AND indrelid = reltoastrelid",
    );
    let indexes = ["high_pkey", &toast_index].map(|index| cluster.relation_path(index));
    let table = cluster.relation_path("low");
    cluster.run("CHECKPOINT");
    let before = indexes.each_ref().map(|path| fs::read(path).expect("the index has a file"));
    cluster.run("INSERT INTO parts VALUES (101, repeat('c', 5000))");
    assert_eq!(cron(&cluster, "").expect("all is sound").matches("|ok|").count(), 8);

    // The indexes lose the last row's entries, and a row of the other partition one bit.
    cluster.stop();
    std::iter::zip(&indexes, before).for_each(|(path, bytes)| drop(cluster.write_file(path, bytes)));
    edit_page(&table, 0, |page| page[PAGE_SIZE - 11] ^= 1);
    cluster.start();
    for argument in ["", "'parts'"] {
        let report = cron(&cluster, argument).expect_err("there is damage");
        for part in [
            "WARNING:  table public.low: block 0: the rows do not match the page's digest",
            "WARNING:  index public.high_pkey: heap tuple (0,2) from table \"high\" lacks matching index tuple",
            &format!(
                "ERROR:  damage found in table public.low, table public.high, index public.high_pkey, index {toast_index}\n"
            ),
        ] {
            assert!(report.contains(part), "{report}");
        }
    }
    assert_eq!(cluster.connect().error("SELECT wal_delta_check('high')").code().code(), "XX001");
    assert_eq!(cron(&cluster, "'sound'"), Ok("sound|ok|\nsound_pkey|ok|\n".to_owned()));
    let faults = cluster.connect().lines("SELECT * FROM wal_delta_verify('parts')");
    assert_eq!(faults[0], "||partition public.low, block 0: the rows do not match the page's digest");

    cluster.run("SELECT wal_delta_discard('low', 0); REINDEX TABLE high");
    cron(&cluster, "").expect("all is mended");

    cluster.stop();
    fs::remove_file(table).expect("the table has a file");
    cluster.start();
    let report = cron(&cluster, "").expect_err("a file is missing");
    assert!(report.contains("table public.low: the table cannot be read: could not open file"), "{report}");
}

#[test]
fn what_cannot_be_read_is_reported_as_skipped() {
    let primary = server(true).start();
    primary.run("CREATE TABLE t AS SELECT 1 AS id; CREATE INDEX ON t (id); CREATE UNLOGGED TABLE u (id int)");
    let mut other = primary.connect();
    other.run("CREATE TEMPORARY TABLE mine (id int)");
    let query =
        "SELECT relname, status, detail FROM wal_delta_check() JOIN pg_class ON oid = name ORDER BY 1";
    let temporary = "mine|skipped|cannot access temporary tables of other sessions";
    assert_eq!(primary.connect().lines(query), [temporary, "t|ok|", "t_id_idx|ok|", "u|ok|"]);
    let unlogged = "u|skipped|cannot access temporary or unlogged relations during recovery";
    assert_eq!(primary.standby().connect().lines(query), [temporary, "t|ok|", "t_id_idx|ok|", unlogged]);
}
