//! Changes that are logged as a page image: joining holes, and discarding damaged rows.

use crate::ids::Line;
use crate::mvcc::xact::Transactions;
use crate::page::space::Space;
use crate::page::{self, Damage, Flag, MAX_LINES, PAGE_SIZE, Page, PageBytes, PageMut, Pointer, SPECIAL};
use crate::row::{aligned, info2};
use crate::upkeep::verify::{IdRange, Links};

/// The page with its rows moved together. Line numbers stay, and so does the digest.
pub fn compacted(page: &Page<'_>) -> Result<Box<PageBytes>, Damage> {
    Space::exact(page)?;
    let mut bytes = Box::new(*page.bytes());
    let mut upper = SPECIAL;
    for stored in page.rows() {
        let stored = stored?;
        let row = stored.row.bytes();
        upper -= aligned(row.len());
        bytes[upper..upper + row.len()].copy_from_slice(row);
        PageMut(&mut bytes)
            .set_pointer(stored.line, Pointer::Row { offset: upper as u16, len: row.len() as u16 });
    }
    let mut out = PageMut(&mut bytes);
    out.set_upper(upper);
    out.set_flag(Flag::Holes, false);
    Ok(bytes)
}

/// A page to put in place of one that is given up. Indexes may point to any of its lines, so all are
/// dead: none is reused until vacuum has removed their entries.
pub fn all_dead() -> Box<PageBytes> {
    let mut bytes = Box::new([0; PAGE_SIZE]);
    let mut out = PageMut(&mut bytes);
    out.init();
    out.set_line_count(MAX_LINES);
    (1..=MAX_LINES).for_each(|line| out.set_pointer(line, Pointer::Dead));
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
    let mut out = PageMut(&mut bytes);
    for offset in roots {
        out.edit_header(offset, |header| header.set_flag2(info2::HEAP_ONLY, false));
    }
    // Redo never lowers a page's LSN, and this one may be part of the damage.
    out.set_lsn(0);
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
    let rows = Page::new(&bytes)?.rows().flatten();
    let digest = rows.fold(0u16, |sum, stored| sum.wrapping_add(crate::page::digest::of_stored(&stored)));
    PageMut(&mut bytes).set_digest(digest);
    bytes[page::LOCAL_FLAGS_AT] = 0;
    Ok(bytes)
}
