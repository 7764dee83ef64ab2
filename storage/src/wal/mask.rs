//! Hides from `wal_consistency_checking` what may rightly differ between primary and standby (R9).

use crate::ids::{Block, Tid, Xid};
use crate::page::{Flag, Form, LINE_SIZE, PAGE_HEADER_SIZE, Page, PageBytes, PageMut, at};
use crate::row::Command;

/// Masks a page in place.
///
/// A map page passes for an empty page in heap form, so all its bits are hidden, as heap hides them. A standby
/// may rightly have fewer: `CREATE DATABASE` logs none, and redo clears a page that is damaged.
pub fn mask(bytes: &mut PageBytes, block: Block) {
    PageMut(bytes).set_lsn(0);
    PageMut(bytes).put_u16(at::CHECKSUM, 0);
    let original = *bytes;
    let Ok(page) = Page::new(&original) else { return };

    bytes[PAGE_HEADER_SIZE + usize::from(page.lines()) * LINE_SIZE..page.end()].fill(0);
    let mut out = PageMut(bytes);
    if page.form() != Form::Heap {
        out.0[at::LOCAL_FLAGS] = 0;
        out.put_u16(at::INSERT_HINT, 0);
    }
    out.set_flag(Flag::Holes, false);
    out.set_flag(Flag::Crowded, false);
    out.set_prune_xid(Xid::INVALID);
    for stored in page.rows().flatten() {
        let (start, row) = (stored.offset.get(), stored.row.bytes());
        out.0[start..start + row.len()].copy_from_slice(row);
        out.edit_header(stored.offset, |header| {
            header.infomask = header.without_hints();
            header.set_command(Command::default());
            if header.ctid.token().is_some() {
                header.ctid = Tid { block, line: stored.line };
            }
        });
    }
}
