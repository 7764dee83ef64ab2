//! Changes pages as a record says, on the primary and in redo alike (R1).
//!
//! A page may be any mix of its versions since the redo pointer. So every place comes from the
//! record, every value written is absolute, and nothing here fails on account of a page's contents.

use crate::delta::overlay;
use crate::ids::{Block, CommandId, Line, Offset, Tid, Xid};
use crate::page::{Editor, Flag, MAX_LINES, PAGE_HEADER_SIZE, PAGE_SIZE, PageBytes, Pointer};
use crate::row::{Command, HEADER_SIZE, Header, info, info2};
use crate::wal::record::{
    Body, Cleanup, Insert, Link, Mark, Moved, NewRow, Record, RecordError, Rows, Settle, Step, Update,
};

/// What only the writing backend needs in rows, and so is not logged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unlogged {
    pub inserting: CommandId,
    pub deleting: Command,
    /// Stands in for the ctid of a speculative insertion.
    pub token: Option<u32>,
}

/// What a record has besides its payload.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub xid: Xid,
    /// The record's main block.
    pub block: Block,
    pub unlogged: Unlogged,
}

type Applied = Result<(), RecordError>;

/// Changes a record's main page. One that the record initialises comes in initialised. An update that
/// leaves its page has the `old` one, and [`end_old_version`] changes that.
#[inline(always)]
pub fn apply(record: &Record<'_>, origin: Origin, page: &mut Editor<'_>, old: Option<&PageBytes>) -> Applied {
    match *record {
        Record::Insert(insert) => apply_insert(&insert, origin, page),
        Record::Update(update) => {
            add_new_version(&update, origin, page, old)?;
            if old.is_none() { end_old_version(&update, origin, page) } else { Ok(()) }
        }
        Record::Delete(mark) => {
            page.page.expect_pruning(origin.xid);
            apply_mark(&mark, Some(origin.unlogged.deleting), page, origin.block)
        }
        Record::Lock(mark) => apply_mark(&mark, None, page, origin.block),
        Record::Confirm(settle) => apply_settle(&settle, false, page, origin.block),
        Record::Abandon(settle) => {
            page.page.expect_pruning(origin.xid);
            apply_settle(&settle, true, page, origin.block)
        }
        Record::Cleanup(cleanup) => apply_cleanup(&cleanup, page, origin.block),
        Record::Restate(restate) => {
            let start =
                Some(restate.offset.get() + HEADER_SIZE).filter(|_| restate.offset.get() > PAGE_HEADER_SIZE);
            let body = start.and_then(|start| page.rows().get_mut(start..start + restate.body.len()));
            Body::Raw(restate.body).expand(&[], body.ok_or(RecordError::OutOfBounds)?)
        }
        // Such a record is nothing without its image.
        Record::Image => Err(RecordError::Length),
    }
}

#[inline]
fn edit_header(page: &mut Editor<'_>, offset: Offset, edit: impl FnOnce(&mut Header)) -> Applied {
    page.edit_header(offset, edit).ok_or(RecordError::OutOfBounds)
}

#[inline]
fn body_range(row: &NewRow<'_>) -> std::ops::Range<usize> {
    row.offset.get() + HEADER_SIZE..row.offset.get() + row.len
}

/// Writes all of a new row but its body, which is there already.
#[inline(always)]
fn add_row(page: &mut Editor<'_>, row: &NewRow<'_>, mut header: Header, unlogged: Unlogged) -> Applied {
    header.command = unlogged.inserting;
    header.ctid = unlogged.token.map_or(header.ctid, Tid::speculative);
    page.add_row(row.line, row.offset, row.len, &header).ok_or(RecordError::OutOfBounds)
}

#[inline(always)]
fn apply_insert(insert: &Insert<'_>, origin: Origin, page: &mut Editor<'_>) -> Applied {
    let Origin { xid, block, unlogged } = origin;
    let (mut rows, mut reach) = (insert.rows(), Reach { last_line: 0, lowest: PAGE_SIZE });
    while let Some(row) = rows.next() {
        let row = row?;
        reach.add(page, &row, insert.header(&row, xid, block), unlogged)?;
        if !rows.is_empty() {
            let plain = row.plain();
            let header = insert.header(&plain, xid, block);
            (rows, reach) = add_alike(page, rows, &plain, header, unlogged, reach)?;
        }
    }
    let Reach { last_line, lowest } = reach;
    if insert.last_line {
        page.page.set_line_count(last_line);
    }
    if insert.lowest {
        page.page.set_upper(lowest);
    }
    page.set_insert_hint(|_| last_line + 1);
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
        page: &mut Editor<'_>,
        row: &NewRow<'_>,
        header: Header,
        unlogged: Unlogged,
    ) -> Applied {
        (self.last_line, self.lowest) = (self.last_line.max(row.line), self.lowest.min(row.offset.get()));
        row.body.expand(&[], page.rows().get_mut(body_range(row)).ok_or(RecordError::OutOfBounds)?)?;
        add_row(page, row, header, unlogged)
    }
}

/// A loop of its own, so that what the rows of a load share is worked out once.
#[inline(never)]
fn add_alike<'a>(
    page: &mut Editor<'_>,
    mut rows: Rows<'a>,
    first: &NewRow<'_>,
    mut header: Header,
    unlogged: Unlogged,
    mut reach: Reach,
) -> Result<(Rows<'a>, Reach), RecordError> {
    while let Some(row) = rows.next_like(first) {
        header.ctid.line = row.line;
        reach.add(page, &row, header, unlogged)?;
    }
    Ok((rows, reach))
}

