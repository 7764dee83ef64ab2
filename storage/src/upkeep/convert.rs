//! Taking a page from heap's form into wal_delta's, and back. Either is logged as a page image.

use crate::ids::Offset;
use crate::mvcc::legacy;
use crate::page::space::Space;
use crate::page::{Damage, Flag, Form, PAGE_SIZE, Page, PageBytes, PageMut, Pointer, SPECIAL, at, digest};
use crate::row::{Header, aligned, info2};

/// These bits mean nothing in heap form, and an image settles every row (B3).
fn settle(header: &mut Header) {
    header.set_flag2(info2::UNSETTLED, false);
}

/// A page in heap form with its rows packed in front of a special area, if there is room for one and
/// every row can do without its hints.
pub fn adopted(page: &Page<'_>) -> Result<Option<Box<PageBytes>>, Damage> {
    Space::exact(page)?;
    let lower = page.upper() - page.gap();
    let mut bytes = Box::new([0; PAGE_SIZE]);
    bytes[..lower].copy_from_slice(&page.bytes()[..lower]);
    let (mut out, mut upper) = (PageMut(&mut bytes), SPECIAL);
    for stored in page.rows() {
        let stored = stored?;
        let row = stored.row.bytes();
        let Some(start) = upper.checked_sub(aligned(row.len())).filter(|&start| start >= lower) else {
            return Ok(None);
        };
        let Some(mut header) = legacy::modernised(stored.row.header()) else { return Ok(None) };
        settle(&mut header);
        upper = start;
        out.0[start..start + row.len()].copy_from_slice(row);
        out.edit_header(Offset::from_bytes(start), |stored| *stored = header);
        out.set_pointer(stored.line, Pointer::Row { offset: start as u16, len: row.len() as u16 });
    }
    out.set_upper(upper);
    out.set_flag(Flag::Holes, false);
    out.seal(Form::Current, 0);
    let digest = digest::of_page(Page::new(&bytes)?)?;
    PageMut(&mut bytes).seal(Form::Current, digest);
    Ok(Some(bytes))
}

/// A page without its special area. No row moves. Heap has no digest, so this is the last check of it.
pub fn released(page: &Page<'_>) -> Result<Box<PageBytes>, Damage> {
    page.check_digest()?;
    let mut bytes = Box::new(*page.bytes());
    let mut out = PageMut(&mut bytes);
    for stored in page.rows() {
        out.edit_header(stored?.offset, settle);
    }
    out.0[SPECIAL..].fill(0);
    out.put_u16(at::SPECIAL, PAGE_SIZE as u16);
    // Heap's redo starts afresh with a page's only row, which must lie at the same place on the primary.
    if page.rows().next().is_none() {
        out.set_upper(PAGE_SIZE);
    }
    Ok(bytes)
}
