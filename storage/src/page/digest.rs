//! A page's digest, which proves that redo left it whole (R10). It is a sum of hashes over everything that
//! decides what a query returns, or where a later record writes.

use crate::ids::Line;
use crate::page::{Damage, Flag, Page, PageBytes, Pointer, Stored, at, get_u16, get_u32};
use crate::row::{Header, info, info2};
use crate::word;

const SEEDS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xc2b2_ae3d_27d4_eb4f];

/// A one-to-one step, so that a change in one word always changes the lane's state.
#[inline]
fn mix(state: u64, word: u64) -> u64 {
    (state ^ word).wrapping_mul(SEEDS[0]).rotate_left(29)
}

#[inline]
fn finish(state: u64) -> u16 {
    ((state ^ state >> 32).wrapping_mul(SEEDS[1]) >> 48) as u16
}

/// Hashes a row's line number and everything about it that never changes.
#[inline(always)]
pub fn of_row(line: Line, header: &Header, body: &[u8]) -> u16 {
    let shape = u64::from(header.columns())
        | u64::from(header.infomask & info::SHAPE) << 11
        | u64::from(header.data_at) << 16
        | (body.len() as u64) << 32;
    let identity = u64::from(header.raw_xmin.0) | u64::from(line) << 32;
    let mut lanes = [mix(SEEDS[0], identity), mix(SEEDS[1], shape), SEEDS[0], SEEDS[1]];

    let (words, tail) = body.as_chunks::<8>();
    let (groups, rest) = words.as_chunks::<4>();
    for group in groups {
        for (lane, word) in lanes.iter_mut().zip(group) {
            *lane = mix(*lane, u64::from_le_bytes(*word));
        }
    }
    let mut state = lanes[0];
    for at in 0..3 {
        let Some(word) = rest.get(at) else { break };
        state = mix(state, u64::from_le_bytes(*word));
    }
    state = mix(state, word::at(body.len() - tail.len(), body));
    finish(lanes[1..].iter().fold(state, |state, &lane| mix(state, lane)))
}

/// Hashes what updates, deletions, locks and freezing write in a row's header.
///
/// Nothing follows the ctid of a row without an xmax, and whatever gives it one writes the ctid too. Leaving
/// it out there spares the digest a speculative insertion's token, which is not logged.
#[inline(always)]
pub fn of_state(header: &Header) -> u16 {
    let frozen = if header.is_frozen() { info::FROZEN } else { 0 };
    let flags = header.infomask & !(info::SHAPE | info::HINTS | info::COMBO_CID) | frozen;
    let state = u64::from(header.raw_xmax)
        | u64::from(header.infomask2 & !info2::COLUMNS) << 32
        | u64::from(flags) << 48;
    let link = u64::from(header.ctid.block) | u64::from(header.ctid.line) << 32;
    finish(mix(0, state) ^ if header.raw_xmax == 0 { 0 } else { link })
}

#[inline(always)]
pub fn of_pointer(line: Line, pointer: Pointer) -> u16 {
    match pointer {
        Pointer::Unused => 0,
        _ => finish(mix(SEEDS[1], u64::from(pointer.to_word()) | u64::from(line) << 32)),
    }
}

/// Hashes `pd_lower`, `pd_upper` and the all-visible flag.
#[inline]
pub fn of_bounds(bytes: &PageBytes) -> u16 {
    const { assert!(at::UPPER == at::LOWER + 2) };
    let all_visible = u64::from(get_u16(bytes, at::FLAGS) & Flag::AllVisible as u16);
    finish(mix(SEEDS[0], u64::from(get_u32(bytes, at::LOWER)) | all_visible << 32))
}

/// All that a line with a row adds to the digest.
#[inline]
pub(crate) fn of_line_with_row(line: Line, pointer: Pointer, header: &Header, body: &[u8]) -> u16 {
    of_row(line, header, body).wrapping_add(of_state(header)).wrapping_add(of_pointer(line, pointer))
}

/// What the page adds up to.
pub fn of_page(page: Page<'_>) -> Result<u16, Damage> {
    of_page_checking(page, |_, _| Ok(()))
}

/// [`of_page`], which also puts each row's header to a `check`.
#[inline]
pub(crate) fn of_page_checking(
    page: Page<'_>,
    check: impl Fn(Line, &Header) -> Result<(), Damage>,
) -> Result<u16, Damage> {
    (1..page.lines() + 1).try_fold(of_bounds(page.bytes()), |sum, line| {
        let Some(Stored { offset, row, .. }) = page.row(line)? else {
            return Ok(sum.wrapping_add(of_pointer(line, page.pointer(line))));
        };
        let pointer = Pointer::Row { offset: offset.get() as u16, len: row.bytes().len() as u16 };
        check(line, &row.header())?;
        Ok(sum.wrapping_add(of_line_with_row(line, pointer, &row.header(), row.body())))
    })
}

/// What the page adds up to in format version 1.
pub fn of_first_format(page: Page<'_>) -> Result<u16, Damage> {
    page.rows().try_fold(0u16, |sum, stored| {
        stored.map(|stored| sum.wrapping_add(of_row(stored.line, &stored.row.header(), stored.row.body())))
    })
}

/// What the lines add to a digest of format version 1 to make it current.
#[cold]
pub(crate) fn of_mutable_parts(page: Page<'_>) -> u16 {
    let pointers = (1..=page.lines()).map(|line| of_pointer(line, page.pointer(line)));
    let states = page.rows().flatten().map(|stored| of_state(&stored.row.header()));
    pointers.chain(states).fold(0, u16::wrapping_add)
}

/// [`of_page`] without the rows that cannot be found.
pub(crate) fn of_readable(page: Page<'_>) -> u16 {
    let rows =
        page.rows().flatten().map(|stored| of_row(stored.line, &stored.row.header(), stored.row.body()));
    rows.chain([of_mutable_parts(page), of_bounds(page.bytes())]).fold(0, u16::wrapping_add)
}
