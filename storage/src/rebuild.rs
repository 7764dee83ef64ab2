//! Changes that are logged as a page image: joining holes, and discarding damaged rows.

use crate::ids::Line;
use crate::page::{self, Damage, Flag, PAGE_SIZE, Page, PageBytes, PageMut, Pointer, SPECIAL};
use crate::space::Space;
use crate::tuple::aligned;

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

/// An empty page to put in place of `old`, whatever that holds.
pub fn emptied(old: &PageBytes) -> Box<PageBytes> {
    let mut bytes = Box::new([0; PAGE_SIZE]);
    PageMut(&mut bytes).init();
    PageMut(&mut bytes).set_lsn(page::lsn(old));
    bytes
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
    let digest = rows.fold(0u16, |sum, stored| sum.wrapping_add(crate::digest::of_stored(&stored)));
    PageMut(&mut bytes).set_digest(digest);
    bytes[page::LOCAL_FLAGS_AT] = 0;
    Ok(bytes)
}
