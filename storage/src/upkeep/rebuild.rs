//! Discarding damaged rows and pages, which is logged as a page image.

use crate::ids::Line;
use crate::mvcc::xact::Transactions;
use crate::page::{
    Damage, Editor, Flag, Form, LOCAL_FLAGS_AT, MAX_LINES, PAGE_SIZE, Page, PageBytes, PageMut, Pointer,
    digest,
};
use crate::row::info2;
use crate::upkeep::verify::{IdRange, Links};

/// A page to put in place of one that is given up. Indexes may point to any of its lines, so all are
/// dead: none is reused until vacuum has removed their entries.
pub fn all_dead() -> Box<PageBytes> {
    let mut bytes = Box::new([0; PAGE_SIZE]);
    PageMut(&mut bytes).init(Form::Current);
    let mut out = Editor::new(&mut bytes);
    out.page.set_line_count(MAX_LINES);
    (1..=MAX_LINES).for_each(|line| out.vacate(line, Pointer::Dead));
    out.finish();
    bytes
}

/// The page without what `line` holds. The row's later versions on the page stay, and start a chain
/// of their own, which the indexes do not know yet.
pub fn without_line(
    page: &Page<'_>,
    line: Line,
    ids: &IdRange,
    xacts: &impl Transactions,
) -> Result<Box<PageBytes>, Damage> {
    let dropped =
        (1..=page.lines()).filter(|&other| page.pointer(other) == Pointer::Redirect(line)).chain([line]);
    let mut bytes = with_pointers(page, &dropped.map(|line| (line, Pointer::Dead)).collect::<Vec<_>>())?;
    let page = Page::new(&bytes)?;
    let links = Links::of(page, ids, xacts);
    let roots: Vec<_> = links.first_orphans().filter_map(|line| Some(page.row(line).ok()??.offset)).collect();
    let mut out = Editor::new(&mut bytes);
    for offset in roots {
        out.edit_header(offset, |header| header.set_flag2(info2::HEAP_ONLY, false));
    }
    out.finish();
    Ok(bytes)
}

/// The page with some line pointers replaced, and a digest that accepts the rows that remain
/// readable.
pub fn with_pointers(page: &Page<'_>, pointers: &[(Line, Pointer)]) -> Result<Box<PageBytes>, Damage> {
    let mut bytes = Box::new(*page.bytes());
    let mut out = PageMut(&mut bytes);
    for &(line, pointer) in pointers {
        if line == 0 || line > page.lines() {
            return Err(Damage::Pointer(line));
        }
        out.set_pointer(line, pointer);
    }
    out.set_flag(Flag::Holes, true);
    out.set_flag(Flag::AllVisible, false);
    if page.form() != Form::Heap {
        let digest = digest::of_readable(Page::new(&bytes)?);
        PageMut(&mut bytes).seal(Form::Current, digest);
        bytes[LOCAL_FLAGS_AT] = 0;
    }
    Ok(bytes)
}
