//! The checks of `wal_delta_status()`.

use super::range;
use crate::counters::{self, Counter, Event};
use crate::pg::relation::catalog::METHODS;
use crate::pg::relation::publications;
use crate::pg::runtime::imports;
use crate::pg::runtime::shared;
use crate::pg::runtime::small_writes;
use crate::pg::sql::function::{Rows, Value};
use crate::pg::sql::spi;
use crate::pg::wal::wal_reader::{self, lsn_text};
use crate::pg::wal::xlog;
use crate::settings::{self, Decode};
use crate::wal::log::PRELOAD_HINT;
use storage::ids::Lsn;
use storage::wal::record::RESOURCE_MANAGER_ID;

const LIBRARY_VERSION: &str = env!("CARGO_PKG_VERSION");
const SQL_VERSION: &str = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
/// A detail names no more than this many tables or slots.
const MAX_NAMES: usize = 10;

struct Finding {
    status: &'static str,
    /// In the database's encoding, since it may have names in it.
    detail: Vec<u8>,
    hint: Option<&'static str>,
}

fn ok(detail: impl Into<Vec<u8>>) -> Finding {
    Finding { status: "ok", detail: detail.into(), hint: None }
}

/// Nothing is wrong, but there is something to know.
fn note(detail: impl Into<Vec<u8>>, hint: &'static str) -> Finding {
    Finding { status: "note", detail: detail.into(), hint: Some(hint) }
}

fn warning(detail: impl Into<Vec<u8>>, hint: &'static str) -> Finding {
    Finding { status: "warning", ..note(detail, hint) }
}

pub fn list(rows: &mut Rows) {
    let (wal, slots) = wal_and_slots();
    for (name, Finding { status, detail, hint }) in [
        ("preloading", preloading()),
        ("version", version()),
        ("wal_level", wal_level()),
        ("settings", savings_turned_off()),
        ("checksums", checksums()),
        ("small_writes", small_writes()),
        ("heap_guards", heap_guards()),
        ("repaired_pages", repaired_pages()),
        ("partitions", partitions()),
        ("needed_by_tables", tables()),
        ("needed_by_settings", settings_that_name_it()),
        ("needed_by_slots", slots),
        ("needed_by_wal", wal),
    ] {
        rows.add(&[name.into(), status.into(), Value::Text(&detail), hint.into()]);
    }
}

/// A note of `lead` and the first column of a query's rows, unless it has none.
fn naming(lead: &str, query: &str, hint: &'static str) -> Option<Finding> {
    let found = spi::query(query);
    let names: Vec<_> = found.iter().take(MAX_NAMES).map(|row| row.text(0)).collect();
    let rest = match found.len() - names.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let detail = [lead.as_bytes(), b": ", &names.join(&b", "[..]), rest.as_bytes()].concat();
    (!names.is_empty()).then(|| note(detail, hint))
}

fn preloading() -> Finding {
    match shared::get() {
        Some(_) => ok("the library is preloaded"),
        None => warning("the library is not preloaded, so its logged tables cannot be changed", PRELOAD_HINT),
    }
}

fn version() -> Finding {
    let row = spi::query_one(
        "SELECT (SELECT extversion FROM pg_extension WHERE extname = 'wal_delta'),
                (SELECT default_version FROM pg_available_extensions WHERE name = 'wal_delta')",
    );
    let [created, on_disk] = [0, 1].map(|index| String::from_utf8_lossy(row.text(index)));
    let detail = format!("library {LIBRARY_VERSION}, SQL objects {created}, installed files {on_disk}");
    if on_disk != SQL_VERSION {
        warning(detail, "Restart the server to load the library that is installed, standbys first.")
    } else if created != SQL_VERSION {
        warning(detail, "Run ALTER EXTENSION wal_delta UPDATE in each database.")
    } else {
        ok(detail)
    }
}

fn wal_level() -> Finding {
    if xlog::level_is_logical() && settings::DECODE.get() == Decode::Published {
        ok("wal_level is logical, and only published tables log whole rows and TOAST values")
    } else if xlog::level_is_logical() {
        let lead = "wal_level is logical, so updates log whole rows and TOAST values";
        let needless = format!("{lead}, even in tables that are in no publication");
        let hint = "Set wal_delta.decode = published and restart, if nothing decodes these tables.";
        naming(&needless, &unpublished_tables(), hint).unwrap_or(note(
            format!("{lead}; the saving on page images remains"),
            "Set wal_level = replica if nothing uses logical decoding.",
        ))
    } else if xlog::level_is_replica() {
        ok("wal_level is replica")
    } else {
        note(
            "wal_level is minimal, so updates log whole rows; the saving on page images remains",
            "Set wal_level = replica to log only what changed.",
        )
    }
}

/// A query for their names.
fn unpublished_tables() -> String {
    let logged = spi::query(&format!(
        "SELECT oid FROM pg_class WHERE relam IN ({METHODS}) AND relkind <> 't' AND relpersistence = 'p'"
    ));
    let oids =
        logged.iter().map(|row| row.number::<u32>(0)).filter(|&oid| !publications::contain(oid.into()));
    format!(
        "SELECT unnest('{{{}}}'::regclass[])::text ORDER BY 1",
        Vec::from_iter(oids.map(|oid| oid.to_string())).join(",")
    )
}

