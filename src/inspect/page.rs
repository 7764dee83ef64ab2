//! A page as JSON. Damage is shown rather than raised, since that is when people look.

use super::{block, open};
use crate::pg::buffer::{Pin, Strategy};
use crate::pg::relation::catalog;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::sys;
use crate::pg::wal::wal_reader::lsn_text;
use serde::Serialize;
use std::fmt::Write;
use storage::ids::{Line, Xid};
use storage::page::{self, Flag, Form, PARTLY_PROVED, Page, PageBytes, Pointer};
use storage::row::{Header, Row, info, info2};

#[derive(Serialize)]
struct PageView {
    lsn: String,
    checksum: u16,
    /// The first thing found wrong.
    damage: Option<String>,
    #[serde(flatten)]
    contents: Option<Contents>,
}

#[derive(Serialize)]
struct Contents {
    /// There is none in heap form.
    version: Option<u8>,
    flags: Vec<&'static str>,
    lower: usize,
    upper: usize,
    prune_xid: Xid,
    digest: u16,
    insert_hint: Line,
    lines: Vec<LineView>,
}

#[derive(Serialize)]
struct LineView {
    line: Line,
    #[serde(flatten)]
    state: State,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
enum State {
    Unused,
    Dead,
    Redirect {
        to: Line,
    },
    Row {
        offset: u16,
        length: u16,
        #[serde(flatten)]
        row: Option<RowView>,
    },
}

#[derive(Serialize)]
struct RowView {
    xmin: Xid,
    xmax: u32,
    ctid: String,
    columns: u16,
    infomask: u16,
    infomask2: u16,
    flags: Vec<&'static str>,
    /// All that follows the 23-byte header, in hexadecimal.
    data: String,
}

pub fn describe(table: sys::Oid, number: i64) -> serde_json::Value {
    // A page shows every row, whatever the table's privileges and policies.
    if !catalog::is_superuser() {
        Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, "must be superuser to use raw page functions")
            .raise();
    }
    let table = open(table, sys::AccessShareLock);
    let mut pin = Pin::read(table.relation(), block(table.relation(), number), Strategy::NONE);
    let copy: Box<PageBytes> = Box::new(*pin.share().bytes());
    serde_json::json!(PageView::of(&copy))
}

impl PageView {
    fn of(bytes: &PageBytes) -> PageView {
        let page = Page::new(bytes);
        PageView {
            lsn: lsn_text(page::lsn(bytes)),
            checksum: page::stored_checksum(bytes),
            damage: page.and_then(|page| page.check_digest()).err().map(|damage| damage.to_string()),
            contents: page.ok().map(Contents::of),
        }
    }
}

impl Contents {
    fn of(page: Page<'_>) -> Contents {
        Contents {
            version: match page.form() {
                Form::Heap => None,
                Form::First => Some(1),
                Form::Current => Some(page::VERSION),
            },
            flags: names([
                (page.is_new(), "new"),
                (page.has(Flag::Holes), "holes"),
                (page.has(Flag::Crowded), "crowded"),
                (page.has(Flag::AllVisible), "all_visible"),
                (page.is_repaired(), "repaired"),
                (page.local_flags() & PARTLY_PROVED != 0, "partly_proved"),
            ]),
            lower: page.upper() - page.gap(),
            upper: page.upper(),
            prune_xid: page.prune_xid(),
            digest: page.digest(),
            insert_hint: page.insert_hint(),
            lines: (1..=page.lines()).map(|line| LineView { line, state: State::of(page, line) }).collect(),
        }
    }
}

impl State {
    fn of(page: Page<'_>, line: Line) -> State {
        match page.pointer(line) {
            Pointer::Unused => State::Unused,
            Pointer::Dead => State::Dead,
            Pointer::Redirect(to) => State::Redirect { to },
            Pointer::Row { offset, len } => {
                let row = page.row(line).ok().flatten().map(|stored| RowView::of(stored.row));
                State::Row { offset, length: len, row }
            }
        }
    }
}

impl RowView {
    fn of(row: Row<'_>) -> RowView {
        let header = row.header();
        let mut data = String::new();
        row.body().iter().for_each(|byte| _ = write!(data, "{byte:02x}"));
        RowView {
            xmin: header.raw_xmin,
            xmax: header.raw_xmax,
            ctid: header.ctid.to_string(),
            columns: header.columns(),
            infomask: header.infomask,
            infomask2: header.infomask2,
            flags: row_flags(&header),
            data,
        }
    }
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
