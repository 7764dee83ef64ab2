//! A hash table of places in the source, to find bytes that moved.

/// The bytes hashed at each place, and so the shortest match that the index finds.
pub(super) const WINDOW: usize = 16;
/// The least distance between indexed places.
const MIN_STEP: usize = 8;
/// Larger sources are sampled more thinly, which holds the table to 4 MB.
const MAX_PLACES: usize = 1 << 19;

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Positions in units of `step`. An unused slot names position 0; every candidate is checked anyway.
    slots: Vec<u32>,
    hash_shift: u32,
    built: bool,
}

/// The distance between indexed places. Any match of `step + WINDOW - 1` bytes holds one.
pub(super) fn step(source: &[u8]) -> usize {
    source.len().div_ceil(MAX_PLACES).max(MIN_STEP)
}

impl Index {
    /// Prepares for another source. The table is built when first asked, so most rows never pay for it.
    pub(super) fn forget(&mut self) {
        self.built = false;
    }

    pub(super) fn is_built(&self) -> bool {
        self.built
    }

    /// A position in `source` that holds the first `WINDOW` bytes of `wanted`.
    #[inline]
    pub(super) fn find(&mut self, source: &[u8], wanted: &[u8]) -> Option<usize> {
        let wanted = wanted.first_chunk::<WINDOW>()?;
        if !self.built {
            self.build(source);
        }
        let position = self.slots[self.slot(wanted)] as usize * step(source);
        (source[position..].first_chunk() == Some(wanted)).then_some(position)
    }

    #[inline(never)]
    fn build(&mut self, source: &[u8]) {
        let step = step(source);
        let size = (2 * (source.len() / step).max(1)).next_power_of_two();
        self.slots.clear();
        self.slots.resize(size, 0);
        self.hash_shift = u64::BITS - size.ilog2();
        // Backwards, so that repeated bytes are found at their first place, where the match is longest.
        for place in (0..source.len() / step).rev() {
            if let Some(window) = source[place * step..].first_chunk() {
                let slot = self.slot(window);
                self.slots[slot] = place as u32;
            }
        }
        self.built = true;
    }

    fn slot(&self, window: &[u8; WINDOW]) -> usize {
        const ODD: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93];
        let window = u128::from_le_bytes(*window);
        let low = (window as u64).wrapping_mul(ODD[0]).rotate_left(32);
        ((low ^ (window >> 64) as u64).wrapping_mul(ODD[1]) >> self.hash_shift) as usize
    }
}
