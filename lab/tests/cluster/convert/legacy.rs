//! Rows as heap may have left them, put into its file by hand. Heap itself says what they mean.

use lab::{Cluster, Sql};

use super::{adopted_pages, assert_sound_heap, convert, start};
use crate::support::{edit_page, row_at, server};

const COMMITTED: u32 = u32::MAX;
const ABORTED: u32 = u32::MAX - 1;

/// The xmax, the command field and the infomask of each row.
const STATES: [(u32, u32, u16); 12] = [
    // Moved off and moved in before 9.0, by a vacuum that committed or failed, without hints and with them.
    (0, COMMITTED, 0x4800),
    (0, ABORTED, 0x4800),
    (0, COMMITTED, 0x8800),
    (0, ABORTED, 0x8800),
    (0, COMMITTED, 0x4a00),
    (0, COMMITTED, 0x8900),
    // Locked before 9.3: exclusively, the same with a hint, shared, and by a multixact that is unknown here.
    (COMMITTED, 0, 0x0040),
    (COMMITTED, 0, 0x0540),
    (COMMITTED, 0, 0x0080),
    (1_000_000, 0, 0x1080),
    (4_000_000_000, 0, 0x1080),
    // Only the bit says that this xmax does not count.
    (COMMITTED, 0, 0x0900),
];

/// What each table goes through first, once it is converted.
const FIRST_STEPS: [&str; 6] = [
    "SELECT",
    "UPDATE @ SET n = n + 1",
    "SELECT FROM @ FOR SHARE",
    "VACUUM FREEZE @",
    "VACUUM FULL @",
    "CREATE INDEX ON @ (n)",
];

fn rows(cluster: &Cluster, table: &str) -> Vec<i32> {
    cluster.connect().column(&format!("SELECT id FROM {table} WHERE late = 5 ORDER BY id"))
}

#[test]
fn old_states_mean_what_they_mean_to_heap() {
    let mut cluster = start(server(false).set("autovacuum", "off"));
    let tables: Vec<_> = (0..=FIRST_STEPS.len()).map(|number| format!("t{number}")).collect();
    let mut client = cluster.connect();
    for table in &tables {
        client.run(&format!(
            "CREATE TABLE {table} AS SELECT generate_series(1, {}) id, 0 n; ALTER TABLE {table} ADD late int DEFAULT 5",
            STATES.len()
        ));
    }
    let [committed, aborted] = ["COMMIT", "ROLLBACK"].map(|end| {
        client.run("BEGIN");
        let xid = client.value::<i64>("SELECT txid_current()") as u32;
        client.run(end);
        xid
    });
    let resolve =
        |id| [(COMMITTED, committed), (ABORTED, aborted)].iter().find(|it| it.0 == id).map_or(id, |it| it.1);
    let paths: Vec<_> = tables.iter().map(|table| cluster.relation_path(table)).collect();
    cluster.stop();
    for (path, step) in paths.into_iter().zip([""].into_iter().chain(FIRST_STEPS)) {
        // Heap's vacuum refuses the last state too.
        let states = &STATES[..STATES.len() - usize::from(step.contains("FREEZE"))];
        edit_page(&path, 0, |page| {
            for (line, (xmax, command, infomask)) in (1..).zip(states.iter().copied()) {
                let row = row_at(page, line);
                row[4..8].copy_from_slice(&resolve(xmax).to_le_bytes());
                row[8..12].copy_from_slice(&resolve(command).to_le_bytes());
                row[20..22].copy_from_slice(&infomask.to_le_bytes());
            }
        });
    }
    cluster.start();
    let on_heap = rows(&cluster, &tables[0]);
    assert_eq!(on_heap, [2, 3, 6, 7, 8, 9, 10, 11, 12]);

    let converted = &tables[1..];
    for (table, step) in converted.iter().zip(FIRST_STEPS) {
        convert(&cluster, table, "wal_delta");
        cluster.run(&step.replace('@', table));
        assert_eq!(rows(&cluster, table), on_heap, "after {step}");
    }
    // Each page is adopted, then repaired, which takes its hints away.
    converted.iter().for_each(|table| cluster.run(&format!("SELECT FROM {table} WHERE id = 2 FOR UPDATE")));
    cluster.run("CHECKPOINT");
    converted.iter().for_each(|table| cluster.run(&format!("UPDATE {table} SET n = 9 WHERE id = 2")));
    cluster.kill();
    cluster.start();
    cluster.verify_tables();
    for (table, step) in converted.iter().zip(FIRST_STEPS) {
        assert_eq!(
            (rows(&cluster, table), adopted_pages(&cluster, table)),
            (on_heap.clone(), 1),
            "after {step}"
        );
        convert(&cluster, table, "heap");
        assert_sound_heap(&cluster, table);
        assert_eq!(rows(&cluster, table), on_heap, "after {step}");
    }
}
