//! How redo takes in a page that may be torn or missing, and how the first reader proves it.

use crate::ids::Lsn;
use crate::page::map;
use crate::page::{self, PageBytes, PageMut, REPAIRED, at};

/// An empty page has the digest 0, so one that redo made up fails unless records account for it.
const DIGEST_OF_CREATED_PAGE: u16 = 0xdead;

/// How redo found a page that it read from disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Sound,
    BadChecksum,
    Missing,
}

/// Readies a table page that redo has just read. `checksum_holds` is asked only of a page that has
/// been written.
pub fn admit(bytes: &mut PageBytes, checksum_holds: impl FnOnce(&mut PageBytes) -> bool) -> Found {
    let found = examine(bytes, checksum_holds);
    if found == Found::Missing {
        PageMut(bytes).init();
        PageMut(bytes).set_digest(DIGEST_OF_CREATED_PAGE);
    }
    if found != Found::Sound {
        bytes[at::LOCAL_FLAGS] |= REPAIRED;
    }
    found
}

/// Readies a map page. Nothing could prove a damaged one, and clear bits are always safe.
pub fn admit_map(bytes: &mut PageBytes, checksum_holds: impl FnOnce(&mut PageBytes) -> bool) -> Found {
    let found = examine(bytes, checksum_holds);
    if found != Found::Sound || page::get_u16(bytes, at::UPPER) == 0 {
        map::init(bytes);
    }
    found
}

fn examine(bytes: &mut PageBytes, checksum_holds: impl FnOnce(&mut PageBytes) -> bool) -> Found {
    if page::is_zero(bytes) {
        Found::Missing
    } else if checksum_holds(bytes) {
        Found::Sound
    } else {
        Found::BadChecksum
    }
}

/// Stamps a page after redo, and returns its LSN. That never goes back: a page that has bytes from
/// later records must go on saying so, through any number of crashes, until replay has caught up.
pub fn stamp(bytes: &mut PageBytes, record_end: Lsn) -> Lsn {
    let lsn = page::lsn(bytes).max(record_end);
    PageMut(bytes).set_lsn(lsn);
    lsn
}
