//! Repeatable values shaped like PostgreSQL's, and random edits of them.

use proptest::collection::vec;
use proptest::prelude::*;

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.below(256) as u8).collect()
    }

    /// Words from a skewed vocabulary of 600.
    pub fn words(&mut self, count: usize) -> Vec<u8> {
        let word = |_| {
            let bound = 1 + self.below(600);
            let number = self.below(bound);
            let mut letters = Random(number as u64 * 7919);
            (0..3 + number % 6).map(|_| b"eotinshrluabcdef"[letters.below(16)]).collect()
        };
        (0..count).map(word).collect::<Vec<Vec<u8>>>().join(&b' ')
    }
}

/// A jsonb object in which every third value is a number, and the rest are strings.
pub struct Document(Vec<(bool, Vec<u8>)>);

impl Document {
    pub fn new(keys: usize, random: &mut Random) -> Self {
        let value = |key| match key % 3 {
            0 => (true, [&[40, 0, 0, 0, 1, 0x80, random.below(10) as u8, 0], &random.bytes(2)[..]].concat()),
            _ => (false, random.words(6)),
        };
        Self((1..=keys).map(value).collect())
    }

    pub fn set_a_key(&mut self, random: &mut Random) {
        let key = random.below(self.0.len());
        self.0[key] = (false, random.words(3));
    }

    /// jsonb's layout: a count, an entry for each key and value, then their bytes. An entry holds a length,
    /// but every 32nd holds an offset. Numbers are aligned.
    pub fn bytes(&self) -> Vec<u8> {
        let keys: Vec<_> =
            (1..=self.0.len()).map(|key| (false, format!("field_{key}").into_bytes())).collect();
        let mut entries = (0x2000_0000 | self.0.len() as u32).to_le_bytes().to_vec();
        let mut data = Vec::new();
        for (position, (is_number, bytes)) in keys.iter().chain(&self.0).enumerate() {
            let start = data.len();
            if *is_number {
                data.resize(start.next_multiple_of(4), 0);
            }
            data.extend(bytes);
            let entry = if position % 32 == 0 { 1 << 31 | data.len() } else { data.len() - start };
            entries.extend((entry as u32 | u32::from(*is_number) << 28).to_le_bytes());
        }
        [entries, data].concat()
    }
}

/// Bytes with runs and repeats, or without.
fn content(max_len: usize) -> impl Strategy<Value = Vec<u8>> {
    (any::<u64>(), 0..max_len, 0..4).prop_map(|(seed, len, kind)| {
        let mut random = Random(seed);
        match kind {
            0 => random.bytes(len),
            1 => random.words(len / 6),
            2 => (0..len).map(|_| u8::from(random.below(12) == 0)).collect(),
            _ => random.bytes(1 + len % 23).into_iter().cycle().take(len).collect(),
        }
    })
}

/// A source, and a target made from it by splices, moves and scattered changes.
pub fn related(max_len: usize) -> impl Strategy<Value = (Vec<u8>, Vec<u8>)> {
    let edits = vec((0..5, any::<u64>(), content(1 + max_len / 8)), 0..6);
    (content(max_len), edits).prop_map(|(source, edits)| {
        let mut target = source.clone();
        for (kind, seed, bytes) in edits {
            let mut random = Random(seed);
            let start = random.below(target.len() + 1);
            let end = start + random.below(target.len() - start + 1);
            let stride = 1 + random.below(20);
            match kind {
                0 => drop(target.splice(start..start, bytes)),
                1 => drop(target.splice(start..end, bytes)),
                2 => target[start..].rotate_left(end - start),
                3 => target[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new),
                _ => target[start..end].iter_mut().step_by(stride).for_each(|byte| *byte ^= 1),
            }
        }
        (source, target)
    })
}
