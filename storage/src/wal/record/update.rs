//! The record that ends one row version and adds the next.

use super::bytes::{Bits, Format, Input, Pack, put_xmax};
use super::new_row::{Draft, Implied, NewRow};
use super::{Kind, RecordError};
use crate::delta::{Anchor, Encoder, overlay};
use crate::ids::{Block, Offset, Xid};
use crate::mvcc::fresh::Epoch;
use crate::page::space::Place;
use crate::page::{Form, Stored};
use crate::row::{HEADER_SIZE, Header, Xmax, aligned, info, info2};

#[inline]
fn implied(xid: Xid, block: Block, heap_only: bool, borrowed: bool) -> Implied {
    let infomask2 = if heap_only { info2::HEAP_ONLY } else { 0 } | if borrowed { info2::BORROWED } else { 0 };
    Implied { xid, block, infomask: info::UPDATED, infomask2 }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update<'a> {
    pub old_offset: Offset,
    pub new: NewRow<'a>,
    /// The new body is a delta against the old one.
    pub uses_old: bool,
    /// That one is on the same page, and not fresh (B1).
    pub borrowed: bool,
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
        // No delta is decoded, so there that bit says borrowed.
        let (special, keys_updated, has_xmax) = (bits.flag(), bits.flag(), bits.flag());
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
            decoded: special && !uses_old,
            borrowed: special && uses_old,
            keys_updated,
            shared_xmax,
        })
    }

    /// The old version's xmax, given the record's transaction.
    #[inline]
    pub fn old_xmax(&self, xid: Xid) -> Xmax {
        self.shared_xmax.unwrap_or(Xmax::writer(xid, self.keys_updated))
    }

    /// The new version's header, given the record's transaction and main block.
    #[inline]
    pub fn header(&self, xid: Xid, block: Block) -> Header {
        self.new.header(implied(xid, block, self.heap_only, self.borrowed))
    }
}

/// About what a fold takes in its record besides the bytes that change.
const FOLD_SIZE: usize = 16;

/// What a fresh row saves besides its changed bytes, in folds and prunings, at its next update.
const FRESH_GAIN: usize = 64;

/// What a new version may be logged against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Nothing,
    /// The old version, which replay is sure to write first (R2).
    Fresh,
    /// The old version, which must then stay until the new one is settled (B1). If it is `recent`, it was
    /// updated since the checkpoint too.
    Lent {
        recent: bool,
    },
}

impl Basis {
    /// `forms` are those of the old version's page, and of the new one's if that is another.
    #[inline]
    pub fn of(epoch: Epoch, old: &Header, forms: (Form, Option<Form>)) -> Basis {
        match forms {
            (Form::Heap, _) | (_, Some(Form::Heap)) => Basis::Nothing,
            _ if epoch.is_fresh(old) => Basis::Fresh,
            (_, None) if !old.is_borrowed() => Basis::Lent { recent: epoch.is_recent(old) },
            _ => Basis::Nothing,
        }
    }
}

/// About what a fold adds to its record, if borrowing is better than the `whole` bytes of the other way. It pays
/// for the changed bytes twice, in the update and in the fold.
///
/// A row that is logged whole is fresh, and needs no folds. So a recent one draws a `lot`, which may be any
/// number, and is logged whole about as often as that pays.
pub fn cost_of_folding(old_body: &[u8], new_body: &[u8], whole: usize, lot: Option<u32>) -> Option<usize> {
    let fits_home = aligned(HEADER_SIZE + new_body.len()) <= aligned(HEADER_SIZE + old_body.len());
    let limit = whole.checked_sub(2 * FOLD_SIZE).filter(|_| fits_home)?;
    let changed = overlay::size_within(old_body, new_body, limit / 2)?;
    let wins = |lot: u32| (lot.wrapping_mul(0x9e37_79b9) as usize >> 16) % whole < FRESH_GAIN + changed;
    (!lot.is_some_and(wins)).then_some(FOLD_SIZE + changed)
}

/// An update that has been decided on.
#[derive(Clone, Copy)]
pub struct UpdatePlan<'a> {
    pub xid: Xid,
    pub old: Stored<'a>,
    pub old_xmax: Xmax,
    pub basis: Basis,
    /// Where the columns of both versions start, if the basis is fresh and they may have moved.
    pub anchors: &'a [Anchor],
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
        debug_assert!(!self.decoded || self.basis == Basis::Nothing);
        let source = if self.basis == Basis::Fresh { self.old.row.body() } else { &[] };
        let mut is_delta = self.encode_from(source, false, encoder, out);
        if let Basis::Lent { recent } = self.basis {
            is_delta = Self::borrow_if_cheaper(*self, recent, encoder, out);
        }
        if is_delta { Kind::Delta } else { Kind::Update }
    }

    /// `out` has the update with its row whole. Returns whether it has a delta instead.
    #[inline(never)]
    fn borrow_if_cheaper(self, recent: bool, encoder: &mut Encoder, out: &mut Vec<u8>) -> bool {
        let source = self.old.row.body();
        let lot = recent.then_some(self.xid.0 ^ u32::from(self.old.line) << 16);
        if cost_of_folding(source, self.body, out.len(), lot).is_none() {
            return false;
        }
        self.encode_from(source, true, encoder, out) || self.encode_from(&[], false, encoder, out)
    }

    /// Returns whether the body went as a delta from `source`.
    #[inline(always)]
    fn encode_from(&self, source: &[u8], borrowed: bool, encoder: &mut Encoder, out: &mut Vec<u8>) -> bool {
        let implied = implied(self.xid, self.block, self.heap_only, borrowed);
        let mut header = Header::with_shape(self.header.columns(), self.header.infomask);
        let usual_data_at = std::mem::replace(&mut header.data_at, self.header.data_at);
        header.raw_xmin = self.xid;
        header.ctid = crate::ids::Tid::INVALID;
        header.infomask |= implied.infomask;
        header.infomask2 |= implied.infomask2;
        header.set_xmax(self.new_xmax);

        let keys_updated = self.old_xmax.keys_updated;
        let has_xmax = self.old_xmax != Xmax::writer(self.xid, keys_updated);
        let flags = [
            self.place.last_line,
            self.place.lowest,
            self.heap_only,
            self.decoded || borrowed,
            keys_updated,
            has_xmax,
        ];
        out.clear();
        out.extend_from_slice(
            &flags
                .into_iter()
                .fold(Pack::default().field(self.old.offset.units(), Offset::BITS), Pack::flag)
                .u16(),
        );
        if has_xmax {
            put_xmax(out, self.old_xmax);
        }
        let usual = self.new_xmax == Xmax::NONE && header.data_at == usual_data_at;
        let (Place { line, offset, .. }, body, anchors) = (self.place, self.body, self.anchors);
        let is_delta =
            Draft { line, offset, header, usual, body, source, anchors }.encode(implied, true, encoder, out);
        is_delta && !source.is_empty()
    }
}
