//! Changes pages as a record says, on the primary and in redo alike.
//!
//! A page may be any mix of its versions since the redo pointer. So every place comes from the
//! record, every value written is absolute, and nothing here fails on account of a page's contents.

use crate::ids::{Block, CommandId, Line, Offset, Tid, Xid};
use crate::page::{Flag, MAX_LINES, PAGE_HEADER_SIZE, PageBytes, PageMut, Pointer, SPECIAL, at, get_u16};
use crate::row::{Command, HEADER_SIZE, Header, info, info2};
use crate::upkeep::relocate::Move;
use crate::wal::record::{
    Cleanup, Insert, Link, Mark, NewRow, Record, RecordError, Rows, Settle, Step, Update,
};

/// A page that a record names.
pub struct Target<'a> {
    pub page: &'a mut PageBytes,
    pub block: Block,
    /// The page was restored from the record's image, so it already has the record's changes.
    pub restored: bool,
}

/// What only the writing backend needs in rows, and so is not logged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unlogged {
    pub inserting: CommandId,
    pub deleting: Command,
    /// Stands in for the ctid of a speculative insertion.
    pub token: Option<u32>,
}

type Applied = Result<(), RecordError>;

/// `xid` is the record's transaction. A page that the record initialises comes in initialised.
#[inline(always)]
pub fn apply(
    record: &Record<'_>,
    xid: Xid,
    unlogged: Unlogged,
    main: Target<'_>,
    old: Option<Target<'_>>,
) -> Applied {
    let (block, restored) = (main.block, main.restored);
    let mut page = PageMut(main.page);
    match record {
        Record::Update(update) => {
            apply_update(update, xid, unlogged, Target { page: page.0, block, restored }, old)
        }
        _ if restored => Ok(()),
        Record::Insert(insert) => apply_insert(insert, xid, unlogged, &mut page, block),
        Record::Delete(mark) => {
            page.expect_pruning(xid);
            apply_mark(mark, Some(unlogged.deleting), &mut page, block)
        }
        Record::Lock(mark) => apply_mark(mark, None, &mut page, block),
        Record::Confirm(settle) => apply_settle(settle, false, &mut page, block),
        Record::Abandon(settle) => {
            page.expect_pruning(xid);
            apply_settle(settle, true, &mut page, block)
        }
        Record::Cleanup(cleanup) => apply_cleanup(cleanup, &mut page),
        Record::Restate(restate) => {
            let start = checked(restate.offset)?.get() + HEADER_SIZE;
            let body = page.0[..SPECIAL].get_mut(start..start + restate.body.len());
            body.ok_or(RecordError::OutOfBounds)?.copy_from_slice(restate.body);
            Ok(())
        }
        // Such a record is nothing without its image.
        Record::Image => Err(RecordError::Length),
    }
}

#[inline(always)]
fn checked(offset: Offset) -> Result<Offset, RecordError> {
    if offset.get() > PAGE_HEADER_SIZE { Ok(offset) } else { Err(RecordError::OutOfBounds) }
}

#[inline(always)]
fn edit_header(page: &mut PageMut<'_>, offset: Offset, edit: impl FnOnce(&mut Header)) -> Applied {
    page.edit_header(checked(offset)?, edit).ok_or(RecordError::OutOfBounds)
}

#[inline(always)]
fn body_range(row: &NewRow<'_>) -> std::ops::Range<usize> {
    row.offset.get() + HEADER_SIZE..row.offset.get() + row.len
}

/// Writes all of a new row but its body.
#[inline(always)]
fn add_row(page: &mut PageMut<'_>, row: &NewRow<'_>, mut header: Header, unlogged: Unlogged) -> Applied {
    header.command = unlogged.inserting;
    header.ctid = unlogged.token.map_or(header.ctid, Tid::speculative);
    edit_header(page, row.offset, |stored| *stored = header)?;
    page.set_pointer(row.line, Pointer::Row { offset: row.offset.get() as u16, len: row.len as u16 });
    page.set_insert_hint(row.line + 1);
    Ok(())
}

#[inline(always)]
fn apply_insert(
    insert: &Insert<'_>,
    xid: Xid,
    unlogged: Unlogged,
    page: &mut PageMut<'_>,
    block: Block,
) -> Applied {
    let (mut rows, mut reach) = (insert.rows(), Reach { last_line: 0, lowest: SPECIAL });
    while let Some(row) = rows.next() {
        let row = row?;
        reach.add(page, &row, insert.header(&row, xid, block), unlogged)?;
        if !rows.is_empty() {
            (rows, reach) =
                add_alike(page.0, rows, &row, insert.header(&row.plain(), xid, block), unlogged, reach)?;
        }
    }
    let Reach { last_line, lowest } = reach;
    if insert.last_line {
        page.set_line_count(last_line);
    }
    if insert.lowest {
        page.set_upper(lowest);
    }
    page.set_digest(insert.digest);
    Ok(())
}

/// How far the rows of an insert go.
#[derive(Clone, Copy)]
struct Reach {
    last_line: Line,
    lowest: usize,
}

impl Reach {
    #[inline(always)]
    fn add(
        &mut self,
        page: &mut PageMut<'_>,
        row: &NewRow<'_>,
        header: Header,
        unlogged: Unlogged,
    ) -> Applied {
        (self.last_line, self.lowest) = (self.last_line.max(row.line), self.lowest.min(row.offset.get()));
        row.body.expand(&[], &mut page.0[body_range(row)])?;
        add_row(page, row, header, unlogged)
    }
}

