//! The header of a value of variable length.

/// The header of a value that is plain or compressed.
pub const LONG_HEADER_LEN: usize = 4;
/// The size of a pointer to a value in a TOAST table, with its header.
pub const EXTERNAL_SIZE: usize = 18;
pub(crate) const ON_DISK_HEADER: [u8; 2] = [EXTERNAL, ON_DISK];
const EXTERNAL: u8 = 1;
const ON_DISK: u8 = 18;
const IN_MEMORY_SIZE: usize = 10;
const COMPRESSED: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// With a header of one byte, and no alignment.
    Short,
    Plain,
    /// Its data starts with a word that gives the raw length and the method.
    Compressed,
    /// A pointer to a value in a TOAST table.
    OnDisk,
    /// A pointer into this backend's memory, which only a row that is not yet stored can have.
    InMemory,
}

/// The length of the header that starts with this byte.
#[inline]
pub fn header_len(first: u8) -> usize {
    match first {
        EXTERNAL => ON_DISK_HEADER.len(),
        _ if first & 1 == 1 => 1,
        _ => LONG_HEADER_LEN,
    }
}

/// The form and the whole size of the value that `bytes` start with. Only its header need be there.
#[inline]
pub fn parse(bytes: &[u8]) -> Option<(Form, usize)> {
    match *bytes.get(..header_len(*bytes.first()?))? {
        [short] => Some((Form::Short, usize::from(short >> 1))),
        [_, ON_DISK] => Some((Form::OnDisk, EXTERNAL_SIZE)),
        [_, _] => Some((Form::InMemory, IN_MEMORY_SIZE)),
        ref long => {
            let word = u32::from_le_bytes(long.try_into().ok()?);
            let (form, words) = if word & COMPRESSED == 0 { (Form::Plain, 1) } else { (Form::Compressed, 2) };
            Some((form, word as usize >> 2)).filter(|&(_, size)| size >= words * LONG_HEADER_LEN)
        }
    }
}

pub fn is_on_disk(value: &[u8]) -> bool {
    parse(value) == Some((Form::OnDisk, value.len()))
}

pub fn long_header(data_len: usize, compressed: bool) -> [u8; LONG_HEADER_LEN] {
    (((LONG_HEADER_LEN + data_len) as u32) << 2 | if compressed { COMPRESSED } else { 0 }).to_le_bytes()
}

/// `None` if so much data needs a long one.
#[inline]
pub fn short_header(data_len: usize) -> Option<u8> {
    u8::try_from((data_len + 1) << 1 | 1).ok()
}
