//! Where the columns of a row's two versions line up, which spares the encoder a search.

use super::{Cursor, Layout, measure};
use crate::delta::Anchor;
use crate::row::{HEADER_SIZE, Row, info};

/// The null bitmap with its padding, or nothing.
#[inline]
fn bitmap(row: Row<'_>) -> &[u8] {
    let header = row.header();
    if header.has(info::HAS_NULL) { &row.bytes()[HEADER_SIZE..header.data_at.into()] } else { &[] }
}

#[inline]
fn have_same_nulls(old: Row<'_>, new: Row<'_>) -> bool {
    !old.header().has(info::HAS_NULL) && !new.header().has(info::HAS_NULL) || bitmap(old) == bitmap(new)
}

/// Whether [`anchors`] is worth its walk. Columns seldom move unless the length or the nulls change.
#[inline]
pub fn may_have_moved(old: Row<'_>, new: Row<'_>) -> bool {
    old.bytes().len() != new.bytes().len() || !have_same_nulls(old, new)
}

/// Where the columns of two versions line up anew, as offsets into their bodies. As in [`may_have_moved`], it
/// looks no further once the rest has the same length and nulls in both.
pub fn anchors(old: Row<'_>, new: Row<'_>, layouts: impl Iterator<Item = Layout>, out: &mut Vec<Anchor>) {
    let (in_old, in_new) = (Cursor::new(old), Cursor::new(new));
    let last_shift = have_same_nulls(old, new).then(|| new.bytes().len().wrapping_sub(old.bytes().len()));
    let (mut old_at, mut new_at, mut shift) = (in_old.at, in_new.at, 0);
    let (mut old_has, mut new_has) = (0, 0);
    for (index, layout) in (0..in_old.stored.min(in_new.stored)).zip(layouts) {
        if index % u64::BITS as usize == 0 {
            (old_has, new_has) = (in_old.present(index), in_new.present(index));
        }
        let place = |row: Row<'_>, at, has: u64| match has & 1 {
            1 => measure(row.bytes(), at, layout).unwrap_or(at..at),
            _ => at..at,
        };
        let (from, to) = (place(old, old_at, old_has), place(new, new_at, new_has));
        if old_has & new_has & 1 == 1 && to.start.wrapping_sub(from.start) != shift {
            shift = to.start.wrapping_sub(from.start);
            out.push(Anchor { source: from.start - HEADER_SIZE, target: to.start - HEADER_SIZE });
            if last_shift == Some(shift) {
                break;
            }
        }
        (old_at, new_at, old_has, new_has) = (from.end, to.end, old_has >> 1, new_has >> 1);
    }
}

/// [`anchors`], kept from one update to the next. Where no column varies in length they follow from the nulls
/// alone, and one statement tends to treat all its rows alike.
#[derive(Default)]
pub struct AnchorMemory {
    anchors: Vec<Anchor>,
    /// What they were found for, if that decides them: the table, and each version's columns and length.
    known_for: Option<(u32, [(u16, usize); 2])>,
    /// The two versions' null bitmaps.
    nulls: [Vec<u8>; 2],
}

impl AnchorMemory {
    /// `table` changes whenever the layout of an existing column does.
    #[inline(never)]
    pub fn between(
        &mut self,
        table: u32,
        old: Row<'_>,
        new: Row<'_>,
        layouts: impl Iterator<Item = Layout>,
    ) -> &[Anchor] {
        let rows = [old, new];
        let is_fixed = rows.iter().all(|row| !row.header().has(info::HAS_VARWIDTH));
        let key = is_fixed.then(|| (table, rows.map(|row| (row.header().columns(), row.bytes().len()))));
        let nulls = rows.map(bitmap);
        if key.is_none() || key != self.known_for || self.nulls != nulls {
            self.anchors.clear();
            anchors(old, new, layouts, &mut self.anchors);
            self.known_for = key;
            if is_fixed {
                nulls.iter().zip(&mut self.nulls).for_each(|(bitmap, kept)| (*bitmap).clone_into(kept));
            }
        }
        &self.anchors
    }
}
