//! How redo takes in a page that may be torn or missing (R5), and how the first reader proves it (R10).

use crate::ids::Offset;
use crate::page::{self, Damage, Form, PARTLY_PROVED, Page, PageBytes, PageMut, REPAIRED, at, map};

/// An empty page has another digest, so one that redo made up fails unless records account for it.
const DIGEST_OF_CREATED_PAGE: u16 = 0xdead;

/// How redo found a page that it read from disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Sound,
    BadChecksum,
    /// The cluster has no checksums, so the page may be torn or damaged.
    Unchecked,
    /// All zeros, or past the end of its file.
    Missing,
}

/// Readies a table page that redo has just read.
pub fn admit(bytes: &mut PageBytes, found: Found) {
    if found == Found::Missing {
        PageMut(bytes).init(Form::Current);
        PageMut(bytes).seal(Form::Current, DIGEST_OF_CREATED_PAGE);
    }
    if found != Found::Sound {
        flag(bytes);
    }
}

/// Has the page proved before it is used.
pub fn flag(bytes: &mut PageBytes) {
    bytes[at::LOCAL_FLAGS] |= REPAIRED;
}

/// Readies a map page. Nothing could prove a damaged one, and clear bits are always safe.
pub fn admit_map(bytes: &mut PageBytes, found: Found) {
    if matches!(found, Found::BadChecksum | Found::Missing) || page::get_u16(bytes, at::UPPER) == 0 {
        map::init(bytes);
    }
}

/// Proves a flagged page, and returns the local flags that it should have from now on.
///
/// No digest covers hints, and a damaged one could show or hide a row. So `set_infomask` is called to take
/// them off each row that has any.
pub fn prove(page: Page<'_>, mut set_infomask: impl FnMut(Offset, u16)) -> Result<u8, Damage> {
    page.check_digest()?;
    for stored in page.rows().flatten() {
        let header = stored.row.header();
        if header.infomask != header.without_hints() {
            set_infomask(stored.offset, header.without_hints());
        }
    }
    Ok(if page.form() == Form::First { PARTLY_PROVED } else { page.local_flags() & PARTLY_PROVED })
}
