//! The hash behind a page's row digest, which proves that redo left every row whole.

use crate::ids::Line;
use crate::page::Stored;
use crate::row::{Header, info};
use crate::word;

const SEEDS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xc2b2_ae3d_27d4_eb4f];

/// A one-to-one step, so that a change in one word always changes the lane's state.
#[inline(always)]
fn mix(state: u64, word: u64) -> u64 {
    (state ^ word).wrapping_mul(SEEDS[0]).rotate_left(29)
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
    let mut state = rest.iter().fold(lanes[0], |state, word| mix(state, u64::from_le_bytes(*word)));
    state = mix(state, word::at(body.len() - tail.len(), body));
    state = lanes[1..].iter().fold(state, |state, &lane| mix(state, lane));
    ((state ^ state >> 32).wrapping_mul(SEEDS[1]) >> 48) as u16
}

#[inline(always)]
pub fn of_stored(stored: &Stored<'_>) -> u16 {
    of_row(stored.line, &stored.row.header(), stored.row.body())
}
