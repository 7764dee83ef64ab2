//! The records of a leaf's changes: ours, and core's own, which core replays.

use super::leaf::LockedLeaf;
use crate::pg::wal::xlog::CriticalSection;
use crate::pg::{raw, sys};
use storage::ids::{Line, Lsn};
use storage::leaf::page::LeafMut;
use storage::leaf::{Kind, Tuple};
use storage::wal::record::RESOURCE_MANAGER_ID;

const BTREE: u8 = sys::RmgrIds::RM_BTREE_ID as u8;

/// Whether core would log an image with the next change to a page, going by the last redo pointer seen.
#[inline]
pub fn is_cold(page: Lsn) -> bool {
    let (mut redo, mut images) = (0, false);
    // SAFETY: it writes the two results. The second is false until this backend has logged something.
    unsafe {
        raw::GetFullPageWriteInfo(&raw mut redo, &raw mut images);
        page <= redo && (images || sys::fullPageWrites)
    }
}

struct Part<'a, 'i> {
    leaf: &'a mut LockedLeaf<'i>,
    flags: u32,
    data: [&'a [u8]; 2],
}

/// Inserts a record with these blocks, numbered in order, and stamps them. Returns its size.
#[inline]
fn write(_: &CriticalSection, manager: u8, info: u8, main: &[u8], parts: &mut [Part<'_, '_>]) -> u64 {
    // SAFETY: the buffers are locked, and all data outlives XLogInsert. An error does not return.
    unsafe {
        raw::XLogBeginInsert();
        if !main.is_empty() {
            raw::XLogRegisterData(main.as_ptr().cast_mut().cast(), main.len() as _);
        }
        for (id, part) in (0..).zip(&*parts) {
            raw::XLogRegisterBuffer(id, part.leaf.id(), part.flags as u8);
            for data in part.data.into_iter().filter(|data| !data.is_empty()) {
                raw::XLogRegisterBufData(id, data.as_ptr().cast_mut().cast(), data.len() as _);
            }
        }
        let end = raw::XLogInsert(manager, info);
        parts.iter_mut().for_each(|part| LeafMut(part.leaf.bytes_mut()).set_lsn(end));
        end - sys::ProcLastRecPtr
    }
}

/// Logs a record of ours, and returns its size.
pub fn own(section: &CriticalSection, leaf: &mut LockedLeaf, kind: Kind, payload: &[u8]) -> u64 {
    let image = if kind == Kind::Skeleton { sys::REGBUF_NO_IMAGE } else { sys::REGBUF_KEEP_DATA };
    // Core's check of its next record would stop recovery at an unproved leaf, so redo is given a copy.
    // SAFETY: the setting has an entry for each resource manager.
    let checked = unsafe { sys::wal_consistency_checking.add(BTREE.into()).read() };
    let info = kind.info() | if checked { sys::XLR_CHECK_CONSISTENCY as u8 } else { 0 };
    let part = Part { leaf, flags: sys::REGBUF_STANDARD | image, data: [payload, &[]] };
    write(section, RESOURCE_MANAGER_ID, info, &[], &mut [part])
}

/// Logs an image, whatever the settings.
pub fn image(section: &CriticalSection, leaf: &mut LockedLeaf) {
    let part = Part { leaf, flags: sys::REGBUF_STANDARD | sys::REGBUF_FORCE_IMAGE, data: [&[]; 2] };
    write(section, sys::RmgrIds::RM_XLOG_ID as u8, raw::XLOG_FPI as u8, &[], &mut [part]);
}

/// A new entry, as core's redo wants it.
#[derive(Clone, Copy)]
pub struct Added<'a> {
    pub line: Line,
    /// What the line holds, unless `in_list` is given. Then it is the entry before it swapped rows with
    /// that place in the posting list of the line before.
    pub tuple: Tuple<'a>,
    pub in_list: Option<u16>,
}

#[inline]
pub fn insert(section: &CriticalSection, leaf: &mut LockedLeaf, added: Added<'_>) {
    const _: () = assert!(size_of::<raw::xl_btree_insert>() == size_of::<Line>());
    let place = added.in_list.map(u16::to_le_bytes);
    let (info, place) = match &place {
        None => (raw::XLOG_BTREE_INSERT_LEAF, &[][..]),
        Some(place) => (raw::XLOG_BTREE_INSERT_POST, &place[..]),
    };
    let part = Part { leaf, flags: sys::REGBUF_STANDARD, data: [place, added.tuple.bytes()] };
    write(section, BTREE, info as u8, &added.line.to_le_bytes(), &mut [part]);
}

/// Where a leaf is split, in the lines that it had before.
#[derive(Clone, Copy)]
pub struct Cut {
    pub first_on_right: Line,
    pub new_on_left: bool,
}

/// The pages of a split, which have all been changed.
pub struct Halves<'a, 'i> {
    pub left: &'a mut LockedLeaf<'i>,
    pub right: &'a mut LockedLeaf<'i>,
    pub sibling: Option<&'a mut LockedLeaf<'i>>,
    /// Redo cannot count on finding the leaf that was split.
    pub image_of_left: bool,
    /// The left half's high key, and the right half's tuple area.
    pub high_key: Tuple<'a>,
    pub right_tuples: &'a [u8],
}

pub fn split(section: &CriticalSection, halves: Halves<'_, '_>, cut: Cut, added: Added<'_>) {
    // Redo makes the left half from the old leaf, and so repeats whatever touched that half.
    let in_left_list = added.in_list.filter(|_| added.line <= cut.first_on_right);
    let new = if cut.new_on_left || in_left_list.is_some() { added.tuple.bytes() } else { &[] };
    let header = raw::xl_btree_split {
        level: 0,
        firstrightoff: cut.first_on_right,
        newitemoff: added.line,
        postingoff: in_left_list.unwrap_or(0),
    };
    let size = std::mem::offset_of!(raw::xl_btree_split, postingoff) + size_of::<u16>();
    // SAFETY: the fields up to there have no padding between them.
    let main = unsafe { std::slice::from_raw_parts((&raw const header).cast(), size) };
    let info = if cut.new_on_left { raw::XLOG_BTREE_SPLIT_L } else { raw::XLOG_BTREE_SPLIT_R } as u8;

    let flags = sys::REGBUF_STANDARD | if halves.image_of_left { sys::REGBUF_FORCE_IMAGE } else { 0 };
    let left = Part { leaf: halves.left, flags, data: [new, halves.high_key.bytes()] };
    let right = Part { leaf: halves.right, flags: sys::REGBUF_WILL_INIT, data: [halves.right_tuples, &[]] };
    match halves.sibling.map(|leaf| Part { leaf, flags: sys::REGBUF_STANDARD, data: [&[]; 2] }) {
        Some(sibling) => write(section, BTREE, info, main, &mut [left, right, sibling]),
        None => write(section, BTREE, info, main, &mut [left, right]),
    };
}