#[inline(always)]
fn add_new_version(
    update: &Update<'_>,
    origin: Origin,
    page: &mut Editor<'_>,
    old: Option<&PageBytes>,
) -> Applied {
    let new = &update.new;
    let (source, body) = source_and_body(update, page.rows(), old).ok_or(RecordError::OutOfBounds)?;
    new.body.expand(source, body)?;
    add_row(page, new, update.header(origin.xid, origin.block), origin.unlogged)?;
    if update.last_line {
        page.page.set_line_count(new.line);
    }
    if update.lowest {
        page.page.set_upper(new.offset.get());
    }
    page.set_insert_hint(|_| new.line + 1);
    Ok(())
}

/// Changes the page with an update's old version.
#[inline(always)]
pub fn end_old_version(update: &Update<'_>, origin: Origin, page: &mut Editor<'_>) -> Applied {
    page.page.expect_pruning(origin.xid);
    edit_header(
        page,
        update.old_offset,
        #[inline(always)]
        |header| {
            header.set_xmax(update.old_xmax(origin.xid));
            header.set_command(origin.unlogged.deleting);
            header.set_flag2(info2::HOT_UPDATED, update.heap_only);
            header.ctid = Tid { block: origin.block, line: update.new.line };
        },
    )
}

/// The old body's length is not logged: the source runs on to the new row or the end of the rows.
#[inline(always)]
fn source_and_body<'a>(
    update: &Update<'_>,
    rows: &'a mut [u8],
    old_page: Option<&'a PageBytes>,
) -> Option<(&'a [u8], &'a mut [u8])> {
    let range = body_range(&update.new);
    let start = update.old_offset.get() + HEADER_SIZE;
    let (before, rest) = rows.split_at_mut_checked(range.start)?;
    let (body, after) = rest.split_at_mut_checked(range.len())?;
    let source = match old_page {
        _ if !update.uses_old => &[],
        Some(old_page) => old_page.get(start..)?,
        None if start < range.start => before.get(start..)?,
        None => after.get(start.checked_sub(range.end)?..)?,
    };
    Some((source, body))
}

#[inline(always)]
fn apply_mark(mark: &Mark, command: Option<Command>, page: &mut Editor<'_>, block: Block) -> Applied {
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

fn apply_settle(settle: &Settle, abandoned: bool, page: &mut Editor<'_>, block: Block) -> Applied {
    let edit = |header: &mut Header| {
        header.ctid = Tid { block, line: settle.line };
        if abandoned {
            header.raw_xmin = Xid::INVALID;
            header.infomask &= !info::FROZEN;
        }
    };
    if abandoned {
        page.rehash(settle.line, |page| page.edit_header(settle.offset, edit)).ok_or(RecordError::OutOfBounds)
    } else {
        edit_header(page, settle.offset, edit)
    }
}

fn apply_cleanup(cleanup: &Cleanup<'_>, page: &mut Editor<'_>, block: Block) -> Applied {
    let mut first_free = MAX_LINES + 1;
    for step in cleanup.steps() {
        match step? {
            Step::Unused { first, last } => {
                (first..=last).for_each(|line| page.vacate(line, Pointer::Unused));
                first_free = first_free.min(first);
            }
            Step::Dead { first, last } => (first..=last).for_each(|line| page.vacate(line, Pointer::Dead)),
            Step::Redirect { from, to, unused } => {
                page.vacate(from, Pointer::Redirect(to));
                if let Some(line) = unused {
                    page.vacate(line, Pointer::Unused);
                    first_free = first_free.min(line);
                }
            }
            Step::Freeze { offset, freeze } => edit_header(page, offset, |header| freeze.apply(header))?,
        }
    }
    page.set_insert_hint(|hint| hint.min(first_free));
    for moved in cleanup.moves() {
        apply_move(moved?, cleanup.horizon, page, block)?;
        page.page.set_flag(Flag::Holes, true);
    }
    if cleanup.removes {
        page.page.set_flag(Flag::Holes, true);
    }
    if let Some(lines) = cleanup.lines {
        page.page.set_line_count(lines);
    }
    if let Some(upper) = cleanup.upper {
        page.page.set_upper(upper.into());
    }
    Ok(())
}

fn apply_move(moved: Moved<'_>, horizon: Xid, page: &mut Editor<'_>, block: Block) -> Applied {
    match moved {
        Moved::Copied { line, from, to, len } => {
            page.page.0.copy_within(from.get()..from.get() + len, to.get());
            page.repoint(line, to, len);
            Ok(())
        }
        Moved::Written { row, folded, heap_only } => {
            let header = Moved::header(&row, folded, heap_only, horizon, block);
            page.reseat(row.line, row.offset, row.len, header).ok_or(RecordError::OutOfBounds)?;
            let body = &mut page.rows()[body_range(&row)];
            match row.body {
                // B4: it writes without reading.
                Body::Delta(bytes) if folded => overlay::apply(bytes, body).map_err(|_| RecordError::Delta),
                whole => whole.expand(&[], body),
            }
        }
    }
}
