//! The way out of damage: giving up a row or a page, so that the rest of the table can be used.

use super::open;
use crate::pg::buffer::{Exclusive, Pin, Strategy};
use crate::pg::maintain::checking::{self, despite_damage};
use crate::pg::relation::Relation;
use crate::pg::relation::catalog;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::sys;
use crate::pg::wal::xlog;
use crate::pg::xact::Xacts;
use crate::table::damage::OrDamaged;
use crate::wal::log::{self, Change};
use std::ffi::CStr;
use storage::ids::{Block, Line};
use storage::page::map::MapChange;
use storage::page::{self, Page, PageBytes, Pointer};
use storage::upkeep::rebuild;
use storage::wal::record::Kind;

const COMMAND: &CStr = c"wal_delta_discard()";

/// Says what it dropped, to the caller and in the server's log.
pub fn discard(oid: sys::Oid, block: i64, line: Option<i32>) -> String {
    if !catalog::is_superuser() {
        Report::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, "must be superuser to discard rows").raise();
    }
    checking::require_writable(COMMAND);
    // Standbys take this lock too, so no query there has rows vanish under it either.
    let table = open(oid, sys::AccessExclusiveLock).keep_lock();
    let relation = table.relation();
    checking::require_unused(relation, COMMAND);
    log::require_preloading(relation);
    let block = super::block(relation, block);

    // The table's lock keeps the page as it is copied here.
    let copy = despite_damage(|| Box::new(*Pin::read(relation, block, Strategy::NONE).share().bytes()));
    let page = match &copy {
        Ok(bytes) => Page::new(bytes).map_err(|damage| damage.to_string()),
        Err(error) => Err(error.clone()),
    };
    let outcome = match line {
        None => discard_page(relation, block, page),
        Some(line) => discard_line(relation, block, page.unwrap_or_else(|why| no_lines(block, &why)), line),
    };
    let outcome = format!("block {block} of \"{}\": {outcome}", relation.name());
    Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, format!("wal_delta_discard: {outcome}"))
        .emit(Level::Log);
    outcome
}

fn no_lines(block: Block, why: &str) -> ! {
    Report::new(Code::ERRCODE_DATA_CORRUPTED, format!("cannot find the lines of block {block}: {why}"))
        .hint("Leave out the line to discard the whole page. If only its checksum is wrong, ignore_checksum_failure lets you read it.")
        .raise()
}

fn discard_page(relation: Relation, block: Block, page: Result<Page<'_>, String>) -> String {
    checking::with_unread_page(relation, block, |locked| replace(relation, locked, &rebuild::all_dead()));
    match page {
        Ok(page) => {
            let rows = (1..=page.lines()).filter(|&line| matches!(page.pointer(line), Pointer::Row { .. }));
            format!("discarded the page, with {} row versions", rows.count())
        }
        Err(why) => format!("discarded the page, which could not be read ({why})"),
    }
}

fn discard_line(relation: Relation, block: Block, page: Page<'_>, number: i32) -> String {
    let line =
        Line::try_from(number).ok().filter(|line| (1..=page.lines()).contains(line)).unwrap_or_else(|| {
            Report::new(
                Code::ERRCODE_INVALID_PARAMETER_VALUE,
                format!("line {number} is out of range for block {block}"),
            )
            .detail(format!("The block has {} lines.", page.lines()))
            .raise()
        });
    let what = match (page.pointer(line), page.row(line)) {
        (Pointer::Unused | Pointer::Dead, _) => return format!("line {line} holds nothing to discard"),
        (Pointer::Redirect(to), _) => format!("a redirect to line {to}"),
        (Pointer::Row { len, .. }, Ok(Some(stored))) => {
            let header = stored.row.header();
            format!("a row version of {len} bytes with xmin {} and xmax {}", header.raw_xmin, header.raw_xmax)
        }
        (Pointer::Row { .. }, _) => "a row version that could not be read".to_owned(),
    };
    let image = rebuild::without_line(&page, line, &checking::id_range(relation), &Xacts::default())
        .or_damaged(relation, block);
    replace(relation, &mut Pin::read(relation, block, Strategy::NONE).cleanup(), &image);
    let caveat = if page.check_digest().is_ok() { "" } else { "; the other rows are now taken as sound" };
    format!("discarded line {line}, {what}{caveat}")
}

fn replace(relation: Relation, locked: &mut Exclusive<'_>, image: &PageBytes) {
    let change =
        Change { image: Some(image), maps: [Some(MapChange::Clear), None], ..Change::new(Kind::Image, &[]) };
    log::log_and_apply(relation, locked, None, &change);
    if relation.needs_wal() {
        // An index scan may now mark the entries dead, so no crash may bring the rows back.
        xlog::flush(page::lsn(locked.bytes()));
    }
}
