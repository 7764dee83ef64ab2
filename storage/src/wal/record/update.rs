//! The record that ends one row version and adds the next.

use super::bytes::{Bits, Format, Input, Pack, put_xmax};
use super::new_row::{Draft, Implied, NewRow};
use super::{Kind, RecordError};
use crate::delta::{Anchor, Encoder};
use crate::ids::{Block, Offset, Xid};
use crate::page::Stored;
use crate::page::space::Place;
use crate::row::{Header, Xmax, info, info2};

#[inline(always)]
fn implied(xid: Xid, block: Block, heap_only: bool) -> Implied {
    Implied { xid, block, infomask: info::UPDATED, infomask2: if heap_only { info2::HEAP_ONLY } else { 0 } }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update<'a> {
    pub old_offset: Offset,
    pub new: NewRow<'a>,
    /// The new body is a delta against the old one.
    pub uses_old: bool,
    pub last_line: bool,
    pub lowest: bool,
    pub heap_only: bool,
    /// Logical decoding should pass the change on.
    pub decoded: bool,
    keys_updated: bool,
    shared_xmax: Option<Xmax>,
}

impl<'a> Update<'a> {
    #[inline(always)]
    pub(super) fn decode(
        mut input: Input<'a>,
        uses_old: bool,
        format: &mut Format,
    ) -> Result<Update<'a>, RecordError> {
        let mut bits = Bits(input.u16()?.into());
        let old_offset = Offset::from_units(bits.take(Offset::BITS));
        let (last_line, lowest, heap_only) = (bits.flag(), bits.flag(), bits.flag());
        let (decoded, keys_updated, has_xmax) = (bits.flag(), bits.flag(), bits.flag());
        format.inner_digest(&mut input)?;
        let shared_xmax = if has_xmax { Some(input.xmax()?) } else { None };
        let new = NewRow::decode(&mut input, true)?;
        input.finish(Update {
            old_offset,
            new,
            uses_old,
            last_line,
            lowest,
            heap_only,
            decoded,
            keys_updated,
            shared_xmax,
        })
    }

    /// The old version's xmax, given the record's transaction.
    #[inline(always)]
    pub fn old_xmax(&self, xid: Xid) -> Xmax {
        self.shared_xmax.unwrap_or(Xmax::writer(xid, self.keys_updated))
    }

    /// The new version's header, given the record's transaction and main block.
    #[inline(always)]
    pub fn header(&self, xid: Xid, block: Block) -> Header {
        self.new.header(implied(xid, block, self.heap_only))
    }
}

/// An update that has been decided on.
#[derive(Clone, Copy)]
pub struct UpdatePlan<'a> {
    pub xid: Xid,
    pub old: Stored<'a>,
    pub old_xmax: Xmax,
    /// Set only if the old version is fresh: where its columns and the new version's start.
    pub delta: Option<&'a [Anchor]>,
    /// The page that gets the new version.
    pub block: Block,
    pub place: Place,
    /// The new version's header; its transaction, address and update flags are filled in here.
    pub header: Header,
    pub body: &'a [u8],
    pub new_xmax: Xmax,
    pub heap_only: bool,
    pub decoded: bool,
}

impl UpdatePlan<'_> {
    /// Writes the payload, and returns the kind that it turned out to be.
    #[inline(always)]
    pub fn encode(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Kind {
        let implied = implied(self.xid, self.block, self.heap_only);
        let mut header = Header::with_shape(self.header.columns(), self.header.infomask);
        let usual_data_at = std::mem::replace(&mut header.data_at, self.header.data_at);
        header.raw_xmin = self.xid;
        header.ctid = crate::ids::Tid::INVALID;
        header.infomask |= implied.infomask;
        header.infomask2 |= implied.infomask2;
        header.set_xmax(self.new_xmax);

        let keys_updated = self.old_xmax.keys_updated;
        let has_xmax = self.old_xmax != Xmax::writer(self.xid, keys_updated);
        let flags =
            [self.place.last_line, self.place.lowest, self.heap_only, self.decoded, keys_updated, has_xmax];
        out.clear();
        out.extend(
            flags
                .into_iter()
                .fold(Pack::default().field(self.old.offset.units(), Offset::BITS), Pack::flag)
                .u16(),
        );
        if has_xmax {
            put_xmax(out, self.old_xmax);
        }
        let source = if self.delta.is_some() { self.old.row.body() } else { &[] };
        let anchors = self.delta.unwrap_or_default();
        let usual = self.new_xmax == Xmax::NONE && header.data_at == usual_data_at;
        let draft = Draft { place: self.place, header: &header, usual, body: self.body, source, anchors };
        let is_delta = draft.encode(implied, true, encoder, out);
        if is_delta && self.delta.is_some() { Kind::Delta } else { Kind::Update }
    }
}
