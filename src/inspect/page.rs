//! A page as JSON. Damage is shown rather than raised, since that is when people look.

use super::{block, extend, open};
use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::catalog;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::sys;
use crate::pg::wal::wal_reader::lsn_text;
use serde_json::{Value, json};
use std::fmt::Write;
use storage::ids::Line;
use storage::page::{self, Flag, Form, PARTLY_PROVED, Page, PageBytes, Pointer};
use storage::row::{Header, Row, info, info2};

pub fn describe(table: sys::Oid, number: i64) -> Value {
    // A page shows every row, whatever the table's privileges and policies.
    if !catalog::is_superuser() {
        Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, "must be superuser to use raw page functions")
            .raise();
    }
    let table = open(table, sys::AccessShareLock);
    let mut pin = Pin::read(table.relation(), block(table.relation(), number), Strategy::NONE);
    let copy: Box<PageBytes> = Box::new(*pin.share().bytes());
    let page = Page::new(&copy);
    let mut view = json!({
        "lsn": lsn_text(page::lsn(&copy)),
        "checksum": page::stored_checksum(&copy),
        // The first thing found wrong.
        "damage": page.and_then(|page| page.check_digest()).err().map(|damage| damage.to_string()),
    });
    if let Ok(page) = page {
        extend(&mut view, page_header(page));
        view["lines"] = (1..=page.lines()).map(|line| line_view(page, line)).collect();
    }
    view
}

fn page_header(page: Page<'_>) -> Value {
    json!({
        "version": match page.form() {
            Form::Heap => None,
            Form::First => Some(1),
            Form::Current => Some(page::VERSION),
        },
        "flags": names([
            (page.is_new(), "new"),
            (page.has(Flag::Holes), "holes"),
            (page.has(Flag::Crowded), "crowded"),
            (page.has(Flag::AllVisible), "all_visible"),
            (page.is_repaired(), "repaired"),
            (page.local_flags() & PARTLY_PROVED != 0, "partly_proved"),
        ]),
        "lower": page.upper() - page.gap(),
        "upper": page.upper(),
        "prune_xid": page.prune_xid(),
        "digest": page.digest(),
        "insert_hint": page.insert_hint(),
    })
}

fn line_view(page: Page<'_>, line: Line) -> Value {
    let mut view = match page.pointer(line) {
        Pointer::Unused => json!({"line": line, "state": "unused"}),
        Pointer::Dead => json!({"line": line, "state": "dead"}),
        Pointer::Redirect(to) => json!({"line": line, "state": "redirect", "to": to}),
        Pointer::Row { offset, len } => {
            json!({"line": line, "state": "row", "offset": offset, "length": len})
        }
    };
    if let Ok(Some(stored)) = page.row(line) {
        extend(&mut view, row_view(stored.row));
    }
    view
}

fn row_view(row: Row<'_>) -> Value {
    let header = row.header();
    // All that follows the 23-byte header, in hexadecimal.
    let mut data = String::new();
    row.body().iter().for_each(|byte| _ = write!(data, "{byte:02x}"));
    json!({
        "xmin": header.raw_xmin,
        "xmax": header.raw_xmax,
        "ctid": header.ctid.to_string(),
        "columns": header.columns(),
        "infomask": header.infomask,
        "infomask2": header.infomask2,
        "flags": row_flags(&header),
        "data": data,
    })
}

fn row_flags(header: &Header) -> Vec<&'static str> {
    names([
        (header.is_frozen(), "frozen"),
        (header.has(info::UPDATED), "updated"),
        (header.is_heap_only(), "heap_only"),
        (header.infomask2 & info2::HOT_UPDATED != 0, "hot_updated"),
        (header.is_borrowed(), "borrowed"),
        (header.infomask2 & info2::FOLDED != 0, "folded"),
        (header.has(info::LOCK_ONLY), "lock_only"),
        (header.has(info::XMAX_IS_MULTI), "multixact"),
        (header.has(info::HAS_EXTERNAL), "external"),
    ])
}

fn names<const N: usize>(flags: [(bool, &'static str); N]) -> Vec<&'static str> {
    flags.into_iter().filter_map(|(on, name)| on.then_some(name)).collect()
}
