//! The callbacks of the WAL resource manager.

use crate::index::redo as leaves;
use crate::pg::runtime::error::boundary;
use crate::pg::sys;
use crate::pg::wal::decoding::Decoding;
use crate::pg::wal::recovery::Replaying;
use crate::pg::wal::redo::Decoded;
use crate::wal::{self, logical, redo};
use std::ffi::{CStr, c_char, c_int};
use storage::leaf;
use storage::wal::record::{self, RESOURCE_MANAGER_ID};

pub fn register() {
    let mut callbacks = sys::RmgrData {
        rm_name: c"wal_delta".as_ptr(),
        rm_redo: Some(replay),
        rm_desc: Some(describe),
        rm_identify: Some(identify),
        rm_mask: Some(mask),
        rm_decode: Some(decode),
        ..Default::default()
    };
    // SAFETY: the library is being preloaded, and core copies the callbacks.
    unsafe { call!(RegisterCustomRmgr(RESOURCE_MANAGER_ID, &raw mut callbacks)) };
}

unsafe extern "C-unwind" fn replay(reader: *mut sys::XLogReaderState) {
    // SAFETY: the reader has one of this manager's records.
    let replaying = unsafe { Replaying::from_raw(reader) };
    boundary(|| {
        if !leaves::replay(replaying) {
            redo::replay(replaying);
        }
    });
}

unsafe extern "C-unwind" fn describe(out: sys::StringInfo, reader: *mut sys::XLogReaderState) {
    // SAFETY: the reader has one of this manager's records, and the text has the given length.
    boundary(|| unsafe {
        let decoded = Decoded::from_raw(reader);
        let text = match leaves::parse(&decoded) {
            Some(parsed) => parsed.map(|record| record.to_string()),
            None => wal::parse(&decoded).map(|logged| logged.record.to_string()),
        };
        let text = text.unwrap_or_else(|error| error.to_string());
        call!(appendBinaryStringInfo(out, text.as_ptr().cast(), text.len() as c_int));
    });
}

extern "C-unwind" fn identify(info: u8) -> *const c_char {
    leaf::Kind::from_info(info)
        .map(leaf::Kind::name)
        .or(record::name_of(info))
        .map_or(std::ptr::null(), CStr::as_ptr)
}

unsafe extern "C-unwind" fn mask(page: *mut c_char, block: sys::BlockNumber) {
    // SAFETY: core passes its own copy of a whole page.
    let page = unsafe { &mut *page.cast() };
    boundary(|| {
        if !leaves::mask(page, block) {
            redo::mask(page, block);
        }
    });
}

unsafe extern "C-unwind" fn decode(
    context: *mut sys::LogicalDecodingContext,
    buffer: *mut sys::XLogRecordBuffer,
) {
    // SAFETY: these are the callback's arguments.
    let decoding = unsafe { Decoding::from_raw(context, buffer) };
    boundary(|| match leaf::Kind::from_info(decoding.record.info()) {
        Some(_) => decoding.note_transaction(),
        None => logical::decode(decoding),
    });
}