fn savings_turned_off() -> Finding {
    let changed = [
        (settings::PAGE_IMAGES.get(), "wal_delta.page_images is on"),
        (!settings::DELTAS.get(), "wal_delta.deltas is off"),
        (!settings::TOAST_PATCHES.get(), "wal_delta.toast_patches is off"),
    ];
    let changed: Vec<_> = changed.into_iter().filter_map(|(is, text)| is.then_some(text)).collect();
    match changed.is_empty() {
        true => ok("every saving is turned on"),
        false => note(changed.join(", "), "Reset these settings for the full saving."),
    }
}

fn checksums() -> Finding {
    match xlog::checksums_enabled() {
        true => ok("data checksums are on"),
        false => note(
            "data checksums are off, so redo repairs torn pages but cannot notice other damage",
            "Turn them on with pg_checksums while the server is stopped.",
        ),
    }
}

fn small_writes() -> Finding {
    match small_writes::is_active() {
        Some(true) => ok("wal_delta_writes.so is active"),
        Some(false) => warning(
            "wal_delta_writes.so is loaded, but the server's writes do not pass through it",
            "Name it first in the server's LD_PRELOAD, and not in shared_preload_libraries.",
        ),
        None => note(
            "wal_delta_writes.so is not loaded; it is optional",
            "Add it to the server's LD_PRELOAD to write fewer bytes per commit.",
        ),
    }
}

fn heap_guards() -> Finding {
    match imports::unbound_files().join(", ") {
        files if files.is_empty() => ok("other libraries' calls of heap's functions are guarded"),
        files => warning(
            format!("calls of heap's functions are not guarded in: {files}"),
            "Keep the tables that these change on heap. A library is guarded if it is in shared_preload_libraries.",
        ),
    }
}

fn repaired_pages() -> Finding {
    let [torn, missing] =
        [Event::PageRepaired, Event::PageCreated].map(|event| counters::total(Counter::Event(event)));
    match torn + missing {
        0 => ok("redo has repaired no page"),
        _ => note(
            format!("redo has repaired {torn} pages with a bad checksum and {missing} that were missing"),
            "This is normal after a crash or a restore. The log names the pages; wal_delta_verify() checks a table and its index leaves.",
        ),
    }
}

fn partitions() -> Finding {
    let mixed = format!(
        "SELECT pg_partition_root(oid)::text FROM pg_class WHERE relispartition AND relkind = 'r'
         GROUP BY 1 HAVING count(DISTINCT relam IN ({METHODS})) = 2 ORDER BY 1"
    );
    let hint = "CALL wal_delta_convert() on the partitioned table.";
    naming("only some partitions use wal_delta", &mixed, hint)
        .unwrap_or(ok("no partitioned table mixes wal_delta with another access method"))
}

fn tables() -> Finding {
    let using = format!(
        "SELECT oid::regclass::text FROM pg_class WHERE relam IN ({METHODS}) AND relkind <> 't' ORDER BY 1"
    );
    let hint = "Before removing the library, CALL wal_delta_convert(name, 'heap') for each.";
    naming("tables of this database that use wal_delta", &using, hint)
        .unwrap_or(ok("no table of this database uses wal_delta"))
}

fn settings_that_name_it() -> Finding {
    // Another database's methods cannot be seen from here, but one of them may have the usual name.
    let naming_it = format!(
        "SELECT name FROM (SELECT name, reset_val FROM pg_settings
                           UNION SELECT option_name, option_value
                           FROM pg_db_role_setting, pg_options_to_table(setconfig)) settings (name, value)
         WHERE name IN ('default_table_access_method', 'wal_consistency_checking')
               AND value ~* '[[:<:]]wal_delta[[:>:]]'
            OR name = 'default_table_access_method'
               AND value IN (SELECT amname FROM pg_am WHERE oid IN ({METHODS}))
         GROUP BY 1 ORDER BY 1"
    );
    let hint = "Before removing the library, reset these.";
    naming("settings of the server, a database or a role that name wal_delta", &naming_it, hint)
        .unwrap_or(ok("no setting other than the preloading names wal_delta"))
}

/// Recovery and slots need the library for as long as one of its records is ahead of them.
fn wal_and_slots() -> (Finding, Finding) {
    let (redo, end) = (range::last_redo(), wal_reader::readable_end());
    let slots =
        spi::query("SELECT restart_lsn - '0/0' FROM pg_replication_slots WHERE restart_lsn IS NOT NULL");
    let start = slots.iter().map(|slot| slot.number(0)).fold(redo, Lsn::min);
    let last = range::find_last(start.max(wal_reader::oldest_available(end))..end, |record| {
        (record.manager() == RESOURCE_MANAGER_ID).then(|| record.start())
    });

    let wal = match last.filter(|&last| last >= redo) {
        None => ok("crash recovery would meet no wal_delta record"),
        Some(last) => note(
            format!("crash recovery would meet wal_delta records, up to {}", lsn_text(last)),
            "Before removing the library, convert all tables and run CHECKPOINT.",
        ),
    };
    let behind = last.and_then(|last| {
        let query = format!(
            "SELECT slot_name FROM pg_replication_slots WHERE restart_lsn <= '{}' ORDER BY 1",
            lsn_text(last)
        );
        let hint = "Before removing the library, let these catch up or drop them.";
        naming("replication slots that keep wal_delta records", &query, hint)
    });
    (wal, behind.unwrap_or(ok("no replication slot keeps a wal_delta record")))
}
