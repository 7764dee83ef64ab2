//! A record as WAL holds it: its number in the info byte, and what follows its payload.
//!
//! The payload is followed by the page's new digest or, on a page in heap form, by the record's kind. Format
//! version 1 had some digests within the payload. Its library refuses the current records, by their numbers
//! or by a bit that it keeps spare.

use super::bytes::Format;
use super::{Kind, Record, RecordError};
use crate::page::Form;
use std::ffi::CStr;

/// Version 1 had no bit to spare in these kinds.
const RENUMBERED: [(u8, Kind); 2] = [(10, Kind::Update), (11, Kind::Delta)];
const ON_HEAP_FORM: u8 = 12;

impl Kind {
    /// The kind of a record whose page is not in heap form.
    #[inline]
    pub fn from_info(info: u8) -> Result<Kind, RecordError> {
        let renumbered = RENUMBERED.iter().find(|entry| entry.0 == info >> 4).map(|entry| entry.1);
        Self::ALL
            .get(usize::from(info >> 4))
            .copied()
            .or(renumbered)
            .ok_or(RecordError::UnknownKind(info >> 4))
    }

    #[inline]
    pub fn info(self) -> u8 {
        let number = match self {
            Kind::Update => RENUMBERED[0].0,
            Kind::Delta => RENUMBERED[1].0,
            _ => self as u8,
        };
        number << 4
    }

    /// The info byte, and the bytes after the payload with their count. A page without a digest is in heap form.
    #[inline]
    pub(crate) fn envelope(self, digest: Option<u16>) -> (u8, [u8; 2], usize) {
        match (self, digest) {
            (Kind::Restate | Kind::Image, _) => (self.info(), [0; 2], 0),
            (_, Some(digest)) => (self.info(), digest.to_le_bytes(), 2),
            (_, None) => (ON_HEAP_FORM << 4, [self as u8, 0], 1),
        }
    }

    /// Whether a record with this info byte and data is of format version 1. The last two kinds are the same in both.
    #[inline]
    fn is_first(self, info: u8, data: &[u8]) -> bool {
        let lacks = |bit: usize| data.get(bit / 8).is_none_or(|byte| byte >> (bit % 8) & 1 == 0);
        match self {
            Kind::Insert => lacks(7),
            Kind::Update | Kind::Delta => info >> 4 == self as u8,
            Kind::Delete | Kind::Lock => lacks(22),
            Kind::Confirm | Kind::Abandon => lacks(20),
            Kind::Cleanup => lacks(5),
            Kind::Restate | Kind::Image => true,
        }
    }
}

/// The name of the records with this info byte.
pub fn name_of(info: u8) -> Option<&'static CStr> {
    if info >> 4 == ON_HEAP_FORM { Some(c"HEAP_FORM") } else { Kind::from_info(info).ok().map(Kind::name) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Logged<'a> {
    pub kind: Kind,
    pub record: Record<'a>,
    /// The form in which the record leaves its main page.
    pub form: Form,
    pub digest: Option<u16>,
}

impl<'a> Logged<'a> {
    /// `data` is that of the main block.
    #[inline]
    pub fn parse(info: u8, data: &'a [u8]) -> Result<Logged<'a>, RecordError> {
        let (kind, payload, form, digest) = if info >> 4 == ON_HEAP_FORM {
            let (&number, payload) = data.split_last().ok_or(RecordError::Length)?;
            let kind = Kind::ALL.get(usize::from(number)).ok_or(RecordError::UnknownKind(number))?;
            (*kind, payload, Form::Heap, None)
        } else {
            let kind = Kind::from_info(info)?;
            if kind.is_first(info, data) {
                (kind, data, Form::First, None)
            } else {
                let (payload, digest) = data.split_last_chunk().ok_or(RecordError::Length)?;
                (kind, payload, Form::Current, Some(u16::from_le_bytes(*digest)))
            }
        };
        let mut format = Format { first: form == Form::First, digest };
        let record = Record::decode_as(kind, payload, &mut format)?;
        Ok(Logged { kind, record, form, digest: format.digest })
    }

    /// The form and digest of an update's old page, given that block's data.
    pub fn of_old_page(&self, data: &[u8]) -> Result<(Form, Option<u16>), RecordError> {
        match (self.form, data) {
            (Form::First, []) => Ok((Form::First, None)),
            (_, []) => Ok((Form::Heap, None)),
            (_, &[low, high]) => Ok((Form::Current, Some(u16::from_le_bytes([low, high])))),
            _ => Err(RecordError::Length),
        }
    }
}
