//! A checksum at the speed of memory, against accidents only. It is part of the stored format.

const LANES: usize = 4;
const WORD: usize = 8;
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(state: u64, word: u64) -> u64 {
    (state ^ word).wrapping_mul(MULTIPLIER).rotate_left(29)
}

pub(super) fn checksum(bytes: &[u8]) -> u32 {
    let (blocks, tail) = bytes.as_chunks::<{ LANES * WORD }>();
    let mut last = [0; LANES * WORD];
    last[..tail.len()].copy_from_slice(tail);

    // Independent lanes let the multiplications overlap.
    let mut lanes = [MULTIPLIER; LANES];
    let mut absorb = |block: &[u8; LANES * WORD]| {
        for (lane, word) in lanes.iter_mut().zip(block.as_chunks::<WORD>().0) {
            *lane = mix(*lane, u64::from_le_bytes(*word));
        }
    };
    blocks.iter().for_each(&mut absorb);
    absorb(&last);

    let sum = lanes.into_iter().fold(bytes.len() as u64, mix);
    (sum ^ sum >> 32) as u32
}
