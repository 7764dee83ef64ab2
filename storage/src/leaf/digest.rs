//! The hash that proves a rebuilt leaf: of its whole tuple area, and of where each line points.

use super::page::{DEAD, Leaf};

const ODD: u64 = 0xd6e8_feb8_6659_fd93;
const LANES: usize = 4;

/// One-to-one in either argument, so a change in one word always reaches the last step.
#[inline]
fn absorb(state: u64, word: u64) -> u64 {
    (state.rotate_left(27) ^ word).wrapping_mul(ODD)
}

/// Takes in `bytes` but for the bits of each word that `ignored` has.
#[inline]
fn absorb_all(lanes: &mut [u64; LANES], bytes: &[u8], ignored: u64) {
    let (groups, rest) = bytes.as_chunks::<{ 8 * LANES }>();
    let mut last = [0; 8 * LANES];
    last[..rest.len()].copy_from_slice(rest);
    let mut take = |group: &[u8; 8 * LANES]| {
        for (lane, word) in lanes.iter_mut().zip(group.as_chunks().0) {
            *lane = absorb(*lane, u64::from_le_bytes(*word) & !ignored);
        }
    };
    groups.iter().for_each(&mut take);
    take(&last);
}

/// Dead-entry hints do not count, since they are not logged.
pub fn of(leaf: Leaf<'_>) -> u32 {
    let mut lanes = [ODD, leaf.lines().into(), leaf.upper() as u64, !ODD];
    absorb_all(&mut lanes, leaf.pointers(), u64::from(DEAD) << 32 | u64::from(DEAD));
    absorb_all(&mut lanes, leaf.tuple_area(), 0);
    (absorb(lanes.into_iter().fold(0, absorb), 0) >> 32) as u32
}
