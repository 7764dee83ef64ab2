//! Carries names through Rust's strings and back to core unchanged, in any database encoding.
//!
//! A byte that is not part of valid UTF-8 travels as a private-use character. Converting instead
//! would read the catalogs, and could fail, in the middle of reporting an error.

use std::ffi::{CStr, c_char};

const FIRST_ESCAPE: u32 = 0x10_fe00;

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(FIRST_ESCAPE)?).ok()
}

pub fn from_server(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| char::from_u32(FIRST_ESCAPE + u32::from(byte));
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        match chunk.valid() {
            valid if valid.chars().all(|character| escaped_byte(character).is_none()) => text.push_str(valid),
            valid => text.extend(valid.as_bytes().iter().filter_map(escape)),
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

/// # Safety
/// `text` is terminated, or is null and then counts as empty.
pub unsafe fn from_c(text: *const c_char) -> String {
    // SAFETY: by the caller's promise.
    if text.is_null() { String::new() } else { from_server(unsafe { CStr::from_ptr(text) }.to_bytes()) }
}

pub fn to_server(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        bytes.extend(chunk.invalid());
    }
    bytes
}
