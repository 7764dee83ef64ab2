//! Handling bytes a word at a time, where fewer than a word may be left.

/// Up to eight of `bytes` from `offset` on, padded with zeros. `offset` is at most their length.
#[inline(always)]
pub(crate) fn at(offset: usize, bytes: &[u8]) -> u64 {
    let rest = &bytes[offset..];
    if let Some(word) = rest.first_chunk() {
        return u64::from_le_bytes(*word);
    }
    match (bytes.last_chunk(), rest.first_chunk(), rest.last_chunk()) {
        (Some(&last), ..) => u64::from_le_bytes(last) >> 8 >> (56 - 8 * rest.len()),
        (_, Some(&low), Some(&high)) => {
            u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * rest.len() - 32)
        }
        _ => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Compares without a call where two words cover the bytes.
#[inline]
pub(crate) fn equal(a: &[u8], b: &[u8]) -> bool {
    const WORD: usize = size_of::<u64>();
    if a.len() == b.len() && (WORD..=2 * WORD).contains(&a.len()) {
        a.first_chunk::<WORD>() == b.first_chunk() && a.last_chunk::<WORD>() == b.last_chunk()
    } else {
        a == b
    }
}

/// Copies between slices of one length, without a call where two words cover them.
#[inline(always)]
pub(crate) fn copy(from: &[u8], to: &mut [u8]) {
    const WORD: usize = size_of::<u64>();
    let len = to.len();
    if len == from.len() && (WORD..=2 * WORD).contains(&len) {
        to[..WORD].copy_from_slice(&from[..WORD]);
        to[len - WORD..].copy_from_slice(&from[len - WORD..]);
    } else {
        to.copy_from_slice(from);
    }
}
