//! Decompresses a value piece by piece.
//!
//! Core decompresses only into one block of memory, and a large base beside its result would double what
//! reading a value takes. Both of its methods copy from no further back than [`HISTORY`].

const HISTORY: usize = 1 << 16;
pub const PGLZ: u32 = 0;
pub const LZ4: u32 = 1;

/// Gives `take` the first `len` bytes of what `input` holds, each piece with its offset. `None` if it is corrupt.
pub fn inflate(method: u32, input: &[u8], len: usize, take: impl FnMut(usize, &[u8])) -> Option<()> {
    let mut window = Window { bytes: Vec::with_capacity(3 * HISTORY), start: 0, given: 0, left: len, take };
    match method {
        PGLZ => pglz(input, &mut window)?,
        LZ4 => lz4(input, &mut window)?,
        _ => return None,
    }
    window.give();
    Some(())
}

/// A byte of flags, lowest first, says which of the next eight items are copies and which single bytes.
fn pglz(mut input: &[u8], window: &mut Window<impl FnMut(usize, &[u8])>) -> Option<()> {
    let mut flags = 1_u16;
    while window.left > 0 {
        if flags == 1 {
            flags = 0x100 | u16::from(*input.split_off_first()?);
        }
        let literals = flags.trailing_zeros();
        if literals > 0 {
            window.literal(input.split_off(..window.left.min(literals as usize))?);
        } else {
            let (first, second) = (byte(&mut input)?, byte(&mut input)?);
            let more = if first & 15 == 15 { byte(&mut input)? } else { 0 };
            window.repeat(first >> 4 << 8 | second, 3 + (first & 15) + more)?;
        }
        flags >>= literals.max(1);
    }
    Some(())
}

/// A byte holds the lengths of a literal and of the copy after it. The last literal has no copy.
fn lz4(mut input: &[u8], window: &mut Window<impl FnMut(usize, &[u8])>) -> Option<()> {
    let length = |nibble: usize, input: &mut &[u8]| {
        let (mut len, mut goes_on) = (nibble, nibble == 15);
        while goes_on {
            let more = byte(input)?;
            (len, goes_on) = (len + more, more == 255);
        }
        Some(len)
    };
    while window.left > 0 {
        let lengths = byte(&mut input)?;
        let len = length(lengths >> 4, &mut input)?.min(window.left);
        input.split_off(..len)?.chunks(HISTORY).for_each(|piece| window.literal(piece));
        if window.left > 0 {
            let distance = byte(&mut input)? | byte(&mut input)? << 8;
            window.repeat(distance, 4 + length(lengths & 15, &mut input)?)?;
        }
    }
    Some(())
}

fn byte(input: &mut &[u8]) -> Option<usize> {
    input.split_off_first().map(|&byte| byte.into())
}

/// The output from `start` on, which has been passed on up to `given`.
struct Window<F> {
    bytes: Vec<u8>,
    start: usize,
    given: usize,
    /// How much more is wanted.
    left: usize,
    take: F,
}

impl<F: FnMut(usize, &[u8])> Window<F> {
    fn literal(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.advance(bytes.len());
    }

    /// A copy may overlap its own output, and then repeats it.
    fn repeat(&mut self, mut distance: usize, len: usize) -> Option<()> {
        let mut len = len.min(self.left);
        while len > 0 {
            let (from, step) =
                (self.bytes.len().checked_sub(distance).filter(|_| distance > 0)?, len.min(distance));
            self.bytes.extend_from_within(from..from + step);
            self.advance(step);
            len -= step;
            distance *= if distance <= HISTORY / 2 { 2 } else { 1 };
        }
        Some(())
    }

    fn advance(&mut self, len: usize) {
        self.left -= len;
        if self.bytes.len() >= 2 * HISTORY {
            self.give();
            self.start += self.bytes.drain(..self.bytes.len() - HISTORY).len();
        }
    }

    fn give(&mut self) {
        (self.take)(self.given, &self.bytes[self.given - self.start..]);
        self.given = self.start + self.bytes.len();
    }
}
