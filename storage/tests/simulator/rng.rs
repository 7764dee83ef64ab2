//! SplitMix64, kept here so that a seed means the same run whatever the dependencies' versions.

pub struct Rng(pub u64);

impl Rng {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (((self.word() >> 32) * bound as u64) >> 32) as usize
    }

    pub fn between(&mut self, low: usize, high: usize) -> usize {
        low + self.below(high - low + 1)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }

    /// Noise, sometimes with a run of padding in it.
    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes: Vec<u8> = (0..len.div_ceil(8)).flat_map(|_| self.word().to_le_bytes()).collect();
        bytes.truncate(len);
        if self.one_in(3) {
            let start = self.below(len);
            bytes[start..self.between(start, len)].fill(b' ');
        }
        bytes
    }

    /// `old` with a few short stretches replaced, inserted or removed. The first byte stays.
    pub fn edited(&mut self, old: &[u8]) -> Vec<u8> {
        let mut new = old.to_vec();
        for _ in 0..self.below(4) {
            let (start, added) = (self.between(1, new.len()), self.below(9));
            let removed = if self.one_in(3) { self.below(9) } else { added };
            new.splice(start..(start + removed).min(new.len()), self.bytes(added));
        }
        new
    }
}
