//! A checksum at the speed of memory, against accidents only. It is part of the stored format.

const LANES: usize = 4;
const WORD: usize = 8;
const BLOCK: usize = LANES * WORD;
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(state: u64, word: u64) -> u64 {
    (state ^ word).wrapping_mul(MULTIPLIER).rotate_left(29)
}

/// Takes its bytes in pieces of any length.
pub(super) struct Checksum {
    lanes: [u64; LANES],
    /// Starts with the bytes that do not fill a block yet.
    tail: [u8; BLOCK],
    len: usize,
}

impl Checksum {
    pub const EMPTY: Checksum = Checksum { lanes: [MULTIPLIER; LANES], tail: [0; BLOCK], len: 0 };

    /// Independent lanes let the multiplications overlap.
    fn absorb(&mut self, blocks: &[[u8; BLOCK]]) {
        let mut lanes = self.lanes;
        for block in blocks {
            for (lane, word) in lanes.iter_mut().zip(block.as_chunks::<WORD>().0) {
                *lane = mix(*lane, u64::from_le_bytes(*word));
            }
        }
        self.lanes = lanes;
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let held = self.len % BLOCK;
        let (front, rest) = bytes.split_at(((BLOCK - held) % BLOCK).min(bytes.len()));
        self.tail[held..][..front.len()].copy_from_slice(front);
        if held + front.len() == BLOCK {
            self.absorb(&[self.tail]);
        }
        let (blocks, tail) = rest.as_chunks();
        self.absorb(blocks);
        self.tail[..tail.len()].copy_from_slice(tail);
        self.len += bytes.len();
    }

    pub fn finish(mut self) -> u32 {
        self.tail[self.len % BLOCK..].fill(0);
        self.absorb(&[self.tail]);
        let sum = self.lanes.into_iter().fold(self.len as u64, mix);
        (sum ^ sum >> 32) as u32
    }
}

pub(super) fn checksum(bytes: &[u8]) -> u32 {
    let mut sum = Checksum::EMPTY;
    sum.add(bytes);
    sum.finish()
}