/// A loop of its own, so that what the rows of a load share is worked out once.
#[inline(never)]
fn add_alike<'a>(
    page: &mut PageBytes,
    mut rows: Rows<'a>,
    first: &NewRow<'_>,
    mut header: Header,
    unlogged: Unlogged,
    mut reach: Reach,
) -> Result<(Rows<'a>, Reach), RecordError> {
    while let Some(row) = rows.next_like(first) {
        header.ctid.line = row.line;
        reach.add(&mut PageMut(page), &row, header, unlogged)?;
    }
    Ok((rows, reach))
}

#[inline(always)]
fn apply_update(
    update: &Update<'_>,
    xid: Xid,
    unlogged: Unlogged,
    main: Target<'_>,
    old: Option<Target<'_>>,
) -> Applied {
    let new = &update.new;
    let mut page = PageMut(main.page);
    if !main.restored {
        let (source, body) = source_and_body(update, page.0, old.as_ref().map(|old| &*old.page))?;
        new.body.expand(source, body)?;
        add_row(&mut page, new, update.header(xid, main.block), unlogged)?;
        if update.last_line {
            page.set_line_count(new.line);
        }
        if update.lowest {
            page.set_upper(new.offset.get());
        }
        page.set_digest(update.digest);
    }
    let (mut page, restored) = old.map_or((page, main.restored), |old| (PageMut(old.page), old.restored));
    if restored {
        return Ok(());
    }
    page.expect_pruning(xid);
    edit_header(&mut page, update.old_offset, |header| {
        header.set_xmax(update.old_xmax(xid));
        header.set_command(unlogged.deleting);
        header.set_flag2(info2::HOT_UPDATED, update.heap_only);
        header.ctid = Tid { block: main.block, line: new.line };
    })
}

/// The old body's length is not logged: the source runs on to the new row or the end of the rows.
#[inline(always)]
fn source_and_body<'a>(
    update: &Update<'_>,
    page: &'a mut PageBytes,
    old_page: Option<&'a PageBytes>,
) -> Result<(&'a [u8], &'a mut [u8]), RecordError> {
    let range = body_range(&update.new);
    let start = update.old_offset.get() + HEADER_SIZE;
    let (before, rest) = page[..SPECIAL].split_at_mut(range.start);
    let (body, after) = rest.split_at_mut(range.len());
    let source = match old_page {
        _ if !update.uses_old => Some(&[][..]),
        Some(old_page) => old_page[..SPECIAL].get(start..),
        None if start < range.start => before.get(start..),
        None => start.checked_sub(range.end).and_then(|start| after.get(start..)),
    };
    Ok((source.ok_or(RecordError::OutOfBounds)?, body))
}

#[inline(always)]
fn apply_mark(mark: &Mark, command: Option<Command>, page: &mut PageMut<'_>, block: Block) -> Applied {
    edit_header(page, mark.offset, |header| {
        header.set_xmax(mark.xmax);
        if let Some(command) = command {
            header.set_command(command);
        }
        header.ctid = match mark.link {
            Link::Keep => return,
            Link::Own => Tid { block, line: mark.line },
            Link::Moved => Tid::MOVED,
            Link::To(tid) => tid,
        };
        header.set_flag2(info2::HOT_UPDATED, false);
    })
}

fn apply_settle(settle: &Settle, abandoned: bool, page: &mut PageMut<'_>, block: Block) -> Applied {
    page.set_digest(settle.digest);
    edit_header(page, settle.offset, |header| {
        header.ctid = Tid { block, line: settle.line };
        if abandoned {
            header.raw_xmin = Xid::INVALID;
            header.infomask &= !info::FROZEN;
        }
    })
}

fn apply_cleanup(cleanup: &Cleanup<'_>, page: &mut PageMut<'_>) -> Applied {
    let mut first_free: Line = get_u16(page.0, at::INSERT_HINT).min(MAX_LINES + 1);
    for step in cleanup.steps() {
        match step? {
            Step::Unused { first, last } => {
                (first..=last).for_each(|line| page.set_pointer(line, Pointer::Unused));
                first_free = first_free.min(first);
            }
            Step::Dead { first, last } => {
                (first..=last).for_each(|line| page.set_pointer(line, Pointer::Dead))
            }
            Step::Redirect { from, to, unused } => {
                page.set_pointer(from, Pointer::Redirect(to));
                if let Some(line) = unused {
                    page.set_pointer(line, Pointer::Unused);
                    first_free = first_free.min(line);
                }
            }
            Step::Freeze { offset, freeze } => edit_header(page, offset, |header| freeze.apply(header))?,
        }
    }
    page.set_insert_hint(first_free);
    if let Some(Move { line, from, to, len }) = cleanup.relocation {
        page.0.copy_within(from.get()..from.get() + usize::from(len), to.get());
        page.set_pointer(line, Pointer::Row { offset: to.get() as u16, len });
    }
    if let Some(digest) = cleanup.digest {
        page.set_digest(digest);
        page.set_flag(Flag::Holes, true);
    }
    if let Some(lines) = cleanup.lines {
        page.set_line_count(lines);
    }
    if let Some(upper) = cleanup.upper {
        page.set_upper(upper.get());
    }
    Ok(())
}
