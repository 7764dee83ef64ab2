//! Hides from `wal_consistency_checking` what may rightly differ between primary and standby.

use crate::ids::{Block, Tid, Xid};
use crate::page::{
    Flag, LINE_SIZE, PAGE_HEADER_SIZE, PAGE_SIZE, Page, PageBytes, PageMut, SPECIAL, at, get_u16,
};
use crate::row::{Command, info};

pub fn is_map_page(bytes: &PageBytes) -> bool {
    usize::from(get_u16(bytes, at::SPECIAL)) == PAGE_SIZE
}

/// Masks a table page or a map page in place.
pub fn mask(bytes: &mut PageBytes, block: Block) {
    PageMut(bytes).set_lsn(0);
    PageMut(bytes).put_u16(at::CHECKSUM, 0);
    let original = *bytes;
    let Ok(page) = Page::new(&original) else { return };

    bytes[PAGE_HEADER_SIZE + usize::from(page.lines()) * LINE_SIZE..SPECIAL].fill(0);
    bytes[at::LOCAL_FLAGS] = 0;
    let mut out = PageMut(bytes);
    out.set_flag(Flag::Holes, false);
    out.set_flag(Flag::Crowded, false);
    out.set_prune_xid(Xid::INVALID);
    out.set_insert_hint(0);
    for stored in page.rows().flatten() {
        let (start, row) = (stored.offset.get(), stored.row.bytes());
        out.0[start..start + row.len()].copy_from_slice(row);
        out.edit_header(stored.offset, |header| {
            if !header.is_frozen() {
                header.infomask &= !info::FROZEN;
            }
            header.infomask &= !(info::XMAX_COMMITTED | info::XMAX_INVALID);
            header.set_command(Command::default());
            if header.ctid.token().is_some() {
                header.ctid = Tid { block, line: stored.line };
            }
        });
    }
}
